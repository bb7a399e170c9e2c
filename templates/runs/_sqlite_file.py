"""The tables and transactions of `SQLiteStore`."""

import sqlite3
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal
from uuid import uuid4

from ._store import (
    FORMAT_VERSION,
    LAPSED,
    Checkpoint,
    Lease,
    Page,
    StoreError,
    ThreadKey,
    ThreadRecord,
    events_after,
)

_BUSY_SECONDS = 10
_BATCHES_A_PAGE = 64
_EXPIRED_AT_ONCE = 16
_TABLES = (
    """CREATE TABLE threads (
        key TEXT PRIMARY KEY, owner TEXT, label BLOB, latest_run INTEGER,
        updated_at REAL, expires_at REAL)""",
    """CREATE TABLE runs (
        thread TEXT REFERENCES threads ON DELETE CASCADE, number INTEGER, key TEXT,
        token TEXT, lease_end REAL, is_stopping INTEGER, length INTEGER, expires_at REAL,
        PRIMARY KEY (thread, number), UNIQUE (thread, key))""",
    """CREATE TABLE batches (
        thread TEXT REFERENCES threads ON DELETE CASCADE, run INTEGER, last INTEGER,
        lines BLOB, PRIMARY KEY (thread, run, last))""",
    """CREATE TABLE checkpoints (
        thread TEXT PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
        run INTEGER, after INTEGER, data BLOB)""",
    "CREATE INDEX threads_by_owner ON threads (owner)",
    "CREATE INDEX threads_by_expiry ON threads (expires_at)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
# A run is live while it has a token.
_RECORDS = """
    SELECT label, latest_run, token IS NOT NULL AND lease_end > :now, updated_at
    FROM threads JOIN runs ON thread = threads.key AND number = latest_run
    WHERE threads.expires_at > :now"""


class SQLiteFile:
    """The store's methods as blocking calls, for one OS thread."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    @property
    def _db(self) -> sqlite3.Connection:
        self._connection = self._connection or _connect(self._path)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def claim(
        self,
        key: ThreadKey,
        run_key: str,
        label: bytes,
        seconds: float,
        retention: float,
    ) -> Lease | int | Literal["busy"]:
        with self._writing(key) as db:
            now = time.time()
            self._remove_expired(key, now)
            if (known := self.find_run(key, run_key)) is not None:
                return known
            record = self.thread(key)
            if record and record.is_live:
                return "busy"
            number = record.latest_run + 1 if record else 1
            lease = Lease(key, number, uuid4().hex, seconds, retention)
            expiry = now + seconds + retention
            db.execute(
                """INSERT INTO threads VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key)
                DO UPDATE SET label = excluded.label, latest_run = excluded.latest_run,
                updated_at = excluded.updated_at, expires_at = excluded.expires_at""",
                (key.thread, key.owner, label, number, now, expiry),
            )
            db.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?, 0, 0, ?)",
                (key.thread, number, run_key, lease.token, now + seconds, expiry),
            )
            return lease

    def append(
        self,
        lease: Lease,
        events: Sequence[bytes],
        checkpoint: bytes | None,
        is_last: bool,
    ) -> bool | None:
        """Return None if the lease is lost."""
        run = lease.key.thread, lease.run
        query = """SELECT length, is_stopping, lease_end FROM runs
            WHERE thread = ? AND number = ? AND token = ?"""
        if not (events or checkpoint or is_last):  # Most of these need not write.
            row = self._db.execute(query, (*run, lease.token)).fetchone()
            if row and row[2] - time.time() > lease.seconds * 2 / 3:
                return bool(row[1])
        with self._writing(lease.key) as db:
            if not (row := db.execute(query, (*run, lease.token)).fetchone()):
                return None
            length, now = row[0] + len(events), time.time()
            if events:
                batch = *run, length, b"\n".join(events)
                db.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", batch)
            if checkpoint:
                db.execute(
                    "REPLACE INTO checkpoints VALUES (?, ?, ?, ?)",
                    (*run, length, checkpoint),
                )
            token, lease_end = (
                (None, now) if is_last else (lease.token, now + lease.seconds)
            )
            expiry = lease_end + lease.retention
            db.execute(
                """UPDATE runs SET length = ?, token = ?, lease_end = ?, expires_at = ?
                WHERE thread = ? AND number = ?""",
                (length, token, lease_end, expiry, *run),
            )
            db.execute(
                "UPDATE threads SET updated_at = ?, expires_at = ? WHERE key = ?",
                (now, expiry, lease.key.thread),
            )
            return bool(row[1])

    def read(self, key: ThreadKey, run: int, after: int) -> Page | None:
        row = self._db.execute(
            """SELECT length, token IS NULL, lease_end FROM runs
            WHERE thread = ? AND number = ? AND expires_at > ?""",
            (key.thread, run, time.time()),
        ).fetchone()
        if row is None:
            return None
        length, has_ended, lease_end = row
        if not has_ended and lease_end <= time.time():
            with self._writing(key):
                pass
            return self.read(key, run, after)
        if after >= length:
            return Page([], bool(has_ended), length)
        batches = self._db.execute(
            """SELECT last, lines FROM batches WHERE thread = ? AND run = ? AND last > ?
            ORDER BY last LIMIT ?""",
            (key.thread, run, after, _BATCHES_A_PAGE),
        ).fetchall()
        if not batches:  # The thread was deleted just now.
            return None
        is_last = bool(has_ended) and batches[-1][0] == length
        return Page(events_after(after, batches), is_last, max(length, batches[-1][0]))

    def find_run(self, key: ThreadKey, run_key: str) -> int | None:
        query = "SELECT number FROM runs WHERE thread = ? AND key = ?"
        row = self._db.execute(query, (key.thread, run_key)).fetchone()
        return int(row[0]) if row and self.thread(key) else None

    def thread(self, key: ThreadKey) -> ThreadRecord | None:
        return next(iter(self._records("threads.key", key.thread)), None)

    def threads(self, owner: str) -> list[ThreadRecord]:
        return self._records("owner", owner)

    def checkpoint(self, key: ThreadKey) -> Checkpoint | None:
        query = "SELECT run, after, data FROM checkpoints WHERE thread = ?"
        row = self._db.execute(query, (key.thread,)).fetchone()
        return Checkpoint(*row) if row and self.thread(key) else None

    def request_stop(self, key: ThreadKey, run: int) -> bool:
        with self._writing(key) as db:
            query = """UPDATE runs SET is_stopping = 1
                WHERE thread = ? AND number = ? AND token IS NOT NULL"""
            return db.execute(query, (key.thread, run)).rowcount > 0

    def delete(self, key: ThreadKey) -> bool:
        with self._writing(key) as db:
            if (record := self.thread(key)) and record.is_live:
                return False
            db.execute("DELETE FROM threads WHERE key = ?", (key.thread,))
            return True

    def _records(self, column: str, value: str) -> list[ThreadRecord]:
        query = f"{_RECORDS} AND {column} = :value"
        rows = self._db.execute(query, {"now": time.time(), "value": value})
        return [
            ThreadRecord(label, run, bool(live), at) for label, run, live, at in rows
        ]

    @contextmanager
    def _writing(self, key: ThreadKey) -> Generator[sqlite3.Connection, None, None]:
        """Hold the file's lock, and first end the thread's run if its lease has lapsed."""
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            query = """SELECT number, length + 1 FROM runs
                WHERE thread = :key AND token IS NOT NULL AND lease_end <= :now
                AND number = (SELECT latest_run FROM threads WHERE key = :key)"""
            if row := db.execute(
                query, {"key": key.thread, "now": time.time()}
            ).fetchone():
                db.execute(
                    "INSERT INTO batches VALUES (?, ?, ?, ?)",
                    (key.thread, *row, LAPSED),
                )
                db.execute(
                    "UPDATE runs SET length = length + 1, token = NULL WHERE thread = ? AND number = ?",
                    (key.thread, row[0]),
                )
            yield db

    def _remove_expired(self, key: ThreadKey, now: float) -> None:
        """Each new run clears a little, so that no task has to."""
        self._db.execute(
            """DELETE FROM threads WHERE expires_at <= :now AND (key = :key OR key IN
            (SELECT key FROM threads WHERE expires_at <= :now LIMIT :most))""",
            {"now": now, "key": key.thread, "most": _EXPIRED_AT_ONCE},
        )
        self._db.execute(
            """DELETE FROM batches WHERE thread = :key AND run <=
            (SELECT max(number) FROM runs WHERE thread = :key AND expires_at <= :now)""",
            {"now": now, "key": key.thread},
        )


def _connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)
    try:
        with suppress(sqlite3.OperationalError):  # Another worker is setting it.
            db.execute("PRAGMA journal_mode = WAL")
        # A commit then outlives any process, though the last few may not outlive the host.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
        with db:
            db.execute("BEGIN IMMEDIATE")
            [version] = db.execute("PRAGMA user_version").fetchone()
            if version not in (0, FORMAT_VERSION):
                raise StoreError(
                    f"{path} has format {version}, and this package reads {FORMAT_VERSION};"
                    " generate it with a newer agui-codegen"
                )
            for statement in () if version else _TABLES:
                db.execute(statement)
    except BaseException:
        db.close()
        raise
    return db
