"""Fits a mounted app to its host: to its dependencies and its exception handlers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Host, Mount, Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from .._codec import encode
from ._failures import awaited, logger

_APPS = "agui.apps"
_MOUNTED = "agui.mounted"
_SKIPPED_DEPENDENCIES = (
    "This app serves nobody, because its mount skips the dependencies of the FastAPI"
    " app or router above it. Return AgentResponse from a route, or pass a runs app's"
    " api_router() to include_router. If the agent needs none of those dependencies,"
    " move them to a router that does not hold the mount."
    " Middleware between two hosts may hide dependencies too, unless it keeps the inner"
    " host as `.app`, or is given to add_middleware."
)


class MountableApp(Starlette):
    """An app that may be mounted. Each of its endpoints is to be `Guarded`."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Routing is about to replace the host, and the middleware that was mounted.
        scope[_APPS], scope[_MOUNTED] = (self, scope.get("app")), scope.get("endpoint")
        await super().__call__(scope, receive, send)


@dataclass(eq=False)
class Guarded:
    """An endpoint that serves nobody if a host's dependencies would be skipped."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if self._skips_dependencies(scope):
            logger.error(_SKIPPED_DEPENDENCIES)
            refusal = JSONResponse({"detail": _SKIPPED_DEPENDENCIES}, 500)
            app = WebSocketClose() if scope["type"] == "websocket" else refusal
        await app(scope, receive, send)

    def _skips_dependencies(self, scope: Scope) -> bool:
        """A scope names only the outermost and the nearest host, so look for the way here.

        If none is found, a wrapper hides a host, which may have dependencies.
        """
        apps = *scope.get(_APPS, ()), scope.get("app")
        if any(_has_dependencies(getattr(app, "router", None)) for app in apps):
            return True
        mounted, reached = scope.get(_MOUNTED) or self, _within([scope["router"]])
        guarded = _within(filter(_has_dependencies, reached.values()))
        here = {id(self), id(mounted)}
        return here.isdisjoint(reached) or not here.isdisjoint(guarded)


def _has_dependencies(host: Any) -> bool:
    if _is_inclusion(host):
        return bool(host.include_context.dependencies)
    return isinstance(host, Router) and bool(getattr(host, "dependencies", None))


def _is_inclusion(route: object) -> bool:
    """Tell whether `include_router` made a route.

    Its attributes are not public. They are read with no default, so that a FastAPI
    which renames them gets an error, and not an open door.
    """
    is_known = isinstance(route, (Route, WebSocketRoute, Mount, Host))
    is_fastapis = type(route).__module__.startswith("fastapi.")
    return isinstance(route, BaseRoute) and is_fastapis and not is_known


def _within(hosts: Iterable[object]) -> dict[int, object]:
    """Return `hosts`, and all that they pass requests to. Routes are not hashable."""
    waiting, found = list(hosts), dict[int, object]()
    while waiting:
        if id(host := waiting.pop()) not in found:
            found[id(host)] = host
            waiting += _inner(host)
    return found


def _inner(host: Any) -> Iterable[object]:
    if isinstance(host, (Router, Starlette)):
        return host.routes if isinstance(host, Router) else [host.router]
    if isinstance(host, (Route, WebSocketRoute)):
        return [host.endpoint]
    if _is_inclusion(host):
        return [host.original_router]
    return [host.app] if hasattr(host, "app") else []  # A mount, or middleware.


async def error_response(error: HTTPException, scope: Scope) -> Response:
    """Ask the app's own handlers, then its host's. The default is like FastAPI's."""
    for app in scope.get(_APPS, ()):
        handlers: dict[object, Any] = getattr(app, "exception_handlers", {})
        kinds = [kind for kind in type(error).__mro__ if kind is not Exception]
        # The handler under 500 or Exception is for crashes, which this is not.
        for key in kinds if error.status_code == 500 else [error.status_code, *kinds]:
            if handler := handlers.get(key):
                request = Request({**scope, "app": app})
                response: Response = await awaited(
                    await run_in_threadpool(handler, request, error)
                )
                return response
    if error.status_code in (204, 205, 304):
        return Response(None, error.status_code, error.headers)
    body = encode({"detail": error.detail})
    return Response(body, error.status_code, error.headers, "application/json")
