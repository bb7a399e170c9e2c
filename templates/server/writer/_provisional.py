"""Fits a writer's events to the hand-written ones that the writer has not seen.

An event that rests on what came before is of a class below, or holds a `Patch`. It is
valid as it is. A server, which sees the whole stream, completes it or refuses it.
"""

from collections.abc import Sequence
from typing import Any, cast
from uuid import uuid4

from ... import models
from ..._errors import show
from ..._json import Json
from ..._order.tracker import Tracker
from ..._shapes import class_shape
from ...models import Event
from ._answers import approval_id
from ._ledger import Ledger, document_of, patch_of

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


class Patch(list[Any]):
    """A writer's operations. After a change by others, a server sends `result` whole."""

    result: Json
    author: Ledger
    revision: int
    """How many changes to the document the author knew of."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # A copy may be changed, and `result` would not be.


class SentLedger(Ledger):
    """A server's ledger, which is to `note` each event that is sent."""

    def __init__(self, tracker: Tracker) -> None:
        super().__init__(tracker)
        self._missed: dict[tuple[Ledger, str | None], int] = {}
        """By author and document: the changes by others that a snapshot has replaced."""

    def complete(self, event: Event) -> Sequence[Event]:
        """Return what to send for an event. Raise `ValueError` if it may be wrong."""
        if event.type in ("STATE_DELTA", "ACTIVITY_DELTA"):
            return (self._patch_or_snapshot(event),)
        if not isinstance(event, _Provisional):
            return (event,)
        plain = _plain(event)
        if isinstance(event, Finish):
            return self._ending(plain)
        if isinstance(event, (CallInLatestMessage, ChunkInLatestMessage)):
            plain.parent_message_id = self._parent_of(plain)
        elif doubt := self._doubt(plain):
            raise ValueError(f"{doubt}, or {TRACK_ADVICE}")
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
        self.message_ids.add(parent := self.turns.setdefault(call.subagent_run_id, new))
        return parent

    def _doubt(self, event: Any) -> str | None:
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
        elif event.entity_id in self.message_ids - {*self.thoughts.values()}:
            return "other reasoning has followed; write its encrypted value by hand"
        return None

    def _patch_or_snapshot(self, event: Any) -> Event:
        if not isinstance(patch := patch_of(event), Patch):
            return cast(Event, event)
        document, values = document_of(event), _values(event)
        missed = self.revisions[document] - patch.revision
        if missed <= self._missed.get((patch.author, document), 0):
            # As a plain list, so that a later stage does not judge it again.
            name = "delta" if document is None else "patch"
            return cast(Event, event.__class__(**values | {name: list(patch)}))
        # The snapshot is a change here, but its author does not count an empty patch.
        self._missed[patch.author, document] = missed + (not patch)
        values = {k: v for k, v in values.items() if k not in ("delta", "patch")}
        if document is None:
            return models.StateSnapshotEvent(snapshot=patch.result, **values)
        content: Any = patch.result
        return models.ActivitySnapshotEvent(content=content, **values)


def _plain(event: Any) -> Any:
    """Return a copy of an event, in the schema's own class."""
    shape: Any = class_shape(event.__class__)
    return shape.cls(**_values(event))


def _values(event: Any) -> dict[str, Any]:
    shape: Any = class_shape(event.__class__)
    return {n: getattr(event, n) for n in shape.keys_by_attribute if n != "type"}
