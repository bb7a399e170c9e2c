"""Runs an agent for one client, and lets out only what makes a legal stream.

An event goes from the agent through these stages, in `_pass_on` and `_frame`: it is made
one of this package's, completed if a writer made it, encoded, verified and written.

The agent has a task of its own, which also writes its events, so that an event costs no
switch of tasks. The agent's timeouts and task groups may cancel that task at any time.
The ending is therefore written by the request's task, which they cannot reach.
"""

import asyncio
import copy
import logging
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol, cast

from starlette.exceptions import HTTPException
from starlette.types import Receive
from starlette.websockets import WebSocketDisconnect

from .._codec import as_own_event
from .._errors import WarningHandler
from .._framing import SSE, encode_sse
from .._json import dump_json, load_json
from .._limits import DEFAULT_LIMITS, Limits
from .._values import member
from .._verifier import Verifier
from .._wire.forwarding import event_from, has_unknown, whole_event
from ..models import Event, RunAgentInput, RunErrorEvent
from ._events import AnyEvent, as_sent, close_events, throw_into
from ._failures import (
    ErrorHandler,
    chosen_frame,
    default_frame,
    passed_on,
    refusal_frame,
    sole_cause,
)
from ._refusals import Refused
from ._shutdown import on_shutdown
from .writer._answers import read_approvals
from .writer._provisional import SentLedger


@dataclass(frozen=True)
class Binding:
    """A way to carry a stream."""

    media_type: str
    writer: Callable[[], Callable[[Any, Limits], bytes]]
    """Gives the function that writes one stream's events."""


SSE_BINDING = Binding(SSE, lambda: encode_sse)

Agent = Callable[[RunAgentInput], AsyncIterator[Event]]
AnyAgent = Callable[[RunAgentInput], AsyncIterable[AnyEvent]]

logger = logging.getLogger(f"{__package__}.server")

_TURN_SECONDS = 0.001
"""How long an agent that never waits may keep other tasks from running."""
_SHUTDOWN_WRITE_SECONDS = 1
_LATE_ERROR_SECONDS = 2.0
"""How long the stream stays open after the run, in case the agent yet fails."""
_FAILURES = Exception, BaseExceptionGroup, asyncio.CancelledError
"""An agent may raise any of these."""
_RUN_ENDS = ("RUN_FINISHED", "RUN_ERROR")


@dataclass(frozen=True)
class Settings:
    """How a request is read and a run is served. `agent_app` explains each."""

    keep_alive: float = 15.0
    cleanup_timeout: float = 10.0
    shutdown_timeout: float = 5.0
    on_warning: WarningHandler | None = None
    limits: Limits = DEFAULT_LIMITS
    on_error: ErrorHandler | None = None


class Channel(Protocol):
    """The way to the client."""

    async def write(self, frame: bytes) -> None:
        """Send an event, given as a frame of the relay's binding."""

    async def close(self, is_shutdown: bool) -> None:
        """End the stream."""


class Relay:
    """Sends each event before it asks for the next, so a slow reader holds the agent back.

    An `HTTPException` before the first event refuses the run. If `withdraw` says that it
    has given up the channel unused, `run` raises that. Otherwise it becomes RUN_ERROR.

    With a `thread_key`, the agent knows the thread by that, and the client by its own id.
    A `correction` of the client's messages is sent after the run's start.
    """

    def __init__(
        self,
        agent: AnyAgent,
        request: RunAgentInput,
        settings: Settings,
        channel: Channel,
        *,
        withdraw: Callable[[], bool] = lambda: False,
        binding: Binding = SSE_BINDING,
        thread_key: str | None = None,
        correction: Event | None = None,
    ) -> None:
        self._correction = correction
        self._thread_key = thread_key
        self._agent = agent
        self._request = request
        self._settings = settings
        self._channel = channel
        self._withdraw = withdraw
        self._binding = binding
        self._encode = binding.writer()
        self._verifier = Verifier(
            producer=True, request=copy.copy(request), on_warning=settings.on_warning
        )
        self._sent = SentLedger(self._verifier.tracker)
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self._error_code: str | None = None
        self._failure: BaseException | None = None
        self._refusal: HTTPException | None = None
        self._has_begun = False
        self._last_type: str | None = None
        self._is_requested_run = True
        self._client_is_gone = False
        self._agent_is_done = False
        self._late_error_timer: asyncio.TimerHandle | None = None
        self._seconds_left: float | None = None
        """How long the agent may still work, once it has outlasted its stream."""

    async def run(self, receive: Receive) -> None:
        """Relay until the agent returns or must be stopped, and end the stream."""
        agent = asyncio.create_task(self._run_agent())
        watcher = asyncio.create_task(self._watch(receive))
        try:
            with on_shutdown(self._hear_shutdown):
                await self._ended
        except asyncio.CancelledError:
            if not self._has_answered():
                self._error_code = self._error_code or "server_shutdown"
            raise
        finally:
            watcher.cancel()
            if self._late_error_timer:
                self._late_error_timer.cancel()
            if self._seconds_left is None and not self._agent_is_done:
                agent.cancel()
            try:
                # This comes first: a stopping process may not wait for the agent.
                await self._write_ending()
            finally:
                # Their tracebacks refer to this relay, and would keep it in memory.
                self._failure = self._refusal = None
                await self._await_agent(agent)

    def _end(self, error_code: str | None = None) -> None:
        if not self._ended.done():
            self._error_code = error_code
            self._ended.set_result(None)

    def _has_answered(self) -> bool:
        """Tell whether the requested run has ended. Earlier ones may be sent first."""
        return self._last_type in _RUN_ENDS and self._is_requested_run

    async def _watch(self, receive: Receive) -> None:
        while not (await receive())["type"].endswith(".disconnect"):
            pass
        self._client_is_gone = True
        if not self._has_answered():
            self._end()

    def _hear_shutdown(self) -> None:
        def stop() -> None:
            if not self._has_answered():
                self._end("server_shutdown")

        if delay := self._settings.shutdown_timeout:
            self._loop.call_later(delay, stop)
        else:
            stop()

    def _allow_late_error(self) -> None:
        """Keep the stream open a little after the run, and then end it."""
        allowed = self._settings.cleanup_timeout
        delay = min(allowed, _LATE_ERROR_SECONDS)

        def let_client_go() -> None:
            self._seconds_left = allowed - delay
            self._end()

        self._late_error_timer = self._loop.call_later(delay, let_client_go)

    async def _write_ending(self) -> None:
        if self._client_is_gone:
            return
        if self._refusal and self._withdraw():
            raise self._refusal
        is_shutdown = self._error_code == "server_shutdown"
        frame = await self._error_frame()
        if frame and self._binding is not SSE_BINDING:
            error: Any = load_json(data_of(frame), DEFAULT_LIMITS)
            frame = self._encode(error, DEFAULT_LIMITS)
        with suppress(OSError, WebSocketDisconnect):  # TimeoutError is an OSError.
            async with asyncio.timeout(
                _SHUTDOWN_WRITE_SECONDS if is_shutdown else None
            ):
                if frame:
                    await self._channel.write(frame)
                await self._channel.close(is_shutdown)

    async def _error_frame(self) -> bytes | None:
        code, error, settings = self._error_code, self._failure, self._settings
        if code is None or self._last_type == "RUN_ERROR":
            return None
        if self._refusal:
            return refusal_frame(self._refusal)
        if code == "agent_error" and settings.on_error and isinstance(error, Exception):
            seconds = settings.cleanup_timeout
            return await chosen_frame(
                settings.on_error, error, seconds, settings.limits
            )
        return default_frame(code)

    async def _await_agent(self, agent: asyncio.Task[None]) -> None:
        """Give the agent the rest of its time to work, and then time to clean up."""
        try:
            if self._seconds_left is not None:
                await asyncio.wait([agent], timeout=self._seconds_left)
                if agent.cancel():
                    logger.warning("%s went on after its end; cancelling", self._name())
            await asyncio.wait([agent], timeout=self._settings.cleanup_timeout)
        finally:
            agent.cancel()

    async def _run_agent(self) -> None:
        events = None
        try:
            events = self._start_agent()
            await self._pass_on(events)
        except _FAILURES as error:
            self._fail(error)
        finally:
            self._agent_is_done = True
            self._end()
            try:
                await close_events(events)
            except Exception:
                logger.exception("%s failed to clean up", self._name())

    def _start_agent(self) -> AsyncIterator[Any]:
        """A malformed approval reaches no agent, which might take it for a yes or a no."""
        try:
            read_approvals(self._request)
        except Refused as refusal:
            return _only(RunErrorEvent(message=str(refusal), code=refusal.code))
        return aiter(self._agent(self._request_for_agent()))

    def _fail(self, error: BaseException) -> None:
        failure = sole_cause(error)
        cause = passed_on(failure)
        is_refusal = isinstance(cause, HTTPException) and not self._has_begun
        is_stopped = self._ended.done() and isinstance(error, asyncio.CancelledError)
        if not (is_refusal or is_stopped):
            logger.error("%s failed", self._name(), exc_info=error)
        if not self._ended.done():
            self._failure = failure
            self._refusal = cast(HTTPException, cause) if is_refusal else None
            self._end("agent_error")

    async def _pass_on(self, events: AsyncIterator[Any]) -> None:
        turn_end = monotonic() + _TURN_SECONDS
        step = anext(events)
        while True:
            try:
                yielded = await step
            except StopAsyncIteration:
                break
            if self._seconds_left is not None:
                logger.warning("%s yielded after its stream had ended", self._name())
            if self._client_is_gone or self._ended.done():
                return
            is_writing = False
            try:
                due = self._sent.complete(as_sent(yielded))
                if self._correction and due[0].type == "RUN_STARTED":
                    due, self._correction = (*due, self._correction), None
                for event in due:
                    frame, is_writing = self._frame(event), True
                    await self._channel.write(frame)
                    is_writing = False
                if self._last_type in _RUN_ENDS and self._has_answered():
                    self._allow_late_error()
                if monotonic() > turn_end:
                    await asyncio.sleep(0)
                    turn_end = monotonic() + _TURN_SECONDS
            except (OSError, WebSocketDisconnect):
                if not is_writing:
                    raise
                self._client_is_gone = True
                return
            except asyncio.CancelledError as cancellation:
                if is_writing:  # The event may be lost, so the run cannot go on.
                    self._last_type = None
                # It is meant for the agent, whose timeout or task group knows why.
                step = throw_into(events, cancellation)
                if is_writing:
                    with suppress(StopAsyncIteration):
                        await step
                    raise
            else:
                step = anext(events)
        if not self._ended.done():
            self._verifier.close()

    def _frame(self, event: Event) -> bytes:
        """Encode an event, and raise unless it may come next."""
        if event.type == "RUN_STARTED":
            self._is_requested_run = member(event, "run_id") == self._request.run_id
        if self._thread_key and event.type in ("RUN_STARTED", "RUN_FINISHED"):
            event = self._with_clients_id(event)
        frame = self._encode(event, self._settings.limits)
        if has_unknown(event) and self._binding is SSE_BINDING:
            frame = b"data: %b\n\n" % dump_json(whole_event(event))
        for explicit in self._verifier.follow(as_own_event(event)):
            self._sent.note(explicit)
        if self._late_error_timer:  # Another run, or the error, has come.
            self._late_error_timer.cancel()
        self._has_begun = True
        self._last_type = event.type
        return frame

    def _request_for_agent(self) -> RunAgentInput:
        request = copy.copy(self._request)
        request.thread_id = self._thread_key or request.thread_id
        return request

    def _with_clients_id(self, event: Event) -> Event:
        wire = whole_event(event)
        for holder in wire, wire.get("input", {}):
            if holder.get("threadId") == self._thread_key:
                holder["threadId"] = self._request.thread_id
        return event_from(wire)

    def _name(self) -> str:
        return f"run {self._request.run_id!r} of thread {self._request.thread_id!r}"


async def _only(event: Event) -> AsyncIterator[Event]:
    yield event


def data_of(written: bytes) -> bytes:
    """Return the event in what `encode_sse` wrote."""
    return written[len(b"data: ") : -len(b"\n\n")]
