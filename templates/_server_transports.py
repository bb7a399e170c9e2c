"""Serves one run over server-sent events or WebSocket."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from starlette import status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from ._encoder import encode, encode_sse
from ._errors import AguiError, LimitError, WarningHandler
from ._input import decode_input
from ._limits import Limits
from ._server_run import Agent, Relay
from .models import RunAgentInput

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_CLOSE_REASON_BYTES = 123


@dataclass(frozen=True)
class Endpoint:
    """An ASGI app that runs the agent for each request."""

    agent: Agent
    keep_alive: float
    on_warning: WarningHandler | None
    limits: Limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # OSError is how an ASGI server may say that the client has gone.
        with suppress(ClientDisconnect, WebSocketDisconnect, OSError):
            if scope["type"] == "websocket":
                await self._serve_websocket(WebSocket(scope, receive, send))
            else:
                await self._serve_http(scope, receive, send)

    async def _serve_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = self._decode(await self._body(Request(scope, receive)))
        except AguiError as error:
            problem = {
                "detail": str(error),
                "code": error.code,
                "path": getattr(error, "path", ""),
            }
            code = 413 if isinstance(error, LimitError) else 422
            await Response(encode(problem), code, media_type="application/json")(
                scope, receive, send
            )
            return
        turn = asyncio.Lock()

        async def write(chunk: bytes, more: bool = True) -> None:
            async with turn:
                await send(
                    {"type": "http.response.body", "body": chunk, "more_body": more}
                )

        async def keep_alive() -> None:
            with suppress(OSError):
                while True:
                    await asyncio.sleep(self.keep_alive)
                    await write(b": keep-alive\n\n")

        await send(
            {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
        )
        comments = asyncio.create_task(keep_alive())
        try:
            await Relay(self.agent, request, encode_sse).run(write, receive)
        finally:
            comments.cancel()
        await write(b"", more=False)

    async def _serve_websocket(self, socket: WebSocket) -> None:
        await socket.accept()
        first = await socket.receive()
        if first["type"] == "websocket.disconnect":
            return
        try:
            request = self._decode(
                first.get("bytes") or (first.get("text") or "").encode()
            )
        except AguiError as error:
            is_too_big = isinstance(error, LimitError)
            code = (
                status.WS_1009_MESSAGE_TOO_BIG
                if is_too_big
                else status.WS_1007_INVALID_FRAME_PAYLOAD_DATA
            )
            reason = str(error).encode()[:_CLOSE_REASON_BYTES].decode(errors="ignore")
            await socket.close(code, reason)
            return
        relay = Relay(self.agent, request, encode)
        await relay.run(lambda frame: socket.send_text(frame.decode()), socket.receive)
        if not relay.client_is_gone:
            await socket.close()

    async def _body(self, request: Request) -> bytes:
        declared = request.headers.get("content-length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            self._check_size(len(body))
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > (limit := self.limits.max_frame_bytes):
            raise LimitError(f"expected a request of at most {limit} bytes, got more")

    def _decode(self, body: bytes) -> RunAgentInput:
        self._check_size(len(body))
        return decode_input(body, on_warning=self.on_warning, limits=self.limits)
