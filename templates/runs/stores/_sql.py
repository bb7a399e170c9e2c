"""The tables and transactions of a store on SQL. `Store` explains each method."""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from types import CoroutineType
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ._shared_writes import Append
from ._store import (
    BATCHES_A_PAGE,
    BYTES_A_PAGE,
    WORKER_LOST,
    Batch,
    Batches,
    Checkpoint,
    Claim,
    Outage,
    Phase,
    Pieces,
    RunRecord,
    ThreadKey,
    ThreadRecord,
    packed_among,
    run_ids,
)
from ._watching import WatchedStore

_T = TypeVar("_T")
_P = ParamSpec("_P")

_OF_THREAD = "thread TEXT REFERENCES threads ON DELETE CASCADE"
TABLES = (
    """CREATE TABLE threads (
        key TEXT PRIMARY KEY, owner TEXT, agent TEXT, label BLOB, name BLOB,
        is_archived INTEGER, created_at REAL, updated_at REAL, latest_run INTEGER)""",
    f"""CREATE TABLE runs (
        {_OF_THREAD}, number INTEGER, key TEXT, token TEXT, length INTEGER,
        phase INTEGER, is_stopping INTEGER, held_until REAL,
        PRIMARY KEY (thread, number), UNIQUE (thread, key))""",
    f"""CREATE TABLE IF NOT EXISTS batches (
        {_OF_THREAD}, run INTEGER, last INTEGER, lines BLOB,
        PRIMARY KEY (thread, run, last))""",
    f"""CREATE TABLE IF NOT EXISTS checkpoints (
        {_OF_THREAD} PRIMARY KEY, run INTEGER, after INTEGER, data BLOB)""",
    f"""CREATE TABLE pieces (
        {_OF_THREAD}, digest TEXT, data BLOB, PRIMARY KEY (thread, digest))""",
    "CREATE INDEX of_owner ON threads (owner, is_archived, updated_at, key)",
    "CREATE INDEX of_agent ON threads (owner, agent, is_archived, updated_at, key)",
    "CREATE INDEX by_age ON threads (updated_at)",
)
_RUN = "number, token, length, phase, is_stopping, held_until - clock()"
_THREADS = f"""
    SELECT owner, threads.key, label, name, is_archived, created_at, updated_at, {_RUN}
    FROM threads JOIN runs ON thread = threads.key AND number = latest_run"""
_THIS_RUN = "thread = ? AND number = ? AND token = ?"
_PAGE = f"""
    WITH next AS (
        SELECT thread, run, last, length(lines) AS size FROM batches JOIN runs USING (thread)
        WHERE {_THIS_RUN} AND run = number AND last > ? AND last <= ?
        ORDER BY last LIMIT {BATCHES_A_PAGE}),
    placed AS (SELECT *, sum(size) OVER (ORDER BY last) - size AS ahead FROM next)
    SELECT last, (SELECT lines FROM batches b
        WHERE b.thread = p.thread AND b.run = p.run AND b.last = p.last)
    FROM placed p WHERE ahead < {BYTES_A_PAGE} ORDER BY last"""
# No statement is long, so that a large call is not taken for a silent store.
_ROWS_A_STATEMENT = 300
_BYTES_A_STATEMENT = 1024 * 1024
_RUNS_A_STATEMENT = 20
_READER_PAUSE_SECONDS = 0.02  # How soon an event from another worker is seen.


class Session(Protocol):
    def __call__(self, statement: str, *values: object) -> list[Any]:
        """Execute SQLite's SQL, with `FOR UPDATE` and `clock()`, and return the rows."""
        ...


def _step(*, writes: bool, erases: bool = False) -> Callable[
    [Callable[Concatenate[Any, Session, _P], _T]],
    Callable[Concatenate["SqlStore", _P], "CoroutineType[Any, Any, _T]"],
]:
    """Make an async method of one that blocks, and that takes a session."""

    def decorate(body: Any) -> Any:
        async def method(store: "SqlStore", *arguments: object) -> Any:
            result = await store.execute(lambda db: body(store, db, *arguments), writes)
            if erases:
                await store.scrub()
            return result

        return method

    return decorate


class SqlStore(WatchedStore):
    @abstractmethod
    async def execute(self, step: Callable[[Session], _T], writes: bool) -> _T:
        """Run a step off the event loop: in a transaction, if it writes."""

    async def scrub(self) -> None:
        """Remove the traces of what was deleted, if that is up to us."""

    @_step(writes=False)
    def thread(self, db: Session, key: ThreadKey) -> ThreadRecord | None:
        return next(iter(_threads(db, "threads.key = ?", key.thread)), None)

    @_step(writes=False)
    def threads(
        self,
        db: Session,
        owner: str,
        agent: str | None,
        is_archived: bool,
        before: tuple[float, str],
        limit: int,
    ) -> list[ThreadRecord]:
        whose = "owner = ? AND agent = ?" if agent else "owner = ?"
        query = f"""{whose} AND is_archived = ? AND (updated_at, threads.key) < (?, ?)
            ORDER BY updated_at DESC, threads.key DESC LIMIT ?"""
        ids = (owner, agent) if agent else (owner,)
        return _threads(db, query, *ids, int(is_archived), *before, limit)

    @_step(writes=False)
    def idle_threads(
        self, db: Session, seconds: float, limit: int
    ) -> list[ThreadRecord]:
        query = "updated_at < (SELECT clock() - ?) ORDER BY updated_at LIMIT ?"
        return _threads(db, query, seconds, limit)

    @_step(writes=True)
    def describe(
        self, db: Session, key: ThreadKey, name: bytes | None, is_archived: bool | None
    ) -> None:
        query = """UPDATE threads SET name = coalesce(?, name),
            is_archived = coalesce(?, is_archived) WHERE key = ?"""
        db(query, name, None if is_archived is None else int(is_archived), key.thread)

    @_step(writes=True, erases=True)
    def delete(self, db: Session, key: ThreadKey, run: RunRecord) -> bool:
        if _lock_thread(db, key) not in (None, run.token):
            return False
        for number in range(_RUNS_A_STATEMENT, run.number, _RUNS_A_STATEMENT):
            query = "DELETE FROM batches WHERE thread = ? AND run > ? AND run <= ?"
            db(query, key.thread, number - _RUNS_A_STATEMENT, number)
        db("DELETE FROM threads WHERE key = ?", key.thread)
        return True

    @_step(writes=False)
    def checkpoint(self, db: Session, key: ThreadKey) -> Checkpoint | None:
        rows = db(
            "SELECT run, after, data FROM checkpoints WHERE thread = ?", key.thread
        )
        return Checkpoint(*rows[0]) if rows else None

    @_step(writes=False)
    def pieces(self, db: Session, key: ThreadKey, digests: Sequence[str]) -> Pieces:
        return dict(_on_pieces(db, "SELECT digest, data", key, digests))

    @_step(writes=False)
    def piece_sizes(
        self, db: Session, key: ThreadKey, digests: Sequence[str]
    ) -> Mapping[str, int]:
        return dict(_on_pieces(db, "SELECT digest, length(data)", key, digests))

    @_step(writes=False)
    def packed_events(self, db: Session, key: ThreadKey) -> list[bytes]:
        query = """SELECT lines FROM batches
            WHERE thread = ? AND (substr(lines, 1, 1) = ? OR instr(lines, ?) > 0)"""
        return packed_among(lines for (lines,) in db(query, key.thread, b"#", b"\n#"))

    @_step(writes=False)
    def find_run(
        self, db: Session, key: ThreadKey, wanted: str | int
    ) -> RunRecord | None:
        column = "key" if isinstance(wanted, str) else "number"
        return _run(db, f"thread = ? AND {column} = ?", key.thread, wanted)

    @_step(writes=False)
    def read(
        self, db: Session, key: ThreadKey, run: RunRecord, after: int
    ) -> tuple[RunRecord, Batches] | None:
        if not (current := _run(db, _THIS_RUN, *run_ids(key, run))):
            return None
        has_more = after < current.length
        batches = (
            db(_PAGE, *run_ids(key, run), after, current.length) if has_more else []
        )
        return current, batches

    async def wait(self, key: ThreadKey, run: RunRecord, seconds: float, /) -> None:
        await self.watch(key, run, asyncio.Event(), seconds, _READER_PAUSE_SECONDS)

    async def claim(self, claim: Claim, /) -> bool:
        def step(db: Session) -> bool:
            is_claimed = _claim(db, claim)
            if is_given_up.is_set():  # Nobody would execute the run, so roll back.
                raise Outage("the claim was given up")
            return is_claimed

        is_given_up = threading.Event()
        try:
            return await self.execute(step, True)
        finally:
            is_given_up.set()

    @_step(writes=True, erases=True)
    def withdraw(
        self, db: Session, claim: Claim, checkpoint: Checkpoint | None
    ) -> None:
        key, previous = claim.key, claim.previous
        _lock_thread(db, key)
        if not (run := _lock_run(db, key, claim.run)) or run.is_free:
            return
        if previous is None:
            db("DELETE FROM threads WHERE key = ?", key.thread)
            return
        db(f"DELETE FROM runs WHERE {_THIS_RUN}", *run_ids(key, run))
        db("DELETE FROM checkpoints WHERE thread = ?", key.thread)
        _keep(db, key, checkpoint, {})
        _on_pieces(db, "DELETE", key, claim.added)
        query = """UPDATE threads SET label = ?, name = ?, latest_run = ?, updated_at = ?
            WHERE key = ?"""
        before = previous.label, previous.name, previous.run.number, previous.updated_at
        db(query, *before, key.thread)

    @_step(writes=True)
    def append_all(
        self, db: Session, appends: Sequence[Append]
    ) -> list[RunRecord | None]:
        results: list[RunRecord | None] = []
        for key, run, batch in appends:
            current = _lock_run(db, key, run)
            if current and not current.is_free and current.length == batch.after:
                current = _append(db, key, current, batch)
            results.append(current)
        return results

    async def append_alone(
        self, key: ThreadKey, run: RunRecord, batch: Batch, /
    ) -> RunRecord | None:
        return (await self.append_all([(key, run, batch)]))[0]

    @_step(writes=True)
    def request_stop(self, db: Session, key: ThreadKey, run: RunRecord) -> None:
        db(f"UPDATE runs SET is_stopping = 1 WHERE {_THIS_RUN}", *run_ids(key, run))

    @_step(writes=True)
    def end_lapsed(self, db: Session, key: ThreadKey, run: RunRecord) -> None:
        current = _lock_run(db, key, run)
        if current and not current.is_free and current.lease_left <= 0:
            events = [WORKER_LOST] if current.phase == Phase.RUNNING else []
            ending = Batch(current.length, events, Phase.LOST, 0, None, {})
            _append(db, key, current, ending)

    @_step(writes=True)
    def forget_runs(self, db: Session, key: ThreadKey, seconds: float) -> bool:
        query = """SELECT max(number) FROM runs JOIN threads ON thread = threads.key
            WHERE thread = ? AND number < latest_run AND held_until < clock() - ?"""
        values = key.thread, db(query, key.thread, seconds)[0][0] or 0
        old = "FROM batches WHERE thread = ? AND run <= ?"
        if found := db(f"SELECT 1 {old} LIMIT 1", *values):
            db(f"DELETE {old}", *values)
        return bool(found)

    @_step(writes=True, erases=True)
    def keep_only_pieces(
        self, db: Session, key: ThreadKey, run: RunRecord, digests: set[str]
    ) -> None:
        if (current := _lock_run(db, key, run)) and not current.is_free:
            rows = db("SELECT digest FROM pieces WHERE thread = ?", key.thread)
            _on_pieces(
                db, "DELETE", key, [one for (one,) in rows if one not in digests]
            )


def _run(db: Session, condition: str, *values: object) -> RunRecord | None:
    rows = db(f"SELECT {_RUN} FROM runs WHERE {condition}", *values)
    return _run_from(*rows[0]) if rows else None


def _run_from(
    number: int, token: str, length: int, phase: int, is_stopping: int, left: float
) -> RunRecord:
    return RunRecord(number, token, length, Phase(phase), bool(is_stopping), left)


def _threads(db: Session, condition: str, *values: object) -> list[ThreadRecord]:
    return [_thread(*row) for row in db(f"{_THREADS} WHERE {condition}", *values)]


def _thread(owner: str, key: str, *fields: Any) -> ThreadRecord:
    label, name, archived, created_at, updated_at, *run = fields
    ids, latest = ThreadKey(owner, key), _run_from(*run)
    return ThreadRecord(
        ids, label, name, bool(archived), created_at, updated_at, latest
    )


def _lock_thread(db: Session, key: ThreadKey) -> str | None:
    """Return the token of the latest run, "" before the first, or None for no thread."""
    rows = db("SELECT latest_run FROM threads WHERE key = ? FOR UPDATE", key.thread)
    if not rows:
        return None
    run = _run(db, "thread = ? AND number = ?", key.thread, rows[0][0])
    return run.token if run else ""


def _lock_run(db: Session, key: ThreadKey, run: RunRecord) -> RunRecord | None:
    return _run(db, f"{_THIS_RUN} FOR UPDATE", *run_ids(key, run))


def _on_pieces(
    db: Session, action: str, key: ThreadKey, digests: Sequence[str]
) -> list[Any]:
    rows: list[Any] = []
    for start in range(0, len(digests), _ROWS_A_STATEMENT):
        some = digests[start : start + _ROWS_A_STATEMENT]
        marks = ", ".join("?" * len(some))
        query = f"{action} FROM pieces WHERE thread = ? AND digest IN ({marks})"
        rows += db(query, key.thread, *some)
    return rows


def _claim(db: Session, claim: Claim) -> bool:
    key, run, previous = claim.key, claim.run, claim.previous
    if previous is None:
        query = """INSERT INTO threads VALUES (?, ?, ?, NULL, NULL, 0, clock(), 0, 0)
            ON CONFLICT DO NOTHING"""
        db(query, key.thread, key.owner, claim.agent)
    if (latest := _lock_thread(db, key)) != (previous.run.token if previous else ""):
        return latest == run.token
    query = """UPDATE threads SET label = ?, name = coalesce(name, ?), latest_run = ?,
        updated_at = clock() WHERE key = ?"""
    db(query, claim.label, claim.name, run.number, key.thread)
    query = "INSERT INTO runs VALUES (?, ?, ?, ?, 0, 0, 0, clock() + ?)"
    db(query, key.thread, run.number, claim.run_key, run.token, run.lease_left)
    _keep(db, key, Checkpoint(run.number, 0, claim.checkpoint), claim.pieces)
    return True


def _append(db: Session, key: ThreadKey, run: RunRecord, batch: Batch) -> RunRecord:
    length, phase = run.length + len(batch.events), max(run.phase, batch.phase)
    if batch.events:
        query = "INSERT INTO batches VALUES (?, ?, ?, ?)"
        db(query, key.thread, run.number, length, b"\n".join(batch.events))
    checkpoint = batch.checkpoint and Checkpoint(run.number, length, batch.checkpoint)
    _keep(db, key, checkpoint or None, batch.pieces)
    query = f"UPDATE runs SET length = ?, phase = ?, held_until = clock() + ? WHERE {_THIS_RUN}"
    db(query, length, int(phase), batch.lease_seconds, *run_ids(key, run))
    if phase >= Phase.FREE:
        db("UPDATE threads SET updated_at = clock() WHERE key = ?", key.thread)
    return run._replace(length=length, phase=phase, lease_left=batch.lease_seconds)


def _keep(
    db: Session, key: ThreadKey, checkpoint: Checkpoint | None, pieces: Pieces
) -> None:
    for rows in _in_portions(key, pieces):
        marks = ", ".join(["(?, ?, ?)"] * len(rows))
        db(f"INSERT INTO pieces VALUES {marks} ON CONFLICT DO NOTHING", *chain(*rows))
    if checkpoint:
        query = """INSERT INTO checkpoints VALUES (?, ?, ?, ?) ON CONFLICT (thread) DO
            UPDATE SET run = excluded.run, after = excluded.after, data = excluded.data"""
        db(query, key.thread, *checkpoint)


def _in_portions(
    key: ThreadKey, pieces: Pieces
) -> Iterator[list[tuple[str, str, bytes]]]:
    """Yield the rows of pieces, as many at a time as one statement takes."""
    rows: list[tuple[str, str, bytes]] = []
    size = 0
    for digest, data in pieces.items():
        rows.append((key.thread, digest, data))
        size += len(data)
        if len(rows) == _ROWS_A_STATEMENT or size >= _BYTES_A_STATEMENT:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows
