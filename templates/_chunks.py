"""Expands chunk events into the start, content and end events that they stand for.

The parent agent and each subagent have a lane, which holds at most one open item. A
chunk continues its lane's item or replaces it, and most other events close it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, cast

from . import _schema as schema
from . import models
from ._errors import Faults, name_owner, name_type, show
from ._shapes import Object, class_shape, make, shape_of
from .models import Event


class _Kind(NamedTuple):
    """One of the three things that can be sent in chunks."""

    id_attribute: str
    start: str
    content: str
    end: str
    fixed: tuple[str, ...]
    """The attributes that the first chunk fixes for all that follow."""


EVENT_CLASSES = {kind: shape.cls for kind, shape in schema.Event.objects().items()}
CHUNK_KINDS = {
    f"{of}_CHUNK": _Kind(key, f"{of}_START", f"{of}_{content}", f"{of}_END", fixed)
    for of, key, content, fixed in (
        ("TEXT_MESSAGE", "message_id", "CONTENT", ("role", "name")),
        ("TOOL_CALL", "tool_call_id", "ARGS", ("tool_call_name", "parent_message_id")),
        ("REASONING_MESSAGE", "message_id", "CONTENT", ()),
    )
}
_FIELDS_WITH_RULES = {
    *("type", "timestamp", "raw_event", "metadata", "subagent_run_id", "delta"),
    *(
        name
        for kind in CHUNK_KINDS.values()
        for name in (kind.id_attribute, *kind.fixed)
    ),
}
_CLOSES_ALL_LANES = {"RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "MESSAGES_SNAPSHOT"}
_CLOSES_OWN_LANE = {
    *("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
    *("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "TOOL_CALL_RESULT"),
    *("REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END"),
    *("REASONING_START", "REASONING_END", "STEP_STARTED", "STEP_FINISHED"),
    *("STATE_SNAPSHOT", "STATE_DELTA", "CUSTOM", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"),
}


@dataclass(slots=True)
class _Item:
    kind: _Kind
    id: str
    lane: str | None
    fixed: dict[str, object]

    def event(self, event_type: str, chunk: object = None, **fields: Any) -> Event:
        cls: type[Event] = EVENT_CLASSES[event_type]
        fields[self.kind.id_attribute], fields["subagent_run_id"] = self.id, self.lane
        classes: tuple[type, type] = chunk.__class__, cls
        if added := _added_fields(*classes):  # `make` keeps them just as they are.
            return make(cls, **fields, **{name: getattr(chunk, name) for name in added})
        try:
            return cls(**fields)  # Even one that validates is quicker than `make`.
        except ValueError:  # The schema bounds the event more tightly than its chunk.
            return make(cls, **fields)


@cache
def _added_fields(chunk: type, explicit: type) -> set[str]:
    """Return the fields that a later schema gave to both a chunk and its expansion."""
    source, target = class_shape(chunk), class_shape(explicit)
    if source is None or target is None:
        return set()
    shared = source.keys_by_attribute.keys() & target.keys_by_attribute.keys()
    return shared - _FIELDS_WITH_RULES


class ChunkExpander:
    """Turns each event of a stream into the explicit events that it amounts to.

    `on_cut_off` hears of each call whose end is made up because its agent broke off.
    """

    def __init__(
        self, faults: Faults, on_cut_off: Callable[[str], None] | None = None
    ) -> None:
        self._faults = faults
        self._on_cut_off = on_cut_off
        self._lanes: dict[str | None, _Item] = {}
        self._items = {kind: dict[str, _Item]() for kind in CHUNK_KINDS.values()}

    def expand(self, event: Event) -> Sequence[Event]:
        if event.type in CHUNK_KINDS:
            return self._expand_chunk(CHUNK_KINDS[event.type], event)
        if not self._lanes:
            return (event,)
        if event.type in _CLOSES_ALL_LANES:
            ends = self.close_all()
        elif event.type in _CLOSES_OWN_LANE:
            ends = self._close(getattr(event, "subagent_run_id", None))
        else:
            return (event,)
        if self._on_cut_off and _breaks_off(event):
            for end in ends:
                if isinstance(end, models.ToolCallEndEvent):
                    self._on_cut_off(end.tool_call_id)
        return (*ends, event)

    def has_open(self, opener: str, item_id: str) -> bool:
        """Tell whether chunks hold open the item that this type of event opens."""
        kind = CHUNK_KINDS.get(opener.replace("_START", "_CHUNK"))
        return kind is not None and item_id in self._items[kind]

    def close_all(self) -> list[Event]:
        return [end for lane in list(self._lanes) for end in self._close(lane)]

    def _close(self, lane: str | None) -> list[Event]:
        item = self._lanes.pop(lane, None)
        if item is None:
            return []
        del self._items[item.kind][item.id]
        return [item.event(item.kind.end)]

    def _expand_chunk(self, kind: _Kind, chunk: Any) -> list[Event]:
        item_id = getattr(chunk, kind.id_attribute)
        item = self._continued_item(kind, item_id, chunk)
        if item is not None:
            self._check_agreement(item, chunk)
            events = []
        elif item_id is not None:
            item = _Item(
                kind, item_id, chunk.subagent_run_id, self._fixed_by(kind, chunk)
            )
            events = self._close(item.lane)
            events.append(
                item.event(kind.start, chunk, metadata=chunk.metadata, **item.fixed)
            )
            self._lanes[item.lane] = self._items[kind][item_id] = item
        else:
            self._report_missing(chunk, kind.id_attribute, chunk.subagent_run_id)
            return []
        carries_metadata = chunk.metadata is not None and not events
        if chunk.delta is not None or chunk.raw_event is not None or carries_metadata:
            content = item.event(
                kind.content,
                chunk,
                delta=chunk.delta or "",
                metadata=chunk.metadata,
                raw_event=chunk.raw_event,
            )
            events.append(content)
        return events

    def _continued_item(
        self, kind: _Kind, item_id: str | None, chunk: Any
    ) -> _Item | None:
        tag = chunk.subagent_run_id
        of_kind = self._items[kind]
        if item_id is not None:
            item = of_kind.get(item_id)
            if item is not None and tag is not None and tag != item.lane:
                self._faults.report(
                    "owner-mismatch",
                    f"{name_type(chunk)}: {show(item_id)} belongs to {name_owner(item.lane)},"
                    f" but the chunk is from {name_owner(tag)}",
                    (chunk.type, item_id),
                )
            return item
        item = self._lanes.get(tag)
        if item is not None and item.kind == kind:
            return item
        if tag is not None:
            return None
        if len(of_kind) > 1:
            key = _wire_key(chunk, kind.id_attribute)
            self._faults.report(
                "chunk-ambiguous",
                f"{name_type(chunk)}: expected {key} or subagentRunId, since the"
                f" chunk could continue any of {len(of_kind)} open items",
            )
        return next(iter(of_kind.values()), None)

    def _fixed_by(self, kind: _Kind, chunk: Any) -> dict[str, object]:
        fixed = {name: getattr(chunk, name) for name in kind.fixed}
        if "role" in fixed and fixed["role"] is None:
            fixed["role"] = "assistant"
        if "tool_call_name" in fixed and fixed["tool_call_name"] is None:
            self._report_missing(chunk, "tool_call_name", chunk.tool_call_id)
            fixed["tool_call_name"] = ""
        return fixed

    def _report_missing(self, chunk: Any, attribute: str, subject: str | None) -> None:
        problem = f"expected {_wire_key(chunk, attribute)} on a first chunk, got none"
        self._faults.report(
            "chunk-missing-field",
            f"{name_type(chunk)}: {problem}",
            (chunk.type, subject),
        )

    def _check_agreement(self, item: _Item, chunk: Any) -> None:
        for attribute, first in item.fixed.items():
            repeated = getattr(chunk, attribute)
            if repeated is not None and repeated != first:
                key = _wire_key(chunk, attribute)
                expected = f"no {key}" if first is None else f"{key} {show(first)}"
                self._faults.report(
                    "chunk-conflict",
                    f"{name_type(chunk)}: expected {expected}, as on the first chunk of"
                    f" {show(item.id)}, got {show(repeated)}",
                    (chunk.type, item.id),
                )


def _wire_key(chunk: Event, attribute: str) -> str:
    return cast(Object, shape_of(chunk.__class__)).keys_by_attribute[attribute]


def _breaks_off(event: Event) -> bool:
    if isinstance(event, models.RunFinishedEvent):
        return isinstance(event.outcome, models.RunFinishedCancelledOutcome)
    return event.type in ("RUN_ERROR", "SUBAGENT_ERROR")
