"""Stored runs beside plain `agent_app`, on a real server in a process of its own."""

import asyncio
import importlib
import json
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from uuid import uuid4

import uvicorn
from starlette.applications import Starlette

from .postgres import postgres_server
from .report import BACKENDS, Packages, Row, folder_of

_RUNS = 50
_DELTAS = 400
_PACED_DELTAS = 100
_PACE_SECONDS = 0.02  # 50 tokens a second.
_ROUNDS = 3
_CROWDS = {1: "one run", _RUNS: f"{_RUNS} runs"}
_STORES = ("SQLite", "Redis", "Postgres")
_SENT_AT = re.compile(rb'"delta":"([0-9.]+)"')


def _serve(
    listener: socket.socket,
    folder: Path,
    package: str,
    redis_url: str,
    postgres_url: str,
) -> None:
    agui, server, runs = map(
        importlib.import_module, (package, f"{package}.server", f"{package}.runs")
    )

    async def agent(request: Any) -> AsyncIterator[Any]:
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        yield agui.TextMessageStartEvent(message_id="m")
        for _ in range(request.forwarded_props["deltas"]):
            await asyncio.sleep(request.forwarded_props["pause"])  # As for a model.
            yield agui.TextMessageContentEvent(
                message_id="m", delta=f"{time.time():.6f}"
            )
        yield agui.TextMessageEndEvent(message_id="m")
        yield agui.RunFinishedEvent(**ids)

    app = Starlette()
    app.mount("/plain", server.agent_app(agent))
    stores = (
        runs.SQLiteStore(folder / f"{package}.sqlite"),
        runs.RedisStore(redis_url),
        runs.PostgresStore(postgres_url),
    )
    for name, store in zip(_STORES, stores, strict=True):
        app.mount(
            f"/{name}", runs.runs_app({"a": agent}, owner=runs.anonymous, store=store)
        )
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextmanager
def redis_server() -> Iterator[str]:
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if not program:
        raise SystemExit("this measure needs valkey-server or redis-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        program,
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--appendonly",
        "yes",
        "--auto-aof-rewrite-percentage",
        "0",
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process,
    ):
        try:
            next(line for line in process.stdout or () if b"Ready to accept" in line)
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


async def _run(port: int, path: str, deltas: int, pause: float) -> list[float]:
    """Return each delta's delay. A bare socket keeps the client out of the figures."""
    body = {
        "threadId": uuid4().hex,
        "runId": "r",
        "messages": [],
        "forwardedProps": {"deltas": deltas, "pause": pause},
    }
    content = json.dumps(body).encode()
    head = f"POST /{path}/agent/a/run HTTP/1.1\r\nhost: bench\r\nconnection: close\r\ncontent-length: {len(content)}\r\n\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(head.encode() + content)
    delays: list[float] = []
    received = bytearray()
    while chunk := await reader.read(1 << 20):
        received += chunk
        if pause:
            delays += (time.time() - float(sent) for sent in _SENT_AT.findall(chunk))
    writer.close()
    if received.count(b'"delta"') != deltas or b"RUN_FINISHED" not in received:
        raise SystemExit(f"the run did not finish: {bytes(received[-200:])!r}")
    return delays


async def _median_delay(port: int, path: str, count: int) -> float:
    async def paced(number: int) -> list[float]:
        await asyncio.sleep(_PACE_SECONDS * number / count)  # Users are not in step.
        return await _run(port, path, _PACED_DELTAS, _PACE_SECONDS)

    delays = await asyncio.gather(*map(paced, range(count)))
    return statistics.median(chain(*delays))


async def _measure(port: int) -> tuple[dict[str, float], dict[tuple[str, int], float]]:
    """Return, by path, the seconds for all the runs at once, and the median delays."""
    paths = "plain", *_STORES
    seconds = dict.fromkeys(paths, float("inf"))
    for _ in range(_ROUNDS):
        for path in paths:
            start = time.perf_counter()
            await asyncio.gather(*(_run(port, path, _DELTAS, 0) for _ in range(_RUNS)))
            seconds[path] = min(seconds[path], time.perf_counter() - start)
    delays = {(p, n): await _median_delay(port, p, n) for p in paths for n in _CROWDS}
    return seconds, delays


def storing(packages: Packages) -> Iterator[Row]:
    seconds, delays = {}, {}
    with redis_server() as redis_url, postgres_server() as postgres:
        for backend, package in packages.items():
            with socket.create_server(("127.0.0.1", 0)) as listener:
                where = folder_of(packages), package.__name__, redis_url, postgres.url
                server = get_context("fork").Process(
                    target=_serve, args=(listener, *where)
                )
                server.start()
                try:
                    seconds[backend], delays[backend] = asyncio.run(
                        _measure(listener.getsockname()[1])
                    )
                finally:
                    server.kill()
    rate = f"{_RUNS * _DELTAS / seconds[BACKENDS[0]]['plain']:,.0f} events/s"
    for store in _STORES:
        ratios = (seconds[b]["plain"] / seconds[b][store] for b in BACKENDS)
        yield [f"{_RUNS} runs at once, {store}", rate, *(f"{r:.2f}x" for r in ratios)]
        for count, crowd in _CROWDS.items():
            added = (
                delays[b][store, count] - delays[b]["plain", count] for b in BACKENDS
            )
            yield [
                f"Delay of an event, {crowd}, {store}",
                f"{delays[BACKENDS[0]]['plain', count] * 1000:.2f} ms",
                *(f"{a * 1000:+.2f} ms" for a in added),
            ]
