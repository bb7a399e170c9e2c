"""Joins the deltas that come close together.

To send what it holds while the agent is silent, it gives the agent a task of its own.
That is one task for the whole run, as timeouts and context variables need.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from ..._wire.forwarding import event_from, whole_event
from ...models import Event
from ._stage import DELTAS, Middleware, Stage, staged

_MAX_HELD_CHARACTERS = 64 * 1024


def coalesce(seconds: float = 0.05) -> Middleware:
    """Join each item's deltas of text, reasoning or arguments, for at most `seconds`."""
    return lambda agent: lambda request: _Batches(seconds).of(
        staged(agent, request, Stage())
    )


class _Batches:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ready = asyncio.Queue[Event | None]()
        self._held: dict[tuple[str | None, ...], tuple[dict[str, Any], list[str]]] = {}
        self._size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._is_stopped = False

    async def of(
        self, events: AsyncGenerator[Event, None]
    ) -> AsyncGenerator[Event, None]:
        reader = asyncio.create_task(self._read(events))
        reader.add_done_callback(self._end)
        try:
            while (event := await self._ready.get()) is not None:
                yield event
                self._ready.task_done()
            await reader
        finally:
            self._is_stopped = True
            if reader.cancel():
                with suppress(asyncio.CancelledError):
                    await reader

    async def _read(self, events: AsyncGenerator[Event, None]) -> None:
        async with aclosing(events):
            with suppress(StopAsyncIteration):
                event = await anext(events)
                while not self._is_stopped:
                    self._take(event)
                    try:
                        await self._ready.join()  # A slow reader holds the agent back.
                    except asyncio.CancelledError as cancellation:
                        event = await events.athrow(cancellation)
                    else:
                        event = await anext(events)

    def _take(self, event: Event) -> None:
        if event.type not in DELTAS:
            self._flush()
            self._ready.put_nowait(event)
            return
        wire = whole_event(event)
        delta, item = wire.pop("delta"), (wire.get("messageId"), wire.get("toolCallId"))
        if item in self._held and not _are_alike(self._held[item][0], wire):
            self._flush()
        self._held.setdefault(item, (wire, []))[1].append(delta)
        self._size += len(delta)
        loop = asyncio.get_running_loop()
        self._timer = self._timer or loop.call_later(self._seconds, self._flush)
        # An agent that never waits would keep the timer from firing.
        if loop.time() >= self._timer.when() or self._size >= _MAX_HELD_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        for wire, deltas in self._held.values():
            self._ready.put_nowait(event_from({**wire, "delta": "".join(deltas)}))
        self._held, self._size, self._timer = {}, 0, None

    def _end(self, reader: object) -> None:
        self._flush()
        self._ready.put_nowait(None)


def _are_alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return {**first, "timestamp": None} == {**second, "timestamp": None}
