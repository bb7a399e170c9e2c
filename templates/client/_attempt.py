"""One request of a client: what it adds to the thread, and how it went."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import uuid4

from .. import models
from .._codec import encode, to_wire
from .._errors import LimitError
from .._wire.conventions import RefusalCode
from ..models import Message
from ._exchange import Exchange
from ._version import ThreadVersion

Prompt = str | Sequence[models.ContentPart] | models.UserMessage | None

_STALE = (
    RefusalCode.INTERRUPT_NOT_OPEN,
    RefusalCode.THREAD_CHANGED,
    RefusalCode.UNTRUSTED,
)
_REFUSALS = *RefusalCode, LimitError.code


@dataclass(frozen=True)
class RunArguments:
    """What one call of `run` adds to a thread."""

    message: models.UserMessage | None
    resume: list[models.ResumeEntry]
    results: list[models.ToolMessage]
    forwarded_props: Any
    request_fields: dict[str, Any]

    @property
    def messages(self) -> list[Message]:
        return [*self.results, *([self.message] if self.message else ())]

    def repeated_by(self, prompt: Prompt, other: Self) -> Self | None:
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
class Attempt:
    """A request that was sent, with the thread before it and after it."""

    arguments: RunArguments | None
    """None for `connect`, which asks for no run."""
    exchange: Exchange
    before: ThreadVersion
    after: ThreadVersion
    is_replaying: bool = False
    """Whether the stream has held only earlier runs of the thread so far."""
    has_started: bool = False
    """Whether a run has started with the id that was asked for."""
    is_closed: bool = False
    """Whether the caller has closed the stream."""

    @property
    def has_failed(self) -> bool:
        finished = ("succeeded", "interrupted", "cancelled")
        return self.is_replaying or self.after.run.status not in finished

    @property
    def is_refused(self) -> bool:
        """Whether the server has run no agent, and has left the thread as it was."""
        return self._has_lone_error(_REFUSALS)

    @property
    def is_stale(self) -> bool:
        """Whether it was refused because the thread does not wait for what it brought."""
        return self._has_lone_error(_STALE)

    def reuse_run_id(self, request: models.RunAgentInput) -> None:
        """Give this attempt's id to a repeat of it, if it may have arrived unanswered."""
        exchange, run = self.exchange, self.after.run
        if exchange.run_id and run.run_id is None and run.error is None:
            repeat = copy.copy(request)
            repeat.run_id = exchange.run_id
            if encode(repeat, limits=exchange.limits) == exchange.body:
                request.run_id = exchange.run_id

    def _has_lone_error(self, codes: tuple[str, ...]) -> bool:
        run = self.after.run
        is_lone = self.arguments is not None and run.run_id is None
        return is_lone and run.error is not None and run.error.code in codes


def user_message(prompt: Prompt) -> models.UserMessage | None:
    if prompt is None or isinstance(prompt, models.UserMessage):
        return prompt
    content = prompt if isinstance(prompt, str) else list(prompt)
    return models.UserMessage(id=str(uuid4()), content=content)


def _answers(arguments: RunArguments) -> list[object]:
    return [{**to_wire(result), "id": None} for result in arguments.results]
