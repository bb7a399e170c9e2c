"""A real PostgreSQL on loopback, for the benchmarks and the tests."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import Any

# Debian keeps the server's programs off the PATH.
INITDB = max(glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))


class Postgres:
    def __init__(self, initdb: str, folder: str) -> None:
        self.folder, self._programs = Path(folder), Path(initdb).resolve().parent
        self._how: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            self._how["user"] = "nobody"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = str(probe.getsockname()[1])
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        options = "--username=postgres --auth=trust --no-sync --no-locale -E UTF8"
        subprocess.run([initdb, *options.split(), folder], check=True, **self._how)

    def start(self) -> None:
        address = "-h", "127.0.0.1", "-p", self._port
        command = [str(self._programs / "postgres"), "-D", ".", "-k", "", *address]
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, **self._how)
        while subprocess.call([self._programs / "pg_isready", "-q", *address]):
            if self.process.poll() is not None:
                raise RuntimeError((self.folder / "server.log").read_text())
            time.sleep(0.05)

    def crash(self) -> None:
        """Stop with no checkpoint, so that the next start must recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


@contextmanager
def postgres_server() -> Iterator[Postgres]:
    if not INITDB:
        raise SystemExit("this measure needs PostgreSQL's initdb")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(INITDB, folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()
