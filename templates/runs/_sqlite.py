"""The default store: one SQLite file, for all the workers of one host."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

from ._sqlite_file import SQLiteFile
from ._store import (
    Checkpoint,
    Lease,
    LeaseLost,
    Page,
    StoreError,
    ThreadKey,
    ThreadRecord,
)

_T = TypeVar("_T")

_POLL_SECONDS = 0.05  # Another process cannot wake a reader.


class SQLiteStore:
    """Keeps runs in a file, which is made on first use. It must be on a local disk."""

    def __init__(self, path: str | os.PathLike[str] = "agui-runs.sqlite") -> None:
        self._path = ":memory:" if path == ":memory:" else os.path.abspath(path)
        self._file = SQLiteFile(self._path)
        self._thread = ThreadPoolExecutor(1, "agui-runs")

    async def claim(
        self,
        key: ThreadKey,
        run_key: str,
        label: bytes,
        seconds: float,
        retention: float,
    ) -> Lease | int | Literal["busy"]:
        return await self._call(
            self._file.claim, key, run_key, label, seconds, retention
        )

    async def append(
        self,
        lease: Lease,
        events: Sequence[bytes],
        checkpoint: bytes | None = None,
        is_last: bool = False,
    ) -> bool:
        is_stopping = await self._call(
            self._file.append, lease, events, checkpoint, is_last
        )
        if is_stopping is None:
            raise LeaseLost
        return is_stopping

    async def read(
        self, key: ThreadKey, run: int, after: int, wait: float
    ) -> Page | None:
        deadline = time.monotonic() + wait
        while page := await self._call(self._file.read, key, run, after):
            if page.events or page.is_last or time.monotonic() >= deadline:
                break
            await asyncio.sleep(_POLL_SECONDS)
        return page

    async def find_run(self, key: ThreadKey, run_key: str) -> int | None:
        return await self._call(self._file.find_run, key, run_key)

    async def thread(self, key: ThreadKey) -> ThreadRecord | None:
        return await self._call(self._file.thread, key)

    async def checkpoint(self, key: ThreadKey) -> Checkpoint | None:
        return await self._call(self._file.checkpoint, key)

    async def request_stop(self, key: ThreadKey, run: int) -> bool:
        return await self._call(self._file.request_stop, key, run)

    async def threads(self, owner: str) -> list[ThreadRecord]:
        return await self._call(self._file.threads, owner)

    async def delete(self, key: ThreadKey) -> bool:
        return await self._call(self._file.delete, key)

    async def aclose(self) -> None:
        await self._call(self._file.close)

    async def _call(self, method: Callable[..., _T], *arguments: object) -> _T:
        try:
            return await asyncio.wrap_future(self._thread.submit(method, *arguments))
        except sqlite3.Error as error:
            raise StoreError(f"{self._path}: {error}") from error
