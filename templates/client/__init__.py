"""Talks to an AG-UI agent over SSE or WebSocket. Needs httpx and websockets."""

from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing, closing
from typing import Any, Self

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
            self._stop()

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

    def _follow(self, turn: Turn, exchange: Exchange) -> Generator[Event, None, None]:
        if exchange.is_websocket:
            events = _websocket.events(exchange)
        else:
            events = _http.events(exchange, self._http_client)
        self._events = events
        with self._following(turn), closing(events):
            for event in events:
                self._observe(turn, event)
                yield event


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
            self._stop()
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

    async def _follow(
        self, turn: Turn, exchange: Exchange
    ) -> AsyncGenerator[Event, None]:
        if exchange.is_websocket:
            events = _websocket.async_events(exchange)
        else:
            events = _http.async_events(exchange, self._http_client)
        self._events = source = Stoppable(events)
        with self._following(turn):
            async with aclosing(source):
                while (event := await source.next()) is not None:
                    self._observe(turn, event)
                    yield event
