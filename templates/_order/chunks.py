"""Expands chunk events into the start, content and end events that they stand for.

The parent agent and each subagent have a lane, which holds at most one open item. A
chunk continues its lane's item or replaces it, and most other events close it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from .. import models
from .._errors import show
from .._shapes import class_shape, make
from ..models import Event, EventType
from .faults import Faults
from .items import name_owner

_Chunk = (
    models.TextMessageChunkEvent
    | models.ToolCallChunkEvent
    | models.ReasoningMessageChunkEvent
)


@dataclass(frozen=True, eq=False)
class _Kind:
    """One of the three things that can be sent in chunks."""

    name: str
    id_attribute: str
    id_key: str
    start: type[Event]
    content: type[Event]
    end: type[Event]
    opener_fields: dict[str, str]
    """What the first chunk settles: attributes, and their wire names."""

    def __reduce__(self) -> str:
        return self.name  # A copy or a pickle keeps its identity.


_TEXT = _Kind(
    "_TEXT",
    "message_id",
    "messageId",
    models.TextMessageStartEvent,
    models.TextMessageContentEvent,
    models.TextMessageEndEvent,
    {"role": "role", "name": "name"},
)
_TOOL_CALL = _Kind(
    "_TOOL_CALL",
    "tool_call_id",
    "toolCallId",
    models.ToolCallStartEvent,
    models.ToolCallArgsEvent,
    models.ToolCallEndEvent,
    {"tool_call_name": "toolCallName", "parent_message_id": "parentMessageId"},
)
_REASONING = _Kind(
    "_REASONING",
    "message_id",
    "messageId",
    models.ReasoningMessageStartEvent,
    models.ReasoningMessageContentEvent,
    models.ReasoningMessageEndEvent,
    {},
)
_KINDS: dict[str, _Kind] = {
    EventType.TEXT_MESSAGE_CHUNK: _TEXT,
    EventType.TOOL_CALL_CHUNK: _TOOL_CALL,
    EventType.REASONING_MESSAGE_CHUNK: _REASONING,
}
_FIELDS_WITH_RULES = {
    *("type", "timestamp", "raw_event", "metadata", "subagent_run_id", "delta"),
    *(kind.id_attribute for kind in _KINDS.values()),
    *(attribute for kind in _KINDS.values() for attribute in kind.opener_fields),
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
    settled: dict[str, object]

    def event(self, cls: type[Event], chunk: object = None, **fields: Any) -> Event:
        fields[self.kind.id_attribute], fields["subagent_run_id"] = self.id, self.lane
        classes: tuple[type, type] = chunk.__class__, cls
        if added := _added_fields(*classes):  # A constructor might coerce these.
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
        self._items: dict[_Kind, dict[str, _Item]] = {k: {} for k in _KINDS.values()}

    def expand(self, event: Event) -> Sequence[Event]:
        if event.type in _KINDS:
            chunk: Any = event
            return self._expand_chunk(_KINDS[event.type], chunk)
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
        """Tell whether a chunk stands for this type of opener, with this id."""
        kind = _KINDS.get(opener.replace("_START", "_CHUNK"))
        return kind is not None and item_id in self._items[kind]

    def close_all(self) -> list[Event]:
        return [end for lane in list(self._lanes) for end in self._close(lane)]

    def _close(self, lane: str | None) -> list[Event]:
        item = self._lanes.pop(lane, None)
        if item is None:
            return []
        del self._items[item.kind][item.id]
        return [item.event(item.kind.end)]

    def _expand_chunk(self, kind: _Kind, chunk: _Chunk) -> list[Event]:
        item_id = getattr(chunk, kind.id_attribute)
        item = self._continued_item(kind, item_id, chunk)
        if item is not None:
            self._check_agreement(item, chunk)
            events = []
        elif item_id is not None:
            item = _Item(
                kind, item_id, chunk.subagent_run_id, self._settle(kind, chunk)
            )
            events = self._close(item.lane)
            events.append(
                item.event(kind.start, chunk, metadata=chunk.metadata, **item.settled)
            )
            self._lanes[item.lane] = self._items[kind][item_id] = item
        else:
            self._faults.report(
                "chunk-missing-field",
                f"{chunk.type}: expected {kind.id_key} on a first chunk, got none",
                (kind, chunk.subagent_run_id),
            )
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
        self, kind: _Kind, item_id: str | None, chunk: _Chunk
    ) -> _Item | None:
        tag = chunk.subagent_run_id
        of_kind = self._items[kind]
        if item_id is not None:
            item = of_kind.get(item_id)
            if item is not None and tag is not None and tag != item.lane:
                self._faults.report(
                    "owner-mismatch",
                    f"{chunk.type}: {show(item_id)} belongs to {name_owner(item.lane)},"
                    f" but the chunk is from {name_owner(tag)}",
                    (kind, item_id),
                )
            return item
        item = self._lanes.get(tag)
        if item is not None and item.kind is kind:
            return item
        if tag is not None:
            return None
        if len(of_kind) > 1:
            self._faults.report(
                "chunk-ambiguous",
                f"{chunk.type}: expected {kind.id_key} or subagentRunId, since the"
                f" chunk could continue any of {len(of_kind)} open items",
            )
        return next(iter(of_kind.values()), None)

    def _settle(self, kind: _Kind, chunk: _Chunk) -> dict[str, object]:
        settled = {name: getattr(chunk, name) for name in kind.opener_fields}
        if kind is _TEXT and settled["role"] is None:
            settled["role"] = "assistant"
        if kind is _TOOL_CALL and settled["tool_call_name"] is None:
            self._faults.report(
                "chunk-missing-field",
                f"{chunk.type}: expected toolCallName on a first chunk, got none",
                (kind, getattr(chunk, kind.id_attribute)),
            )
            settled["tool_call_name"] = ""
        return settled

    def _check_agreement(self, item: _Item, chunk: _Chunk) -> None:
        for attribute, first in item.settled.items():
            repeated = getattr(chunk, attribute)
            if repeated is not None and repeated != first:
                key = item.kind.opener_fields[attribute]
                expected = f"no {key}" if first is None else f"{key} {show(first)}"
                self._faults.report(
                    "chunk-conflict",
                    f"{chunk.type}: expected {expected}, as on the first chunk of"
                    f" {show(item.id)}, got {show(repeated)}",
                    (item.kind, item.id),
                )


def _breaks_off(event: Event) -> bool:
    if isinstance(event, models.RunFinishedEvent):
        return isinstance(event.outcome, models.RunFinishedCancelledOutcome)
    return isinstance(event, (models.RunErrorEvent, models.SubagentErrorEvent))
