"""Gives a stored batch straight to this worker's readers, to spare them the store."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from ._store import Page, ThreadKey


@dataclass
class _Tail:
    length: int
    has_grown: asyncio.Event = field(default_factory=asyncio.Event)
    growth: Page | None = None


class Handover:
    """Knows where each run that is written from here ends."""

    def __init__(self) -> None:
        self._tails: dict[tuple[ThreadKey, int], _Tail] = {}

    def give(self, key: ThreadKey, run: int, page: Page | None) -> None:
        """Pass on what has just been stored. None says that the write failed."""
        tail = self._tails.get((key, run))
        if tail and page and page.length == tail.length and not page.is_last:
            return  # Only the lease was renewed.
        if tail:
            del self._tails[key, run]
            if page and page.length == tail.length + len(page.events):
                tail.growth = page
            tail.has_grown.set()
        if page and not page.is_last:
            self._tails[key, run] = _Tail(page.length)

    async def take(
        self, key: ThreadKey, run: int, after: int, seconds: float
    ) -> Page | None:
        """Wait for the next batch, if the reader has all before it. None: ask the store."""
        tail = self._tails.get((key, run))
        if tail is None or tail.length != after or seconds <= 0:
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await tail.has_grown.wait()
        return tail.growth
