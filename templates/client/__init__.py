"""Talks to an AG-UI agent over SSE or WebSocket. Needs httpx and websockets."""

from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing, closing, suppress
from typing import Any, Self

from .._errors import AguiError
from ..models import Event, ResumeEntry, ToolMessage
from . import _http, _websocket
from ._answers import approve, cancel, deny, resolve, tool_error, tool_result
from ._errors import (
    ClientError,
    ClientTimeoutError,
    ConnectError,
    ConnectionLostError,
    ContentTypeError,
    HTTPStatusError,
    RequestError,
)
from ._exchange import Exchange
from ._remote import remote_agent
from ._resumption import EventsGone
from ._stoppable import Stoppable
from ._thread import Thread
from ._turn import Prompt, Turn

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


class Client(Thread):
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
            self._leave()

    def run(
        self,
        prompt: Prompt = None,
        *,
        resume: Iterable[ResumeEntry] = (),
        tool_results: Iterable[ToolMessage] = (),
        forwarded_props: Any = None,
    ) -> Generator[Event, None, None]:
        """Start a run, and yield each event once `messages` and `state` show it.

        Leaving the loop closes the connection. After an error, what arrived is kept;
        if nothing did, the thread is as before the call. Making the same call again
        then does what `retry` does.

        Args:
            prompt: What the user says: text, content parts or a whole message.
            resume: One answer for each of `interrupts`; see `approve` and `cancel`.
            tool_results: The answers to `pending_tool_calls`; see `tool_result`.
            forwarded_props: Data for the agent itself.
        """
        prepared = self._prepare(prompt, resume, tool_results, forwarded_props)
        yield from self._follow(*prepared)

    def retry(self) -> Generator[Event, None, None]:
        """Send the last run again, from the thread as it was before that run.

        The new run takes its place, however it ended.
        """
        yield from self._follow(*self._prepare_retry())

    def connect(self) -> Generator[Event, None, None]:
        """Catch up on the thread as the server keeps it, and follow its live run.

        An unknown thread yields nothing, and changes nothing.
        """
        yield from self._follow(*self._prepare_connect())

    def stop(self) -> bool:
        """Have the server cancel the run, from any OS thread. False if none was live."""
        return _http.stop(self._prepare_stop(), self.thread_id, self._http_client)

    def _follow(self, turn: Turn, exchange: Exchange) -> Generator[Event, None, None]:
        if exchange.is_websocket:
            events = _websocket.events(exchange)
        else:
            events = _http.events(exchange, self._http_client)
        self._events = events
        try:
            with self._following(turn), closing(events):
                for event in events:
                    self._observe(turn, event)
                    if self._needs_resync(event):
                        self._resync()
                    yield event
        except EventsGone:
            if turn.ask is None:
                raise
            yield from self.connect()

    def _resync(self) -> None:
        with suppress(AguiError):  # `state_drifted` then stays true.
            events = _http.events(self._prepare_resync(), self._http_client)
            with closing(events):
                any(map(self._resync_with, events))


class AsyncClient(Thread):
    """`Client` for asyncio."""

    _events: Stoppable | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """End a run that is still going on, from any task. Its loop ends quietly."""
        if self._events is not None:
            self._leave()
            await self._events.aclose()

    async def run(
        self,
        prompt: Prompt = None,
        *,
        resume: Iterable[ResumeEntry] = (),
        tool_results: Iterable[ToolMessage] = (),
        forwarded_props: Any = None,
    ) -> AsyncGenerator[Event, None]:
        """Do what `Client.run` does.

        After a `break`, asyncio closes the connection on its next turn. To have it
        closed before you go on, await `aclose`, or use the client in `async with`.
        """
        prepared = self._prepare(prompt, resume, tool_results, forwarded_props)
        async with aclosing(self._follow(*prepared)) as events:
            async for event in events:
                yield event

    async def retry(self) -> AsyncGenerator[Event, None]:
        """Do what `Client.retry` does."""
        async with aclosing(self._follow(*self._prepare_retry())) as events:
            async for event in events:
                yield event

    async def connect(self) -> AsyncGenerator[Event, None]:
        """Do what `Client.connect` does."""
        async with aclosing(self._follow(*self._prepare_connect())) as events:
            async for event in events:
                yield event

    async def stop(self) -> bool:
        """Do what `Client.stop` does, from any task."""
        exchange = self._prepare_stop()
        return await _http.async_stop(exchange, self.thread_id, self._http_client)

    async def _follow(
        self, turn: Turn, exchange: Exchange
    ) -> AsyncGenerator[Event, None]:
        if exchange.is_websocket:
            events = _websocket.async_events(exchange)
        else:
            events = _http.async_events(exchange, self._http_client)
        self._events = source = Stoppable(events)
        try:
            with self._following(turn):
                async with aclosing(source):
                    while (event := await source.next()) is not None:
                        self._observe(turn, event)
                        if self._needs_resync(event):
                            await self._resync()
                        yield event
        except EventsGone:
            if turn.ask is None:
                raise
            async with aclosing(self.connect()) as events:
                async for event in events:
                    yield event

    async def _resync(self) -> None:
        with suppress(AguiError):
            events = _http.async_events(self._prepare_resync(), self._http_client)
            async with aclosing(events):
                async for event in events:
                    if self._resync_with(event):
                        return
