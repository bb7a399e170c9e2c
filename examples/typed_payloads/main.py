"""Typed payloads on both sides. In this folder: `agui-codegen generate && python main.py`."""

from collections.abc import Iterator

import agui
from agui import payloads
from agui.payloads import Button, Column, Progress, Stay, Surface, Text, Trip


def agent() -> Iterator[agui.Event]:
    yield agui.RunStartedEvent(thread_id="trip", run_id="1")
    yield payloads.make_state_snapshot(
        Trip(city="Porto", stays=[Stay(hotel="Ribeira", nights=2)])
    )
    yield payloads.make_custom_trip_progress(Progress(percent=50))
    offer = Surface(
        surface_id="offer",
        components=[
            Column(id="root", children=["price", "book"]),
            Text(id="price", text="180 EUR"),
            Button(id="book", label="Book"),
        ],
    )
    yield payloads.make_activity_a2ui_surface("offer", offer)
    yield agui.ActivityDeltaEvent(
        message_id="offer",
        activity_type="a2ui-surface",
        patch=[{"op": "replace", "path": "/components/1/text", "value": "150 EUR"}],
    )
    yield agui.CustomEvent(name="trip.progress", value={"percent": 150})
    yield agui.RunFinishedEvent(thread_id="trip", run_id="1")


class Screen(payloads.PayloadDispatcher):
    def on_custom_trip_progress(self, value: Progress, event: agui.CustomEvent) -> None:
        print(f"{value.percent}% planned")

    def on_activity_a2ui_surface(
        self,
        content: Surface,
        event: agui.ActivitySnapshotEvent | agui.ActivityDeltaEvent,
    ) -> None:
        for component in content.components:
            match component:
                case Text(text=text):
                    print(text, end=" ")
                case Button(label=label):
                    print(f"[{label}]")
                case Column():
                    pass

    def on_invalid_payload(self, error: agui.DecodeError, event: agui.Event) -> None:
        print(f"ignored {error}")


consumer = agui.Consumer()
screen = Screen(consumer)
for received in consumer.stream(map(agui.encode_sse, agent())):
    screen.dispatch(received)
print(payloads.read_state(consumer.state).stays[0])
