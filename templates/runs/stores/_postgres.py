"""A store for many hosts: PostgreSQL, through psycopg 3. `Store` explains each method.

Readers poll. NOTIFY would make all workers commit one at a time, and behind a pooler
LISTEN would stay on a connection that goes on to serve other applications.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, TypeVar

from ..._extras import naming_extra
from ._postgres_pool import Connection, Pool
from ._shared_writes import Append
from ._sql import TABLES, Session, SqlStore
from ._store import FORMAT_VERSION, Outage, Phase, RunRecord, StoreError, newer_format

_T = TypeVar("_T")

# A worker that freezes must not keep its locks. A pipeline would defeat that timeout.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SET LOCAL lock_timeout = '200ms'"""
_TRIES_FOR_A_LOCK = 10  # Each is short, so that other calls get the connection between.
_DIALECT = {
    "instr(lines, ?)": "position(? IN lines)",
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
    SELECT place, length, phase, is_stopping FROM moved"""
_CHANGED = """
    SELECT place - 1 FROM jsonb_array_elements(?::jsonb) WITH ORDINALITY AS asked(run, place)
    WHERE run IS DISTINCT FROM (
        SELECT jsonb_build_array(thread, number, token, length, phase, is_stopping)
        FROM runs WHERE thread = run->>0 AND number = (run->>1)::bigint)"""


class PostgresStore(SqlStore):
    """Keeps threads in a schema of their own, which is made on first use.

    `connections` is the most that one worker opens. It closes those that are idle.
    """

    def __init__(self, url: str, *, schema: str = "agui", connections: int = 5) -> None:
        super().__init__("PostgreSQL")
        with naming_extra("postgres", '"psycopg[binary]"'):
            self._psycopg: Any = import_module("psycopg")
        if not 0 < len(schema.encode()) < 64 or "\0" in schema:
            raise ValueError(f"schema must be a name of 1 to 63 bytes; got {schema!r}")
        if type(connections) is not int or connections < 1:
            raise ValueError(f"connections must be 1 or more; got {connections!r}")
        try:
            options = self._psycopg.conninfo.conninfo_to_dict(url)
        except self._psycopg.Error:  # Its message may hold the password.
            raise ValueError("url must be like postgresql://user@host/name") from None
        self._schema = schema
        self._new_pool = partial(Pool, self._psycopg, options, connections, self.health)
        self._pool = self._new_pool()

    async def execute(self, step: Callable[[Session], _T], writes: bool) -> _T:
        try:
            for _ in range(_TRIES_FOR_A_LOCK - 1):
                with suppress(self._psycopg.errors.LockNotAvailable):
                    return await self._submit(step, writes)
            return await self._submit(step, writes)
        except self._psycopg.Error as error:
            if error.sqlstate:
                may_pass = error.sqlstate.startswith(_PASSING_STATES)
            else:
                is_lost = isinstance(error, self._psycopg.OperationalError)
                may_pass = is_lost and not _REFUSAL.search(str(error))
            kind = Outage if may_pass else StoreError
            raise kind(f"PostgreSQL failed: {error}") from error

    async def append_together(
        self, appends: Sequence[Append], /
    ) -> list[RunRecord | None]:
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
        values = json.dumps(asked), len(asked)
        results: list[RunRecord | None] = [None] * len(asked)
        rows = await self.execute(lambda db: db(_APPEND, *values), False)
        for place, length, phase, is_stopping in rows:
            _, run, batch = appends[int(place)]
            state = length, Phase(phase), bool(is_stopping), batch.lease_seconds
            results[place] = RunRecord(run.number, run.token, *state)
        return results

    async def find_changed(self, expected: str, /) -> list[int]:
        rows = await self.execute(lambda db: db(_CHANGED, expected), False)
        return [place for (place,) in rows]

    async def aclose(self) -> None:
        self._own_pool().close()
        self._pool = self._new_pool()

    def _own_pool(self) -> Pool:
        if self._pool.process != os.getpid():  # It is the parent's, from before a fork.
            self.health.forget()
            self._pool = self._new_pool()
        return self._pool

    async def _submit(self, step: Callable[[Session], _T], writes: bool) -> _T:
        def job(connection: Connection) -> _T:
            def db(statement: str, *values: object) -> list[Any]:
                return connection.execute(_native(statement, self._schema), values)

            if not connection.is_prepared:
                self._prepare(db)
                connection.is_prepared = True
            return _transact(db, step) if writes else step(db)

        return await asyncio.wrap_future(self._own_pool().submit(job))

    def _prepare(self, db: Session) -> None:
        """Check the format. It takes no lock and writes nothing, once the tables exist."""
        if "agui_format" not in self._found(db):
            _transact(db, self._create)
        [(version,)] = db("SELECT max(version) FROM agui_format")
        if version != FORMAT_VERSION:
            raise newer_format(f"PostgreSQL's schema {self._schema}", version)

    def _create(self, db: Session) -> None:
        """Create the tables, which one worker wins."""
        db("SELECT pg_advisory_xact_lock(hashtext('agui'), hashtext(?))", self._schema)
        if not (found := self._found(db)):
            db("CREATE SCHEMA {schema}")
        if "agui_format" not in found:
            for statement in *TABLES, "CREATE TABLE agui_format (version INTEGER)":
                db(statement)
            db("INSERT INTO agui_format VALUES (?)", FORMAT_VERSION)

    def _found(self, db: Session) -> list[str | None]:
        """Return nothing if there is no schema, else its table `agui_format` or None."""
        query = """SELECT relname FROM pg_namespace LEFT JOIN pg_class
            ON relnamespace = pg_namespace.oid AND relname = ? WHERE nspname = ?"""
        return [name for (name,) in db(query, "agui_format", self._schema)]


def _transact(db: Session, step: Callable[[Session], _T]) -> _T:
    db(_BEGIN)
    result = step(db)
    db("COMMIT")
    return result


@lru_cache(256)
def _native(statement: str, schema: str) -> str:
    """Name the schema at each table, as a pooler would not keep a search path."""
    for word, native in _DIALECT.items():
        statement = statement.replace(word, native)
    quoted = schema.replace('"', '""').replace("%", "%%")
    return _TABLE.sub("{schema}.", statement).format(schema=f'"{quoted}"')
