"""Executes one run: takes its agent's events, and ends it early when it must."""

import asyncio
from contextlib import suppress
from functools import partial
from time import monotonic

from starlette.exceptions import HTTPException

from ..._errors import LimitError
from ...models import Event, RunErrorEvent
from ...server._failures import default_error
from ...server._relay import AnyAgent, ChannelFull, Relay, Settings
from ...server._shutdown import on_shutdown
from .._conversation.stable_ids import StableIds
from .._current import EndedRun, ended, refused_run, running
from .._limits import RunLimits, past_limit, time_limit
from ..stores._deadline import Deadline
from ..stores._store import Phase, StoreError, logger
from .prepared_run import PreparedRun
from .recorder import LeaseLost, Recorder

_ADDING = ("TEXT_", "TOOL_", "REASONING_", "ACTIVITY_", "STATE_DELTA")
"""The events that can make a thread's snapshots longer than any event so far."""


class Execution:
    """The channel of a stored run. It applies each event to the thread, and records it."""

    def __init__(
        self,
        agent: AnyAgent,
        prepared: PreparedRun,
        settings: Settings,
        limits: RunLimits,
    ) -> None:
        self.recorder = Recorder(prepared, limits)
        self.is_over = asyncio.Event()
        request, key = prepared.request, prepared.thread_key
        self._relay = Relay(agent, request, settings, thread_key=key)
        self._prepared = prepared
        self._thread = prepared.in_memory
        self._settings = settings
        self._limits = limits
        self._catch_up = prepared.catch_up
        self._stable_ids = StableIds(prepared.in_memory, settings.limits)
        self._room = settings.limits.max_frame_bytes - prepared.size
        """How many bytes of events the conversation can surely still take."""
        self._refusal: HTTPException | None = None
        """Kept only until `begin` raises it: its traceback refers to this object."""
        self._refused_run: EndedRun | None = None
        self._is_withdrawn = False
        self._has_begun = asyncio.Event()
        self._began_at = monotonic()
        self._unstored = RunErrorEvent(message="", code="INCOMPLETE_STREAM")
        """How the run ends for its readers if the store does not get its ending."""

    async def run(self) -> None:
        """Return once the agent has ended, and the thread is free or cannot be freed."""
        prepared, handle = self._prepared, self._prepared.handle
        relaying = asyncio.create_task(self._run_relay())
        # A process that is stopping does not wait a whole lease for its store.
        wait_less = partial(handle.give_up_in, self._settings.shutdown_timeout)
        try:
            with on_shutdown(wait_less):
                await self.recorder.record(on_stop=self.stop)
                if self._is_withdrawn:
                    claim = prepared.claim, prepared.replaced_checkpoint
                    await handle.retried(lambda: handle.store.withdraw(*claim))
        except LeaseLost:
            logger.warning("run %r lost its lease", prepared.request.run_id)
        except StoreError:
            logger.exception("run %r is abandoned", prepared.request.run_id)
            message = "The run's events cannot be stored."
            await self._abandon(RunErrorEvent(message=message, code=StoreError.code))
        except BaseException:
            await self._abandon(default_error("server_shutdown"))
            raise
        finally:
            self._relay.cancel()
            self._has_begun.set()
            self.recorder.close()
            await relaying

    async def begin(self) -> None:
        """Wait for the first event, or until a keep-alive is due.

        Raises:
            HTTPException: The agent refused the run, and the thread is as it was.
            Outage: The agent refused it, and the store is away. It is undone later.
        """
        try:
            async with Deadline(
                self._prepared.handle.store.health, lambda _: self._is_withdrawn
            ):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._settings.keep_alive):
                        await self._has_begun.wait()
                if self._is_withdrawn:
                    await self._has_begun.wait()
            if self._refusal:
                raise self._refusal
        finally:
            self._has_begun.set()
            self._refusal = None

    def summary(self) -> EndedRun | None:
        """Tell how the run has ended for its readers."""
        if self._is_withdrawn:
            return self._refused_run
        ending = self._relay.ending if self.recorder.has_stored_all else None
        return ended(self._prepared.current, ending or self._unstored, self._began_at)

    def stop(self) -> None:
        """Close what is open, and finish as cancelled."""
        if self.recorder.phase == Phase.RUNNING:
            request, has_events = self._prepared.request, self.recorder.bytes > 0
            self._relay.cancel(*self._thread.events_to_stop(request, has_events))

    def shut_down(self) -> None:
        self._prepared.handle.give_up_in(0)
        self._relay.cancel(default_error("server_shutdown"))

    async def write(self, event: Event, data: bytes) -> None:
        if self._relay.has_ended:  # Its usage counts even if it cannot be stored.
            self._prepared.current.reported.note_ending(event)
        # The thread decodes its own copy, which is what any later reader will get.
        stored = self._thread.read(data)
        if self._relay.is_stopped:  # No limit may keep the run from ending.
            self._add(data, stored)
            return
        if stored and (renamed := self._stable_ids.renamed(stored, data)):
            data, stored = renamed, self._thread.read(renamed)
        self._check_room(stored, len(data))
        try:
            self._add(data, stored)
        except LimitError as error:
            message = f"The thread is full: {error}"
            raise ChannelFull(RunErrorEvent(message=message, code=error.code)) from None
        await self.recorder.keep_up()

    async def close(self, is_shutdown: bool) -> None:
        self.recorder.advance(Phase.CLOSED)

    def withdraw(self) -> bool:
        self._is_withdrawn = not self._has_begun.is_set()
        return self._is_withdrawn

    async def _run_relay(self) -> None:
        current = self._prepared.current
        try:
            with time_limit(self._relay, self._limits), running(current):
                await self._relay.run(self)
        except HTTPException as refusal:
            self._refusal = refusal
            self._refused_run = refused_run(current, refusal, self._began_at)
            self.recorder.release()
        finally:
            self.recorder.advance(Phase.FREE)

    def _check_room(self, event: Event | None, size: int) -> None:
        """Refuse an event past the run's limit, or after which no client could catch up."""
        if self.recorder.bytes + size > self._limits.max_bytes:
            raise ChannelFull(past_limit("RunLimits.max_bytes"))
        self._room -= size
        if self._room < 0 and event and self._may_add(event):
            limit = self._settings.limits.max_frame_bytes
            self._room = limit - self._thread.snapshot_bytes() - size
            # To fill the last hundredth, it would be measured at almost every event.
            if self._room < limit // 100:
                name = "Limits.max_frame_bytes, as a conversation"
                raise ChannelFull(past_limit(name))

    def _may_add(self, event: Event) -> bool:
        return event.type.startswith(_ADDING) or self._thread.has_effect(event)

    def _add(self, data: bytes, event: Event | None) -> None:
        thread = self._thread
        if event:
            thread.apply(event)
        self.recorder.add(data)
        self._has_begun.set()
        if self._relay.has_ended:
            self.recorder.advance(Phase.ENDED)
        elif self._catch_up and thread.run_id == self._prepared.request.run_id:
            snapshots = self._catch_up.copy()
            self._catch_up.clear()  # They are large, and the run may be long.
            for snapshot in snapshots:
                self._add(snapshot, thread.read(snapshot))

    async def _abandon(self, error: RunErrorEvent) -> None:
        self._relay.cancel()
        self._unstored = error
        await self.recorder.abandon(error)
