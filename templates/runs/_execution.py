"""Executes one run, and stores its events in batches."""

import asyncio
from contextlib import suppress
from time import monotonic

from starlette.exceptions import HTTPException
from starlette.types import Message

from .. import models
from .._codec import encode
from .._wire.sse import data_of
from ..models import Event
from ..server._relay import AnyAgent, Relay, Settings
from ._current import CURRENT
from ._limits import RunLimits
from ._recent import RecentEvents
from ._start import Start
from .stores._store import Batch, Phase, StoreError, logger

_POLL_SECONDS = 0.25  # How soon a stop from another worker is heard.
_MOST_REST_SECONDS = 0.05
_MOST_UNSTORED_BYTES = 256 * 1024
_LEAST_BYTES_A_CHECKPOINT = 64 * 1024
_REPLACING = ("MESSAGES_SNAPSHOT", "STATE_SNAPSHOT", "RUN_STARTED")
_SHUTDOWN = "The server stopped the run.", "server_shutdown"


class _LeaseLost(Exception):
    """Someone else has ended the run, and its worker may write no more."""


class Execution:
    """The agent's channel. To the relay, an early end looks like a client that has left."""

    def __init__(self, start: Start, settings: Settings, limits: RunLimits) -> None:
        self.recent = RecentEvents()
        self.phase = Phase.RUNNING
        self._start = start
        self._journal = start.journal
        self._settings = settings
        self._limits = limits
        self._catch_up = start.catch_up
        self._unstored: list[bytes] = []
        self._bytes = self._stored_bytes = 0
        self._next_checkpoint = max(start.size, _LEAST_BYTES_A_CHECKPOINT)
        self._room = settings.limits.max_frame_bytes - start.size
        """How many bytes of events the conversation can surely still take."""
        self._stored_phase, self._renewed_at = Phase.RUNNING, monotonic()
        self._refusal: HTTPException | None = None
        self._is_refusing = False
        self._has_begun = asyncio.Event()
        self._is_due = asyncio.Event()
        self._has_room = asyncio.Event()
        self._is_cut_short = asyncio.Event()

    async def run(self, agent: AnyAgent) -> None:
        """Return once the agent has ended, and the thread is free or cannot be freed."""
        relaying, error = asyncio.create_task(self._relay(agent)), None
        try:
            await self._store_until_free()
        except _LeaseLost:
            logger.warning("run %r lost its lease", self._start.request.run_id)
        except StoreError as cause:
            logger.exception("run %r is abandoned", self._start.request.run_id)
            error = await self._abandon(
                "The run's events cannot be stored.", cause.code
            )
        except BaseException:
            error = await self._abandon(*_SHUTDOWN)
            raise
        finally:
            self._close()
            self._has_begun.set()
            self.recent.abandon(error)
            await relaying

    async def begin(self) -> None:
        """Wait for the first event, or until a keep-alive is due.

        Raises:
            HTTPException: The agent refused the run, and the thread is as it was.
        """
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.keep_alive):
                    await self._has_begun.wait()
            if self._is_refusing:
                await self._has_begun.wait()
        finally:
            self._has_begun.set()
        if self._refusal:
            raise self._refusal

    def stop(self) -> None:
        """Close what is open, and finish as cancelled."""
        if self.phase == Phase.RUNNING:
            self._close(*self._journal.stopping(self._start.request, self._bytes > 0))

    def shut_down(self) -> None:
        self._fail(*_SHUTDOWN)

    async def write(self, frame: bytes) -> None:
        data = data_of(frame)
        if self._bytes + len(data) > self._limits.max_bytes:
            self._exceed("RunLimits.max_bytes")
        event = self._journal.read(data)
        self._room -= len(data)
        if self._room < 0 and event and event.type not in _REPLACING:
            self._make_room(len(data))
        if self.phase < Phase.CLOSED:
            self._add(data, event)
        is_ahead = self._bytes - self._stored_bytes > _MOST_UNSTORED_BYTES
        if is_ahead and self.phase < Phase.CLOSED:
            self._has_room.clear()
            await self._has_room.wait()

    async def close(self, is_shutdown: bool) -> None:
        self._fail("The agent ended before its run did.", "INCOMPLETE_STREAM")

    async def _relay(self, agent: AnyAgent) -> None:
        start, seconds = self._start, self._limits.max_seconds
        loop = asyncio.get_running_loop()
        timer = loop.call_later(seconds, self._exceed, "RunLimits.max_seconds")
        CURRENT.set(start.current)
        relay = Relay(
            agent,
            start.request,
            self._settings,
            self,
            withdraw=self._withdraw,
            thread_key=start.thread_key,
        )
        try:
            if self.phase == Phase.RUNNING:
                await relay.run(self._receive)
        except HTTPException as refusal:
            self._refusal = refusal
        finally:
            timer.cancel()
            self.phase = Phase.FREE
            self._is_due.set()

    async def _receive(self) -> Message:
        await self._is_cut_short.wait()
        return {"type": "http.disconnect"}

    def _withdraw(self) -> bool:
        if not self._has_begun.is_set():
            self._is_refusing, self.phase = True, Phase.CLOSED
        return self._is_refusing

    def _make_room(self, size: int) -> None:
        """Refuse an event after which no client could catch up on the thread."""
        limit = self._settings.limits.max_frame_bytes
        self._room = limit - self._journal.snapshot_bytes() - size
        if self._room < 0:
            self._exceed("Limits.max_frame_bytes, as a conversation")

    def _exceed(self, limit: str) -> None:
        self._fail(f"The run went past {limit}.", "limit-exceeded")

    def _fail(self, message: str, code: str) -> None:
        # No error may follow another.
        has_ended = self.phase > Phase.RUNNING or self._journal.has_failed
        self._close(
            *[] if has_ended else [models.RunErrorEvent(message=message, code=code)]
        )

    def _close(self, *ending: Event) -> None:
        """Take no more events after these, and have the relay cancel the agent."""
        if self.phase < Phase.CLOSED:
            is_answered = self.phase == Phase.ANSWERED
            for event in ending:
                self._add(encode(event), event)
            self.phase = Phase.CLOSED
            if not is_answered:
                self._is_cut_short.set()
        self._is_due.set()
        self._has_room.set()

    def _add(self, data: bytes, event: Event | None) -> None:
        journal, run_id = self._journal, self._start.request.run_id
        was_open = journal.run_id == run_id
        if event:
            journal.apply(event)
        self._unstored.append(data)
        self._bytes += len(data)
        self._is_due.set()
        self._has_begun.set()
        if was_open and journal.has_ended:
            self.phase = Phase.ANSWERED
        elif self._catch_up and journal.run_id == run_id:
            snapshots, self._catch_up = self._catch_up, []
            for snapshot in snapshots:
                self._add(snapshot, journal.read(snapshot))

    async def _store_until_free(self) -> None:
        """Store whatever has come meanwhile, so that batches grow with the load."""
        log, claim = self._start.log, self._start.claim
        replaced = self._start.replaced_checkpoint
        renewal = self._limits.lease_seconds / 10
        while self._stored_phase < Phase.FREE:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_POLL_SECONDS, renewal)):
                    await self._is_due.wait()
            self._is_due.clear()
            if self._refusal:
                await log.retried(lambda: log.store.withdraw(claim, replaced))
                return
            has_news = self._unstored or self.phase != self._stored_phase
            if (
                has_news and not self._is_refusing
            ) or monotonic() > self._renewed_at + renewal:
                await self._store_batch()
            else:
                run = await log.ask(log.store.find_run, claim.run.number)
                if not run or run.is_free or run.token != claim.run.token:
                    raise _LeaseLost
                if run.is_stopping:
                    self.stop()

    async def _store_batch(self) -> None:
        events, self._unstored, phase = self._unstored, [], self.phase
        self._stored_bytes, checkpoint = self._bytes, None
        if self._bytes >= self._next_checkpoint:
            # As much has come as the last one took, so their cost is linear.
            checkpoint = self._journal.checkpoint()
            step = max(len(checkpoint), _LEAST_BYTES_A_CHECKPOINT)
            self._next_checkpoint = self._bytes + step
        self._has_room.set()
        began = monotonic()
        await self._append(events, phase, checkpoint)
        self._stored_phase, self._renewed_at = phase, began
        self.recent.add(events, phase >= Phase.CLOSED)
        if events and self.phase == Phase.RUNNING and self._has_room.is_set():
            # A slow write means a busy worker or store, which fewer writes relieve.
            await asyncio.sleep(min(2 * (monotonic() - began), _MOST_REST_SECONDS))

    async def _append(
        self, events: list[bytes], phase: Phase, checkpoint: bytes | None = None
    ) -> None:
        log, run = self._start.log, self._start.claim.run
        seconds = 0 if phase == Phase.FREE else run.lease_left
        after, lost = self.recent.length, list[bytes]()
        while True:
            (*lines, packed), pieces = await log.pack(
                [*lost, *events, checkpoint or b""]
            )
            batch = Batch(after, lines, phase, seconds, packed or None, pieces)
            stored = await log.ask(log.store.append, run, batch)
            if not stored or stored.phase == Phase.LOST:
                raise _LeaseLost
            if stored.length >= after + len(lines):
                break
            # The store has come back without its last writes.
            after, kept = stored.length, self.recent.after(stored.length)
            if kept is None or stored.is_free:
                raise StoreError("the store has lost events that it had taken")
            lost = kept
            log.stored_digests.clear()
        if stored.is_stopping:
            self.stop()

    async def _abandon(self, message: str, code: str) -> StoreError | None:
        """End the log after what it holds, or say why not. Its lease then lapses."""
        self._close()
        self._is_cut_short.set()
        is_running = self._stored_phase == Phase.RUNNING
        ending = [encode(models.RunErrorEvent(message=message, code=code))] * is_running
        self._start.log.outage_seconds = 0
        try:
            with suppress(_LeaseLost):
                await self._append(ending, Phase.FREE)
        except StoreError as error:
            return error if is_running else None
        return None
