"""What the templates need to know of each event."""

from dataclasses import dataclass

from .._schema.names import distinct_names, is_usual_event_type, snake_case
from .._schema.protocol import Protocol
from .layout import Layout


@dataclass(frozen=True)
class EventPlan:
    kind: str
    member: str
    cls: str
    handler: str
    description: str


def plan_events(protocol: Protocol, layout: Layout) -> list[EventPlan]:
    handlers = distinct_names(
        protocol.events,
        lambda kind: f"on_{snake_case(kind)}",
        ["on_unhandled"],
        is_usual_event_type,
    )
    return [
        EventPlan(
            kind,
            layout.event_members[kind],
            cls,
            handlers[kind],
            protocol.model.definitions[cls].notes.description,
        )
        for kind, cls in protocol.events.items()
    ]
