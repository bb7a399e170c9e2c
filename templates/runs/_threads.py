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
from .._wire.conventions import RefusalCode
from ._callbacks import call_back
from ._conversation.in_memory import ThreadInMemory
from ._limits import RunLimits
from .stores._store import (
    Checkpoint,
    Outage,
    Phase,
    RunRecord,
    Store,
    StoreError,
    ThreadKey,
    ThreadRecord,
    digest,
)
from .stores._thread_handle import Page, ThreadHandle

logger = logging.getLogger(__package__)

_REQUEST_OUTAGE_SECONDS = 3
"""How long a request waits for a store that is away, before it gets 503."""
_LONGEST_WAIT_SECONDS = 1.0
_SWEPT_AT_ONCE = 100
_MOST_SWEEP_PAUSE_SECONDS = 60


class ThreadBusy(AguiError):
    """The thread has a live run."""

    code = RefusalCode.THREAD_ALREADY_RUNNING.value


class ThreadDamaged(StoreError):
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


class LoadedThread(NamedTuple):
    """A thread as it was read from the store. A new one has no record."""

    thread: ThreadRecord | None
    checkpoint: Checkpoint | None
    in_memory: ThreadInMemory
    after: int = 0
    """How many of the latest run's events `in_memory` has."""


class Threads:
    """All the threads of one store."""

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

    def handle(self, owner: str, agent_id: str, thread_id: str) -> ThreadHandle:
        key = ThreadKey(digest(owner), digest(owner, agent_id, thread_id))
        return self.handle_at(key)

    def handle_at(self, key: ThreadKey) -> ThreadHandle:
        return ThreadHandle(self.store, key, self._outage_seconds)

    async def find(self, handle: ThreadHandle) -> ThreadRecord | None:
        """Return a thread as it stands, unless it is past the retention."""
        thread = await self._find_ending_lost_run(handle)
        if thread and self.has_expired(thread.run):
            await self.delete(thread)
            return await self._find_ending_lost_run(handle)
        return thread

    async def find_after_cleanup(self, handle: ThreadHandle) -> ThreadRecord | None:
        """Do what `find` does, but wait for an agent that is only cleaning up."""
        while thread := await self.find(handle):
            if thread.run.is_free or thread.run.phase == Phase.RUNNING:
                break
            await self._await_release(thread)
        return thread

    async def load(
        self, handle: ThreadHandle, thread: ThreadRecord | None
    ) -> LoadedThread | None:
        """Apply what came after the checkpoint. None if the thread changed meanwhile."""
        in_memory = ThreadInMemory(self._limits, self._effects)
        if thread is None:
            return LoadedThread(None, None, in_memory)
        checkpoint = await handle.ask(self.store.checkpoint)
        first, after, packed = checkpoint or (1, 0, b"")
        if first > thread.run.number or not (unpacked := await handle.unpack([packed])):
            await self._raise_if_damaged(handle, thread)
            return None
        in_memory.restore(unpacked[0])
        for number in range(first, thread.run.number + 1):
            run: RunRecord | None = thread.run
            # In format 1, a lost run left no checkpoint.
            if number < thread.run.number:
                run = await handle.ask(self.store.find_run, number)
            after = after if number == first else 0
            while run and after < run.length:
                if not (found := await handle.read(run, after)):
                    await self._raise_if_damaged(handle, thread)
                    return None
                for event in found[1].events:
                    in_memory.take(event)
                after += len(found[1].events)
        return LoadedThread(thread, checkpoint, in_memory, after)

    async def load_latest(self, handle: ThreadHandle) -> LoadedThread:
        while not (loaded := await self.load(handle, await self._find_to_read(handle))):
            pass
        return loaded

    async def read(
        self, handle: ThreadHandle, run: RunRecord, after: int, wait: float
    ) -> Page | None:
        """Return a run's events past a number, waiting for one. None if they are gone."""
        deadline = monotonic() + wait
        while found := await handle.read(run, after):
            run, page = found
            left = deadline - monotonic()
            if page.events or page.is_last:
                return page
            if self._is_lost(run):
                await handle.ask(self.store.end_lapsed, run)
            elif left <= 0:
                return page
            else:
                # The store gives no notice when a lease lapses, so look again by then.
                await handle.wait(
                    run, min(left, max(run.lease_left, _LONGEST_WAIT_SECONDS))
                )
        return None

    async def delete(self, thread: ThreadRecord) -> None:
        """Delete a thread. A run that holds it, or gets in meanwhile, is stopped."""
        handle = self.handle_at(thread.key)
        now: ThreadRecord | None = thread
        while now and now.created_at == thread.created_at:  # Else it is a new thread.
            if now.run.is_free:
                # This goes first: should it fail, the thread is there to be deleted again.
                await self.purge(self.info(now))
                if await handle.ask(self.store.delete, now.run):
                    return
            else:
                await self._await_release(now)
            now = await self._find_ending_lost_run(handle)

    async def purge(self, info: ThreadInfo) -> None:
        """Have the application remove what it keeps for a thread."""
        if self._on_delete:
            await call_back(self._on_delete, info)

    async def request_stop(self, thread: ThreadRecord) -> None:
        if not thread.run.is_free:
            await self.handle_at(thread.key).ask(self.store.request_stop, thread.run)

    def info(self, thread: ThreadRecord) -> ThreadInfo:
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

    def has_expired(self, run: RunRecord) -> bool:
        return run.is_free and -run.lease_left > self._retention

    async def sweep(self) -> None:
        """Keep deleting the threads that are past the retention, if there is one."""
        while self._retention < inf:
            with _logging_failure():
                await self._delete_expired()
            await asyncio.sleep(min(self._retention / 4, _MOST_SWEEP_PAUSE_SECONDS))

    async def _await_release(self, thread: ThreadRecord) -> None:
        """Ask a run to let go of its thread, and wait a while.

        That changes nothing for one that has answered. But it is a write, so it fails
        when the store would not take the run's last one either.
        """
        await self.request_stop(thread)
        await self.handle_at(thread.key).wait(thread.run, _LONGEST_WAIT_SECONDS)

    async def _delete_expired(self) -> None:
        """Try each thread once. Those that fail to go fill each later page, so it grows."""
        handle, staying = self.handle_at(ThreadKey("", "")), set[ThreadKey]()
        while True:
            limit = _SWEPT_AT_ONCE + 2 * len(staying)
            oldest = partial(self.store.idle_threads, self._retention, limit)
            keys = [thread.key for thread in await handle.retried(oldest)]
            for key in keys:
                if key not in staying and not await self._expire(key):
                    staying.add(key)
            if len(keys) < limit:
                return

    async def _expire(self, key: ThreadKey) -> bool:
        """Tell whether the thread is gone."""
        with _logging_failure():
            return not await self.find(self.handle_at(key))
        return False

    def _is_lost(self, run: RunRecord) -> bool:
        is_lapsed = not run.is_free and run.lease_left <= 0
        return is_lapsed and run.token not in self.own_tokens

    async def _raise_if_damaged(
        self, handle: ThreadHandle, thread: ThreadRecord
    ) -> None:
        """Data could not be read. That is harmless only if the thread has changed since."""
        now = await handle.ask(self.store.thread)
        if now and now.run.progress == thread.run.progress:
            raise ThreadDamaged("The store has lost a part of this thread. Delete it.")

    async def _find_to_read(self, handle: ThreadHandle) -> ThreadRecord | None:
        """Do what `find` does, also while the store takes no writes."""
        thread = await handle.ask(self.store.thread)
        if thread and (self._is_lost(thread.run) or self.has_expired(thread.run)):
            try:
                return await self.find(handle)
            except Outage:
                return None if self.has_expired(thread.run) else thread
        return thread

    async def _find_ending_lost_run(self, handle: ThreadHandle) -> ThreadRecord | None:
        thread = await handle.ask(self.store.thread)
        if thread and self._is_lost(thread.run):
            await handle.ask(self.store.end_lapsed, thread.run)
            return await handle.ask(self.store.thread)
        return thread


@contextmanager
def _logging_failure() -> Generator[None, None, None]:
    """No request awaits the sweep, and one failure must not end it."""
    try:
        yield
    except Exception:  # The hook may raise anything.
        logger.exception("expired data could not be deleted")
