"""Makes one stream of the connections to a server that keeps its runs. Free of I/O."""

import random
import re
from collections.abc import Mapping

from .._framing import SSE, media_type_of
from .._json import too_large
from .._wire.conventions import EVENTS_HEADER
from ._errors import (
    ClientError,
    ClientTimeoutError,
    ConnectError,
    ConnectionLostError,
    HTTPStatusError,
)
from ._exchange import Exchange
from ._route import Route

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10.0

_RESTARTING = (502, 503, 504)
_EVENT_ID = re.compile(rb"id: (\d{1,18})\n")
_LONE_ERROR = re.compile(rb'data: [^\n]*"type":"RUN_ERROR"[^\n]*\n\n')
_LARGEST_CATCH_UP_FRAMES = 4


class EventsGone(HTTPStatusError):
    """The rest of the run is no longer kept, so only `connect` can go on."""


class UnknownThread(ClientError):
    """`connect` found nothing to catch up on."""


class Resumption:
    """Lets bytes through only up to an event with an id, and asks for what follows it.

    So a break never shows the consumer half an event, or a part of a catch-up.
    """

    def __init__(self, exchange: Exchange) -> None:
        self.media_type = SSE
        self.exchange = exchange
        self._resume_at: Route | None = None
        """Where the server offers the rest of the run, if it does."""
        self._last_id = ""
        self._buffer = bytearray()
        self._is_empty = True
        """Whether the present connection has brought no byte yet."""
        self._failures = 0

    def request(self) -> tuple[Route, bytes | None]:
        """Return the next connection's route, and its body unless it is a GET."""
        exchange = self.exchange
        self._buffer.clear()
        self._is_empty = True
        if self._resume_at is None or (exchange.is_catch_up and not self._last_id):
            return Route(exchange.url, exchange.headers, exchange.query), exchange.body
        headers = {**exchange.headers, "last-event-id": self._last_id or "0"}
        return Route(self._resume_at.url, headers, self._resume_at.query), None

    def open(self, route: Route, headers: Mapping[str, str]) -> None:
        """Note a stream's media type, and whether its server offers to resume it."""
        self.media_type = media_type_of(headers.get("content-type", ""))
        self.exchange.is_stored = EVENTS_HEADER in headers
        location = headers.get(EVENTS_HEADER) if self.media_type == SSE else None
        if location and not self._last_id and self.exchange.reconnects > 0:
            self._resume_at = route.relative(location)

    def take(self, chunk: bytes) -> bytes:
        """Return what a chunk makes ready for the consumer."""
        if not self._is_resumable:
            return chunk
        buffer, ready = self._buffer, b""
        searched = max(0, len(buffer) - 1)
        buffer += chunk
        self._is_empty &= not chunk
        if (end := buffer.rfind(b"\n\n", searched)) >= 0:
            start = buffer.rfind(b"\nid: ", 0, end) + 1
            if number := _EVENT_ID.match(buffer, start):
                self._last_id = number[1].decode()
                ready = self._release(start)
            while buffer.startswith(b":") and b"\n\n" in buffer:  # A keep-alive.
                self._release(0)
        limit = self.exchange.limits.max_frame_bytes
        if len(buffer) > _LARGEST_CATCH_UP_FRAMES * limit:
            raise too_large(limit)
        return ready

    def finish(self) -> bytes:
        """Return what is left when a body ends. Raise if that is not the stream's end."""
        exchange = self.exchange
        if not self._is_resumable or exchange.is_over:
            return b""
        if _LONE_ERROR.fullmatch(self._buffer):  # Not stored, so it has no id.
            return bytes(self._buffer)
        if self._is_empty and not (self._resume_at or self._last_id):
            raise UnknownThread("the server does not know the thread")
        if self._is_empty and exchange.has_ended:  # The agent used its own run id.
            return b""
        raise ConnectionLostError("the connection to the agent ended before the run")

    def pause_after(self, error: ClientError) -> float:
        """Return the seconds to wait before the next connection, or raise."""
        status = error.status if isinstance(error, HTTPStatusError) else None
        if self._resume_at and isinstance(error, HTTPStatusError) and status == 410:
            raise EventsGone(status, error.body) from None
        is_down = status in _RESTARTING or isinstance(
            error, (ConnectError, ClientTimeoutError)
        )
        has_answered = self._resume_at is not None or self._failures > 0
        is_temporary = isinstance(error, ConnectionLostError) or (
            is_down and has_answered
        )
        if not (is_temporary and self._is_resumable and self.exchange.reconnects > 0):
            raise error
        if self._failures >= self.exchange.reconnects:
            problem = f"gave up after {self._failures} attempts to reconnect: {error}"
            raise ConnectionLostError(problem) from error
        self._failures += 1
        if self._failures == 1:
            return 0
        pause = FIRST_PAUSE_SECONDS * (1 << min(self._failures - 2, 16))
        # At random, so that the clients of a restarted server do not come all at once.
        return min(pause, LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1)

    @property
    def _is_resumable(self) -> bool:
        return self._resume_at is not None or self.exchange.is_catch_up

    def _release(self, start: int) -> bytes:
        """Take from the buffer all up to the end of the frame that is at `start`."""
        end = self._buffer.index(b"\n\n", start) + 2
        ready = bytes(self._buffer[:end])
        del self._buffer[:end]
        self._failures = 0  # A whole frame came, so the attempts count afresh.
        return ready
