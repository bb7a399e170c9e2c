"""Runs over WebSocket: the input as the first frame, then one JSON event a frame."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    aclosing,
    contextmanager,
    suppress,
)
from typing import Any, cast

from websockets import exceptions
from websockets.asyncio import client as aio
from websockets.frames import CloseCode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.sync import client as sync

from .._json import too_large
from ..models import Event
from ._errors import (
    ClientTimeoutError,
    ConnectError,
    ConnectionLostError,
    HTTPStatusError,
    raise_unchained,
)
from ._exchange import Exchange, Timeouts, cut_after
from ._route import Route, raise_unusable

_CLOSE_SECONDS = 1.0
_CLEAN_CLOSES = (CloseCode.NORMAL_CLOSURE, CloseCode.NO_STATUS_RCVD)

# The closes by which a server refuses a request, and their HTTP counterparts.
_REFUSALS: dict[int, int] = {
    CloseCode.INVALID_DATA: 422,
    CloseCode.POLICY_VIOLATION: 403,
    CloseCode.MESSAGE_TOO_BIG: 413,
}


def events(exchange: Exchange) -> Generator[Event, None, None]:
    route = Route(exchange.url, exchange.headers)
    settings = _settings(exchange, route, _Connection)
    with ExitStack() as stack:
        stack.enter_context(_idle_if_refused(exchange))
        socket = None
        while socket is None:
            with _connecting(route):
                opening = cast(
                    "AbstractContextManager[Any]", sync.connect(route.url, **settings)
                )
                socket = stack.enter_context(opening)
        yield from exchange.consumer.receive(_frames(exchange, route, socket))


async def async_events(exchange: Exchange) -> AsyncGenerator[Event, None]:
    route = Route(exchange.url, exchange.headers)
    settings = _settings(exchange, route, _AsyncConnection)
    async with AsyncExitStack() as stack:
        stack.enter_context(_idle_if_refused(exchange))
        enter, socket = stack.enter_async_context, None
        while socket is None:
            with _connecting(route):
                socket = await aio.connect(route.url, **settings)
        stack.push_async_callback(_close, socket)
        frames = await enter(aclosing(_async_frames(exchange, route, socket)))
        async for event in await enter(aclosing(exchange.consumer.areceive(frames))):
            yield event


def _frames(
    exchange: Exchange, route: Route, socket: sync.ClientConnection
) -> Iterator[bytes]:
    timeouts = _timeouts_of(exchange, socket.protocol)
    with exchange.ignoring_breaks_once_over(), _translated_ending(exchange, route):
        # If the server has closed, `recv` gives what it sent first, and then says why.
        with (
            suppress(exceptions.ConnectionClosed),
            cut_after(exchange.timeout, socket.socket),
        ):
            socket.send(exchange.body, text=True)
        timeouts.start_waiting()
        while timeouts.seconds_left != 0:
            with suppress(TimeoutError):
                yield socket.recv(timeouts.seconds_left, decode=False)
                timeouts.start_waiting()
        raise TimeoutError


async def _async_frames(
    exchange: Exchange, route: Route, socket: aio.ClientConnection
) -> AsyncGenerator[bytes, None]:
    timeouts = _timeouts_of(exchange, socket.protocol)
    with exchange.ignoring_breaks_once_over(), _translated_ending(exchange, route):
        try:
            with suppress(exceptions.ConnectionClosed):
                async with asyncio.timeout(exchange.timeout):
                    await socket.send(exchange.body, text=True)
        except BaseException:
            socket.transport.abort()  # A close frame would wait behind the request.
            raise
        timeouts.start_waiting()
        while timeouts.seconds_left != 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeouts.seconds_left):
                    frame = await socket.recv(decode=False)
                yield frame
                timeouts.start_waiting()
        raise TimeoutError


async def _close(socket: aio.ClientConnection) -> None:
    # asyncio fails on a second close if the first one had to flush a large request.
    if socket.state is not State.CLOSED:
        await socket.close()


def _timeouts_of(exchange: Exchange, protocol: Any) -> Timeouts:
    """Count every byte as a sign of life: `recv` shows no ping or part of a frame."""
    timeouts, receive_data = Timeouts(exchange), protocol.receive_data

    def receive(data: bytes) -> None:
        timeouts.reset_silence()
        receive_data(data)

    protocol.receive_data = receive
    return timeouts


class _NotUpgradedError(Exception):
    """Carries a response past the library, which follows redirects to any origin."""

    def __init__(self, response: Response) -> None:
        self.response = response


class _Connection(sync.ClientConnection):
    def handshake(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().handshake(*args, **kwargs)
        except exceptions.InvalidStatus as error:
            raise _NotUpgradedError(error.response) from None


class _AsyncConnection(aio.ClientConnection):
    async def handshake(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().handshake(*args, **kwargs)
        except exceptions.InvalidStatus as error:
            raise _NotUpgradedError(error.response) from None


def _settings(exchange: Exchange, route: Route, connection: type) -> dict[str, Any]:
    return {
        "create_connection": connection,
        "additional_headers": route.headers,
        "max_size": exchange.limits.max_frame_bytes,
        "open_timeout": exchange.timeout,
        "close_timeout": _CLOSE_SECONDS,
        # A busy agent or a slow reader misses a pong. Only `timeout` may end a wait.
        "ping_interval": None,
    }


@contextmanager
def _connecting(route: Route) -> Generator[None, None, None]:
    """Translate a failed handshake. For a redirect, move the route and raise nothing."""
    try:
        yield
        return
    except _NotUpgradedError as error:
        response = error.response
    except TimeoutError as error:
        route.fail(ClientTimeoutError, "the agent did not answer in time", error)
    except (OSError, exceptions.InvalidHandshake, exceptions.ConnectionClosed) as error:
        route.fail(ConnectError, "cannot reach the agent", error)
    except (ImportError, ValueError, exceptions.WebSocketException) as error:
        raise_unusable(error)
    location = next(iter(response.headers.get_all("location")), None)
    if not route.follow(response.status_code, location):
        body = route.quote(bytes(response.body or b""))
        wait = next(iter(response.headers.get_all("retry-after")), "")
        raise_unchained(HTTPStatusError(response.status_code, body, retry_after=wait))


@contextmanager
def _idle_if_refused(exchange: Exchange) -> Generator[None, None, None]:
    """The consumer takes a refusal by close code for a cut run, but none had begun."""
    try:
        yield
    except HTTPStatusError as error:
        exchange.consumer.run.status, error.position = "idle", None
        raise


@contextmanager
def _translated_ending(exchange: Exchange, route: Route) -> Generator[None, None, None]:
    """End as HTTP would: with the body's end, a refusal or a broken connection."""
    try:
        yield
    except TimeoutError as error:
        route.fail(ClientTimeoutError, "the agent did not answer in time", error)
    except exceptions.ConnectionClosed as error:
        theirs, ours = error.rcvd, error.sent
        is_before_run = exchange.consumer.run.status == "idle"
        if ours and not error.rcvd_then_sent:  # We closed first, over a bad frame.
            if ours.code == CloseCode.MESSAGE_TOO_BIG:
                raise_unchained(too_large(exchange.limits.max_frame_bytes))
        elif theirs and theirs.code in _CLEAN_CLOSES:
            return
        elif theirs and theirs.code in _REFUSALS and is_before_run:
            reason = route.redact(theirs.reason)
            raise_unchained(HTTPStatusError(_REFUSALS[theirs.code], reason))
        route.fail(ConnectionLostError, "the connection to the agent broke", error)
