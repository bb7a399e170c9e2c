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

from ._health import StoreHealth
from ._shared_writes import Append
from ._sql import TABLES, Session, SqlStore
from ._store import (
    FORMAT_VERSION,
    Outage,
    Phase,
    RunRecord,
    StoreError,
    agent_of,
    default_name,
    newer_format,
)

_T = TypeVar("_T")

_MEMORY = ":memory:"
_BUSY_SECONDS = 1
_SCRUB_WAIT_MILLISECONDS = 10  # Enough for a worker's read, and it holds up all writes.
_SCRUB_PAUSE_SECONDS = 1
_MOST_LOG_BYTES = 16 * 1024 * 1024  # The log grows during a backup, and shrinks after.
_CHANGED = """
    SELECT asked.key FROM json_each(?) AS asked WHERE NOT EXISTS (
        SELECT 1 FROM runs WHERE thread = json_extract(value, '$[0]')
        AND number = json_extract(value, '$[1]') AND token = json_extract(value, '$[2]')
        AND length = json_extract(value, '$[3]') AND phase = json_extract(value, '$[4]')
        AND is_stopping = json_extract(value, '$[5]'))"""
# One statement, as another worker may be creating the tables.
_IDENTITY = """
    SELECT user_version, NOT EXISTS (SELECT 1 FROM sqlite_master),
        EXISTS (SELECT 1 FROM pragma_table_info('threads') WHERE name = 'latest_run')
        AND EXISTS (SELECT 1 FROM pragma_table_info('runs') WHERE name = 'is_stopping')
    FROM pragma_user_version"""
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
        super().__init__(self._path)
        self._writer = self._reader = _Connection(self._path, self.health)
        # Reads have their own, so that they go on while a write waits for the lock.
        if path != _MEMORY:
            self._reader = _Connection(self._path, self.health)

    async def execute(self, step: Callable[[Session], _T], writes: bool) -> _T:
        return await (self._writer if writes else self._reader).run(step, writes)

    async def append_together(
        self, appends: Sequence[Append], /
    ) -> list[RunRecord | None]:
        return await self.append_all(appends)

    async def find_changed(self, expected: str, /) -> list[int]:
        rows = await self.execute(lambda db: db(_CHANGED, expected), False)
        return [place for (place,) in rows]

    async def aclose(self) -> None:
        await asyncio.to_thread(self._reader.close)
        await asyncio.to_thread(self._writer.close)

    async def scrub(self) -> None:
        await self._writer.run(lambda _: self._writer.scrub(), False)


class _Connection:
    """A connection, and the OS thread that uses it."""

    def __init__(self, path: str, health: StoreHealth) -> None:
        self._path, self._health = path, health
        self._next_scrub: threading.Timer | None = None
        self._db: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "agui-runs")
        self._not_closing = threading.Lock()
        if path != _MEMORY:
            _CONNECTIONS.add(self)

    def __call__(self, statement: str, *values: object) -> list[Any]:
        db = self._opened()
        with self._health.round_trip():
            return db.execute(statement.removesuffix(" FOR UPDATE"), values).fetchall()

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
            if self._next_scrub:
                self._next_scrub.cancel()
            if self._db:
                self._db.close()
            self._db, self._thread = None, ThreadPoolExecutor(1, "agui-runs")

    def scrub(self) -> None:
        """Empty the write-ahead log, which would still hold the text that was deleted.

        A long read, such as a backup, needs the log. It is then tried again later.
        """
        if self._next_scrub:
            self._next_scrub.cancel()
        if self._db and not _empty_log(self._db):
            self._next_scrub = threading.Timer(_SCRUB_PAUSE_SECONDS, self._scrub_again)
            self._next_scrub.daemon = True
            self._next_scrub.start()

    def _scrub_again(self) -> None:
        # The process may be ending, and whoever opens the file next scrubs it.
        with self._not_closing, suppress(RuntimeError):
            if self._db:
                self._thread.submit(self.scrub)

    def _opened(self) -> sqlite3.Connection:
        if not self._db:
            self._db = _connect(self._path, self._health)
            self.scrub()  # A worker may have stopped before it could.
        return self._db

    def _transact(self, step: Callable[[Session], _T]) -> _T:
        with self._opened():
            self("BEGIN IMMEDIATE")
            return step(self)


def _connect(path: str, health: StoreHealth) -> sqlite3.Connection:
    if path != _MEMORY and not os.path.exists(path):
        Path(path).touch(0o600)
    db = sqlite3.connect(
        path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        with health.round_trip():
            version = _version(db, path)
        db.create_function("clock", 0, time.time)
        # A commit then outlives any process, though the last few may not outlive the host.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        db.execute(f"PRAGMA journal_size_limit = {_MOST_LOG_BYTES}")
        if version != FORMAT_VERSION:
            with health.migration():
                _upgrade(db, path)
                _empty_log(db)  # It is now as large as the file.
        # A copy made by VACUUM INTO has lost that mode. One that is read-only stays so.
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        db.close()
        raise
    return db


def _empty_log(db: sqlite3.Connection) -> bool:
    db.execute(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MILLISECONDS}")
    try:
        is_busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:  # The disk may be full.
        return False
    finally:
        db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    return not is_busy


def _version(db: sqlite3.Connection, path: str) -> int:
    """Return the file's format, or 0 if it is empty. Refuse any other file."""
    version, is_empty, is_ours = db.execute(_IDENTITY).fetchone()
    if version > FORMAT_VERSION and (is_ours or is_empty):
        raise newer_format(path, version)
    if not ((is_ours and version > 0) or (is_empty and version == 0)):
        raise StoreError(
            f"{path} is the database of another program; give SQLiteStore a file of its own"
        )
    return int(version)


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
