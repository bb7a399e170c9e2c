"""One user's threads, for the application's own code and for the routes."""

import json
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from ..models import Interrupt, Message
from ._threads import ThreadBusy, ThreadInfo, Threads
from .stores._store import StoreError, ThreadKey, ThreadRecord, digest

logger = logging.getLogger(__package__)

PAGE_SIZE = 100
_LARGEST_PAGE = 1000
_LONGEST_NAME = 1000
_CURSOR = re.compile(r"([0-9]{1,10}\.[0-9]{1,20})-([0-9a-f]{64})")
_TOP = inf, ""


class BadArgument(ValueError):
    """The routes answer it with 400, unlike a `ValueError` from the app's own hook."""


@dataclass(frozen=True, slots=True)
class ThreadPage:
    """Some threads, latest first."""

    threads: Sequence[ThreadInfo]
    next_cursor: str | None
    """For the next page, if there is one."""


@dataclass(frozen=True, slots=True)
class ThreadContent:
    """A thread as it stands, even in the middle of a run."""

    info: ThreadInfo
    messages: list[Message]
    state: Any
    interrupts: list[Interrupt]
    """Those that are open."""


class UserThreads:
    """What `RunsApp.threads_of` returns. Any method may raise `StoreError`."""

    def __init__(self, threads: Threads, owner: str) -> None:
        if not (_is_a(owner, str) and owner):
            raise TypeError("expected the owner as `owner(request)` returns it: a str")
        self._threads = threads
        self._owner = owner

    async def list(
        self,
        agent_id: str | None = None,
        *,
        include_archived: bool = False,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
    ) -> ThreadPage:
        """Return a page of one agent's threads, or of all. It has 1,000 at most."""
        match = _CURSOR.fullmatch(cursor or "")
        if cursor and not match:
            raise BadArgument("Expected the cursor that the page before gave.")
        if limit < 1:
            raise BadArgument("Expected a limit of 1 or more.")
        before = (float(match[1]), match[2]) if match else _TOP
        limit, threads = min(limit, _LARGEST_PAGE), self._threads
        found = await self._latest(agent_id, include_archived, before, limit + 1)
        # Expired threads are the oldest, so the list ends where they begin.
        found = [thread for thread in found if not threads.has_expired(thread.run)]
        after = "{}-{}".format(*_place(found[limit - 1])) if found[limit:] else None
        return ThreadPage([threads.info(thread) for thread in found[:limit]], after)

    async def read(self, agent_id: str, thread_id: str) -> ThreadContent | None:
        """Return a thread with its conversation, or None if there is no such thread."""
        handle = self._threads.handle(self._owner, agent_id, thread_id)
        thread, _, in_memory, _ = await self._threads.load_latest(handle)
        if thread is None:
            return None
        info = self._threads.info(thread)
        return ThreadContent(
            info, in_memory.messages, in_memory.state, in_memory.interrupts
        )

    async def update(
        self,
        agent_id: str,
        thread_id: str,
        *,
        name: str | None = None,
        is_archived: bool | None = None,
    ) -> bool:
        """Rename a thread, archive it or bring it back. Tell whether it exists."""
        if not _is_a(name, str | None) or len(name or "") > _LONGEST_NAME:
            raise BadArgument(f"Expected a name of at most {_LONGEST_NAME} characters.")
        if not _is_a(is_archived, bool | None):
            raise BadArgument("Expected true or false, for whether it is archived.")
        handle = self._threads.handle(self._owner, agent_id, thread_id)
        if thread := await self._threads.find(handle):
            stored = None if name is None else json.dumps(name).encode()
            await handle.ask(handle.store.describe, stored, is_archived)
        return thread is not None

    async def delete(self, agent_id: str, thread_id: str) -> bool:
        """Tell whether there was such a thread. A live one raises `ThreadBusy`."""
        handle = self._threads.handle(self._owner, agent_id, thread_id)
        if thread := await self._threads.find_after_cleanup(handle):
            if not thread.run.is_free:
                raise ThreadBusy("The thread has a live run. Stop it first.")
            await self._threads.delete(thread)
        return thread is not None

    async def erase(self) -> None:
        """Stop the user's runs and delete every thread, whichever agent it was with.

        If `on_delete` raises for some, the others go, and then the first error is raised.
        """
        errors: dict[ThreadKey, Exception] = {}
        while found := await self._latest_except(errors):
            for thread in found:
                await self._threads.request_stop(thread)
            for thread in found:
                try:
                    await self._threads.delete(thread)
                except StoreError:
                    raise
                except Exception as error:  # The hook may raise anything.
                    logger.exception("a thread could not be erased")
                    errors[thread.key] = error
        if errors:
            raise next(iter(errors.values()))

    async def _latest_except(
        self, keys: Collection[ThreadKey]
    ) -> Sequence[ThreadRecord]:
        found = await self._latest(None, True, _TOP, PAGE_SIZE + 2 * len(keys))
        return [thread for thread in found if thread.key not in keys]

    async def _latest(
        self,
        agent_id: str | None,
        include_archived: bool,
        before: tuple[float, str],
        limit: int,
    ) -> Sequence[ThreadRecord]:
        handle = self._threads.handle_at(ThreadKey(digest(self._owner), ""))
        whose = handle.key.owner, None if agent_id is None else digest(agent_id)

        async def listed(is_archived: bool) -> list[ThreadRecord]:
            return await handle.retried(
                lambda: handle.store.threads(*whose, is_archived, before, limit)
            )

        found = await listed(False) + (await listed(True) if include_archived else [])
        return sorted(found, key=_place, reverse=True)[:limit]


def _is_a(value: object, kind: Any) -> bool:
    """Annotations bind neither a request's body nor a caller without a type checker."""
    return isinstance(value, kind)


def _place(thread: ThreadRecord) -> tuple[float, str]:
    return thread.updated_at, thread.key.thread
