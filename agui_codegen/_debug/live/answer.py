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
class Answer:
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

    def post(self, data: object, *, reads_body: bool = True) -> Answer:
        """Raises `CodegenError` if not even a status comes back."""
        answer, package = Answer(), self._package
        name, remedy = self._endpoint.name, "check the URL and the headers"
        try:
            route = package.client.Route(self._endpoint.url, self._endpoint.headers)
            content = json.dumps(data).encode()
            asyncio.run(self._exchange(route, content, answer, reads_body))
        except package.client.HTTPStatusError as error:
            answer.status, answer.start = (
                error.status,
                f"a redirect to {error.location}",
            )
        except package.AguiError as error:
            raise failure(name, str(error), remedy) from None
        except TimeoutError:
            answer.ending = "timeout"
            if not answer.status:
                problem = f"no answer in {self._seconds:g} s"
                raise failure(name, problem, "raise --timeout") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            answer.ending = "broken"
            if not answer.status:
                cause = route.redact(str(error)) or type(error).__name__
                raise failure(
                    name, f"cannot reach the agent: {cause}", remedy
                ) from None
        answer.start = answer.start or route.quote(bytes(answer.body[:_QUOTED_BYTES]))
        answer.error = route.redact(answer.error)
        return answer

    async def _exchange(
        self, route: Route, content: bytes, answer: Answer, reads_body: bool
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
                    answer.status, answer.headers = status, headers
                    if reads_body:
                        await self._read(response, answer, limit)
                    return

    async def _trace(self, step: str, _: object) -> None:
        """Start the clock late: the time that connecting takes is not the agent's."""
        if ".send_request_body." in step:
            self._sent_at = monotonic()

    async def _read(
        self, response: httpx.Response, answer: Answer, limit: asyncio.Timeout
    ) -> None:
        framer, clock = self._package.new_framer(), asyncio.get_running_loop().time
        deadline = limit.when() or clock()
        most = MAX_BODY_BYTES if answer.is_success else _QUOTED_BYTES
        seconds = 0.0
        async for chunk in response.aiter_bytes():
            seconds, had_ended = monotonic() - self._sent_at, answer.has_run_ended
            chunk = chunk[: most + 1 - len(answer.body)]
            answer.body += chunk
            for data in framer.feed(chunk):
                _note(answer, data, seconds)
            if len(answer.body) > most:
                answer.ending = "size"
                return
            if answer.has_run_ended != had_ended and not limit.expired():
                soon = min(clock(), deadline) + LINGER_SECONDS
                limit.reschedule(soon if answer.has_run_ended else deadline)
        if data := framer.finish():
            _note(answer, data, seconds)


def _note(answer: Answer, data: bytes, seconds: float) -> None:
    try:
        event = json.loads(data)
        kind, stamp = event["type"], event.get("timestamp")
    except (ValueError, RecursionError, LookupError, TypeError):
        kind = stamp = None  # Validation says what is wrong with it.
    if kind == "RUN_STARTED":
        answer.outcome = ""
    elif kind == "RUN_FINISHED":
        outcome = event.get("outcome")
        name = outcome.get("type") if isinstance(outcome, dict) else None
        answer.outcome = _OUTCOMES.get(str(name), "succeeded")
    elif kind == "RUN_ERROR":
        answer.outcome = "failed"
        answer.error = ": ".join(
            str(event[k]) for k in ("code", "message") if k in event
        )
    is_date = isinstance(stamp, int | float) and 1e11 < stamp < 1e14
    answer.arrivals.append(Arrival(seconds, stamp / 1000 if is_date else None))
