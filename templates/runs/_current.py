"""Tells an agent whose run it is executing, and the app how a run has ended."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from ..models import TokenUsage


@dataclass(frozen=True, slots=True)
class CurrentRun:
    """Whose run it is."""

    owner: str
    """What `owner(request)` returned."""
    agent_id: str
    thread_id: str
    """The client's. `request.thread_id` is a key that no other thread has had."""
    run_id: str


@dataclass(frozen=True, slots=True)
class EndedRun(CurrentRun):
    """What `on_run_end` is given."""

    outcome: Literal["succeeded", "interrupted", "cancelled", "failed"]
    error_code: str | None
    usage: list[TokenUsage]
    """What the agent reported as it ended the run."""
    seconds: float


RunEndHook = Callable[[EndedRun], object]

CURRENT = ContextVar[CurrentRun]("current_run")


def current_run() -> CurrentRun:
    """Return the run that the calling agent, or a task that it made, is executing."""
    if (run := CURRENT.get(None)) is None:
        raise RuntimeError("current_run() works only inside an agent of runs_app")
    return run
