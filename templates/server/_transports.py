"""Carries one run over server-sent events or WebSocket."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from starlette import status
from starlette.types import Receive, Send
from starlette.websockets import WebSocket

from ..models import RunAgentInput
from ._run import AnyAgent, Relay, Settings

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


async def serve_sse(
    agent: AnyAgent,
    request: RunAgentInput,
    settings: Settings,
    receive: Receive,
    send: Send,
) -> None:
    """Answer a POST, whose body has been read, with the agent's run."""
    headers = list(_STREAM_HEADERS)  # Middleware adds to the list that it is sent.
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    stream = _EventStream(send, settings.keep_alive)
    try:
        await Relay(agent, request, settings, stream).run(receive)
    finally:
        stream.stop_comments()


async def serve_websocket(
    agent: AnyAgent, request: RunAgentInput, settings: Settings, socket: WebSocket
) -> None:
    """Answer a WebSocket, whose first message has been read, with the agent's run."""
    # A server that is stopping closes its WebSockets at once.
    settings = replace(settings, shutdown_timeout=0)
    await Relay(agent, request, settings, _Socket(socket)).run(socket.receive)


class _EventStream:
    """A response body. Events and comments take turns, but only comments lock."""

    def __init__(self, send: Send, keep_alive: float) -> None:
        self._send = send
        self._is_writing = False
        self._commenting = asyncio.Lock()
        self._comments = asyncio.create_task(self._comment_every(keep_alive))

    async def write(self, frame: bytes) -> None:
        self._is_writing = True
        try:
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
        await self._send(
            {"type": "http.response.body", "body": b"", "more_body": False}
        )

    def stop_comments(self) -> None:
        self._comments.cancel()

    async def _comment_every(self, seconds: float) -> None:
        comment = {"type": "http.response.body", "body": b": keep-alive\n\n"}
        with suppress(OSError):
            while True:
                await asyncio.sleep(seconds)
                if not self._is_writing:
                    async with self._commenting:
                        await self._send({**comment, "more_body": True})


class _Socket:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def write(self, frame: bytes) -> None:
        await self._socket.send_text(frame[len(b"data: ") : -len(b"\n\n")].decode())

    async def close(self, is_shutdown: bool) -> None:
        await self._socket.close(
            status.WS_1012_SERVICE_RESTART
            if is_shutdown
            else status.WS_1000_NORMAL_CLOSURE
        )
