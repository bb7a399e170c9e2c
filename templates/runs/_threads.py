"""Finds, loads and deletes stored threads, and ends the runs of workers that are lost."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from math import inf
from time import monotonic
from typing import NamedTuple

from .._errors import AguiError
from .._limits import Limits
from .._reducer import Effects
from ._callbacks import call_back
from ._conversation.in_memory import Journal
from ._limits import RunLimits
from .stores._store import (
    Checkpoint,
    Outage,
    Phase,
    Run,
    Store,
    StoreError,
    Thread,
    ThreadKey,
    digest,
)
from .stores._stored_thread import Log, Page

logger = logging.getLogger(__package__)

_REQUEST_OUTAGE_SECONDS = 3
"""How long a request waits for a store that is away, before it gets 503."""
_LONGEST_WAIT_SECONDS = 1.0
_SWEPT_AT_ONCE = 100
_MOST_SWEEP_PAUSE_SECONDS = 60


class ThreadBusy(AguiError):
    """The thread has a live run."""

    code = "THREAD_ALREADY_RUNNING"


class Damaged(StoreError):
    """A part of a thread is missing from the store."""


@dataclass(frozen=True, slots=True)
class ThreadInfo:
    """A stored thread, without its messages."""

    id: str
    """The client's."""
    agent_id: str
    key: str
    """What its agent gets as `request.thread_id`."""
    name: str | None
    is_archived: bool
    is_running: bool
    created_at: datetime
    updated_at: datetime


DeletionHook = Callable[[ThreadInfo], object | Awaitable[object]]


class Loaded(NamedTuple):
    thread: Thread | None
    checkpoint: Checkpoint | None
    journal: Journal
    after: int = 0
    """How many of the latest run's events the journal has."""


class Threads:
    def __init__(
        self,
        store: Store,
        limits: Limits,
        run_limits: RunLimits,
        on_delete: DeletionHook | None,
        effects: Effects | None = None,
    ) -> None:
        self.store = store
        self.own_tokens: set[str] = set()
        """Of this worker's runs. They are alive, however long the loop was blocked."""
        self._limits, self._effects = limits, effects
        self._retention = run_limits.retention_seconds
        self._outage_seconds = min(run_limits.lease_seconds, _REQUEST_OUTAGE_SECONDS)
        self._on_delete = on_delete

    def log(self, owner: str, agent_id: str, thread_id: str) -> Log:
        key = ThreadKey(digest(owner), digest(owner, agent_id, thread_id))
        return self.log_at(key)

    def log_at(self, key: ThreadKey) -> Log:
        return Log(self.store, key, self._outage_seconds)

    async def find(self, log: Log) -> Thread | None:
        """Return a thread as it stands, unless it is past the retention."""
        thread = await self._standing(log)
        if thread and self.has_expired(thread.run):
            await self.delete(thread)
            return await self._standing(log)
        return thread

    async def find_settled(self, log: Log) -> Thread | None:
        """Do what `find` does, but wait for an agent that is only cleaning up."""
        while thread := await self.find(log):
            if thread.run.is_free or thread.run.phase == Phase.RUNNING:
                break
            await self._await_release(thread)
        return thread

    async def load(self, log: Log, thread: Thread | None) -> Loaded | None:
        """Apply what came after the checkpoint. None if the thread changed meanwhile."""
        journal = Journal(self._limits, self._effects)
        if thread is None:
            return Loaded(None, None, journal)
        checkpoint = await log.ask(self.store.checkpoint)
        first, after, packed = checkpoint or (1, 0, b"")
        if first > thread.run.number or not (unpacked := await log.unpack([packed])):
            await self._expect_change(log, thread)
            return None
        journal.restore(unpacked[0])
        for number in range(first, thread.run.number + 1):
            run: Run | None = thread.run
            # In format 1, a lost run left no checkpoint.
            if number < thread.run.number:
                run = await log.ask(self.store.find_run, number)
            after = after if number == first else 0
            while run and after < run.length:
                if not (found := await log.read(run, after)):
                    await self._expect_change(log, thread)
                    return None
                for event in found[1].events:
                    journal.take(event)
                after += len(found[1].events)
        return Loaded(thread, checkpoint, journal, after)

    async def load_latest(self, log: Log) -> Loaded:
        while not (loaded := await self.load(log, await self._find_to_read(log))):
            pass
        return loaded

    async def read(self, log: Log, run: Run, after: int, wait: float) -> Page | None:
        """Return a run's events past a number, waiting for one. None if they are gone."""
        deadline = monotonic() + wait
        while found := await log.read(run, after):
            run, page = found
            left = deadline - monotonic()
            if page.events or page.is_last:
                return page
            if self._is_lost(run):
                await log.ask(self.store.end_lapsed, run)
            elif left <= 0:
                return page
            else:
                # A lease that lapses wakes nobody.
                await log.wait(
                    run, min(left, max(run.lease_left, _LONGEST_WAIT_SECONDS))
                )
        return None

    async def delete(self, thread: Thread) -> None:
        """Delete a thread. A run that holds it, or gets in meanwhile, is stopped."""
        log = self.log_at(thread.key)
        now: Thread | None = thread
        while now and now.created_at == thread.created_at:  # Else its id is used anew.
            if now.run.is_free:
                # This goes first: should it fail, the thread is there to be deleted again.
                await self.purge(self.info(now))
                if await log.ask(self.store.delete, now.run):
                    return
            else:
                await self._await_release(now)
            now = await self._standing(log)

    async def purge(self, info: ThreadInfo) -> None:
        """Have the application remove what it keeps for a thread."""
        if self._on_delete:
            await call_back(self._on_delete, info)

    async def request_stop(self, thread: Thread) -> None:
        if not thread.run.is_free:
            await self.log_at(thread.key).ask(self.store.request_stop, thread.run)

    def info(self, thread: Thread) -> ThreadInfo:
        label = json.loads(thread.label)
        return ThreadInfo(
            id=label["id"],
            agent_id=label["agentId"],
            key=label.get("key", label["id"]),
            name=json.loads(thread.name or "null"),
            is_archived=thread.is_archived,
            is_running=thread.run.phase == Phase.RUNNING
            and not self._is_lost(thread.run),
            created_at=datetime.fromtimestamp(thread.created_at, UTC),
            updated_at=datetime.fromtimestamp(thread.updated_at, UTC),
        )

    def has_expired(self, run: Run) -> bool:
        return run.is_free and -run.lease_left > self._retention

    async def sweep(self) -> None:
        """Keep deleting the threads that are past the retention, if there is one."""
        while self._retention < inf:
            with _logging_failure():
                await self._delete_expired()
            await asyncio.sleep(min(self._retention / 4, _MOST_SWEEP_PAUSE_SECONDS))

    async def _await_release(self, thread: Thread) -> None:
        """Ask a run to let go of its thread, and wait a while.

        That changes nothing for one that has answered. But it is a write, so it fails
        when the store would not take the run's last one either.
        """
        await self.request_stop(thread)
        await self.log_at(thread.key).wait(thread.run, _LONGEST_WAIT_SECONDS)

    async def _delete_expired(self) -> None:
        """Try each once. Those that stay are the oldest, so a page must reach past them."""
        log, staying = self.log_at(ThreadKey("", "")), set[ThreadKey]()
        while True:
            limit = _SWEPT_AT_ONCE + 2 * len(staying)
            oldest = partial(self.store.idle_threads, self._retention, limit)
            keys = [thread.key for thread in await log.retried(oldest)]
            for key in keys:
                if key not in staying and not await self._expire(key):
                    staying.add(key)
            if len(keys) < limit:
                return

    async def _expire(self, key: ThreadKey) -> bool:
        """Tell whether the thread is gone."""
        with _logging_failure():
            return not await self.find(self.log_at(key))
        return False

    def _is_lost(self, run: Run) -> bool:
        is_lapsed = not run.is_free and run.lease_left <= 0
        return is_lapsed and run.token not in self.own_tokens

    async def _expect_change(self, log: Log, thread: Thread) -> None:
        """Tell a thread that has moved on from one whose data is missing."""
        now = await log.ask(self.store.thread)
        if now and now.run[:4] == thread.run[:4]:
            raise Damaged("The store has lost a part of this thread. Delete it.")

    async def _find_to_read(self, log: Log) -> Thread | None:
        """Do what `find` does, also while the store takes no writes."""
        thread = await log.ask(self.store.thread)
        if thread and (self._is_lost(thread.run) or self.has_expired(thread.run)):
            try:
                return await self.find(log)
            except Outage:
                return None if self.has_expired(thread.run) else thread
        return thread

    async def _standing(self, log: Log) -> Thread | None:
        thread = await log.ask(self.store.thread)
        if thread and self._is_lost(thread.run):
            await log.ask(self.store.end_lapsed, thread.run)
            return await log.ask(self.store.thread)
        return thread


@contextmanager
def _logging_failure() -> Generator[None, None, None]:
    """Nobody awaits the upkeep, and one failure must not end it."""
    try:
        yield
    except Exception:  # The hook may raise anything.
        logger.exception("expired data could not be deleted")
