"""Lets a mounted app answer an `HTTPException` as its host would."""

from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .._codec import encode
from ._failures import settled

_APPS = "agui.apps"


class GuestApp(Starlette):
    """An app that notes its host, whose place in the scope it is about to take."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[_APPS] = self, scope.get("app")
        await super().__call__(scope, receive, send)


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
