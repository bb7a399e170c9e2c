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
from ._exchange import Exchange
from ._patience import Patience, cut_after
from ._route import Route, unusable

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
    patience = _listen(exchange, socket.protocol)
    with exchange.forgiving_once_over(), _translated_ending(exchange, route):
        # If the server has closed, `recv` gives what it sent first, and then says why.
        with (
            suppress(exceptions.ConnectionClosed),
            cut_after(exchange.timeout, socket.socket),
        ):
            socket.send(exchange.body, text=True)
        patience.start_waiting()
        while patience.seconds != 0:
            with suppress(TimeoutError):
                yield socket.recv(patience.seconds, decode=False)
                patience.start_waiting()
        raise TimeoutError


async def _async_frames(
    exchange: Exchange, route: Route, socket: aio.ClientConnection
) -> AsyncGenerator[bytes, None]:
    patience = _listen(exchange, socket.protocol)
    with exchange.forgiving_once_over(), _translated_ending(exchange, route):
        try:
            with suppress(exceptions.ConnectionClosed):
                async with asyncio.timeout(exchange.timeout):
                    await socket.send(exchange.body, text=True)
        except BaseException:
            socket.transport.abort()  # A close frame would wait behind the request.
            raise
        patience.start_waiting()
        while patience.seconds != 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience.seconds):
                    frame = await socket.recv(decode=False)
                yield frame
                patience.start_waiting()
        raise TimeoutError


async def _close(socket: aio.ClientConnection) -> None:
    # asyncio fails on a second close if the first one had to flush a large request.
    if socket.state is not State.CLOSED:
        await socket.close()


def _listen(exchange: Exchange, protocol: Any) -> Patience:
    """Count every byte as a sign of life: `recv` shows no ping or part of a frame."""
    patience, receive_data = Patience(exchange), protocol.receive_data

    def hear(data: bytes) -> None:
        patience.hear()
        receive_data(data)

    protocol.receive_data = hear
    return patience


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
    """Translate a failed handshake, or swallow it and move the route on."""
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
        unusable(error)
    location = next(iter(response.headers.get_all("location")), None)
    if not route.follow(response.status_code, location):
        body = route.quote(bytes(response.body or b""))
        wait = next(iter(response.headers.get_all("retry-after")), "")
        raise_unchained(HTTPStatusError(response.status_code, body, retry_after=wait))


@contextmanager
def _idle_if_refused(exchange: Exchange) -> Generator[None, None, None]:
    """A refusal by close code passes through the consumer, but has cut no run short."""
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
        if ours and not error.rcvd_then_sent:  # This side closed, over what it read.
            if ours.code == CloseCode.MESSAGE_TOO_BIG:
                raise_unchained(too_large(exchange.limits.max_frame_bytes))
        elif theirs and theirs.code in _CLEAN_CLOSES:
            return
        elif theirs and theirs.code in _REFUSALS and not exchange.has_begun:
            reason = route.redact(theirs.reason)
            raise_unchained(HTTPStatusError(_REFUSALS[theirs.code], reason))
        route.fail(ConnectionLostError, "the connection to the agent broke", error)
