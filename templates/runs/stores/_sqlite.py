"""The default store: one SQLite file, for all the workers of one host."""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from ._sharing import Append
from ._sql import TABLES, Session, SqlStore
from ._store import (
    FORMAT_VERSION,
    Outage,
    Phase,
    Run,
    StoreError,
    ThreadKey,
    agent_of,
    default_name,
    newer_format,
)

_T = TypeVar("_T")

_MEMORY = ":memory:"
_POLL_SECONDS = 0.05  # Another process cannot wake a reader.
_BUSY_SECONDS = 1
# A worker of format 1 that still runs can then write nothing: it misses its columns.
_FROM_FORMAT_1 = (
    "CREATE TEMP TABLE old_threads AS SELECT * FROM threads",
    "CREATE TEMP TABLE old_runs AS SELECT * FROM runs",
    "DROP TABLE threads",
    "DROP TABLE runs",
    *TABLES,
    """INSERT INTO threads SELECT key, owner, agent_of(label), label, default_name(data),
        0, updated_at, updated_at, latest_run
        FROM old_threads LEFT JOIN checkpoints ON thread = key""",
    f"""INSERT INTO runs SELECT thread, number, key, hex(randomblob(16)), length,
        CASE WHEN token IS NULL THEN {Phase.FREE} ELSE {Phase.RUNNING} END,
        is_stopping, lease_end FROM old_runs""",
    """UPDATE threads SET created_at = min(created_at,
        (SELECT min(held_until) FROM runs WHERE thread = threads.key))""",
    "DROP TABLE old_threads",
    "DROP TABLE old_runs",
)


class SQLiteStore(SqlStore):
    """Keeps threads in a file, which is made on first use. It must be on a local disk."""

    def __init__(self, path: str | os.PathLike[str] = "agui-runs.sqlite") -> None:
        self._path = _MEMORY if path == _MEMORY else os.path.abspath(path)
        self._writer = _Connection(self._path)
        # Reads have their own, so that they go on while a write waits for the lock.
        self._reader = self._writer if path == _MEMORY else _Connection(self._path)

    async def execute(self, step: Callable[[Session], _T], writes: bool) -> _T:
        return await (self._writer if writes else self._reader).run(step, writes)

    async def append_together(self, appends: Sequence[Append], /) -> list[Run | None]:
        return await self.append_all(appends)

    async def wait(self, key: ThreadKey, run: Run, seconds: float, /) -> None:
        await asyncio.sleep(min(seconds, _POLL_SECONDS))

    async def aclose(self) -> None:
        await asyncio.to_thread(self._reader.close)
        await asyncio.to_thread(self._writer.close)

    async def scrub(self) -> None:
        """The write-ahead log would still hold the text that was deleted."""
        await self._writer.run(lambda db: db("PRAGMA wal_checkpoint(TRUNCATE)"), False)


class _Connection:
    """A connection, and the OS thread that uses it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "agui-runs")
        self._not_closing = threading.Lock()
        if path != _MEMORY:
            _CONNECTIONS.add(self)

    def __call__(self, statement: str, *values: object) -> list[Any]:
        self._db = self._db or _connect(self._path)
        return self._db.execute(
            statement.removesuffix(" FOR UPDATE"), values
        ).fetchall()

    def notify(self, key: ThreadKey) -> None:
        pass

    async def run(self, step: Callable[[Session], _T], writes: bool) -> _T:
        with self._not_closing:
            job = self._thread.submit(
                lambda: self._transact(step) if writes else step(self)
            )
        try:
            return await asyncio.wrap_future(job)
        except (sqlite3.Error, OSError) as error:
            is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            kind = Outage if is_busy else StoreError
            raise kind(f"{self._path}: {error}") from error

    def close(self) -> None:
        with self._not_closing:
            self._thread.shutdown()
            if self._db:
                self._db.close()
            self._db, self._thread = None, ThreadPoolExecutor(1, "agui-runs")

    def _transact(self, step: Callable[[Session], _T]) -> _T:
        self._db = self._db or _connect(self._path)
        with self._db:
            self("BEGIN IMMEDIATE")
            return step(self)


def _connect(path: str) -> sqlite3.Connection:
    if path != _MEMORY and not os.path.exists(path):
        Path(path).touch(0o600)
    db = sqlite3.connect(
        path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        db.create_function("clock", 0, time.time)
        # A commit then outlives any process, though the last few may not outlive the host.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        if _version(db, path) != FORMAT_VERSION:
            _upgrade(db, path)
        db.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        db.close()
        raise
    return db


def _version(db: sqlite3.Connection, path: str) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if not 0 <= version <= FORMAT_VERSION:
        raise newer_format(path, version)
    return version


def _upgrade(db: sqlite3.Connection, path: str) -> None:
    """Create or migrate the tables in one transaction, which one worker wins."""
    for file in () if path == _MEMORY else (path, f"{path}-wal", f"{path}-shm"):
        with suppress(OSError):  # Format 1 let everyone read them.
            os.chmod(file, 0o600)
    db.execute("PRAGMA journal_mode = WAL")
    if _version(db, path) == 1:
        with suppress(sqlite3.OperationalError):  # The disk may have no room for it.
            db.execute("VACUUM")  # Format 1 left deleted text in its free pages.
    db.execute("PRAGMA foreign_keys = OFF")  # Or the events would go with the tables.
    db.create_function("default_name", 1, default_name)
    db.create_function("agent_of", 1, agent_of)
    with db:
        db.execute("BEGIN IMMEDIATE")
        for statement in (TABLES, _FROM_FORMAT_1, ())[_version(db, path)]:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _close_all() -> None:
    for connection in list(_CONNECTIONS):
        connection.close()


_CONNECTIONS = WeakSet[_Connection]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all)  # Neither SQLite nor a thread survives one.
