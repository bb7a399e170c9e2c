"""Fits a writer's events to the hand-written ones that the writer has not seen.

An event that rests on what came before is of a class below, or holds a `Patch`. It is
valid as it is. A server, which sees the whole stream, completes it or refuses it.
"""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from ... import models
from ..._errors import name_type, show
from ..._order import Tracker
from ..._shapes import class_shape
from ...models import Event
from ._answers import approval_id
from ._ledger import Ledger

TRACK_ADVICE = "yield hand-written events as run.track(event)"


class _Provisional:
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return bool(_plain(self) == other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Finish(_Provisional, models.RunFinishedEvent):
    """A server first closes what is open, and lists all unanswered calls."""


class CallInLatestMessage(_Provisional, models.ToolCallStartEvent):
    """A server gives it the stream's latest message as its parent."""


class ChunkInLatestMessage(_Provisional, models.ToolCallChunkEvent):
    """The same, for a call's first chunk."""


class ResultOfOnlyCall(_Provisional, models.ToolCallResultEvent):
    """A server refuses it unless its call is the only one that waits."""


class EndOfNewestStep(_Provisional, models.StepFinishedEvent):
    """A server refuses it if a newer step is open."""


class ValueOfLatestReasoning(_Provisional, models.ReasoningEncryptedValueEvent):
    """A server refuses it if other reasoning has followed."""


class LaterTextChunk(_Provisional, models.TextMessageChunkEvent):
    """A server begins a new message with it, if another event has ended its own."""


class LaterReasoningChunk(_Provisional, models.ReasoningMessageChunkEvent):
    """The same, for reasoning."""


class Patch(list[Any]):
    """A writer's operations. A server refuses them after a change by others.

    It cannot send the writer's whole value instead: middleware may have hidden some.
    """

    revision: int
    """How many changes to the document the writer knew of."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class SentLedger(Ledger):
    """A server's ledger, which is to `note` each event that is sent."""

    def __init__(self, tracker: Tracker) -> None:
        super().__init__(tracker)
        self._continued_as: dict[str, str] = {}
        """By the writer's id for a message in chunks: the id that it goes on under."""

    def complete(self, event: Event) -> Sequence[Event]:
        """Return what to send for an event. Raise `ValueError` if it may be wrong."""
        if event.type in ("STATE_DELTA", "ACTIVITY_DELTA"):
            return (self._current_patch(event),)
        if not isinstance(event, _Provisional):
            return (event,)
        plain = _plain(event)
        if isinstance(event, Finish):
            return self._ending(plain)
        if isinstance(event, (CallInLatestMessage, ChunkInLatestMessage)):
            plain.parent_message_id = self._parent_of(plain)
        elif isinstance(event, (LaterTextChunk, LaterReasoningChunk)):
            plain.message_id = self._message_of(plain)
        elif ambiguity := self._ambiguity(plain):
            raise ValueError(f"{ambiguity}, or {TRACK_ADVICE}")
        return (plain,)

    def _ending(self, event: Any) -> list[Event]:
        interrupts = getattr(event.outcome, "interrupts", ())
        self.interrupts = {interrupt.id: interrupt for interrupt in interrupts}
        for call_id in self.answered:
            if approval_id(call_id) in self.interrupts:
                raise ValueError(
                    f"call {show(call_id)} is already answered;"
                    f" pass tool_call_id to ask_approval, or {TRACK_ADVICE}"
                )
        if event.outcome is None or event.outcome.type == "success":
            listed = getattr(event.outcome, "pending_tool_call_ids", None) or ()
            earlier = [call for call in listed if call not in self.tracker.calls]
            if pending := [*earlier, *self.tracker.unanswered]:
                success = models.RunFinishedSuccessOutcome
                event.outcome = success(pending_tool_call_ids=pending)
            elif listed:
                event.outcome = None
        return [*self.closers(None), event]

    def _parent_of(self, call: Any) -> str:
        is_past = call.parent_message_id in self.message_ids
        new: str = str(uuid4()) if is_past else call.parent_message_id
        self.message_ids.add(
            parent := self.latest_messages.setdefault(call.subagent_run_id, new)
        )
        return parent

    def _message_of(self, chunk: Any) -> str:
        current: str = self._continued_as.get(chunk.message_id) or chunk.message_id
        is_open = self.tracker.chunks.has_open(chunk.type, current)
        if current in self.message_ids and not is_open:
            current = self._continued_as[chunk.message_id] = str(uuid4())
        return current

    def _ambiguity(self, event: Any) -> str | None:
        """Say why the writer's default may not be what the agent meant, if so."""
        owner = event.subagent_run_id
        if event.type == "TOOL_CALL_RESULT":
            call = event.tool_call_id
            if call in self.tracker.calls and self.unanswered(owner) != [call]:
                return f"call {show(call)} is not the one that waits; pass tool_call_id"
        elif event.type == "STEP_FINISHED":
            steps = [step.step_name for step in self.openers("STEP_STARTED", owner)]
            if event.step_name in steps[:-1]:
                return f"step {show(steps[-1])} is newer; pass a name to finish_step"
        elif event.entity_id in self.message_ids - {*self.latest_reasoning.values()}:
            return "other reasoning has followed; write its encrypted value by hand"
        return None

    def _current_patch(self, event: Any) -> Any:
        name = "delta" if event.type == "STATE_DELTA" else "patch"
        if not isinstance(patch := getattr(event, name), Patch):
            return event
        if self.revisions[getattr(event, "message_id", None)] > patch.revision:
            raise ValueError(
                f"a writer's {name_type(event)} follows a change that the writer has not seen;"
                f" {TRACK_ADVICE}"
            )
        # As a plain list, so that a later stage does not judge it again.
        return _plain(event, **{name: list(patch)})


def _plain(event: Any, **changes: Any) -> Any:
    """Return a copy of an event, in the schema's own class."""
    shape: Any = class_shape(event.__class__)
    values = {n: getattr(event, n) for n in shape.keys_by_attribute if n != "type"}
    return shape.cls(**values | changes)
