"""What the writers of one run know of it: their own events, and those written by hand.

A writer records an event as it makes it. A server reports each event as it is sent, so
the ledger expects to hear its own again. It knows them by type and ids, since middleware
may have copied them.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .. import models
from .._codec.own_objects import without_dicts
from .._errors import EncodeError, LimitError
from .._json import Json, member
from .._shapes import as_json
from ..models import Event
from ._open_items import OpenItems

_IDS = "message_id", "tool_call_id", "step_name", "subagent_run_id"


class Ledger:
    """An owner is a subagent's id, or None for the parent agent."""

    def __init__(self, request: models.RunAgentInput) -> None:
        self.open = OpenItems()
        self.abandoned: list[Event] = []
        """The openers of streams that were left with no chance to yield their end."""
        self.calls: dict[str, str | None] = {}
        """The owner of each call."""
        self.unanswered: dict[str, str | None] = {}
        self.answered: set[str] = set()
        self.broken: set[str] = set()
        """The calls whose arguments broke off."""
        self.interrupts: dict[str, models.Interrupt] = {}
        self.turns: dict[str | None, str] = {}
        """By owner: the message that its next call belongs to."""
        self.thoughts: dict[str | None, str] = {}
        """By owner: its latest reasoning message."""
        self.parents: dict[str, str | None] = {}
        self._ended: set[str] = set()
        self.documents: dict[str | None, Json] = {}
        """What the client is known to hold: activities by id, and the state at None."""
        self.activities: dict[str, str | None] = {}
        """The owner of each activity."""
        self.is_finishing = False
        self._run_id = request.run_id
        self._latest: Event | None = None
        self._expected: Counter[tuple[object, ...]] = Counter()
        self._chunked: set[str | None] = set()
        if (state := member(request, "state")) is not None:
            with suppress(EncodeError, LimitError):
                self.documents[None] = as_json(state)

    def record(self, event: Event) -> None:
        """Take an event that is yet to be yielded."""
        if event is not self._latest:
            self._apply(event)
            self._latest = event
            self._expected[_identity(event)] += 1
            if event.type.endswith("_CHUNK") and (item_id := _item_id(event)):
                self._chunked.add(item_id)

    def hear(self, event: Event) -> None:
        """Take an event that was sent."""
        if self._expected[identity := _identity(event)]:
            self._expected[identity] -= 1
        elif not self._expands_own_chunk(event):
            self._apply(event)

    def is_active(self, owner: str | None) -> bool:
        return owner is None or (owner in self.parents and owner not in self._ended)

    def is_within(self, owner: str | None, ancestor: str | None) -> bool:
        while owner is not None and owner != ancestor:
            owner = self.parents.get(owner)
        return owner == ancestor

    def close(self, owner: str | None) -> list[Event]:
        """Close what an owner and its subagents have open, newest first."""
        closers: list[Event] = []
        for item in reversed(list(self.open)):
            tag = item.opener.subagent_run_id
            is_subagent = item.opener.type == "SUBAGENT_STARTED"
            is_itself = is_subagent and tag == owner
            if item.is_chunked or is_itself or not self.is_within(tag, owner):
                continue
            if is_subagent and (outcome := self.suspension(tag)):
                closers.append(
                    models.SubagentFinishedEvent(subagent_run_id=tag, outcome=outcome)
                )
            else:
                closers.append(item.closer("The subagent was stopped before its end."))
            self.record(closers[-1])
        return closers

    def close_items(self, openers: Iterable[Event]) -> list[Event]:
        """Close those of some messages, calls and steps that are still open."""
        items = filter(None, map(self.open.find, openers))
        closers = [item.closer("") for item in items]
        for closer in closers:
            self.record(closer)
        return closers

    def suspension(self, owner: str) -> models.SubagentFinishedSuspendedOutcome | None:
        """Return the outcome of a subagent that waits for answers, if it does."""
        ids = [
            interrupt.id
            for interrupt in self.interrupts.values()
            if self.is_within(member(interrupt, "subagent_run_id"), owner)
        ]
        if not ids:
            return None
        return models.SubagentFinishedSuspendedOutcome(interrupt_ids=ids)

    def _expands_own_chunk(self, event: Event) -> bool:
        """Middleware may send a chunk on as start, content and end."""
        return _item_id(event) in self._chunked and event.type != "TOOL_CALL_RESULT"

    def _apply(self, event: Event) -> None:
        for explicit in self.open.observe(without_dicts(event)):
            self._note(explicit)

    def _note(self, event: Any) -> None:
        owner = getattr(event, "subagent_run_id", None)
        match event.type:
            case "TEXT_MESSAGE_START" if event.role in (None, "assistant"):
                self.turns[owner] = event.message_id
            case "REASONING_MESSAGE_START":
                self.thoughts[owner] = event.message_id
            case "TOOL_CALL_START" if event.tool_call_id not in self.calls:
                call_id = event.tool_call_id
                self.calls[call_id] = self.unanswered[call_id] = owner
            case "TOOL_CALL_RESULT":
                self.unanswered.pop(event.tool_call_id, None)
                self.answered.add(event.tool_call_id)
                # What the agent does next is a new turn, and so a new message.
                self.turns.pop(owner, None)
            case "SUBAGENT_STARTED":
                self.parents[event.subagent_run_id] = event.parent_subagent_run_id
            case "SUBAGENT_FINISHED" | "SUBAGENT_ERROR":
                self._ended.add(event.subagent_run_id)
            case "STATE_SNAPSHOT":
                self.documents[None] = as_json(event.snapshot)
            case "ACTIVITY_SNAPSHOT" if event.replace is not False:
                self.documents[event.message_id] = as_json(event.content)
                self.activities[event.message_id] = owner
            case "STATE_DELTA" | "ACTIVITY_DELTA":
                self.documents.pop(getattr(event, "message_id", None), None)
            case "MESSAGES_SNAPSHOT":
                self._note_snapshot(event.messages)
            case "RUN_FINISHED" | "RUN_ERROR" if (
                getattr(event, "run_id", None) != self._run_id
            ):  # An earlier run was sent first.
                for of_run in self.calls, self.unanswered, self.turns, self.thoughts:
                    of_run.clear()
            case _:
                pass

    def _note_snapshot(self, messages: Iterable[Any]) -> None:
        self.turns.clear()
        self.documents = {k: v for k, v in self.documents.items() if k is None}
        for message in messages:
            if message.role == "tool":
                self.unanswered.pop(message.tool_call_id, None)


def _identity(event: Event) -> tuple[object, ...]:
    return event.type, *(getattr(event, name, None) for name in _IDS)


def _item_id(event: Event) -> str | None:
    return getattr(event, "tool_call_id", None) or getattr(event, "message_id", None)
