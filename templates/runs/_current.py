"""Tells an agent whose run it is executing, and the app how a run has ended."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic
from typing import Any, Literal

from starlette.exceptions import HTTPException

from .._errors import AguiError
from .._values import member
from ..models import Event, RunErrorEvent, TokenUsage
from ..server._reported_usage import REPORTED, AnyUsage, ReportedUsage

_OUTCOMES: dict[str, Any] = {"interrupt": "interrupted", "cancelled": "cancelled"}


@dataclass(frozen=True)
class CurrentRun:
    """Whose run it is."""

    owner: str
    """What `owner(request)` returned."""
    agent_id: str
    thread_id: str
    """The client's. `request.thread_id` is a key that no other thread has had."""
    run_id: str
    is_suggestion: bool = field(default=False, kw_only=True)
    """Whether it came through `/suggest`, and so belongs to no stored thread."""

    def add_usage(self, usage: AnyUsage) -> None:
        """Report a model call's tokens. `on_run_end` gets them, however the run ends."""
        self.reported.add(usage)

    @cached_property
    def reported(self) -> ReportedUsage:
        """The server's tally. It is no field, so that `asdict` gives plain data."""
        return ReportedUsage()


@dataclass(frozen=True)
class EndedRun(CurrentRun):
    """What `on_run_end` is given."""

    outcome: Literal["succeeded", "interrupted", "cancelled", "failed"]
    error_code: str | None
    usage: list[TokenUsage]
    """What the agent reported, by `add_usage` or as it ended the run."""
    seconds: float


RunEndHook = Callable[[EndedRun], object]

_CURRENT = ContextVar[CurrentRun]("current_run")


def current_run() -> CurrentRun:
    """Return the run that the calling agent, or a task that it made, is executing."""
    if (run := _CURRENT.get(None)) is None:
        raise RuntimeError("current_run() works only inside an agent of runs_app")
    return run


@contextmanager
def running(run: CurrentRun) -> Generator[None, None, None]:
    """Make a run the current one, also for the tasks that are made meanwhile."""
    run_token, usage_token = _CURRENT.set(run), REPORTED.set(run.reported)
    try:
        yield
    finally:
        REPORTED.reset(usage_token)
        _CURRENT.reset(run_token)


def ended(run: CurrentRun, ending: Event | None, began_at: float) -> EndedRun:
    """Sum up a run by its last event. Without one, its client has left."""
    usage = run.reported.total()
    run.reported.clear()  # Nothing is billed twice.
    outcome: Any = "failed" if ending else "cancelled"
    if ending and ending.type == "RUN_FINISHED":
        outcome = _OUTCOMES.get(member(ending, "outcome", "type"), "succeeded")
    return EndedRun(
        run.owner,
        run.agent_id,
        run.thread_id,
        run.run_id,
        is_suggestion=run.is_suggestion,
        outcome=outcome,
        error_code=member(ending, "code"),
        usage=usage,
        seconds=monotonic() - began_at,
    )


def refused_run(
    run: CurrentRun, refusal: Exception, began_at: float
) -> EndedRun | None:
    """A run that was refused never began. It counts only if it has cost tokens."""
    code = refusal.code if isinstance(refusal, AguiError) else "agent_error"
    if isinstance(refusal, HTTPException):
        code = f"http_{refusal.status_code}"
    ending = RunErrorEvent(message="", code=code)
    return ended(run, ending, began_at) if run.reported.total() else None


@contextmanager
def billing_refusal(
    run: CurrentRun, report: Callable[[EndedRun], None]
) -> Generator[None, None, None]:
    """Report the tokens that were spent on a request, should it get no run."""
    began_at = monotonic()
    try:
        yield
    except Exception as refusal:
        if summary := refused_run(run, refusal, began_at):
            report(summary)
        raise
