"""What a thread hands to a transport."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from .._consumer import Consumer
from .._limits import Limits
from .._wire.bindings import SSE
from ._errors import ClientTimeoutError, ConnectionLostError


@dataclass(frozen=True)
class Exchange:
    """One request, and the consumer that its answer goes to."""

    url: str
    headers: Mapping[str, str]
    timeout: float | None
    limits: Limits
    run_id: str | None
    """The run that is asked for; None takes whichever the thread has."""
    body: bytes
    consumer: Consumer
    reconnects: int = 0
    media_types: tuple[str, ...] = (SSE,)
    """Those that the answer may have, the best first."""

    @property
    def is_catch_up(self) -> bool:
        return self.run_id is None

    @property
    def is_websocket(self) -> bool:
        return self.url.lower().startswith(("ws://", "wss://"))

    @property
    def has_begun(self) -> bool:
        """Whether the server has taken the request, so that it cannot refuse it."""
        return self.consumer.run.status != "idle"

    @property
    def has_ended(self) -> bool:
        return self.consumer.run.status not in ("idle", "running", "truncated")

    @property
    def is_over(self) -> bool:
        """Whether the requested run has ended, so that losing the line loses nothing."""
        is_requested = self.consumer.run.run_id in (self.run_id, None)
        return self.has_ended and (is_requested or self.is_catch_up)

    @contextmanager
    def forgiving_once_over(self) -> Generator[None, None, None]:
        """Take a line that breaks or falls silent after the run for a clean end."""
        try:
            yield
        except (ClientTimeoutError, ConnectionLostError):
            if not self.is_over:
                raise
