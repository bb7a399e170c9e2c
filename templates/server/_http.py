"""Carries one run over an HTTP response."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from .._framing import PROTOBUF, SSE
from .._media_types import WRITERS
from ..models import RunAgentInput
from ._echoes import take_echoes
from ._relay import SSE_BINDING, AnyAgent, Binding, Relay, Settings
from ._shutdown import cut_at_shutdown

STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)
_QUALITY = re.compile(r";\s*q=([01](\.\d*)?)\s*(;|$)")
_BINARY = Binding(PROTOBUF, WRITERS[PROTOBUF]) if PROTOBUF in WRITERS else None


async def serve_http(
    agent: AnyAgent,
    request: RunAgentInput,
    settings: Settings,
    scope: Scope,
    receive: Receive,
    send: Send,
    *,
    status_code: int = 200,
    headers: Iterable[tuple[bytes, bytes]] = STREAM_HEADERS,
    thread_key: str | None = None,
) -> None:
    """Answer a POST, whose body has been read, with the agent's run.

    Raises:
        HTTPException: The agent refused the run, and nothing has been sent.
    """
    binding, headers = _negotiate(scope, headers)
    head = {"type": "http.response.start", "status": status_code, "headers": headers}
    # The binary binding has no comments, so only its head is sent early.
    comment = b": keep-alive\n\n" if binding is SSE_BINDING else b""
    stream = _EventStream(send, head, settings.keep_alive, comment)
    relay = Relay(
        agent,
        request,
        settings,
        stream,
        withdraw=stream.withdraw,
        binding=binding,
        thread_key=thread_key,
        correction=take_echoes(request, scope),
    )
    try:
        with cut_at_shutdown(scope, settings.shutdown_timeout):
            await relay.run(receive)
        # HTTP middleware expects a response, even if the client left before any event.
        with suppress(OSError):
            await stream.begin()
    finally:
        stream.stop_comments()


def _negotiate(
    scope: Scope, headers: Iterable[tuple[bytes, bytes]]
) -> tuple[Binding, list[tuple[bytes, bytes]]]:
    """Return the binding, and the response's headers. A wildcard never gets protobuf."""
    # Middleware adds to the list that it is sent, so each response needs its own.
    response = MutableHeaders(raw=[*headers])
    if _BINARY is None:
        return SSE_BINDING, response.raw
    response.add_vary_header("Accept")
    accepted = ",".join(Headers(scope=scope).getlist("accept")).lower().split(",")
    qualities = {item.partition(";")[0].strip(): _quality(item) for item in accepted}
    quality = qualities.get(PROTOBUF, 0)
    if not quality or quality < qualities.get(SSE, 0):
        return SSE_BINDING, response.raw
    response["content-type"] = PROTOBUF
    # Gzip middleware spares only SSE, and may hold any other stream back to its end.
    response["content-encoding"] = "identity"
    return _BINARY, response.raw


def _quality(item: str) -> float:
    return float(found[1]) if (found := _QUALITY.search(item)) else 1


class _EventStream:
    """A response. An event waits for a comment; a comment is skipped during an event.

    The head waits for the first of either, so that the agent can still refuse the run.
    """

    def __init__(
        self, send: Send, head: Message, keep_alive: float, comment: bytes
    ) -> None:
        self._send = send
        self._head = head
        self._beginning: asyncio.Future[None] | None = None
        self._has_begun = False
        self._is_writing = False
        self._commenting = asyncio.Lock()
        self._comments: asyncio.Task[None] | None = asyncio.create_task(
            self._comment_every(keep_alive, comment)
        )

    async def begin(self) -> None:
        """Send the head once, out of the reach of the agent's timeouts."""
        if self._beginning is None:
            self._beginning = asyncio.ensure_future(self._send(self._head))
        await asyncio.shield(self._beginning)
        self._has_begun = True

    def withdraw(self) -> bool:
        """Leave the response to another, unless it has begun."""
        self.stop_comments()
        return self._beginning is None

    async def write(self, frame: bytes) -> None:
        self._is_writing = True
        try:
            if not self._has_begun:
                await self.begin()
            if self._commenting.locked():
                async with self._commenting:
                    pass
            await self._send(
                {"type": "http.response.body", "body": frame, "more_body": True}
            )
        finally:
            self._is_writing = False

    async def close(self, is_shutdown: bool) -> None:
        self.stop_comments()
        await self.begin()
        await self._send(
            {"type": "http.response.body", "body": b"", "more_body": False}
        )

    def stop_comments(self) -> None:
        if self._comments:
            self._comments.cancel()
            self._comments = None  # Its traceback will refer to this object.

    async def _comment_every(self, seconds: float, body: bytes) -> None:
        comment = {"type": "http.response.body", "body": body}
        with suppress(OSError):
            while True:
                await asyncio.sleep(seconds)
                if not self._is_writing:
                    async with self._commenting:
                        await self.begin()
                        await self._send({**comment, "more_body": True})
