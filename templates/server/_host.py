"""Fits a mounted app to its host: to its dependencies and its exception handlers."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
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
from ._failures import logger, settled

_APPS = "agui.apps"
_MOUNTED = "agui.mounted"
_SKIPPED_DEPENDENCIES = (
    "This app serves nobody, because its mount skips the dependencies of the FastAPI"
    " app or router above it. Return AgentResponse from a route, or pass a runs app's"
    " api_router() to include_router. If the agent needs none of those dependencies,"
    " move them to a router that does not hold the mount."
)


class GuestApp(Starlette):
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
        """A scope names the outermost and the nearest host. Others lie in their routes."""
        apps = *scope.get(_APPS, ()), scope.get("app")
        hosts = [scope.get("router"), *(getattr(app, "router", None) for app in apps)]
        if any(map(_has_dependencies, hosts)):
            return True
        guards = filter(_has_dependencies, _within(hosts))
        mounted = scope.get(_MOUNTED)
        # A wrapper may refer to a host above it, whose other routes it does not hold.
        return any(one is self or one is mounted for one in _within(guards, hosts[0]))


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


def _within(hosts: Iterable[object], excluded: object = None) -> Iterator[object]:
    """Yield each of `hosts`, and all that it passes requests to at any depth."""
    waiting, seen = list(hosts), {id(None), id(excluded)}
    while waiting:
        if id(host := waiting.pop()) not in seen:
            seen.add(id(host))
            yield host
            waiting += _inner(host)


def _inner(host: Any) -> Iterable[object]:
    if isinstance(host, Router):
        return host.routes
    if isinstance(host, (Route, WebSocketRoute)):
        # A function is a route's own code. Any other endpoint is an app.
        return () if inspect.isroutine(host.endpoint) else [host.endpoint]
    if _is_inclusion(host):
        return [host.original_router]
    if isinstance(host, Starlette):
        return [host.router]
    return filter(callable, _wrapped_by(host))


def _wrapped_by(host: Any) -> Iterator[object]:
    """Yield what a mount or middleware refers to, be it an object or a function."""
    if not (inspect.isroutine(host) or isinstance(host, type)):
        yield from list(getattr(host, "__dict__", {}).values())
    elif inspect.isfunction(host) and inspect.iscoroutinefunction(host):
        yield from map(host.__globals__.get, host.__code__.co_names)
        for cell in host.__closure__ or ():
            with suppress(ValueError):  # The variable has no value.
                yield cell.cell_contents


async def answer(error: HTTPException, scope: Scope) -> Response:
    """Ask the app's own handlers, then its host's. The default is like FastAPI's."""
    for app in scope.get(_APPS, ()):
        handlers: dict[object, Any] = getattr(app, "exception_handlers", {})
        kinds = [kind for kind in type(error).__mro__ if kind is not Exception]
        # The handler under 500 or Exception is for crashes, which this is not.
        for key in kinds if error.status_code == 500 else [error.status_code, *kinds]:
            if handler := handlers.get(key):
                request = Request({**scope, "app": app})
                response: Response = await settled(
                    await run_in_threadpool(handler, request, error)
                )
                return response
    if error.status_code in (204, 205, 304):
        return Response(None, error.status_code, error.headers)
    body = encode({"detail": error.detail})
    return Response(body, error.status_code, error.headers, "application/json")
