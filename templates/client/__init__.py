"""Talks to an AG-UI agent over SSE or WebSocket. Needs httpx, websockets and jiter."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing, suppress
from typing import Self

from .._errors import AguiError
from .._extras import naming_extra
from ..models import Event

with naming_extra("client", "httpx jiter websockets"):
    from . import _http, _websocket
    from ._base import BaseClient

from ._answers import approve, cancel, deny, resolve, tool_error, tool_result
from ._attempt import Attempt
from ._errors import (
    ClientError,
    ClientTimeoutError,
    ConnectError,
    ConnectionLostError,
    ContentTypeError,
    HTTPStatusError,
    RequestError,
)
from ._remote import remote_agent
from ._resumption import EventsGone, Resumption

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "ClientTimeoutError",
    "ConnectError",
    "ConnectionLostError",
    "ContentTypeError",
    "HTTPStatusError",
    "RequestError",
    "approve",
    "cancel",
    "deny",
    "remote_agent",
    "resolve",
    "tool_error",
    "tool_result",
]


class Client(BaseClient[Generator[Event, None, None]]):
    """One thread with an agent. A connection lasts for one run."""

    _events: Generator[Event, None, None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """End a run that is still going on, from the OS thread that iterates it."""
        if self._events is not None:
            self._events.close()
            self._note_closed()

    def stop(self) -> bool:
        """Have the server cancel the run, from any OS thread. False if none was live."""
        answer = _http.chunks(Resumption(self._stop_request()), self._http_client)
        return self._has_stopped(b"".join(answer))

    def _follow(self, begin: Callable[[], Attempt]) -> Generator[Event, None, None]:
        attempt = begin()
        if attempt.exchange.is_websocket:
            events = _websocket.events(attempt.exchange)
        else:
            events = _http.events(attempt.exchange, self._http_client)
        self._events = events
        try:
            with self._following(attempt), closing(events):
                for event in events:
                    self._observe(attempt, event)
                    if self._needs_resync(event):
                        self._resync()
                    yield event
        except EventsGone:
            if attempt.exchange.is_catch_up:
                raise
            yield from self.connect()

    def _resync(self) -> None:
        with suppress(AguiError):  # `state_drifted` then stays true.
            events = _http.events(self._resync_request(), self._http_client)
            with closing(events):
                for event in events:
                    if self._resync_with(event):
                        return


class AsyncClient(BaseClient[AsyncGenerator[Event, None]]):
    """`Client` for asyncio.

    After a `break`, asyncio closes the connection on its next turn. To have it closed
    before you go on, await `aclose`, or use the client in `async with`.
    """

    _events: "_Closable | None" = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """End a run that is still going on, from any task. Its loop ends quietly."""
        if self._events is not None:
            self._note_closed()
            await self._events.aclose()

    async def stop(self) -> bool:
        """Have the server cancel the run, from any task. False if none was live."""
        answer = _http.async_chunks(Resumption(self._stop_request()), self._http_client)
        return self._has_stopped(b"".join([chunk async for chunk in answer]))

    async def _follow(
        self, begin: Callable[[], Attempt]
    ) -> AsyncGenerator[Event, None]:
        attempt = begin()
        if attempt.exchange.is_websocket:
            events = _websocket.async_events(attempt.exchange)
        else:
            events = _http.async_events(attempt.exchange, self._http_client)
        self._events = source = _Closable(events)
        try:
            with self._following(attempt):
                async with aclosing(source):
                    while (event := await source.next()) is not None:
                        self._observe(attempt, event)
                        if self._needs_resync(event):
                            await self._resync()
                        yield event
        except EventsGone:
            if attempt.exchange.is_catch_up:
                raise
            async with aclosing(self.connect()) as events:
                async for event in events:
                    yield event

    async def _resync(self) -> None:
        with suppress(AguiError):
            events = _http.async_events(self._resync_request(), self._http_client)
            async with aclosing(events):
                async for event in events:
                    if self._resync_with(event):
                        return


class _Closable:
    """Lets one task close the generator that another is waiting on."""

    def __init__(self, events: AsyncGenerator[Event, None]) -> None:
        self._events = events
        self._lock = asyncio.Lock()
        self._wait: asyncio.Timeout | None = None

    async def next(self) -> Event | None:
        """Return the next event, or None after the last or once closed."""
        # A timeout that `aclose` sets off cancels this wait, and not the whole task.
        wait = asyncio.timeout(None)
        try:
            async with self._lock, wait as self._wait:
                return await anext(self._events, None)
        except TimeoutError:
            if wait.expired():
                return None
            raise
        finally:
            self._wait = None

    async def aclose(self) -> None:
        if self._wait is not None and not self._wait.expired():
            self._wait.reschedule(0)
        async with self._lock:
            await self._events.aclose()
