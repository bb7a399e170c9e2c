"""Serves an agent over SSE and WebSocket. Needs Starlette and an ASGI server."""

from starlette.applications import Starlette
from starlette.routing import Route, WebSocketRoute

from ._errors import WarningHandler
from ._limits import DEFAULT_LIMITS, Limits
from ._server_run import Agent
from ._server_transports import Endpoint
from ._server_writer import RunWriter

__all__ = ["Agent", "RunWriter", "agent_app"]


def agent_app(
    agent: Agent,
    *,
    keep_alive: float = 15.0,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Starlette:
    """Return an ASGI app that runs `agent` for each POST or WebSocket, at any path.

    Args:
        agent: An async generator function: it takes the request, and yields a whole run.
        keep_alive: The seconds between comments that keep an SSE connection open.
        on_warning: Hears of what was removed from a request. The default logs it.
        limits: Bounds on the size and nesting of a request.
    """
    endpoint = Endpoint(agent, keep_alive, on_warning, limits)
    routes = [
        Route("/{path:path}", endpoint, methods=["POST"]),
        WebSocketRoute("/{path:path}", endpoint),
    ]
    return Starlette(routes=routes)
