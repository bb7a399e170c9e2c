"""How long either transport waits for the server."""

import socket
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from time import monotonic

from ._exchange import Exchange

LINGER_SECONDS = 5.0
"""The wait, after the run's end, for a late RUN_ERROR or for the server to close."""


class Patience:
    """Counts silence during the run, and after it all time, keep-alives or not."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._heard_at = monotonic()
        self._leave_at: float | None = None

    def start_waiting(self) -> None:
        """Call before each read, so that a slow reader does not count as silence."""
        self.hear()
        if not self._exchange.is_over:
            self._leave_at = None
        elif self._leave_at is None:
            self._leave_at = self._heard_at + LINGER_SECONDS

    def hear(self) -> None:
        self._heard_at = monotonic()

    @property
    def linger(self) -> float | None:
        """The seconds that are left to linger, or None while the run goes on."""
        return None if self._leave_at is None else max(0, self._leave_at - monotonic())

    @property
    def seconds(self) -> float | None:
        """The seconds that are left to wait, unless the server is heard."""
        timeout, linger = self._exchange.timeout, self.linger
        if timeout is None:
            return linger
        silence = max(0, self._heard_at + timeout - monotonic())
        return silence if linger is None else min(silence, linger)


@contextmanager
def cut_after(
    seconds: float | None, line: socket.socket | None
) -> Generator[None, None, None]:
    """Bound a blocking call that takes no timeout, by shutting its socket down."""
    if seconds is None or line is None:
        yield
        return
    is_cut = threading.Event()

    def cut() -> None:
        is_cut.set()
        with suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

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
