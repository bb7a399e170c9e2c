"""Tells an agent whose run it is executing."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CurrentRun:
    """Whose run it is."""

    owner: str
    """What `owner(request)` returned."""
    agent_id: str
    thread_id: str
    """The client's. `request.thread_id` is a key that no other thread has had."""
    run_id: str


CURRENT = ContextVar[CurrentRun]("current_run")


def current_run() -> CurrentRun:
    """Return the run that the calling agent, or a task that it made, is executing."""
    if (run := CURRENT.get(None)) is None:
        raise RuntimeError("current_run() works only inside an agent of runs_app")
    return run
