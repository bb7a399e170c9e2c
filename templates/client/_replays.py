"""Tells a replayed run from the answer to a request.

Some servers answer under a run id of their own, so another id alone proves nothing.
"""

from uuid import uuid4

from .. import models
from ..models import Event
from ._turn import Turn


class ReplayJudge:
    """Makes a thread's run ids, and keeps `Turn.is_replaying` up to date."""

    def __init__(self) -> None:
        self._requested: set[str] = set()
        self._server_echoes_ids = False

    def new_run_id(self) -> str:
        self._requested.add(run_id := str(uuid4()))
        return run_id

    def observe(self, turn: Turn, event: Event) -> None:
        if turn.has_come or turn.ask is None:
            return
        if isinstance(event, models.RunStartedEvent):
            turn.has_come = event.run_id == turn.run_id
            self._server_echoes_ids |= turn.has_come
            turn.is_replaying = not turn.has_come and (
                self._server_echoes_ids
                or event.run_id in self._requested
                or _answers_another_prompt(event, turn)
            )
        elif isinstance(event, models.RunFinishedEvent):
            if turn.is_replaying:
                turn.is_replaying = not _went_on_from_interrupt(turn)
            elif turn.ask.message is not None and turn.after.texts.only_repeats():
                turn.after.texts.undo()
                turn.is_replaying = True


def _answers_another_prompt(event: models.RunStartedEvent, turn: Turn) -> bool:
    ours = turn.ask.message if turn.ask else None
    if ours is None or event.input is None or event.input.run_id == turn.run_id:
        return False
    prompts = [m for m in event.input.messages if m.role == "user"]
    is_ours = (m.id == ours.id or m.content == ours.content for m in prompts)
    return bool(prompts) and not any(is_ours)


def _went_on_from_interrupt(turn: Turn) -> bool:
    """A server may resume a run under its old id. A replay would stop as it did."""
    old, new = turn.before.view.run, turn.after.view.run
    is_same_run = old.status == "interrupted" and new.run_id == old.run_id
    return is_same_run and new.interrupts != old.interrupts
