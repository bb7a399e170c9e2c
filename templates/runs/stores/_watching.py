"""Polls the store once for all the runs and readers that wait, so that each costs little."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from math import inf
from time import monotonic
from typing import NamedTuple

from ._deadline import Deadline
from ._health import StoreHealth
from ._shared_writes import SharedWrites
from ._store import Batch, RunRecord, StoreError, ThreadKey, logger

_HOLDER_PAUSE_SECONDS = 0.25  # How soon a stop from another worker is seen.
_PAUSE_SECONDS_A_WAITER = 0.00025  # With more waiters, it polls less often.
_RENEWALS_A_LEASE = 10


class _Waiter(NamedTuple):
    key: ThreadKey
    run: RunRecord
    woken: asyncio.Event


class _Group(NamedTuple):
    """Waiters who can share a poll."""

    loop: asyncio.AbstractEventLoop
    pause: float
    lease_seconds: float = inf


class WatchedStore(SharedWrites):
    """The base of a store that polls for changes, and renews leases, for all its runs at once."""

    def __init__(self, name: str) -> None:
        self.health = StoreHealth(name)
        self._groups: dict[_Group, tuple[set[_Waiter], asyncio.Task[None]]] = {}

    @abstractmethod
    async def find_changed(self, expected: str, /) -> Sequence[int]:
        """Return the places of the runs that are not as expected, or are gone.

        `expected` is a JSON array of `[thread, number, token, length, phase, is_stopping]`.
        """

    async def keep_lease(
        self,
        key: ThreadKey,
        run: RunRecord,
        lease_seconds: float,
        woken: asyncio.Event,
        /,
    ) -> None:
        group = _Group(asyncio.get_running_loop(), _HOLDER_PAUSE_SECONDS, lease_seconds)
        await self._wait_in(group, _Waiter(key, run, woken))

    async def watch(
        self,
        key: ThreadKey,
        run: RunRecord,
        woken: asyncio.Event,
        seconds: float,
        pause: float,
    ) -> None:
        """Wait a while for an event, which is set if a poll finds that the run has changed."""
        group = _Group(asyncio.get_running_loop(), pause)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wait_in(group, _Waiter(key, run, woken))

    async def _wait_in(self, group: _Group, waiter: _Waiter) -> None:
        if group not in self._groups:
            waiters = set[_Waiter]()
            # It serves many requests, so it takes the context of none.
            task = asyncio.create_task(self._poll(group, waiters), context=Context())
            task.add_done_callback(lambda _: self._wake_all(group))
            self._groups[group] = waiters, task
        waiters, _ = self._groups[group]
        waiters.add(waiter)
        try:
            await waiter.woken.wait()
        finally:
            waiters.discard(waiter)

    def _wake_all(self, group: _Group) -> None:
        """Polling has ended. Each waiter now calls the store itself, and gets any error."""
        waiters, _ = self._groups.pop(group)
        for waiter in waiters:
            waiter.woken.set()

    async def _poll(self, group: _Group, waiters: set[_Waiter]) -> None:
        renewal_seconds, renewed_at = (
            group.lease_seconds / _RENEWALS_A_LEASE,
            monotonic(),
        )
        while True:
            pause = group.pause + len(waiters) * _PAUSE_SECONDS_A_WAITER
            await asyncio.sleep(min(pause, renewal_seconds))
            if not (asked := list(waiters)):
                return
            try:
                async with Deadline(self.health):
                    if monotonic() >= renewed_at + renewal_seconds:
                        renewed_at = monotonic()
                        changed = await self._renew(asked, group.lease_seconds)
                    else:
                        changed = await self._look(asked)
            except StoreError as error:
                logger.warning("%s", error)
                return
            for waiter in waiters.intersection(changed):
                waiter.woken.set()

    async def _look(self, waiters: list[_Waiter]) -> list[_Waiter]:
        expected = [_state(key, run) for key, run, _ in waiters]
        return [waiters[n] for n in await self.find_changed(json.dumps(expected))]

    async def _renew(self, waiters: list[_Waiter], seconds: float) -> list[_Waiter]:
        """Append nothing to each run, and return the waiters whose run has changed."""
        appends = [
            (key, run, Batch(run.length, [], run.phase, seconds, None, {}))
            for key, run, _ in waiters
        ]
        return [
            waiter
            for waiter, run in zip(
                waiters, await self.append_together(appends), strict=True
            )
            if not run or _state(waiter.key, run) != _state(waiter.key, waiter.run)
        ]


def _state(key: ThreadKey, run: RunRecord) -> tuple[str, int, str, int, int, int]:
    stop = int(run.is_stopping)
    return key.thread, run.number, run.token, run.length, run.phase, stop
