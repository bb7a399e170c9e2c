"""Reads the request that starts a run, or says why it is refused."""

from starlette import status
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from .._codec import encode
from .._errors import AguiError, LimitError
from .._wire.requests import decode_input
from ..models import RunAgentInput
from ._access import foreign_origin
from ._run import Settings

_CLOSE_REASON_BYTES = 123
_WRONG_MEDIA_TYPE = "unsupported-media-type"


async def read_post(post: Request, settings: Settings) -> RunAgentInput:
    """Read a POST's body. `refusal` answers the `AguiError` that this may raise."""
    media_type = post.headers.get("content-type", "").partition(";")[0]
    # Any page may send a form or plain text. For JSON, a browser asks CORS first.
    if media_type.strip().lower() != "application/json" and foreign_origin(post):
        raise AguiError(
            "expected Content-Type: application/json from another origin",
            code=_WRONG_MEDIA_TYPE,
        )
    declared = post.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0, settings)
    body = bytearray()
    async for chunk in post.stream():
        body += chunk
        _check_size(len(body), settings)
    return _decode(bytes(body), settings)


def refusal(error: AguiError) -> Response:
    """Return the answer to a POST that could not be read."""
    problem = {
        "detail": str(error),
        "code": error.code,
        "path": getattr(error, "path", ""),
    }
    code = {LimitError.code: 413, _WRONG_MEDIA_TYPE: 415}.get(error.code, 422)
    return Response(encode(problem), code, media_type="application/json")


async def read_message(socket: WebSocket, settings: Settings) -> RunAgentInput:
    """Read a WebSocket's first message. `refuse_message` answers an `AguiError`."""
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    body = message.get("bytes") or (message.get("text") or "").encode()
    _check_size(len(body), settings)
    return _decode(body, settings)


async def refuse_message(socket: WebSocket, error: AguiError) -> None:
    """Close a WebSocket whose first message could not be read."""
    code = (
        status.WS_1009_MESSAGE_TOO_BIG
        if isinstance(error, LimitError)
        else status.WS_1007_INVALID_FRAME_PAYLOAD_DATA
    )
    reason = str(error).encode()[:_CLOSE_REASON_BYTES].decode(errors="ignore")
    await socket.close(code, reason)


def _check_size(size: int, settings: Settings) -> None:
    if size > (limit := settings.limits.max_frame_bytes):
        raise LimitError(f"expected a request of at most {limit} bytes, got more")


def _decode(body: bytes, settings: Settings) -> RunAgentInput:
    return decode_input(body, on_warning=settings.on_warning, limits=settings.limits)
