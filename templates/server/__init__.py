"""Serves an agent over SSE and WebSocket. Needs Starlette and an ASGI server."""

from collections.abc import Iterable

from .._extras import naming_extra

with naming_extra("server", "starlette uvicorn websockets"):
    from starlette.applications import Starlette
    from starlette.routing import Route, WebSocketRoute

from .._errors import WarningHandler
from .._limits import DEFAULT_LIMITS, Limits
from ._endpoint import Endpoint
from ._failures import ErrorHandler
from ._host import Guarded, MountableApp
from ._relay import Agent, AnyAgent, Settings
from ._reported_usage import add_usage
from ._request import RequestRefused, input_reader, normal_origin, read_input
from ._response import AgentResponse, openapi
from .writer._answers import Answer, Approval, ToolAnswer
from .writer._content import SubagentWriter
from .writer._run import RunWriter

__all__ = [
    "Agent",
    "AgentResponse",
    "Answer",
    "Approval",
    "RequestRefused",
    "RunWriter",
    "SubagentWriter",
    "ToolAnswer",
    "add_usage",
    "agent_app",
    "input_reader",
    "openapi",
    "read_input",
]


def agent_app(
    agent: AnyAgent,
    *,
    websocket: bool = False,
    origins: Iterable[str] | None = None,
    keep_alive: float = Settings.keep_alive,
    cleanup_timeout: float = Settings.cleanup_timeout,
    shutdown_timeout: float = Settings.shutdown_timeout,
    on_warning: WarningHandler | None = None,
    on_error: ErrorHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Starlette:
    """Return an ASGI app that runs `agent` for each POST, at any path.

    Under a FastAPI app with dependencies it serves nobody, since a mount skips them.
    There, use `AgentResponse` in a route.

    Args:
        agent: An async generator function: it takes the request, and yields a whole run.
        websocket: Whether to take WebSockets too. HTTP middleware does not guard them.
        origins: The foreign origins whose pages may open a WebSocket, or `["*"]`.
        keep_alive: The seconds between comments that keep an SSE connection open.
        cleanup_timeout: The seconds that the agent may go on after its run has ended.
        shutdown_timeout: The seconds that a run over SSE may go on after a signal to stop.
        on_warning: Hears of what was removed from a request, and of the lesser rules that
            the agent breaks. The default logs it.
        on_error: Is given the exception that failed a run, and returns what the client
            is told: a message, a `RunErrorEvent`, or None. It may be async.
        limits: Bounds on the size and nesting of a request, and of each event.
    """
    settings = Settings(
        keep_alive, cleanup_timeout, shutdown_timeout, on_warning, limits, on_error
    )
    listed = map(
        normal_origin, [origins] if isinstance(origins, str) else origins or ()
    )
    endpoint = Guarded(Endpoint(agent, settings, websocket, frozenset(listed)))
    routes = [
        Route("/{path:path}", endpoint, methods=["POST"]),
        WebSocketRoute("/{path:path}", endpoint),
    ]
    return MountableApp(routes=routes)
