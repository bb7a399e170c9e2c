"""How much a server of runs takes on."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from math import inf

from .._errors import LimitError
from ..models import RunErrorEvent
from ..server._relay import Relay


@dataclass(frozen=True, kw_only=True, slots=True)
class RunLimits:
    """A run goes on when its client leaves, so something else must bound it."""

    max_live_runs: int = 1000
    """How many runs one worker executes at once. Past it, a new one gets 503."""

    max_seconds: float = 3600
    """How long a run may take. Past it, the run fails."""

    max_bytes: int = 256 * 1024 * 1024
    """The size of all of a run's events. Past it, the run fails."""

    retention_seconds: float = inf
    """How long an idle thread is kept, and the events of an ended run. By default, for good."""

    lease_seconds: float = 30
    """How long a worker may be silent before its run counts as lost."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (isinstance(value, int | float) and value > 0):
                raise ValueError(f"{name} must be above 0, or math.inf; got {value!r}")


def past_limit(name: str) -> RunErrorEvent:
    """Return the ending of a run that went past a limit."""
    return RunErrorEvent(message=f"The run went past {name}.", code=LimitError.code)


@contextmanager
def time_limit(relay: Relay, limits: RunLimits) -> Generator[None, None, None]:
    """Cancel a run that takes longer than `max_seconds`."""
    loop, error = asyncio.get_running_loop(), past_limit("RunLimits.max_seconds")
    timer = loop.call_later(limits.max_seconds, relay.cancel, error)
    try:
        yield
    finally:
        timer.cancel()
