"""Fits a mounted app to its host: to its dependencies and its exception handlers."""

from collections.abc import Iterable, Iterator
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from .._codec import encode
from ._failures import logger, settled

_APPS = "agui.apps"
_SKIPPED_DEPENDENCIES = (
    "This app serves nobody, because its mount skips the dependencies of the FastAPI"
    " app or router above it. Return AgentResponse from a route, or pass a runs app's"
    " api_router() to include_router. If the agent needs none of those dependencies,"
    " move them to a router that does not hold the mount."
)
# Where an app, a mount, middleware and an included router keep what they wrap.
_INNER = ("router", "app", "original_router")


class GuestApp(Starlette):
    """An app that may be mounted. It does not serve past its host's dependencies."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._skips_dependencies(scope):
            # This app is about to take its host's place in the scope.
            scope[_APPS] = self, scope.get("app")
            await super().__call__(scope, receive, send)
            return
        logger.error(_SKIPPED_DEPENDENCIES)
        if scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = JSONResponse({"detail": _SKIPPED_DEPENDENCIES}, 500)
            await refusal(scope, receive, send)

    def _skips_dependencies(self, scope: Scope) -> bool:
        """A scope names the outermost and the nearest host. Others lie in their routes."""
        hosts = scope.get("router"), getattr(scope.get("app"), "router", None)
        if any(map(_has_dependencies, hosts)):
            return True
        guarded = _within(filter(_has_dependencies, _within(hosts)))
        # The endpoint is what was mounted: this app, with any middleware around it.
        return any(one is self or one is scope.get("endpoint") for one in guarded)


def _has_dependencies(router: object) -> bool:
    inclusion = getattr(router, "include_context", router)
    return bool(getattr(inclusion, "dependencies", None))


def _within(hosts: Iterable[object]) -> Iterator[object]:
    """Yield each of `hosts`, and all that is mounted under it at any depth."""
    waiting, seen = list(hosts), set[int]()
    while waiting:
        host = waiting.pop()
        if host is not None and id(host) not in seen:
            seen.add(id(host))
            yield host
            waiting += [getattr(host, name, None) for name in _INNER]
            if isinstance(host, Router):
                waiting += [one for one in host.routes if not isinstance(one, Route)]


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
