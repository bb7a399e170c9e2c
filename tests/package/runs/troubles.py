"""What can befall a store's server, and a real PgBouncer to put before PostgreSQL."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.package.runs.conftest import free_port

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
OTHER_CLIENTS = """FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def execute(url, *statements):
    """Return the rows of the last statement, if it has any."""
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as admin:
        *_, last = map(admin.execute, statements)
        return last.description and last.fetchall()


@contextmanager
def frozen(*pids):
    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


@contextmanager
def frozen_postgres(server):
    """The server goes first, so that no connection is made that is not frozen."""
    with (
        psycopg.connect(server.url, autocommit=True) as admin,
        frozen(server.process.pid),
        frozen(*(pid for (pid,) in admin.execute(f"SELECT pid {OTHER_CLIENTS}"))),
    ):
        yield


@contextmanager
def stopped_postgres(server):
    server.crash()
    try:
        yield
    finally:
        server.start()


@contextmanager
def locked_table(url, name):
    with psycopg.connect(url) as admin:
        admin.execute(f"LOCK TABLE {name}")
        yield


@contextmanager
def locked_file(path):
    with closing(sqlite3.connect(path, 60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def read_only(url):
    """It holds for the connections that are made meanwhile, so the others are dropped."""
    setting = "default_transaction_read_only"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"ALTER ROLE CURRENT_USER SET {setting} = on")
        try:
            admin.execute(f"SELECT pg_terminate_backend(pid) {OTHER_CLIENTS}")
            yield
        finally:
            admin.execute(f"ALTER ROLE CURRENT_USER RESET {setting}")


@contextmanager
def pgbouncer(postgres_url, mode):
    """Yield the URL of a PgBouncer that has its default sizes and timeouts."""
    if not PGBOUNCER:
        pytest.skip("pgbouncer is not installed")
    server, port = psycopg.conninfo.conninfo_to_dict(postgres_url), free_port()
    settings = f"""[databases]
postgres = host=127.0.0.1 port={server["port"]} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
log_connections = 0
log_disconnections = 0
"""
    how = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "ini").write_text(settings)
        command = [PGBOUNCER, "ini"]
        with subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, **how
        ) as one:
            try:
                assert any(b"process up" in line for line in one.stderr)
                yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
            finally:
                one.kill()
