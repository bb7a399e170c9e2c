"""A few connections to PostgreSQL, and the OS threads that use them.

psycopg_pool would hide why it cannot connect, and back off past a lease. A connection
keeps no setting, lock or prepared statement between transactions, so any pooler will do.
"""

import os
import re
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any, TypeVar

from ._health import StoreHealth

_T = TypeVar("_T")

_IDLE_SECONDS = 1.0  # Behind a pooler, another worker may be waiting for its place.
_STATEMENT_SECONDS = 10.0
_CANCEL_SECONDS = 1
_TICK_SECONDS = 0.25
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "keepalives_count": 5,
    "tcp_user_timeout": 10_000,
}
_READ_ONLY = re.compile("read-only|writable")


class Pool:
    def __init__(
        self, psycopg: Any, options: dict[str, Any], size: int, health: StoreHealth
    ) -> None:
        self.psycopg, self.health = psycopg, health
        self.process = os.getpid()
        self._options = options
        self._threads = ThreadPoolExecutor(size, "agui-runs")
        self._idle: list[Connection] = []
        self._is_closed = False
        self._known_host: dict[str, Any] = {}
        """Of several, the one that last took a connection. Others may not answer at all."""

    def submit(self, job: Callable[["Connection"], _T]) -> Future[_T]:
        return self._threads.submit(self._run, job)

    def close(self) -> None:
        """Wait for nothing. A job that is under way closes its own connection."""
        self._is_closed = True
        self._threads.shutdown(wait=False)
        self._close_idle()

    def retire(self, connection: "Connection") -> None:
        """Close a connection, unless a job has it."""
        with suppress(ValueError):
            self._idle.remove(connection)
            connection.close()

    def _run(self, job: Callable[["Connection"], _T]) -> _T:
        connection = self._take_idle() or self._connect()
        try:
            result = job(connection)
        except self.psycopg.errors.LockNotAvailable:
            self._roll_back(connection)
            raise
        except BaseException:
            connection.close()
            self._close_idle()  # After a failover, the address leads to another server.
            raise
        self._give_back(connection)
        return result

    def _take_idle(self) -> "Connection | None":
        """Take the latest, so that those which the load does not need stay idle."""
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _roll_back(self, connection: "Connection") -> None:
        try:
            connection.execute("ROLLBACK")
        except self.psycopg.Error:
            connection.close()
        else:
            self._give_back(connection)

    def _give_back(self, connection: "Connection") -> None:
        self._idle.append(connection)
        if self._is_closed or monotonic() > connection.expires_at:
            self.retire(connection)

    def _connect(self) -> "Connection":
        """Find the server that takes writes. If none does, reads go on."""
        options = _DEFAULTS | self._options | {"autocommit": True}
        # A pooler may not keep prepared statements.
        options |= {"client_encoding": "utf8", "prepare_threshold": None}
        writable = {"target_session_attrs": "read-write"} | options | self._known_host
        with self.health.round_trip():
            try:
                db = self.psycopg.connect(**writable)
            except self.psycopg.OperationalError as error:
                self._known_host = {}
                if not _READ_ONLY.search(str(error)):
                    raise
            else:
                if "," in self._options.get("host", "") and "hostaddr" not in options:
                    self._known_host = {"host": db.info.host, "port": db.info.port}
                return Connection(self, db, inf)
            # It is soon given up, to look for a writable server again.
            expires_at = monotonic() + _IDLE_SECONDS
            return Connection(self, self.psycopg.connect(**options), expires_at)

    def _close_idle(self) -> None:
        for connection in self._idle.copy():
            self.retire(connection)


class Connection:
    """A thread of its own closes it when it is idle, and cuts it when it gets no answer."""

    def __init__(self, pool: Pool, db: Any, expires_at: float) -> None:
        self.expires_at = expires_at
        self.is_prepared = False
        self._pool, self._db = pool, db
        # A copy, since libpq may close its own at any time.
        self._socket = socket.fromfd(db.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self._asked_at, self._answered_at = inf, monotonic()
        self._is_closed, self._not_closing = threading.Event(), threading.Lock()
        threading.Thread(target=self._guard, name="agui-runs", daemon=True).start()

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Without values, it may be several statements."""
        with self._pool.health.round_trip():
            self._asked_at = asked_at = monotonic()
            try:
                cursor = self._db.execute(statement, values, binary=bool(values))
            except self._pool.psycopg.OperationalError:
                if monotonic() - asked_at < _STATEMENT_SECONDS:
                    raise
                silence = f"no answer in {_STATEMENT_SECONDS:g} seconds"
                raise self._pool.psycopg.OperationalError(silence) from None
            finally:
                self._asked_at, self._answered_at = inf, monotonic()
        return list(cursor.fetchall()) if cursor.rownumber is not None else []

    def close(self) -> None:
        with self._not_closing:
            self._is_closed.set()
            self._db.close()
            self._socket.close()

    def _guard(self) -> None:
        while not self._is_closed.wait(_TICK_SECONDS):
            if monotonic() > self._asked_at + _STATEMENT_SECONDS:
                self._cut()
            elif monotonic() > self._answered_at + _IDLE_SECONDS:
                self._pool.retire(self)

    def _cut(self) -> None:
        psycopg = self._pool.psycopg
        with self._not_closing:
            # A server that waits for a lock does not notice that its client has left.
            if psycopg.capabilities.has_cancel_safe():
                with suppress(psycopg.Error):
                    self._db.cancel_safe(timeout=_CANCEL_SECONDS)
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
