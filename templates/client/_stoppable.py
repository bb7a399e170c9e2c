"""Lets one task end the stream that another is waiting on."""

import asyncio
from collections.abc import AsyncGenerator

from ..models import Event


class Stoppable:
    """Wraps a generator, which by itself cannot be closed while it is awaited."""

    def __init__(self, events: AsyncGenerator[Event, None]) -> None:
        self._events = events
        self._turn = asyncio.Lock()
        self._wait: asyncio.Timeout | None = None

    async def next(self) -> Event | None:
        """Return the next event, or None after the last or once closed."""
        # A timeout that `aclose` sets off cancels this wait, and not the whole task.
        wait = asyncio.timeout(None)
        try:
            async with self._turn, wait as self._wait:
                return await anext(self._events, None)
        except TimeoutError:
            if wait.expired():
                return None
            raise
        finally:
            self._wait = None

    async def aclose(self) -> None:
        if self._wait is not None and not self._wait.expired():
            self._wait.reschedule(0)
        async with self._turn:
            await self._events.aclose()
