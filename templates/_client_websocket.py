"""Runs over WebSocket: the input as the first frame, then one JSON event a frame."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from typing import Any

from websockets import exceptions
from websockets.asyncio.client import connect as async_connect
from websockets.frames import CloseCode
from websockets.sync.client import connect

from ._client_errors import (
    BODY_BYTES,
    ClientTimeoutError,
    ConnectError,
    ConnectionLostError,
    HTTPStatusError,
)
from ._client_exchange import Exchange
from ._sse import frame_too_large
from .models import Event

# A server may keep the socket open after the run, or send a late RUN_ERROR first.
_LINGER_SECONDS = 1.0

# The closes by which a server refuses a request, and their HTTP counterparts.
_REFUSALS: dict[int, int] = {
    CloseCode.INVALID_DATA: 422,
    CloseCode.MESSAGE_TOO_BIG: 413,
}


def events(exchange: Exchange) -> Generator[Event, None, None]:
    with _connecting():
        socket = connect(exchange.url, **_settings(exchange))
    with socket, _receiving(exchange):
        socket.send(exchange.body, text=True)
        while True:
            yield from exchange.consumer.push(
                socket.recv(_patience(exchange), decode=False)
            )


async def async_events(exchange: Exchange) -> AsyncGenerator[Event, None]:
    with _connecting():
        socket = await async_connect(exchange.url, **_settings(exchange))
    async with socket:
        with _receiving(exchange):
            await socket.send(exchange.body, text=True)
            while True:
                async with asyncio.timeout(_patience(exchange)):
                    frame = await socket.recv(decode=False)
                for event in exchange.consumer.push(frame):
                    yield event


def _settings(exchange: Exchange) -> dict[str, Any]:
    return {
        "additional_headers": exchange.headers,
        "max_size": exchange.limits.max_frame_bytes,
        "close_timeout": _LINGER_SECONDS,
        # A busy agent or a slow reader misses a pong. Only `timeout` may end a wait.
        "ping_interval": None,
    }


def _patience(exchange: Exchange) -> float | None:
    return _LINGER_SECONDS if exchange.is_over else exchange.timeout


@contextmanager
def _connecting() -> Iterator[None]:
    try:
        yield
    except exceptions.InvalidStatus as error:
        body = bytes(error.response.body or b"")[:BODY_BYTES].decode(errors="replace")
        raise HTTPStatusError(error.response.status_code, body) from error
    except TimeoutError as error:
        raise ClientTimeoutError(
            "the agent did not accept the connection in time"
        ) from error
    except (OSError, ValueError, exceptions.WebSocketException) as error:
        raise ConnectError(f"cannot reach the agent: {error}") from error


@contextmanager
def _receiving(exchange: Exchange) -> Iterator[None]:
    """End the stream in the way that the connection ended."""
    consumer = exchange.consumer
    with consumer._guard():
        try:
            yield
        except TimeoutError as error:
            if not exchange.is_over:
                raise ClientTimeoutError("the agent did not answer in time") from error
        except exceptions.ConnectionClosedError as error:
            theirs, ours = error.rcvd, error.sent
            if (
                theirs
                and theirs.code in _REFUSALS
                and error.rcvd_then_sent is not False
            ):
                raise HTTPStatusError(_REFUSALS[theirs.code], theirs.reason) from error
            if ours and ours.code == CloseCode.MESSAGE_TOO_BIG:
                raise frame_too_large(exchange.limits.max_frame_bytes) from error
            if not exchange.is_over:
                raise ConnectionLostError(
                    f"the connection to the agent broke: {error}"
                ) from error
        except exceptions.ConnectionClosedOK:
            pass
    consumer.close()
