"""Guesses whether a stream replays an earlier run, in place of the one that was asked for.

The protocol does not mark a replay, and some servers answer under a run id of their own.
So another id alone proves nothing, and each rule here looks for a further sign.
"""

from uuid import uuid4

from .. import models
from ..models import Event
from ._attempt import Attempt
from ._texts import ResentTexts


class ReplayDetector:
    """Makes a thread's run ids, and keeps `Attempt.is_replaying` up to date."""

    def __init__(self) -> None:
        self._requested: set[str] = set()
        self._server_keeps_run_ids = False

    def new_run_id(self) -> str:
        self._requested.add(run_id := str(uuid4()))
        return run_id

    def observe(self, attempt: Attempt, event: Event) -> None:
        if attempt.has_started or attempt.arguments is None:
            return
        if isinstance(event, models.RunStartedEvent):
            attempt.has_started = event.run_id == attempt.exchange.run_id
            self._server_keeps_run_ids |= attempt.has_started
            attempt.is_replaying = not attempt.has_started and (
                self._server_keeps_run_ids
                or event.run_id in self._requested
                or _answers_another_prompt(event, attempt)
            )
        elif isinstance(event, models.RunFinishedEvent):
            if attempt.is_replaying:
                attempt.is_replaying = not _went_on_from_interrupt(attempt)
            elif attempt.arguments.message is not None and _only_repeats(
                attempt.after.texts
            ):
                attempt.after.texts.undo()
                attempt.is_replaying = True


def _answers_another_prompt(event: models.RunStartedEvent, attempt: Attempt) -> bool:
    ours = attempt.arguments.message if attempt.arguments else None
    given = event.input
    if ours is None or given is None or given.run_id == attempt.exchange.run_id:
        return False
    prompts = [m for m in given.messages if m.role == "user"]
    is_ours = (m.id == ours.id or m.content == ours.content for m in prompts)
    return bool(prompts) and not any(is_ours)


def _went_on_from_interrupt(attempt: Attempt) -> bool:
    """A server may resume a run under its old id. A replay would stop as it did."""
    old, new = attempt.before.run, attempt.after.run
    is_same_run = old.status == "interrupted" and new.run_id == old.run_id
    return is_same_run and new.interrupts != old.interrupts


def _only_repeats(texts: ResentTexts) -> bool:
    """Tell whether the stream has written messages, each as it already stood."""
    repeats = [t and texts.text_of(i) == t + t for i, t in texts.text_before.items()]
    return bool(repeats) and all(repeats)
