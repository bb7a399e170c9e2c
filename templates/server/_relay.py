"""Runs an agent for one client, and lets out only what makes a legal stream.

An event goes from the agent through these stages, in `_pass_on` and `_check`: it is made
one of this package's, completed if a writer made it, encoded as JSON, and verified. A
channel then gets the event and its JSON, and frames or stores it.

The agent has a task of its own, which also writes its events, so that an event costs no
switch of tasks. The agent's timeouts and task groups may cancel that task at any time.
The ending is therefore written by the request's task, which they cannot reach.
"""

import asyncio
import copy
import logging
import sys
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol, cast

from starlette.exceptions import HTTPException
from starlette.types import Receive
from starlette.websockets import WebSocketDisconnect

from .._codec import as_own_event, encode_event
from .._errors import WarningHandler
from .._json import dump_json
from .._limits import DEFAULT_LIMITS, Limits
from .._values import member
from .._verifier import Verifier
from .._wire.forwarding import event_from, has_unknown, whole_event
from ..models import Event, RunAgentInput, RunErrorEvent
from ._events import AnyEvent, as_sent, close_events, throw_into
from ._failures import (
    ErrorHandler,
    chosen_error,
    default_error,
    passed_on,
    refusal_error,
    sole_cause,
)
from ._refusals import RunRefused
from ._shutdown import on_shutdown
from .writer._answers import read_approvals
from .writer._provisional import SentLedger

Agent = Callable[[RunAgentInput], AsyncIterator[Event]]
AnyAgent = Callable[[RunAgentInput], AsyncIterable[AnyEvent]]

logger = logging.getLogger(f"{__package__}.server")

_MOST_BUSY_SECONDS = 0.001
"""How long an agent that never waits may keep other tasks from running."""
_SHUTDOWN_WRITE_SECONDS = 1
_LATE_ERROR_SECONDS = 2.0
"""How long the stream stays open after the run, in case the agent yet fails."""
_FAILURES = Exception, BaseExceptionGroup, asyncio.CancelledError
"""An agent may raise any of these."""
_STARTS_AND_ENDS = {"RUN_STARTED", "RUN_FINISHED", "RUN_ERROR"}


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
    """Where a run's events go: a response, a WebSocket or a store."""

    async def write(self, event: Event, data: bytes) -> None:
        """Take an event and its JSON, or its frame if the relay writes protobuf.

        Keep only the bytes: the agent may change the event.
        """

    async def close(self, is_shutdown: bool) -> None:
        """End the stream."""

    def withdraw(self) -> bool:
        """Give the stream up for an HTTP status, and tell whether that was still possible."""
        ...


class ChannelFull(Exception):
    """A channel takes neither this event nor any later one, but for the error."""

    def __init__(self, error: RunErrorEvent) -> None:
        self.error = error


class Relay:
    """Sends each event before it asks for the next, so a slow reader holds the agent back.

    With a `thread_key`, the agent knows the thread by that, and the client by its own id.
    A `correction` of the client's messages is sent after the run's start.
    With `encode`, the channel gets what that makes of an event, in place of its JSON.
    """

    def __init__(
        self,
        agent: AnyAgent,
        request: RunAgentInput,
        settings: Settings,
        *,
        thread_key: str | None = None,
        correction: Event | None = None,
        encode: Callable[[Event, Limits], bytes] = encode_event,
    ) -> None:
        self.ending: Event | None = None
        """The stream's latest event, if that is RUN_FINISHED or RUN_ERROR."""
        self.is_stopped = False
        """Whether it takes no more events from the agent."""
        self._encode = encode
        self._writes_json = encode is encode_event
        self._correction = correction
        self._thread_key = thread_key
        self._agent = agent
        self._request = request
        self._settings = settings
        self._verifier = Verifier(
            producer=True, request=copy.copy(request), on_warning=settings.on_warning
        )
        self._sent = SentLedger(self._verifier.tracker)
        self._loop = asyncio.get_running_loop()
        self._is_closing = asyncio.Event()
        self._last_events: Sequence[Event] = ()
        self._failure: BaseException | None = None
        self._refusal: HTTPException | None = None
        self._is_shutdown = False
        self._has_begun = False
        self._is_requested_run = True
        self._client_is_gone = False
        self._agent_is_done = False
        self._late_error_timer: asyncio.TimerHandle | None = None
        self._seconds_left: float | None = None
        """How long the agent may still work, once it has outlasted its stream."""

    @property
    def has_ended(self) -> bool:
        """Whether the requested run has ended. An agent may replay earlier ones first."""
        return self.ending is not None and self._is_requested_run

    def cancel(self, *last_events: Event) -> None:
        """Cancel the agent, and end the stream with these events.

        If the run has ended already, they are left out, and the agent may still clean up.
        """
        self.is_stopped = True
        if not (self.has_ended or self._is_closing.is_set()):
            self._last_events = last_events
            self._close()

    async def run(self, channel: Channel, receive: Receive | None = None) -> None:
        """Relay until the agent returns or must be stopped, and end the stream.

        With `receive`, the run is cancelled when its client leaves.

        Raises:
            HTTPException: The agent raised it before its first event, and the channel
                was withdrawn. If it is too late for that, it is sent as RUN_ERROR.
        """
        agent = asyncio.create_task(self._run_agent(channel, receive is not None))
        watcher = asyncio.create_task(self._watch(receive)) if receive else None
        try:
            with on_shutdown(self._shut_down_soon):
                await self._is_closing.wait()
        except asyncio.CancelledError:
            self._shut_down()
            raise
        finally:
            self._close()
            if watcher:
                watcher.cancel()
            if self._late_error_timer:
                self._late_error_timer.cancel()
            if self._seconds_left is None and not self._agent_is_done:
                agent.cancel()
            try:
                # This comes first: a stopping process may not wait for the agent.
                await self._write_ending(channel)
            finally:
                # Their tracebacks refer to this relay, and would keep it in memory.
                self._failure = self._refusal = None
                await self._await_agent(agent)

    def _close(self) -> None:
        """Have `run` end the stream."""
        self.is_stopped = True
        self._is_closing.set()

    async def _watch(self, receive: Receive) -> None:
        while not (await receive())["type"].endswith(".disconnect"):
            pass
        self._client_is_gone = True
        self.cancel()

    def _shut_down_soon(self) -> None:
        if delay := self._settings.shutdown_timeout:
            self._loop.call_later(delay, self._shut_down)
        else:
            self._shut_down()

    def _shut_down(self) -> None:
        if not (self.has_ended or self.is_stopped):
            self._is_shutdown = True
            self.cancel(default_error("server_shutdown"))

    def _allow_late_error(self) -> None:
        """Keep the stream open a little after the run, and then end it."""
        allowed = self._settings.cleanup_timeout
        delay = min(allowed, _LATE_ERROR_SECONDS)

        def let_client_go() -> None:
            self._seconds_left = allowed - delay
            self._close()

        self._late_error_timer = self._loop.call_later(delay, let_client_go)

    async def _write_ending(self, channel: Channel) -> None:
        if self._client_is_gone:
            return
        if self._refusal and channel.withdraw():
            raise self._refusal
        events = await self._closing_events()
        any_size = replace(self._settings.limits, max_frame_bytes=sys.maxsize)
        with suppress(OSError, WebSocketDisconnect):  # TimeoutError is an OSError.
            async with asyncio.timeout(
                _SHUTDOWN_WRITE_SECONDS if self._is_shutdown else None
            ):
                for event in events:
                    if event.type in _STARTS_AND_ENDS:
                        self._note_start_or_end(event)
                    await channel.write(event, self._encode(event, any_size))
                await channel.close(self._is_shutdown)

    async def _closing_events(self) -> Sequence[Event]:
        error, settings = self._failure, self._settings
        if self.ending and self.ending.type == "RUN_ERROR":  # No error may follow it.
            return [event for event in self._last_events if event.type != "RUN_ERROR"]
        if self._refusal:
            return [refusal_error(self._refusal, settings.limits)]
        if settings.on_error and isinstance(error, Exception):
            seconds, limits = settings.cleanup_timeout, settings.limits
            return [await chosen_error(settings.on_error, error, seconds, limits)]
        return self._last_events if error is None else [default_error("agent_error")]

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

    async def _run_agent(self, channel: Channel, has_client: bool) -> None:
        events = None
        try:
            events = self._start_agent()
            await self._pass_on(events, channel, has_client)
        except ChannelFull as full:
            self.cancel(full.error)
        except _FAILURES as error:
            self._fail(error)
        finally:
            self._agent_is_done = True
            self._close()
            try:
                await close_events(events)
            except Exception:
                logger.exception("%s failed to clean up", self._name())

    def _start_agent(self) -> AsyncIterator[Any]:
        """A malformed approval reaches no agent, which might take it for a yes or a no."""
        try:
            read_approvals(self._request)
        except RunRefused as refusal:
            return _only(RunErrorEvent(message=str(refusal), code=refusal.code))
        return aiter(self._agent(self._request_for_agent()))

    def _fail(self, error: BaseException) -> None:
        failure = sole_cause(error)
        cause = passed_on(failure)
        is_refusal = isinstance(cause, HTTPException) and not self._has_begun
        is_closing = self._is_closing.is_set()
        is_cancelled = is_closing and isinstance(error, asyncio.CancelledError)
        if not (is_refusal or is_cancelled):
            logger.error("%s failed", self._name(), exc_info=error)
        if not is_closing:
            self._failure = failure
            self._refusal = cast(HTTPException, cause) if is_refusal else None

    async def _pass_on(
        self, events: AsyncIterator[Any], channel: Channel, has_client: bool
    ) -> None:
        pause_at = monotonic() + _MOST_BUSY_SECONDS
        step = anext(events)
        while True:
            try:
                yielded = await step
            except StopAsyncIteration:
                break
            if self._seconds_left is not None:
                logger.warning("%s yielded after its stream had ended", self._name())
            if self.is_stopped:
                return
            is_writing, earlier_ending = False, None
            try:
                due = self._sent.complete(as_sent(yielded))
                if self._correction and due[0].type == "RUN_STARTED":
                    due, self._correction = (*due, self._correction), None
                for event in due:
                    if self.is_stopped:
                        return
                    earlier_ending = self.ending
                    event, data = self._check(event)
                    is_writing = True
                    await channel.write(event, data)
                    is_writing = False
                if self.ending is not None and self.has_ended:
                    self._allow_late_error()
                if monotonic() > pause_at:
                    await asyncio.sleep(0)
                    pause_at = monotonic() + _MOST_BUSY_SECONDS
            except Exception as error:
                is_broken = isinstance(error, (OSError, WebSocketDisconnect))
                if is_writing and is_broken and has_client:
                    self._client_is_gone = True
                    return
                if is_writing and not self._is_closing.is_set():
                    self.ending = earlier_ending  # The channel did not take the event.
                raise
            except asyncio.CancelledError as cancellation:
                if is_writing and not self._is_closing.is_set():
                    self.ending = None  # The event may be lost, so the run must fail.
                # It is meant for the agent, whose timeout or task group knows why.
                step = throw_into(events, cancellation)
                if is_writing:
                    with suppress(StopAsyncIteration):
                        await step
                    raise
            else:
                step = anext(events)
        if not self._is_closing.is_set():
            self._verifier.close()

    def _check(self, event: Event) -> tuple[Event, bytes]:
        """Return an event as the client gets it, and its JSON, if it may come next."""
        is_start_or_end = event.type in _STARTS_AND_ENDS
        if is_start_or_end and self._thread_key and event.type != "RUN_ERROR":
            event = self._with_clients_id(event)
        data = self._encode(event, self._settings.limits)
        if has_unknown(event) and self._writes_json:
            data = dump_json(whole_event(event))
        for explicit in self._verifier.follow(as_own_event(event)):
            self._sent.note(explicit)
        if is_start_or_end:
            self._note_start_or_end(event)
        return event, data

    def _note_start_or_end(self, event: Event) -> None:
        self._has_begun = True
        self.ending = None if event.type == "RUN_STARTED" else copy.copy(event)
        if self.ending is None:
            self._is_requested_run = member(event, "run_id") == self._request.run_id
        if self._late_error_timer:  # Another run, or the error, has come.
            self._late_error_timer.cancel()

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
