"""Real servers on loopback."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import uvicorn

from tests.helpers import ROOT


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


@contextmanager
def serving(app):
    """Serve an ASGI app from a thread, and yield its `host:port`."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        # asyncio sets this only on its own listeners. Without it a reply waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def server_process(*arguments, cwd=ROOT):
    """Run a Python program that takes `--port`; yield it and its `host:port`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(
        command,
        cwd=cwd,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        # A test may pause it, and an orphaned group with a paused member gets SIGHUP.
        start_new_session=True,
    ) as process:
        try:
            assert any(b"running on" in line.lower() for line in process.stderr)
            yield process, f"127.0.0.1:{port}"
        finally:
            process.kill()


def notes_agent(folder, cwd=ROOT):
    return server_process(
        "-m", "examples.notes_agent", "--database", folder / "notes.sqlite", cwd=cwd
    )
