"""The latest stored events of a run, kept by its worker.

They spare that worker's readers the store, and are sent again to a store that comes
back from a failover without them.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ..stores._store import StoreError
from ..stores._thread_handle import Page, page_length

_KEPT_BYTES = 512 * 1024


class RecentEvents:
    def __init__(self) -> None:
        self.length = 0
        """How many events the run has stored."""
        self.error: StoreError | None = None
        """Why the store holds no end of the run."""
        self._events: list[bytes] = []
        self._bytes = 0
        self._is_whole = False
        self._is_closed = False
        self._has_news = asyncio.Event()

    def add(self, events: Sequence[bytes], is_last: bool) -> None:
        while self._bytes > 2 * _KEPT_BYTES:
            del self._events[: len(self._events) // 2 + 1]
            self._bytes = sum(map(len, self._events))
        self._events += events
        self._bytes += sum(map(len, events))
        self.length += len(events)
        self._is_whole = is_last
        if events or is_last:
            self._has_news.set()
            self._has_news.clear()

    def close(self) -> None:
        """Take no more, and leave the rest to the store."""
        self._is_closed = True
        self._has_news.set()

    def after(self, number: int) -> list[bytes] | None:
        """Return the events past a number, if they are all still here."""
        start = len(self._events) - (self.length - number)
        return self._events[start:] if start >= 0 else None

    async def read(self, after: int, wait: float) -> Page | None:
        """Wait for events past a number. Return None if only the store can tell."""
        if after >= self.length and not self._is_whole:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_news.wait()
        if (events := self.after(after)) is None:
            return None
        if events or self._is_whole or not self._is_closed:
            page = events[: page_length(map(len, events))]
            return Page(page, self._is_whole and after + len(page) == self.length)
        if self.error:
            raise StoreError(str(self.error))
        return None
