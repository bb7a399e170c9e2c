"""One request as either transport gets it, and how long to wait for its answer."""

import socket
import threading
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from .._consumer import Consumer
from .._framing import SSE
from .._limits import Limits
from ._errors import ClientTimeoutError, ConnectionLostError

LINGER_SECONDS = 5.0
"""The wait, after the run's end, for a late RUN_ERROR or for the server to close."""


@dataclass
class Exchange:
    """One request, and the consumer that its answer goes to."""

    url: str
    headers: Mapping[str, str]
    timeout: float | None
    limits: Limits
    run_id: str | None
    """The run that is asked for, if one is."""
    body: bytes
    consumer: Consumer
    reconnects: int = 0
    media_types: tuple[str, ...] = (SSE,)
    """Those that the answer may have, the best first."""
    query: Mapping[str, str] | None = None
    is_catch_up: bool = False
    """Whether it asks for the thread as the server keeps it, with any live run."""
    is_stored: bool = False
    """Whether the answer has shown that the server keeps the thread."""

    @property
    def is_websocket(self) -> bool:
        return self.url.lower().startswith(("ws://", "wss://"))

    @property
    def has_ended(self) -> bool:
        """Whether the stream's latest run has ended, though it may be a replay."""
        return self.consumer.run.status not in ("idle", "running", "truncated")

    @property
    def is_over(self) -> bool:
        """Whether the requested run has ended, so that a broken connection is no loss."""
        is_requested = self.consumer.run.run_id in (self.run_id, None)
        return self.has_ended and (is_requested or self.is_catch_up)

    @contextmanager
    def ignoring_breaks_once_over(self) -> Generator[None, None, None]:
        """Take a connection that breaks or falls silent after the run for a clean end."""
        try:
            yield
        except (ClientTimeoutError, ConnectionLostError):
            if not self.is_over:
                raise


class Timeouts:
    """Limits silence during the run, and after it all time, keep-alives or not."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._silent_since = monotonic()
        self._leave_at: float | None = None

    def start_waiting(self) -> None:
        """Call before each read, so that a slow reader does not count as silence."""
        self.reset_silence()
        if not self._exchange.is_over:
            self._leave_at = None
        elif self._leave_at is None:
            self._leave_at = self._silent_since + LINGER_SECONDS

    def reset_silence(self) -> None:
        self._silent_since = monotonic()

    @property
    def linger_left(self) -> float | None:
        """What is left of `LINGER_SECONDS`, or None while the run goes on."""
        return None if self._leave_at is None else max(0, self._leave_at - monotonic())

    @property
    def seconds_left(self) -> float | None:
        """The seconds that are left to wait, unless the server is heard."""
        timeout, linger = self._exchange.timeout, self.linger_left
        if timeout is None:
            return linger
        silence = max(0, self._silent_since + timeout - monotonic())
        return silence if linger is None else min(silence, linger)


@contextmanager
def cut_after(
    seconds: float | None, connection: socket.socket | None
) -> Generator[None, None, None]:
    """Bound a blocking call that takes no timeout, by shutting its socket down."""
    if seconds is None or connection is None:
        yield
        return
    is_cut = threading.Event()

    def cut() -> None:
        is_cut.set()
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut)
    timer.start()
    try:
        yield
    except Exception:
        if not is_cut.is_set():
            raise
    finally:
        timer.cancel()
    if is_cut.is_set():
        raise TimeoutError
