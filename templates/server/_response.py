"""A run as the response of an ordinary route, and that route's OpenAPI description."""

from collections.abc import AsyncIterable, Mapping
from types import NoneType
from typing import Any, Protocol

from starlette.background import BackgroundTask
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .. import _schema as schema
from .. import _second_pass as second_pass
from .. import _shapes as shapes
from .._errors import WarningHandler
from .._limits import Limits
from .._versions import decode_input
from ..models import RunAgentInput
from ._events import AnyEvent
from ._failures import ErrorHandler
from ._http import STREAM_HEADERS, serve_http
from ._relay import Settings

_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_REFUSALS = {
    "413": "The request is too large, or nested too deeply",
    "415": "A page of another origin sent something other than JSON",
    "422": "The request is malformed",
}


class _ForeignInput(Protocol):
    @property
    def run_id(self) -> str: ...


class AgentResponse(Response):
    """Streams a run, just as `agent_app` does.

    Args:
        input: The request that the run answers, as `read_input` gives it.
        events: The whole run. An `HTTPException` before its first event is raised to
            the app's handlers.
        status_code, headers, background: As for any response.

    `agent_app` explains the other arguments.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        input: RunAgentInput | _ForeignInput,
        events: AsyncIterable[AnyEvent],
        *,
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
        background: BackgroundTask | None = None,
        keep_alive: float = Settings.keep_alive,
        cleanup_timeout: float = Settings.cleanup_timeout,
        shutdown_timeout: float = Settings.shutdown_timeout,
        on_warning: WarningHandler | None = None,
        on_error: ErrorHandler | None = None,
        limits: Limits = Settings.limits,
    ) -> None:
        if not hasattr(events, "__aiter__"):
            kind = type(events).__name__
            raise TypeError(
                f"expected async events, as from agent(input), got a {kind}"
            )
        if not isinstance(input, RunAgentInput):
            input = decode_input(input, on_warning=on_warning, limits=limits)
        self._input = input
        self._events = events
        self._settings = Settings(
            keep_alive, cleanup_timeout, shutdown_timeout, on_warning, limits, on_error
        )
        # As in StreamingResponse: the base constructor would declare an empty body.
        self.status_code = status_code
        self.background = background
        self.init_headers(headers)
        del self.headers["content-type"]
        for name, value in STREAM_HEADERS.items():
            self.headers.setdefault(name, value)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await serve_http(
            lambda _: self._events,
            self._input,
            self._settings,
            scope,
            receive,
            send,
            status_code=self.status_code,
            headers=Headers(raw=self.raw_headers),
        )
        if self.background is not None:
            await self.background()


def openapi() -> dict[str, Any]:
    """Return arguments for a FastAPI route: `@app.post("/agent", **openapi())`."""
    events = {"type": "object", "title": "Event", **_outline(schema.Event)}
    responses = {
        "200": {
            "description": "The run. Each `data:` line holds one event.",
            "content": {AgentResponse.media_type: {"schema": events}},
        },
        **{code: _refusal(reason) for code, reason in _REFUSALS.items()},
    }
    body = {"required": True, "content": _json(_outline(schema.RunAgentInput))}
    return {
        "response_class": AgentResponse,
        "openapi_extra": {"requestBody": body, "responses": responses},
    }


def _refusal(description: str) -> dict[str, Any]:
    members = {name: {"type": "string"} for name in ("detail", "code", "path")}
    problem = {"type": "object", "properties": members}
    return {"description": description, "content": _json(problem)}


def _json(outline: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": outline}}


def _outline(shape: shapes.Shape, *around: shapes.Shape) -> dict[str, Any]:
    """Return JSON Schema for types and members, without bounds.

    A route cannot add components, so all is written in place, and recursion is cut.
    """

    def inner(part: shapes.Shape) -> dict[str, Any]:
        return {} if part.target() in around else _outline(part, shape, *around)

    match shape := shape.target():
        case shapes.Tagged():
            return {"anyOf": [inner(member) for member in shape.members.values()]}
        case shapes.TextOr():
            return {"anyOf": [{"type": "string"}, inner(shape.array)]}
        case shapes.Object():
            return {
                "type": "object",
                "title": shape.label(None),
                "properties": {k: inner(f.shape) for k, f in shape.fields.items()},
                "required": list(shape.required),
            }
        case shapes.ANY_OBJECT:
            return {"type": "object", "additionalProperties": {}}
        case _ if isinstance(values := getattr(shape, "values", None), shapes.Shape):
            return {"type": "object", "additionalProperties": inner(values)}
        case shapes.Array() if type(shape) is shapes.Array:
            return {"type": "array", "items": inner(shape.items)}
        case shapes.Constant():
            return {"enum": second_pass.as_json(list(shape.values))}
        case shapes.Integer():
            return {"type": "integer"}
        case _:
            names = [name for kind, name in _TYPES.items() if kind in shape.kinds]
            return {"type": names[0]} if len(names) == 1 else {}
