"""Keeps the facts about a run on which a writer's next event depends."""

from collections import Counter
from contextlib import suppress
from typing import Any

from ... import _schema as schema
from ... import models
from ..._codec import as_own_event
from ..._errors import EncodeError, LimitError
from ..._json import Json
from ..._order import CLOSERS, DELTAS, OPENERS, OpenItem, Tracker
from ..._second_pass import as_json
from ..._values import member
from ...models import Event
from ._work import Outbox

_CLOSING_EVENTS = {
    kind: schema.Event.objects()[closer].cls
    for closer, kind in CLOSERS.items()
    if closer != "SUBAGENT_FINISHED"
}


class Ledger:
    """Adds to a tracker, which holds the open items and the calls.

    An owner is a subagent's id, or None for the parent agent. A document is an activity,
    under its id, or the state, under None.
    """

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.interrupts: dict[str, models.Interrupt] = {}
        self.answered: set[str] = set()
        """The calls that got a result, be they of this run or an earlier one."""
        self.latest_messages: dict[str | None, str] = {}
        """By owner: the message that its next call belongs to."""
        self.latest_reasoning: dict[str | None, str] = {}
        """By owner: its latest reasoning message."""
        self.message_ids: set[str] = set()
        self.parents: dict[str, str | None] = {}
        self.revisions: Counter[str | None] = Counter()
        """By document: how many events have changed it."""

    def note(self, event: Any) -> None:
        """Take an explicit event, which the tracker has followed."""
        if event.type in DELTAS:
            return
        owner = getattr(event, "subagent_run_id", None)
        match event.type:
            case "TEXT_MESSAGE_START" if event.role in (None, "assistant"):
                self.latest_messages[owner] = event.message_id
                self.message_ids.add(event.message_id)
            case "REASONING_MESSAGE_START":
                self.latest_reasoning[owner] = event.message_id
                self.message_ids.add(event.message_id)
            case "TOOL_CALL_RESULT":
                self.answered.add(event.tool_call_id)
                # What the agent does after a result goes into a new message.
                self.latest_messages.pop(owner, None)
            case "SUBAGENT_STARTED":
                self.parents[event.subagent_run_id] = event.parent_subagent_run_id
            case "STATE_SNAPSHOT" | "STATE_DELTA":
                self.revisions[None] += 1
            case "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA":
                self.revisions[event.message_id] += 1
            case "MESSAGES_SNAPSHOT":
                self.latest_messages.clear()
                self.revisions.update([key for key in self.revisions if key])
            case "RUN_FINISHED" | "RUN_ERROR":
                self.latest_messages.clear()
                self.latest_reasoning.clear()
            case _:
                pass

    def unanswered(self, owner: str | None) -> list[str]:
        """Return an owner's calls that have no result."""
        calls, waiting = self.tracker.calls, self.tracker.unanswered
        return [c for c in waiting if c in calls and calls[c].subagent_run_id == owner]

    def openers(self, kind: str, owner: str | None) -> list[Any]:
        """Return the events that opened an owner's open items of a kind, oldest first."""
        openers = (item.opener for item in self.tracker.open.values())
        return [o for o in openers if (o.type, o.subagent_run_id) == (kind, owner)]

    def closers(self, owner: str | None) -> list[Event]:
        """Return the ends of what an owner and its subagents have open, newest first."""
        closers: list[Event] = []
        for item in reversed(self.tracker.open.values()):
            tag = item.opener.subagent_run_id
            is_subagent = item.opener.type == "SUBAGENT_STARTED"
            is_itself = is_subagent and tag == owner
            if item.is_chunked or is_itself or not self._is_within(tag, owner):
                continue
            if is_subagent and (outcome := self.suspension(tag)):
                closers.append(
                    models.SubagentFinishedEvent(subagent_run_id=tag, outcome=outcome)
                )
            else:
                closers.append(
                    closer_of(item, "The subagent was stopped before its end.")
                )
        return closers

    def suspension(self, owner: str) -> models.SubagentFinishedSuspendedOutcome | None:
        """Return the outcome of a subagent that waits for answers, if it does."""
        ids = [
            interrupt.id
            for interrupt in self.interrupts.values()
            if self._is_within(member(interrupt, "subagent_run_id"), owner)
        ]
        if not ids:
            return None
        return models.SubagentFinishedSuspendedOutcome(interrupt_ids=ids)

    def _is_within(self, owner: str | None, ancestor: str | None) -> bool:
        while owner is not None and owner != ancestor:
            owner = self.parents.get(owner)
        return owner == ancestor


class WriterLedger(Ledger):
    """The ledger that a run's writers share. It takes each event as that is made."""

    def __init__(self, request: models.RunAgentInput) -> None:
        super().__init__(Tracker())
        self.outbox = Outbox()
        self.abandoned: list[Event] = []
        """The openers of streams that were left with no chance to yield their end."""
        self.documents: dict[str | None, Json] = {}
        """What the client is known to hold."""
        self.activities: dict[str, str | None] = {}
        """The owner of each activity."""
        if (state := member(request, "state")) is not None:
            with suppress(EncodeError, LimitError):
                self.documents[None] = as_json(state)

    def record(self, event: Event) -> Event:
        """Take an event that is yet to be yielded, and return it."""
        for explicit in self.tracker.follow(as_own_event(event)):
            self.note(explicit)
        self._keep_documents(event)
        return event

    def is_active(self, owner: str | None) -> bool:
        return owner is None or ("subagent", owner, None) in self.tracker.open

    def _keep_documents(self, event: Any) -> None:
        match event.type:
            case "STATE_SNAPSHOT":
                self.documents[None] = as_json(event.snapshot)
            case "ACTIVITY_SNAPSHOT" if event.replace is not False:
                self.documents[event.message_id] = as_json(event.content)
                self.activities[event.message_id] = event.subagent_run_id
            case "STATE_DELTA" | "ACTIVITY_DELTA":
                self.documents.pop(getattr(event, "message_id", None), None)
            case "MESSAGES_SNAPSHOT":
                self.documents = {k: v for k, v in self.documents.items() if k is None}
            case _:
                pass


def closer_of(item: OpenItem, reason: str = "") -> Event:
    """Return the event that closes an item. A subagent fails, for this reason."""
    kind = OPENERS[item.opener.type]
    fields = {n: getattr(item.opener, n) for n in (kind.attribute, "subagent_run_id")}
    if kind.noun == "subagent":
        fields["message"] = reason
    event: Event = _CLOSING_EVENTS[kind](**fields)
    return event
