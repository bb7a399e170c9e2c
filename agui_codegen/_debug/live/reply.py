"""Posts one request, and notes what comes back and when."""

from __future__ import annotations

import asyncio
import json
from contextlib import aclosing
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Literal

import httpx

from ..._problems import failure
from ..package import Package
from .connection import new_client
from .endpoint import Endpoint

if TYPE_CHECKING:
    from ..package import Route

MAX_BODY_BYTES = 64 * 1024 * 1024
LINGER_SECONDS = 5
"""The wait, after the end of a run, for the server to close."""

_HEADERS = {"accept": "text/event-stream", "content-type": "application/json"}
_QUOTED_BYTES = 4096
_OUTCOMES = {"interrupt": "interrupted", "cancelled": "cancelled"}


@dataclass(frozen=True)
class Arrival:
    seconds: float
    """Since the request was sent."""

    stamp: float | None
    """The event's timestamp in seconds, if it is a date in milliseconds."""


@dataclass
class Reply:
    status: int = 0
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    body: bytearray = field(default_factory=bytearray)
    start: str = ""
    """How the body starts, with credentials left out."""

    arrivals: list[Arrival] = field(default_factory=list)
    """One for each server-sent event."""

    outcome: str = ""
    """How the last run ended, in a client's words. Empty until it has."""

    error: str = ""
    """What its RUN_ERROR said, with credentials left out."""

    ending: Literal["closed", "broken", "timeout", "size"] = "closed"

    @property
    def has_run_ended(self) -> bool:
        return bool(self.outcome)

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status)


class Caller:
    """Gives each request a limited time, and reads a limited size."""

    def __init__(self, package: Package, endpoint: Endpoint, seconds: float) -> None:
        self._package = package
        self._endpoint = endpoint
        self._seconds = seconds
        self._sent_at = 0.0

    def post(self, data: object, *, reads_body: bool = True) -> Reply:
        """Raises `CodegenError` if not even a status comes back."""
        reply, package = Reply(), self._package
        name, remedy = self._endpoint.name, "check the URL and the headers"
        try:
            route = package.client.Route(self._endpoint.url, self._endpoint.headers)
            content = json.dumps(data).encode()
            asyncio.run(self._exchange(route, content, reply, reads_body))
        except package.client.HTTPStatusError as error:
            reply.status, reply.start = (
                error.status,
                f"a redirect to {error.location}",
            )
        except package.AguiError as error:
            raise failure(name, str(error), remedy) from None
        except TimeoutError:
            reply.ending = "timeout"
            if not reply.status:
                problem = f"no answer in {self._seconds:g} s"
                raise failure(name, problem, "raise --timeout") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            reply.ending = "broken"
            if not reply.status:
                cause = route.redact(str(error)) or type(error).__name__
                raise failure(
                    name, f"cannot reach the agent: {cause}", remedy
                ) from None
        reply.start = reply.start or route.quote(bytes(reply.body[:_QUOTED_BYTES]))
        reply.error = route.redact(reply.error)
        return reply

    async def _exchange(
        self, route: Route, content: bytes, reply: Reply, reads_body: bool
    ) -> None:
        client = new_client(httpx.AsyncClient, None)
        async with client, asyncio.timeout(self._seconds) as limit:
            while True:
                request = client.build_request(
                    "POST",
                    route.url,
                    content=content,
                    headers=_HEADERS | route.headers,
                    extensions={"trace": self._trace},
                )
                async with aclosing(
                    await client.send(request, stream=True)
                ) as response:
                    status, headers = response.status_code, response.headers
                    if route.follow(status, headers.get("location")):
                        continue
                    reply.status, reply.headers = status, headers
                    if reads_body:
                        await self._read(response, reply, limit)
                    return

    async def _trace(self, step: str, _: object) -> None:
        """Start the clock late: the time that connecting takes is not the agent's."""
        if ".send_request_body." in step:
            self._sent_at = monotonic()

    async def _read(
        self, response: httpx.Response, reply: Reply, limit: asyncio.Timeout
    ) -> None:
        framer, clock = self._package.new_framer(), asyncio.get_running_loop().time
        deadline = limit.when() or clock()
        most = MAX_BODY_BYTES if reply.is_success else _QUOTED_BYTES
        seconds = 0.0
        async for chunk in response.aiter_bytes():
            seconds, had_ended = monotonic() - self._sent_at, reply.has_run_ended
            chunk = chunk[: most + 1 - len(reply.body)]
            reply.body += chunk
            for data in framer.feed(chunk):
                _note(reply, data, seconds)
            if len(reply.body) > most:
                reply.ending = "size"
                return
            if reply.has_run_ended != had_ended and not limit.expired():
                soon = min(clock(), deadline) + LINGER_SECONDS
                limit.reschedule(soon if reply.has_run_ended else deadline)
        if data := framer.finish():
            _note(reply, data, seconds)


def _note(reply: Reply, data: bytes, seconds: float) -> None:
    try:
        event = json.loads(data)
        kind, stamp = event["type"], event.get("timestamp")
    except (ValueError, RecursionError, LookupError, TypeError):
        kind = stamp = None  # Validation says what is wrong with it.
    if kind == "RUN_STARTED":
        reply.outcome = ""
    elif kind == "RUN_FINISHED":
        outcome = event.get("outcome")
        name = outcome.get("type") if isinstance(outcome, dict) else None
        reply.outcome = _OUTCOMES.get(str(name), "succeeded")
    elif kind == "RUN_ERROR":
        reply.outcome = "failed"
        reply.error = ": ".join(
            str(event[k]) for k in ("code", "message") if k in event
        )
    is_date = isinstance(stamp, int | float) and 1e11 < stamp < 1e14
    reply.arrivals.append(Arrival(seconds, stamp / 1000 if is_date else None))
