"""Gives up a call that has waited long enough for a store that is in trouble."""

import asyncio
from collections.abc import Callable
from types import TracebackType

from ._health import StoreHealth
from ._store import Outage

_TICK_SECONDS = 0.25


class Deadline:
    """Cancels its block and raises `Outage`, when the time is up and the store in trouble."""

    def __init__(
        self,
        health: StoreHealth,
        is_enough: Callable[[float], bool] = lambda seconds: True,
    ) -> None:
        self.waited = 0.0
        """Counted in ticks, so that a blocked event loop is not held against the store."""
        self._health, self._is_enough = health, is_enough
        self._timeout = asyncio.timeout(None)
        self._trouble = ""

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._schedule_tick()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        try:
            await self._timeout.__aexit__(kind, error, traceback)
        except TimeoutError:
            raise Outage(self._trouble) from None

    def _schedule_tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self.waited += _TICK_SECONDS
        if self.waited >= self._health.silence_seconds and self._is_enough(self.waited):
            self._trouble = self._health.trouble() or ""
        if self._trouble:
            self._timeout.reschedule(0)
        else:
            self._schedule_tick()
