"""One request of a thread, and what its answer has made of the thread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from .. import models
from .._codec import to_wire
from ..models import Event
from ._arguments import ArgumentReaders
from ._calls import CallLedger
from ._texts import TextLedger
from ._view import View

Prompt = str | Sequence[models.ContentPart] | models.UserMessage | None


class Stage:
    """The thread as one stream leaves it. The next stream works on a copy."""

    def __init__(self, view: View, earlier: "Stage | None" = None) -> None:
        self.view = view
        self.calls: CallLedger = CallLedger(
            view, earlier.calls.vouched if earlier else ()
        )
        self.texts: TextLedger = TextLedger(
            view, earlier.texts.drafts() if earlier else {}
        )
        self.arguments = ArgumentReaders(view)

    @classmethod
    def for_catch_up(cls, view: View, earlier: "Stage") -> "Stage":
        """A catch-up goes on with what was cut, where a new run would send it again."""
        stage = cls(view)
        stage.calls.vouched |= earlier.calls.vouched
        stage.calls.forget_originals()
        return stage

    def observe(self, event: Event, is_replay: bool) -> None:
        self.calls.observe(event)
        self.texts.observe(event, is_replay)
        self.arguments.observe(event)
        if isinstance(event, (models.RunFinishedEvent, models.RunErrorEvent)):
            self.settle()

    def settle(self) -> None:
        """Mend what a run left half done."""
        self.calls.undo_cut_restatements()
        self.arguments.forget()


@dataclass(frozen=True)
class Ask:
    """What one call of `run` adds to a thread."""

    message: models.UserMessage | None
    resume: list[models.ResumeEntry]
    results: list[models.ToolMessage]
    forwarded_props: Any

    def repeated_by(self, prompt: Prompt, other: "Ask") -> "Ask | None":
        """If a later call asks the same, return it with this one's message ids."""
        if other.resume != self.resume or _answers(other) != _answers(self):
            return None
        mine, theirs = self.message, other.message
        if mine is None or theirs is None:
            is_same = mine is theirs
        elif isinstance(prompt, models.UserMessage):
            is_same = theirs.id == mine.id
        else:
            is_same, theirs = theirs.content == mine.content, mine
        return replace(other, message=theirs, results=self.results) if is_same else None


@dataclass
class Turn:
    """A request that was sent, with the thread before it and after it."""

    ask: Ask | None
    """None for `connect`, which asks for no run."""
    run_id: str | None
    before: Stage
    after: Stage
    is_replaying: bool = False
    """Whether the stream has held only earlier runs of the thread so far."""
    has_come: bool = False
    """Whether a run has started with the id that was asked for."""
    is_stopped: bool = False
    """Whether the caller has closed the stream."""

    @property
    def has_failed(self) -> bool:
        finished = ("succeeded", "interrupted", "cancelled")
        return self.is_replaying or self.after.view.run.status not in finished


def user_message(prompt: Prompt) -> models.UserMessage | None:
    if prompt is None or isinstance(prompt, models.UserMessage):
        return prompt
    content = prompt if isinstance(prompt, str) else list(prompt)
    return models.UserMessage(id=str(uuid4()), content=content)


def _answers(ask: Ask) -> list[object]:
    return [{**to_wire(result), "id": None} for result in ask.results]
