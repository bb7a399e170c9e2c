"""A write costs as much as many events, so one carries those of all a worker's runs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ._store import Batch, Outage, Phase, RunRecord, StoreError, ThreadKey

Append = tuple[ThreadKey, RunRecord, Batch]
_Results = Sequence[RunRecord | None]

_MOST_SHARED_BYTES = 16 * 1024


class SharedWrites(ABC):
    """One write is under way at a time, and whatever comes meanwhile shares the next."""

    _next: tuple[list[Append], asyncio.Task[_Results]] | None = None

    @abstractmethod
    async def append_alone(
        self, key: ThreadKey, run: RunRecord, batch: Batch, /
    ) -> RunRecord | None:
        """Do what `Store.append` does, in a write of its own."""

    @abstractmethod
    async def append_together(self, appends: Sequence[Append], /) -> _Results:
        """Store batches that are only events. One that gets None then goes alone."""

    async def append(
        self, key: ThreadKey, run: RunRecord, batch: Batch, /
    ) -> RunRecord | None:
        has_more = batch.checkpoint or batch.pieces or batch.phase >= Phase.FREE
        if not has_more and sum(map(len, batch.events)) <= _MOST_SHARED_BYTES:
            appends, write = self._open_write()
            place = len(appends)
            appends.append((key, run, batch))
            if (results := await asyncio.shield(write)) and results[place]:
                return results[place]
        return await self.append_alone(key, run, batch)

    def _open_write(self) -> tuple[list[Append], asyncio.Task[_Results]]:
        before = None
        # A store outlives its loop, and a loop that is closing cancels every task.
        if (latest := self._next) and not latest[1].cancelling():
            is_here = latest[1].get_loop() is asyncio.get_running_loop()
            before = latest[1] if is_here else None
            if is_here and latest[0]:
                return latest
        appends: list[Append] = []
        self._next = latest = appends, asyncio.create_task(self._write(appends, before))
        # All who shared it may have given up, and logged why, before it fails.
        latest[1].add_done_callback(lambda task: task.cancelled() or task.exception())
        return latest

    async def _write(
        self, appends: list[Append], before: asyncio.Task[_Results] | None
    ) -> _Results:
        if before and not before.done():
            await asyncio.wait([before])
        taken = appends.copy()
        appends.clear()  # Now nobody can join.
        try:
            return await self.append_together(taken)
        except Outage:
            raise
        except StoreError:
            return []  # It may be the fault of one, so each tries alone.
