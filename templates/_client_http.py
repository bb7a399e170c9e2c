"""Runs over HTTP: a POST, answered with server-sent events."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import AsyncExitStack, ExitStack, aclosing, contextmanager, suppress
from functools import cache
from typing import Any

import httpx

from ._client_errors import (
    BODY_BYTES,
    ClientError,
    ClientTimeoutError,
    ConnectError,
    ConnectionLostError,
    HTTPStatusError,
    wrong_content_type,
)
from ._client_exchange import Exchange
from .models import Event

CONNECT_SECONDS = 10.0


def events(
    exchange: Exchange, client: httpx.Client | None
) -> Generator[Event, None, None]:
    with _translated_errors(), ExitStack() as stack:
        client = client or stack.enter_context(httpx.Client(**_settings(exchange)))
        response = stack.enter_context(client.stream(**_request(exchange)))
        if not _is_stream(response):
            start = b""
            # The refusal matters more than its body.
            with suppress(httpx.RequestError):
                start = next(response.iter_bytes(), b"")
            raise _refusal(response, start)
        yield from exchange.consumer.stream(_body(exchange, response))


async def async_events(
    exchange: Exchange, client: httpx.AsyncClient | None
) -> AsyncGenerator[Event, None]:
    with _translated_errors():
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            client = client or await enter(httpx.AsyncClient(**_settings(exchange)))
            response = await enter(client.stream(**_request(exchange)))
            if not _is_stream(response):
                start = b""
                with suppress(httpx.RequestError):
                    start = await anext(response.aiter_bytes(), b"")
                raise _refusal(response, start)
            stream = exchange.consumer.astream(_async_body(exchange, response))
            async for event in await enter(aclosing(stream)):
                yield event


def _body(exchange: Exchange, response: httpx.Response) -> Iterator[bytes]:
    with _forgiving_once_over(exchange):
        yield from response.iter_bytes()


async def _async_body(
    exchange: Exchange, response: httpx.Response
) -> AsyncIterator[bytes]:
    with _forgiving_once_over(exchange):
        async for chunk in response.aiter_bytes():
            yield chunk


@contextmanager
def _forgiving_once_over(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError:
        if not exchange.is_over:
            raise


@cache
def _tls() -> ssl.SSLContext:
    """Load the certificates once, not for every run."""
    return httpx.create_ssl_context()


def _settings(exchange: Exchange) -> dict[str, Any]:
    connect = min(CONNECT_SECONDS, exchange.timeout or CONNECT_SECONDS)
    return {
        "timeout": httpx.Timeout(exchange.timeout, connect=connect),
        "verify": _tls(),
        # An app that is mounted at /agent sends its callers on to /agent/.
        "follow_redirects": True,
    }


def _request(exchange: Exchange) -> dict[str, Any]:
    headers = httpx.Headers(
        {"accept": "text/event-stream", "content-type": "application/json"}
    )
    headers.update(exchange.headers)
    return {
        "method": "POST",
        "url": exchange.url,
        "content": exchange.body,
        "headers": headers,
    }


def _is_stream(response: httpx.Response) -> bool:
    media_type = response.headers.get("content-type", "").partition(";")[0]
    return response.is_success and media_type.strip().lower() == "text/event-stream"


def _refusal(response: httpx.Response, start: bytes) -> ClientError:
    body = start[:BODY_BYTES].decode(errors="replace")
    if response.is_success:
        return wrong_content_type(response.headers.get("content-type", ""), body)
    return HTTPStatusError(response.status_code, body)


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except httpx.TimeoutException as error:
        raise ClientTimeoutError(
            f"the agent did not answer in time ({type(error).__name__})"
        ) from error
    except (
        httpx.NetworkError,
        httpx.RemoteProtocolError,
        httpx.DecodingError,
    ) as error:
        if isinstance(error, httpx.ConnectError):
            raise ConnectError(f"cannot reach the agent: {error}") from error
        raise ConnectionLostError(
            f"the connection to the agent broke: {error!r}"
        ) from error
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise ConnectError(f"cannot reach the agent: {error}") from error
