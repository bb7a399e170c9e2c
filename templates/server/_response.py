"""A run as the response of an ordinary route."""

from collections.abc import AsyncIterable, Mapping
from typing import Protocol

from starlette.background import BackgroundTask
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .._errors import WarningHandler
from .._limits import Limits
from .._wire.requests import decode_input
from ..models import RunAgentInput
from ._events import AnyEvent
from ._failures import ErrorHandler
from ._relay import Settings
from ._transports import STREAM_HEADERS, serve_http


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
        for name, value in STREAM_HEADERS:
            self.headers.setdefault(name.decode(), value.decode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await serve_http(
            lambda _: self._events,
            self._input,
            self._settings,
            scope,
            receive,
            send,
            status_code=self.status_code,
            headers=self.raw_headers,
        )
        if self.background is not None:
            await self.background()
