"""Executes one run: takes its agent's events, and ends it early when it must."""

import asyncio
from contextlib import suppress
from time import monotonic

from starlette.exceptions import HTTPException
from starlette.types import Message

from ..._codec import encode
from ..._errors import LimitError
from ...models import Event, RunErrorEvent
from ...server._relay import AnyAgent, Relay, Settings, data_of
from ...server._shutdown import on_shutdown
from .._conversation.stable_ids import StableIds
from .._current import EndedRun, ended, refused, running
from .._limits import RunLimits, past_limit
from ..stores._deadline import Deadline
from ..stores._store import Phase, StoreError, logger
from .recorder import LeaseLost, Recorder
from .start import Start

_SHUTDOWN = "The server stopped the run.", "server_shutdown"
_UNSTORED = "The run's events cannot be stored.", StoreError.code
_ADDING = ("TEXT_", "TOOL_", "REASONING_", "ACTIVITY_", "STATE_DELTA")
"""The events that can make a thread's snapshots longer than any event so far."""


class Execution:
    """The agent's channel. To the relay, an early end looks like a client that has left."""

    def __init__(self, start: Start, settings: Settings, limits: RunLimits) -> None:
        self.recorder = Recorder(start, limits, self.stop)
        self.is_over = asyncio.Event()
        self._start = start
        self._journal = start.journal
        self._settings = settings
        self._limits = limits
        self._catch_up = start.catch_up
        self._stable_ids = StableIds(start.journal, settings.limits)
        self._room = settings.limits.max_frame_bytes - start.size
        """How many bytes of events the conversation can surely still take."""
        self._refusal: HTTPException | None = None
        """Until `begin` raises it. To keep it then would make a cycle."""
        self._refused_run: EndedRun | None = None
        self._is_refused = False
        self._is_refusing = False
        self._has_begun = asyncio.Event()
        self._is_cut_short = asyncio.Event()
        self._began_at, self._count = monotonic(), 0
        self._ending: tuple[int, Event] | None = None
        """The run's last word so far, with its number."""
        self._unstored_code = "INCOMPLETE_STREAM"
        """How the run ends for its readers if the store does not get that."""

    async def run(self, agent: AnyAgent) -> None:
        """Return once the agent has ended, and the thread is free or cannot be freed."""
        start, log = self._start, self._start.log
        relaying = asyncio.create_task(self._relay(agent))
        try:
            with on_shutdown(self._hurry):
                await self.recorder.record()
                if self._is_refused:
                    claim = start.claim, start.replaced_checkpoint
                    await log.retried(lambda: log.store.withdraw(*claim))
        except LeaseLost:
            logger.warning("run %r lost its lease", start.request.run_id)
        except StoreError:
            logger.exception("run %r is abandoned", start.request.run_id)
            await self._abandon(*_UNSTORED)
        except BaseException:
            await self._abandon(*_SHUTDOWN)
            raise
        finally:
            self._close()
            self._has_begun.set()
            self.recorder.recent.close()
            await relaying

    async def begin(self) -> None:
        """Wait for the first event, or until a keep-alive is due.

        Raises:
            HTTPException: The agent refused the run, and the thread is as it was.
            Outage: The agent refused it, and the store is away. It is undone later.
        """
        try:
            async with Deadline(
                self._start.log.store.pulse, lambda _: self._is_refused
            ):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._settings.keep_alive):
                        await self._has_begun.wait()
                if self._is_refusing:
                    await self._has_begun.wait()
            if self._refusal:
                raise self._refusal
        finally:
            self._has_begun.set()
            self._refusal = None

    def summary(self) -> EndedRun | None:
        """Tell how the run has ended for its readers."""
        if self._is_refused:
            return self._refused_run
        ending: Event = RunErrorEvent(message="", code=self._unstored_code)
        if self._ending and self._ending[0] <= self.recorder.recent.length:
            ending = self._ending[1]
        return ended(self._start.current, ending, self._began_at)

    def stop(self) -> None:
        """Close what is open, and finish as cancelled."""
        if self.recorder.phase == Phase.RUNNING:
            has_events = self.recorder.bytes > 0
            self._close(*self._journal.stopping(self._start.request, has_events))

    def shut_down(self) -> None:
        self._start.log.give_up_in(0)
        self._fail(*_SHUTDOWN)

    async def write(self, frame: bytes) -> None:
        data = data_of(frame)
        event = self._journal.read(data)
        if event and (renamed := self._stable_ids.renamed(event, data)):
            data, event = renamed, self._journal.read(renamed)
        if event and event.type in ("RUN_FINISHED", "RUN_ERROR"):
            self._note_usage(event)
        if self.recorder.bytes + len(data) > self._limits.max_bytes:
            self._exceed("RunLimits.max_bytes")
        self._room -= len(data)
        if self._room < 0 and event and self._may_add(event):
            self._make_room(len(data))
        if self.recorder.phase < Phase.CLOSED:
            try:
                self._add(data, event)
            except LimitError as error:
                self._fail(f"The thread is full: {error}", error.code)
            await self.recorder.keep_up()

    async def close(self, is_shutdown: bool) -> None:
        self._fail("The agent ended before its run did.", "INCOMPLETE_STREAM")

    async def _relay(self, agent: AnyAgent) -> None:
        start, seconds = self._start, self._limits.max_seconds
        loop = asyncio.get_running_loop()
        timer = loop.call_later(seconds, self._exceed, "RunLimits.max_seconds")
        relay = Relay(
            agent,
            start.request,
            self._settings,
            self,
            withdraw=self._withdraw,
            thread_key=start.thread_key,
        )
        try:
            if self.recorder.phase == Phase.RUNNING:
                with running(start.current):
                    await relay.run(self._receive)
        except HTTPException as refusal:
            self._refusal, self._is_refused = refusal, True
            self._refused_run = refused(start.current, refusal, self._began_at)
            self.recorder.release()
        finally:
            timer.cancel()
            self.recorder.advance(Phase.FREE)

    async def _receive(self) -> Message:
        await self._is_cut_short.wait()
        return {"type": "http.disconnect"}

    def _withdraw(self) -> bool:
        self._is_refusing = not self._has_begun.is_set()
        return self._is_refusing

    def _hurry(self) -> None:
        """A process that is stopping does not wait a whole lease for its store."""
        self._start.log.give_up_in(self._settings.shutdown_timeout)

    def _note_usage(self, ending: Event) -> None:
        """It counts even if the ending comes too late to be stored. A replay's does not."""
        is_own = self._journal.run_id == self._start.request.run_id
        if is_own or self.recorder.phase > Phase.RUNNING:
            self._start.current.reported.note_ending(ending)

    def _may_add(self, event: Event) -> bool:
        return event.type.startswith(_ADDING) or self._journal.has_effect(event)

    def _make_room(self, size: int) -> None:
        """Refuse an event after which no client could catch up on the thread."""
        limit = self._settings.limits.max_frame_bytes
        self._room = limit - self._journal.snapshot_bytes() - size
        # To fill the last hundredth, it would be measured at almost every event.
        if self._room < limit // 100:
            self._exceed("Limits.max_frame_bytes, as a conversation")

    def _exceed(self, limit: str) -> None:
        self._fail_with(past_limit(limit))

    def _fail(self, message: str, code: str) -> None:
        self._fail_with(RunErrorEvent(message=message, code=code))

    def _fail_with(self, error: Event) -> None:
        # No error may follow another.
        if self.recorder.phase > Phase.RUNNING or self._journal.has_failed:
            self._close()
        else:
            self._close(error)

    async def _abandon(self, message: str, code: str) -> None:
        self._close()
        self._unstored_code = code
        await self.recorder.abandon(RunErrorEvent(message=message, code=code))

    def _close(self, *ending: Event) -> None:
        """Take no more events after these, and have the relay cancel the agent."""
        if self.recorder.phase < Phase.CLOSED and not self._is_refusing:
            for event in ending:
                self._add(encode(event), event)
            self.recorder.advance(Phase.CLOSED)
            self._is_cut_short.set()

    def _add(self, data: bytes, event: Event | None) -> None:
        journal, run_id = self._journal, self._start.request.run_id
        was_open = journal.run_id == run_id
        if event:
            journal.apply(event)
        self.recorder.add(data)
        self._has_begun.set()
        self._count += 1
        if event and journal.has_ended:
            self._ending = self._count, event
        if was_open and journal.has_ended:
            self.recorder.advance(Phase.ANSWERED)
        elif self._catch_up and journal.run_id == run_id:
            snapshots = self._catch_up.copy()
            self._catch_up.clear()  # They are large, and the run may be long.
            for snapshot in snapshots:
                self._add(snapshot, journal.read(snapshot))
