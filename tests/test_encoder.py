import dataclasses
import datetime

import pytest


def test_a_frame_is_compact_utf8(agui):
    event = agui.TextMessageContentEvent(message_id="m", delta='é"\n', timestamp=1)
    frame = 'data: {"type":"TEXT_MESSAGE_CONTENT","timestamp":1,"messageId":"m","delta":"é\\"\\n"}\n\n'
    assert agui.encode_sse(event) == frame.encode()
    encoder = agui.EventEncoder(accept="*/*")
    assert (encoder.encode(event), encoder.get_content_type()) == (
        frame,
        "text/event-stream",
    )


def test_half_a_surrogate_pair_is_escaped(agui):
    frame = agui.encode_sse(
        agui.TextMessageContentEvent(message_id="m", delta="\ud83d")
    )
    assert frame.endswith(b'"delta":"\\ud83d"}\n\n')


def test_a_payload_may_hold_the_applications_objects(agui):
    @dataclasses.dataclass
    class Trip:
        day: datetime.date
        stops: tuple

    event = agui.CustomEvent(
        name="n", value={1: Trip(datetime.date(2030, 1, 2), ("a",))}
    )
    assert agui.to_wire(event)["value"] == {"1": {"day": "2030-01-02", "stops": ["a"]}}


@pytest.mark.parametrize(
    ("attribute", "value", "path"),
    [
        ("delta", 5, "/delta"),
        ("delta", None, "/delta"),
        ("type", "RAW", "/type"),
        ("timestamp", 2**60, "/timestamp"),
        ("timestamp", True, "/timestamp"),
        ("raw_event", [float("inf")], "/rawEvent/0"),
        ("metadata", {"a": object()}, "/metadata/a"),
    ],
)
def test_an_invalid_event_is_not_written(agui, attribute, value, path):
    event = agui.TextMessageContentEvent(message_id="m", delta="x")
    setattr(event, attribute, value)
    with pytest.raises(agui.EncodeError) as error:
        agui.encode_sse(event)
    assert error.value.path == path
