"""What the templates need to know of each event."""

import re
from dataclasses import dataclass

from .._schema.model import STRING, Record, Scalar
from .._schema.names import distinct_names, is_usual_event_type, snake_case
from .._schema.protocol import Protocol
from .layout import Layout


@dataclass(frozen=True)
class EventPlan:
    kind: str
    member: str
    cls: str
    handler: str


@dataclass(frozen=True)
class DeltaPlan:
    """An event that is an id and a piece of text, and so makes up most of a stream."""

    event: EventPlan
    strings: dict[str, str]
    """The attributes of the id and the delta, by wire name."""

    absent: list[str]
    """The attributes that must be None for the shortcut to apply."""


def plan_events(protocol: Protocol, layout: Layout) -> list[EventPlan]:
    handlers = distinct_names(
        protocol.events,
        lambda kind: f"on_{snake_case(kind)}",
        ["on_unhandled"],
        is_usual_event_type,
    )
    return [
        EventPlan(kind, layout.event_members[kind], cls, handlers[kind])
        for kind, cls in protocol.events.items()
    ]


def plan_deltas(protocol: Protocol, events: list[EventPlan]) -> list[DeltaPlan]:
    plans = []
    for event in events:
        record = protocol.model.record(event.cls)
        assert record is not None
        if re.fullmatch(r"[A-Z_]+", event.kind) and _is_delta(protocol, record):
            fields = [
                f for f in record.fields.values() if f.key not in ("type", "timestamp")
            ]
            strings = {f.key: f.attribute for f in fields if f.required}
            absent = [f.attribute for f in fields if not f.required]
            plans.append(DeltaPlan(event, strings, absent))
    return plans


def _is_delta(protocol: Protocol, record: Record) -> bool:
    required = [field for field in record.fields.values() if field.required]
    keys = [field.key for field in required]
    if keys not in (["type", "messageId", "delta"], ["type", "toolCallId", "delta"]):
        return False
    if list(record.fields)[:2] != ["type", "timestamp"]:
        return False
    timestamp = protocol.model.resolve(record.fields["timestamp"].node)
    return (
        all(protocol.model.resolve(field.node) == STRING for field in required[1:])
        and isinstance(timestamp, Scalar)
        and not record.is_open
        and not record.others.constraints
        and record.others.keys == STRING
    )
