"""What a run has opened and not yet closed, and the events that would close it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import models
from .._order.chunks import ChunkExpander
from .._order.faults import Faults
from ..models import Event

# By opener: the attribute that names its item, and the class that closes it.
_OPENERS: dict[str, tuple[str, Any]] = {
    "TEXT_MESSAGE_START": ("message_id", models.TextMessageEndEvent),
    "TOOL_CALL_START": ("tool_call_id", models.ToolCallEndEvent),
    "REASONING_MESSAGE_START": ("message_id", models.ReasoningMessageEndEvent),
    "REASONING_START": ("message_id", models.ReasoningEndEvent),
    "STEP_STARTED": ("step_name", models.StepFinishedEvent),
    "SUBAGENT_STARTED": ("subagent_run_id", models.SubagentErrorEvent),
}
_CLOSERS = {
    "TEXT_MESSAGE_END": "TEXT_MESSAGE_START",
    "TOOL_CALL_END": "TOOL_CALL_START",
    "REASONING_MESSAGE_END": "REASONING_MESSAGE_START",
    "REASONING_END": "REASONING_START",
    "STEP_FINISHED": "STEP_STARTED",
    "SUBAGENT_FINISHED": "SUBAGENT_STARTED",
    "SUBAGENT_ERROR": "SUBAGENT_STARTED",
}


@dataclass(frozen=True, slots=True)
class OpenItem:
    opener: Any
    is_chunked: bool
    """Whether a chunk opened it. Then the end of the run closes it, and no END may."""

    def closer(self, reason: str) -> Event:
        attribute, cls = _OPENERS[self.opener.type]
        fields = {
            name: getattr(self.opener, name) for name in {attribute, "subagent_run_id"}
        }
        if cls is models.SubagentErrorEvent:
            fields["message"] = reason
        event: Event = cls(**fields)
        return event


class OpenItems:
    """Follows the events of a stream. Iterating gives what is open, oldest first."""

    def __init__(self) -> None:
        self._chunks = ChunkExpander(Faults())
        self._items: dict[tuple[str, str, str | None], OpenItem] = {}

    def __iter__(self) -> Iterator[OpenItem]:
        return iter(self._items.values())

    def find(self, opener: Event) -> OpenItem | None:
        """Return the item that an event would open, if it is open."""
        return self._items.get(_key(opener.type, opener))

    def observe(self, event: Event) -> Sequence[Event]:
        """Take the next event, and return the explicit events that it amounts to."""
        explicit_events = self._chunks.expand(event)
        for explicit in explicit_events:
            if explicit.type in _OPENERS:
                item = OpenItem(explicit, is_chunked=explicit is not event)
                self._items[_key(explicit.type, explicit)] = item
            elif explicit.type in _CLOSERS:
                self._items.pop(_key(_CLOSERS[explicit.type], explicit), None)
            elif explicit.type in ("RUN_STARTED", "RUN_ERROR"):
                self._items.clear()
        return explicit_events

    def closers(self, reason: str) -> list[Event]:
        """Return the events that close it all, newest first. A subagent fails."""
        items = reversed(self._items.values())
        return [item.closer(reason) for item in items if not item.is_chunked]


def _key(opener: str, event: Any) -> tuple[str, str, str | None]:
    owner = event.subagent_run_id if opener == "STEP_STARTED" else None
    return opener, getattr(event, _OPENERS[opener][0]), owner
