"""Stores one run's events in batches, and keeps its lease."""

import asyncio
from collections.abc import Callable
from math import inf

from ..._codec import encode
from ...models import Event
from .._limits import RunLimits
from ..stores._deadline import Deadline
from ..stores._forgetting import forget_old_runs
from ..stores._store import Batch, Phase, StoreError, logger
from .prepared_run import PreparedRun
from .recent_events import RecentEvents

_MOST_UNSTORED_BYTES = 256 * 1024
_LEAST_BYTES_A_CHECKPOINT = 64 * 1024


class LeaseLost(Exception):
    """Someone else has ended the run, and its worker may write no more."""


class Recorder:
    def __init__(self, prepared: PreparedRun, limits: RunLimits) -> None:
        self.recent = RecentEvents()
        self.phase = Phase.RUNNING
        self.bytes = 0
        """Of all the run's events."""
        self._handle, self._run, self._in_memory = (
            prepared.handle,
            prepared.claim.run,
            prepared.in_memory,
        )
        self._limits = limits
        self._count = 0
        self._unstored: list[bytes] = []
        self._stored_bytes = 0
        self._next_checkpoint = max(prepared.size, _LEAST_BYTES_A_CHECKPOINT)
        # A catch-up only repeats the claim's checkpoint.
        self._next_checkpoint += sum(map(len, prepared.catch_up))
        self._stored_phase = Phase.RUNNING
        self._stored = self._run
        """The run as the store last told of it."""
        self._is_released = False
        self._is_due = asyncio.Event()
        self._has_room = asyncio.Event()

    @property
    def has_stored_all(self) -> bool:
        return self.recent.length == self._count

    def add(self, data: bytes) -> None:
        self._count += 1
        self._unstored.append(data)
        self.bytes += len(data)
        self._is_due.set()

    def advance(self, phase: Phase) -> None:
        self.phase = max(self.phase, phase)
        self._is_due.set()
        self._has_room.set()

    def close(self) -> None:
        """Hold back no agent, and keep no reader waiting: nothing more will be stored."""
        self.advance(Phase.CLOSED)
        self.recent.close()

    def release(self) -> None:
        """Have `record` return, and leave the thread held."""
        self._is_released = True
        self._is_due.set()

    async def keep_up(self) -> None:
        """Hold back an agent that is far ahead of the store."""
        is_ahead = self.bytes - self._stored_bytes > _MOST_UNSTORED_BYTES
        if is_ahead and self.phase < Phase.CLOSED:
            self._has_room.clear()
            await self._has_room.wait()

    async def record(self, on_stop: Callable[[], None]) -> None:
        """Store whatever has come meanwhile, so that batches grow with the load."""
        handle, lease_seconds = self._handle, self._run.lease_left
        while self._stored_phase < Phase.FREE:
            if not self._is_due.is_set():
                await handle.store.keep_lease(
                    handle.key, self._stored, lease_seconds, self._is_due
                )
            self._is_due.clear()
            if self._is_released:
                return
            if self.phase == Phase.FREE and self._limits.retention_seconds < inf:
                await self._store_batch(Phase.CLOSED)
                await self._forget_old_runs()
            # Even an empty batch tells of a stop, or of a lease that is lost.
            await self._store_batch(self.phase)
            if self._stored.is_stopping:
                on_stop()

    async def abandon(self, error: Event) -> None:
        """End the run after the events that are stored. If even that fails, its lease will lapse."""
        handle, run = self._handle, self._run
        stored = run._replace(length=self.recent.length, phase=self._stored_phase)
        try:
            while not stored.is_free:  # A write that was cut may yet have taken effect.
                ending = [encode(error)] if stored.phase == Phase.RUNNING else []
                batch = Batch(stored.length, ending, Phase.FREE, 0, None, {})
                async with Deadline(handle.store.health):
                    found = await handle.store.append(handle.key, run, batch)
                if not found:
                    return
                stored = found
        except StoreError as cause:
            if stored.phase == Phase.RUNNING:
                self.recent.error = cause

    async def _forget_old_runs(self) -> None:
        try:
            await forget_old_runs(
                self._handle, self._run, self._limits.retention_seconds
            )
        except StoreError:
            logger.exception("expired data could not be deleted")

    async def _store_batch(self, phase: Phase) -> None:
        events, self._unstored = self._unstored, []
        self._stored_bytes, checkpoint = self.bytes, b""
        if self.bytes >= self._next_checkpoint:
            # As much has come as the last one took, so their cost is linear.
            checkpoint = self._in_memory.checkpoint()
            step = max(len(checkpoint), _LEAST_BYTES_A_CHECKPOINT)
            self._next_checkpoint = self.bytes + step
        self._has_room.set()
        await self._append(events, phase, checkpoint)
        self._stored_phase = phase
        self.recent.add(events, phase >= Phase.CLOSED)

    async def _append(
        self, events: list[bytes], phase: Phase, checkpoint: bytes
    ) -> None:
        handle, run = self._handle, self._run
        seconds = 0 if phase == Phase.FREE else run.lease_left
        after, lost = self.recent.length, list[bytes]()
        while True:
            (*lines, packed), pieces = await handle.pack([*lost, *events, checkpoint])
            batch = Batch(after, lines, phase, seconds, packed or None, pieces)
            stored = await handle.ask(handle.store.append, run, batch)
            if not stored or stored.phase == Phase.LOST:
                raise LeaseLost
            if stored.length >= after + len(lines):
                break
            # The store has come back without its last writes.
            after, kept = stored.length, self.recent.after(stored.length)
            if kept is None or stored.is_free:
                raise StoreError("the store has lost events that it had taken")
            lost = kept
            handle.stored_digests.clear()
        self._stored = stored
