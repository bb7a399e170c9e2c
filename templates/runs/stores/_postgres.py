"""A store for many hosts: PostgreSQL, through psycopg 3. `Store` explains each method."""

import asyncio
import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ._sharing import Append
from ._sql import TABLES, Session, SqlStore
from ._store import (
    FORMAT_VERSION,
    Outage,
    Phase,
    Run,
    StoreError,
    ThreadKey,
    newer_format,
)

_T = TypeVar("_T")

_CONNECTIONS = 8
_LISTEN_SECONDS = 0.1  # How soon the listener stops, or connects again.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "keepalives_count": 5,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",
}
_DIALECT = {
    "?": "%s",
    "clock()": "date_part('epoch', clock_timestamp())",
    "BLOB": "bytea",
    "REAL": "float8",
    "INTEGER": "bigint",
    "TEXT": 'text COLLATE "C"',
    "IF NOT EXISTS": "",  # A table of that name would be someone else's.
}
_TABLE = re.compile(r"\b(?=(threads|runs|batches|checkpoints|pieces|agui_format)\b)")
# Lost connections, deadlocks, a shutdown, read-only, too many clients, and timeouts.
_PASSING_STATES = "08", "40", "57", "25006", "25P03", "53300", "55P03"
# A failure to connect has no state, only words.
_REFUSAL = re.compile("authentication|password|pg_hba|does not exist|permission denied")
# It skips what is locked, so it can neither deadlock nor keep one run waiting for another.
# The limit only tells the planner how few rows there are.
_APPEND = f"""
    WITH asked AS (
        SELECT * FROM json_to_recordset(?::json) AS batch(place int, thread text, number int,
            token text, after bigint, count int, phase int, lease float8, lines text) LIMIT ?),
    held AS (
        SELECT asked.* FROM asked JOIN runs r USING (thread, number, token)
        JOIN threads t ON t.key = r.thread WHERE length = after AND r.phase < {Phase.FREE}
        FOR UPDATE OF r SKIP LOCKED FOR KEY SHARE OF t SKIP LOCKED),
    moved AS (
        UPDATE runs r SET length = after + count, phase = greatest(r.phase, held.phase),
            held_until = clock() + lease
        FROM held WHERE r.thread = held.thread AND r.number = held.number
        RETURNING r.*, place, count, lines),
    added AS (
        INSERT INTO batches SELECT thread, number, length, decode(lines, 'hex')
        FROM moved WHERE count > 0)
    SELECT place, length, phase, is_stopping, pg_notify(?, thread) FROM moved"""


class PostgresStore(SqlStore):
    """Keeps threads in a schema of their own, which is made on first use."""

    def __init__(self, url: str, *, schema: str = "agui") -> None:
        try:
            self._psycopg: Any = import_module("psycopg")
        except ImportError as error:
            raise ImportError("PostgresStore needs psycopg[binary]") from error
        if not 0 < len(schema.encode()) < 64 or "\0" in schema:
            raise ValueError(f"schema must be a name of 1 to 63 bytes; got {schema!r}")
        try:
            self._options = _DEFAULTS | self._psycopg.conninfo.conninfo_to_dict(url)
        except self._psycopg.Error:  # Its message may hold the password.
            raise ValueError("url must be like postgresql://user@host/name") from None
        # A pooler may not keep prepared statements.
        self._options |= {"client_encoding": "utf8", "prepare_threshold": None}
        self._schema = schema
        self._reset()

    def _reset(self) -> None:
        # psycopg_pool would hide why it cannot connect, and back off past a lease.
        self._pool = ThreadPoolExecutor(_CONNECTIONS, "agui-runs")
        self._idle: list[_Session] = []
        self._waiting = WeakValueDictionary[str, Future[None]]()
        self._listener: threading.Thread | None = None
        self._closed, self._process = threading.Event(), os.getpid()

    async def execute(self, step: Callable[[Session], _T], writes: bool) -> _T:
        if self._process != os.getpid():  # What was open before a fork is the parent's.
            self._reset()
        job = self._pool.submit(self._execute, self._idle, step, writes)
        try:
            return await asyncio.wrap_future(job)
        except self._psycopg.Error as error:
            if error.sqlstate:
                may_pass = error.sqlstate.startswith(_PASSING_STATES)
            else:
                is_lost = isinstance(error, self._psycopg.OperationalError)
                may_pass = is_lost and not _REFUSAL.search(str(error))
            kind = Outage if may_pass else StoreError
            raise kind(f"PostgreSQL failed: {error}") from error

    async def append_together(self, appends: Sequence[Append], /) -> list[Run | None]:
        asked = [
            {
                "place": place,
                "thread": key.thread,
                "number": run.number,
                "token": run.token,
                "after": batch.after,
                "count": len(batch.events),
                "phase": batch.phase,
                "lease": str(batch.lease_seconds),  # JSON has no infinity.
                "lines": b"\n".join(batch.events).hex(),
            }
            for place, (key, run, batch) in enumerate(appends)
        ]
        values = json.dumps(asked), len(asked), self._schema
        results: list[Run | None] = [None] * len(asked)
        rows = await self.execute(lambda db: db(_APPEND, *values), False)
        for place, length, phase, is_stopping, _ in rows:
            _, run, batch = appends[int(place)]
            state = length, Phase(phase), bool(is_stopping), batch.lease_seconds
            results[place] = Run(run.number, run.token, *state)
        return results

    async def wait(self, key: ThreadKey, run: Run, seconds: float, /) -> None:
        changed = Future[None]()
        changed.set_running_or_notify_cancel()  # No reader can cancel it for the rest.
        changed = self._waiting.setdefault(key.thread, changed)
        current = await self.find_run(key, run.number)
        if not current or current[:4] != run[:4]:
            return
        if not self._listener:
            self._listener = threading.Thread(
                target=self._listen, args=[self._closed], daemon=True
            )
            self._listener.start()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(changed), seconds)

    async def aclose(self) -> None:
        pool, idle, listener = self._pool, self._idle, self._listener
        is_own = self._process == os.getpid()
        self._closed.set()
        self._reset()
        if is_own:
            await asyncio.to_thread(pool.shutdown)
            _close_all(idle)
            if listener:
                await asyncio.to_thread(listener.join)

    def _connect(self) -> Any:
        return self._psycopg.connect(**self._options, autocommit=True)

    def _execute(
        self, idle: list["_Session"], step: Callable[[Session], _T], writes: bool
    ) -> _T:
        try:
            session, is_new = idle.pop(), False
        except IndexError:
            session, is_new = _Session(self._connect(), self._schema), True
        try:
            if is_new:
                session.transact(self._prepare)
            result = session.transact(step) if writes else step(session)
        except BaseException:
            session.db.close()
            _close_all(idle)  # After a failover, the address leads to another server.
            raise
        idle.append(session)
        return result

    def _prepare(self, db: Session) -> None:
        """Check the format, or create the tables, which one worker wins."""
        schema = self._schema
        db("SELECT pg_advisory_xact_lock(hashtext('agui'), hashtext(?))", schema)
        query = """SELECT relname FROM pg_namespace LEFT JOIN pg_class
            ON relnamespace = pg_namespace.oid AND relname = ? WHERE nspname = ?"""
        if not (found := db(query, "agui_format", schema)):
            db("CREATE SCHEMA {schema}")
        if not (found and found[0][0]):
            for statement in *TABLES, "CREATE TABLE agui_format (version INTEGER)":
                db(statement)
            db("INSERT INTO agui_format VALUES (?)", FORMAT_VERSION)
        [(version,)] = db("SELECT max(version) FROM agui_format")
        if version != FORMAT_VERSION:
            raise newer_format(f"PostgreSQL's schema {schema}", version)

    def _listen(self, closed: threading.Event) -> None:
        """Wake all of this worker's readers, over one connection."""
        while not closed.is_set():
            with suppress(self._psycopg.Error), self._connect() as db:
                _Session(db, self._schema)("LISTEN {schema}")
                with suppress(KeyError):  # Nobody has listened for those who wait.
                    while True:
                        self._waiting.popitem()[1].set_result(None)
                while not closed.is_set():
                    for notice in db.notifies(timeout=_LISTEN_SECONDS):
                        if changed := self._waiting.pop(notice.payload, None):
                            changed.set_result(None)
            closed.wait(_LISTEN_SECONDS)


class _Session:
    def __init__(self, db: Any, schema: str) -> None:
        self.db, self._schema = db, schema
        self._pipeline: Any = None

    def __call__(self, statement: str, *values: object) -> list[Any]:
        cursor = self.db.execute(_native(statement, self._schema), values, binary=True)
        if not statement.lstrip().startswith(("SELECT", "WITH")):
            return []
        if self._pipeline:
            self._pipeline.sync()
        return list(cursor.fetchall())

    def notify(self, key: ThreadKey) -> None:
        self.db.execute("SELECT pg_notify(%s, %s)", (self._schema, key.thread))

    def transact(self, step: Callable[[Session], _T]) -> _T:
        """Only a statement whose rows are needed costs a round trip."""
        with self.db.pipeline() as self._pipeline:
            self("BEGIN ISOLATION LEVEL READ COMMITTED")
            # A worker that freezes must not keep its locks.
            self("SET LOCAL idle_in_transaction_session_timeout = '10s'")
            result = step(self)
            self("COMMIT")
        self._pipeline = None
        return result


@lru_cache(256)
def _native(statement: str, schema: str) -> str:
    """Name the schema at each table, as a pooler would not keep a search path."""
    for word, native in _DIALECT.items():
        statement = statement.replace(word, native)
    quoted = schema.replace('"', '""').replace("%", "%%")
    return _TABLE.sub("{schema}.", statement).format(schema=f'"{quoted}"')


def _close_all(idle: list[_Session]) -> None:
    with suppress(IndexError):  # Another thread may take the last.
        while True:
            idle.pop().db.close()
