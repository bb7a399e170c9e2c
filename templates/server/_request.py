"""Reads the request that starts a run, or says why it is refused."""

from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response

from .._codec import encode
from .._errors import AguiError, LimitError, WarningHandler
from .._limits import DEFAULT_LIMITS, Limits
from .._wire.forwarding import request_from
from ..models import RunAgentInput
from ._relay import Settings
from ._repeated_answers import remove_repeated_answers

_DEFAULT_PORTS = {"http": 80, "https": 443}
_WRONG_MEDIA_TYPE = "unsupported-media-type"


class RequestRefused(HTTPException):
    """What `read_input` raises. Uncaught, it is answered as `agent_app` answers."""

    def __init__(self, error: AguiError) -> None:
        super().__init__(_status_of(error), str(error))
        self.error = error


async def read_input(request: Request) -> RunAgentInput:
    """Read a request as `agent_app` does. It also works as `Depends(read_input)`.

    Raises:
        RequestRefused: The request is malformed, too large, or a foreign page's form.
    """
    return await input_reader()(request)


def input_reader(
    *, limits: Limits = DEFAULT_LIMITS, on_warning: WarningHandler | None = None
) -> Callable[[Request], Awaitable[RunAgentInput]]:
    """Return a `read_input` with options, which FastAPI would take for the client's."""
    settings = Settings(limits=limits, on_warning=on_warning)

    async def read(request: Request) -> RunAgentInput:
        try:
            asked = await read_post(request, settings)
        except ClientDisconnect:
            raise HTTPException(400, "the request was cut short") from None
        except AguiError as error:
            # A dependency cannot answer, and the default handler sends only `detail`.
            if handlers := request.scope.get("starlette.exception_handlers"):
                handlers[0].setdefault(RequestRefused, _answer_refused)
            raise RequestRefused(error) from error
        remove_repeated_answers(asked, request.scope)
        return asked

    return read


async def _answer_refused(request: Request, refused: RequestRefused) -> Response:
    return bad_request(refused.error)


async def read_post(post: Request, settings: Settings) -> RunAgentInput:
    """Read a POST's input. `bad_request` answers the `AguiError` that this may raise."""
    return decode_body(await read_body(post, settings), settings)


async def read_body(post: Request, settings: Settings) -> bytes:
    """Do the part of `read_post` that checks the origin and the size."""
    media_type = post.headers.get("content-type", "").partition(";")[0]
    # Any page may send a form or plain text. For JSON or DELETE, a browser asks CORS first.
    is_json = media_type.strip().lower() == "application/json"
    if not is_json and post.method != "DELETE" and foreign_origin(post):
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
    return bytes(body)


def bad_request(error: AguiError) -> Response:
    """Return the answer to a POST that could not be read."""
    problem = {
        "detail": str(error),
        "code": error.code,
        "path": getattr(error, "path", ""),
    }
    return Response(encode(problem), _status_of(error), media_type="application/json")


def _status_of(error: AguiError) -> int:
    return {LimitError.code: 413, _WRONG_MEDIA_TYPE: 415}.get(error.code, 422)


def _check_size(size: int, settings: Settings) -> None:
    if size > (limit := settings.limits.max_frame_bytes):
        raise LimitError(f"expected a request of at most {limit} bytes, got more")


def decode_body(body: bytes, settings: Settings) -> RunAgentInput:
    """Decode the body of a POST, or the first message of a WebSocket."""
    _check_size(len(body), settings)
    return request_from(body, settings.on_warning, settings.limits)


def foreign_origin(connection: HTTPConnection) -> str | None:
    """Return the origin of the page that sent a request, unless it is the server's.

    No page can set these headers without the leave of CORS, so they can be believed.
    """
    headers = connection.headers
    origin = headers.get("origin")
    if origin is None or headers.get("sec-fetch-site") == "same-origin":
        return None
    # Behind a proxy that ends TLS, a request to https arrives as http.
    is_secure = connection.scope.get("scheme") in ("https", "wss")
    schemes = ["https"] if is_secure else ["https", "http"]
    hosts = headers.get("host"), headers.get("x-forwarded-host", "").partition(",")[0]
    own = {normal_origin(f"{s}://{host}") for s in schemes for host in hosts if host}
    return None if normal_origin(origin) in own else origin


def normal_origin(origin: str) -> str:
    """Spell an origin as a browser does: in lower case, with no default port."""
    origin = origin.strip().lower().removesuffix("/")
    scheme = origin.partition(":")[0]
    return origin.removesuffix(f":{_DEFAULT_PORTS.get(scheme, '')}")
