"""Carries one run over an HTTP response."""

import asyncio
import re
from contextlib import suppress
from typing import ClassVar

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from .._codec import encode_event
from .._framing import PROTOBUF, SSE, SSE_FRAME
from .._media_types import WRITERS
from ..models import Event, RunAgentInput
from ._relay import AnyAgent, Relay, Settings
from ._repeated_answers import remove_repeated_answers
from ._shutdown import cut_at_shutdown

STREAM_HEADERS = Headers(
    {
        "content-type": SSE,
        "cache-control": "no-cache, no-transform",
        "x-accel-buffering": "no",
    }
)
KEEP_ALIVE = b": keep-alive\n\n"
_QUALITY = re.compile(r";\s*q=([01](\.\d*)?)\s*(;|$)")


async def serve_http(
    agent: AnyAgent,
    request: RunAgentInput,
    settings: Settings,
    scope: Scope,
    receive: Receive,
    send: Send,
    *,
    status_code: int = 200,
    headers: Headers = STREAM_HEADERS,
) -> None:
    """Answer a POST, whose body has been read, with the agent's run.

    Raises:
        HTTPException: The agent refused the run, and nothing has been sent.
    """
    kind = _ProtobufStream if _prefers_protobuf(scope) else EventStream
    stream = kind(send, settings, status_code, headers)
    if PROTOBUF in WRITERS:
        stream.headers.add_vary_header("Accept")
    correction = remove_repeated_answers(request, scope)
    encode = WRITERS[PROTOBUF]() if kind is _ProtobufStream else encode_event
    relay = Relay(agent, request, settings, correction=correction, encode=encode)
    await stream.carry(relay, scope, receive)


def _prefers_protobuf(scope: Scope) -> bool:
    """A wildcard in Accept never gets protobuf."""
    if PROTOBUF not in WRITERS:
        return False
    accepted = ",".join(Headers(scope=scope).getlist("accept")).lower().split(",")
    qualities = {item.partition(";")[0].strip(): _quality(item) for item in accepted}
    quality = qualities.get(PROTOBUF, 0)
    return quality > 0 and quality >= qualities.get(SSE, 0)


def _quality(item: str) -> float:
    return float(found[1]) if (found := _QUALITY.search(item)) else 1


class EventStream:
    """The channel of an SSE response, with keep-alive comments between its events.

    The status and headers wait for the first of either, so that the agent can still
    refuse the run.
    """

    _frame = SSE_FRAME
    _comment = KEEP_ALIVE
    _own_headers: ClassVar[dict[str, str]] = {}

    def __init__(
        self,
        send: Send,
        settings: Settings,
        status_code: int = 200,
        headers: Headers = STREAM_HEADERS,
    ) -> None:
        # Middleware adds to the list that it is sent, so each response needs its own.
        self.headers = headers.mutablecopy()
        self.headers.update(self._own_headers)
        self._send = send
        self._settings = settings
        self._status_code = status_code
        self._beginning: asyncio.Future[None] | None = None
        self._has_begun = False
        self._is_writing = False
        self._commenting = asyncio.Lock()
        self._comments: asyncio.Task[None] | None = None

    async def carry(self, relay: Relay, scope: Scope, receive: Receive) -> None:
        """Run a relay into this response."""
        self._comments = asyncio.create_task(self._keep_alive())
        try:
            with cut_at_shutdown(scope, self._settings.shutdown_timeout):
                await relay.run(self, receive)
            # HTTP middleware expects a response, even if the client left before any event.
            with suppress(OSError):
                await self._begin()
        finally:
            self._stop_comments()

    async def write(self, event: Event, data: bytes) -> None:
        frame = self._frame % data
        self._is_writing = True
        try:
            if not self._has_begun:
                await self._begin()
            if self._commenting.locked():
                async with self._commenting:
                    pass
            await self._send(
                {"type": "http.response.body", "body": frame, "more_body": True}
            )
        finally:
            self._is_writing = False

    async def close(self, is_shutdown: bool) -> None:
        self._stop_comments()
        await self._begin()
        await self._send(
            {"type": "http.response.body", "body": b"", "more_body": False}
        )

    def withdraw(self) -> bool:
        self._stop_comments()
        return self._beginning is None

    async def _begin(self) -> None:
        """Send the status and headers once, out of the reach of the agent's timeouts."""
        if self._beginning is None:
            head = {"status": self._status_code, "headers": self.headers.raw}
            sending = self._send({"type": "http.response.start", **head})
            self._beginning = asyncio.ensure_future(sending)
        await asyncio.shield(self._beginning)
        self._has_begun = True

    def _stop_comments(self) -> None:
        if self._comments:
            self._comments.cancel()
            self._comments = None  # Its traceback will refer to this object.

    async def _keep_alive(self) -> None:
        comment = {"type": "http.response.body", "body": self._comment}
        with suppress(OSError):
            while True:
                await asyncio.sleep(self._settings.keep_alive)
                if not self._is_writing:
                    async with self._commenting:
                        await self._begin()
                        await self._send({**comment, "more_body": True})


class _ProtobufStream(EventStream):
    """Its encoder frames each event. It has no comments, so a keep-alive sends no bytes."""

    _frame = b"%b"
    _comment = b""
    # Gzip middleware spares only SSE, and may hold any other stream back to its end.
    _own_headers: ClassVar = {"content-type": PROTOBUF, "content-encoding": "identity"}
