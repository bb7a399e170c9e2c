"""How writes scale with workers, and what runs cost that only wait.

The backend plays no part in either, so only the first is measured.
"""

import asyncio
import json
import resource
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from typing import Any
from uuid import uuid4

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from .postgres import postgres_server
from .report import BACKENDS, Packages, Row, feature, folder_of
from .runs import redis_server

_WORKERS = {1: "one worker", 6: "six workers"}
_WRITING_SECONDS = 5
_DELTA = b'{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"word "}'
_WAITING_RUNS = 1000
_STARTED_AT_ONCE = 50
_WAITING_SECONDS = 15  # Each client gets one keep-alive in that time.


async def _append_for_a_while(package: Any, url: str, start_at: float) -> int:
    api = feature(package, "runs.stores._store")
    store = feature(package, "runs").PostgresStore(url)
    key = api.ThreadKey("owner", uuid4().hex)
    run = api.RunRecord(1, uuid4().hex, lease_left=60)
    await store.claim(api.Claim(key, None, run, "run", "agent", b"{}", None, b"{}", {}))
    await asyncio.sleep(start_at - time.time())
    while time.time() < start_at + _WRITING_SECONDS:
        batch = api.Batch(run.length, [_DELTA], run.phase, 60, None, {})
        run = await store.append(key, run, batch)
    await store.aclose()
    return int(run.length)


def _write(name: str, url: str, start_at: float) -> int:
    return asyncio.run(_append_for_a_while(import_module(name), url, start_at))


def writing(packages: Packages) -> Iterator[Row]:
    """Each worker is a process, with one run that writes an event at a time."""
    with postgres_server() as postgres:
        for workers, label in _WORKERS.items():
            job = packages[BACKENDS[0]].__name__, postgres.url, time.time() + 3
            with ProcessPoolExecutor(workers, get_context("fork")) as pool:
                jobs = [pool.submit(_write, *job) for _ in range(workers)]
                rate = sum(one.result() for one in jobs) / _WRITING_SECONDS
            yield [f"Writes to one Postgres, {label}", "", f"{rate:,.0f}/s", "", ""]


def _serve(listener: socket.socket, package: Any, store: Callable[[], Any]) -> None:
    async def agent(request: Any) -> AsyncIterator[Any]:
        yield package.RunStartedEvent(thread_id=request.thread_id, run_id="r")
        await asyncio.Event().wait()

    async def cpu_seconds(request: object) -> JSONResponse:
        return JSONResponse(time.process_time())

    runs = feature(package, "runs")
    stored = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store())
    app = Starlette(routes=[Route("/cpu", cpu_seconds), Mount("", stored)])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def _start_run(port: int, thread: int) -> asyncio.StreamWriter:
    body = json.dumps({"threadId": str(thread), "runId": "r", "messages": []})
    head = f"POST /agent/a/run HTTP/1.1\r\nhost: bench\r\ncontent-length: {len(body)}"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"{head}\r\n\r\n{body}".encode())
    await asyncio.wait_for(reader.readuntil(b"RUN_STARTED"), 60)
    return writer


async def _share_of_a_core(port: int) -> float:
    clients: list[asyncio.StreamWriter] = []
    for first in range(0, _WAITING_RUNS, _STARTED_AT_ONCE):
        starts = (_start_run(port, first + n) for n in range(_STARTED_AT_ONCE))
        clients += await asyncio.gather(*starts)
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}") as http:
        before = (await http.get("/cpu")).json()
        await asyncio.sleep(_WAITING_SECONDS)
        spent = (await http.get("/cpu")).json() - before
        listed = await http.get("/threads", params={"limit": _WAITING_RUNS})
    if sum(thread["running"] for thread in listed.json()["threads"]) < _WAITING_RUNS:
        raise SystemExit("some runs did not go on waiting")
    for client in clients:
        client.close()
    return float(spent / _WAITING_SECONDS)


def waiting(packages: Packages) -> Iterator[Row]:
    """One uvicorn worker, whose runs have begun and each have a client."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * _WAITING_RUNS, most_files))
    package = packages[BACKENDS[0]]
    runs = feature(package, "runs")
    with redis_server() as redis_url, postgres_server() as postgres:
        stores = {
            "SQLite": partial(runs.SQLiteStore, folder_of(packages) / "waiting.sqlite"),
            "Redis": partial(runs.RedisStore, redis_url),
            "Postgres": partial(runs.PostgresStore, postgres.url),
        }
        for name, store in stores.items():
            with socket.create_server(("127.0.0.1", 0)) as listener:
                server = get_context("fork").Process(
                    target=_serve, args=(listener, package, store)
                )
                server.start()
                try:
                    share = asyncio.run(_share_of_a_core(listener.getsockname()[1]))
                finally:
                    server.kill()
            label = f"{_WAITING_RUNS:,} runs that wait, {name}"
            yield [label, "", f"{share:.1%} of a core", "", ""]
