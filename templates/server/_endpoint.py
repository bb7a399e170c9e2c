"""Takes a POST or a WebSocket from its arrival to its relay."""

from contextlib import suppress
from dataclasses import dataclass, replace

from starlette import status
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from .._errors import AguiError, LimitError, show
from ..models import Event
from ._failures import logger
from ._host import error_response
from ._http import serve_http
from ._relay import AnyAgent, Relay, Settings
from ._repeated_answers import remove_repeated_answers
from ._request import bad_request, decode_body, foreign_origin, normal_origin, read_post

_CLOSE_REASON_BYTES = 123


@dataclass(frozen=True)
class Endpoint:
    """An ASGI app that runs the agent for each request."""

    agent: AnyAgent
    settings: Settings
    takes_sockets: bool
    origins: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # OSError is how an ASGI server may say that the client has gone.
        with suppress(ClientDisconnect, WebSocketDisconnect, OSError):
            if scope["type"] == "websocket":
                await self._take_socket(WebSocket(scope, receive, send))
            else:
                await self._take_post(scope, receive, send)

    async def _take_post(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = await read_post(Request(scope, receive), self.settings)
        except AguiError as error:
            await bad_request(error)(scope, receive, send)
            return
        try:
            await serve_http(self.agent, request, self.settings, scope, receive, send)
        except HTTPException as error:
            response = await error_response(error, scope)
            await response(scope, receive, send)

    def _objection(self, socket: WebSocket) -> str | None:
        """Say why to refuse a handshake, which neither CORS nor HTTP middleware sees."""
        if not self.takes_sockets:
            return "if your authentication covers WebSockets, pass websocket=True"
        origin = foreign_origin(socket)
        if origin and self.origins.isdisjoint(("*", normal_origin(origin))):
            return f"the origin {show(origin)} is foreign; to allow it, pass origins="
        return None

    async def _take_socket(self, socket: WebSocket) -> None:
        if objection := self._objection(socket):
            logger.warning("refused a WebSocket: %s", objection)
            await socket.close(status.WS_1008_POLICY_VIOLATION)
            return
        await socket.accept()
        message = await socket.receive()
        if message["type"] == "websocket.disconnect":
            return
        body = message.get("bytes") or (message.get("text") or "").encode()
        try:
            request = decode_body(body, self.settings)
        except AguiError as error:
            code = status.WS_1007_INVALID_FRAME_PAYLOAD_DATA
            if isinstance(error, LimitError):
                code = status.WS_1009_MESSAGE_TOO_BIG
            reason = str(error).encode()[:_CLOSE_REASON_BYTES]
            await socket.close(code, reason.decode(errors="ignore"))
            return
        # A server that is stopping closes its WebSockets at once.
        settings = replace(self.settings, shutdown_timeout=0)
        correction = remove_repeated_answers(request, socket.scope)
        relay = Relay(self.agent, request, settings, correction=correction)
        await relay.run(_Socket(socket), socket.receive)


class _Socket:
    """The channel of a WebSocket: each event is one text message."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def write(self, event: Event, data: bytes) -> None:
        await self._socket.send_text(data.decode())

    def withdraw(self) -> bool:
        return False

    async def close(self, is_shutdown: bool) -> None:
        await self._socket.close(
            status.WS_1012_SERVICE_RESTART
            if is_shutdown
            else status.WS_1000_NORMAL_CLOSURE
        )
