"""Lets a tool that is being awaited send events, which the agent yields meanwhile."""

import asyncio
from collections.abc import Awaitable
from typing import Generic, Self, TypeVar

from ...models import Event

_T = TypeVar("_T")


class Outbox(asyncio.Queue[Event | None]):
    """The events that were sent and are yet to be yielded. None only wakes the agent."""

    works = 0
    """How many are being awaited."""


class Work(Generic[_T]):
    """What `meanwhile` returns. Leaving its `async with` cancels the work."""

    def __init__(self, work: Awaitable[_T], outbox: Outbox) -> None:
        self._work = work
        self._outbox = outbox

    async def __aenter__(self) -> Self:
        self._task = asyncio.ensure_future(self._work)
        self._task.add_done_callback(lambda task: self._outbox.put_nowait(None))
        self._outbox.works += 1
        return self

    async def __aexit__(self, *error: object) -> None:
        try:
            if self._task.cancel():
                await asyncio.wait([self._task])
        finally:
            self._outbox.works -= 1

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not (self._task.done() and self._outbox.empty()):
            if (event := await self._outbox.get()) is not None:
                return event
        raise StopAsyncIteration

    def result(self) -> _T:
        """Return what the work returned, or raise what it raised."""
        return self._task.result()
