"""Gives a stored batch straight to this worker's readers, to spare them the store."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ._store import Page, StoreError


class Handover:
    """Holds one run's latest batch. A reader that falls behind it asks the store."""

    def __init__(self) -> None:
        self._latest = Page([], False, 0)
        self._has_news = asyncio.Event()
        self._error: StoreError | None = None

    def give(self, events: Sequence[bytes], is_last: bool) -> None:
        if events:
            self._latest = Page(events, is_last, self._latest.length + len(events))
            self._has_news.set()
            self._has_news.clear()

    def close(self, error: StoreError | None) -> None:
        """Give no more. An error says that the store holds no end of the run either."""
        self._error = error
        self._has_news.set()

    async def take(self, after: int, wait: float) -> Page | None:
        """Do what `Store.read` does, or return None if only the store can."""
        if after >= self._latest.length:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_news.wait()
        events, is_last, length = self._latest
        if after < length:
            missing = length - after
            has_all = missing <= len(events)
            return Page(events[-missing:], is_last, length) if has_all else None
        if self._error:
            raise StoreError(str(self._error))
        return None if self._has_news.is_set() else Page([], False, after)
