"""A worker process. It notes in `executed` what its agent does, and in `ended` how runs end."""

import argparse
import asyncio
import hashlib
import logging
import signal
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.routing import Mount

parser = argparse.ArgumentParser()
parser.add_argument("package", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("lease", type=float)
parser.add_argument("url", help="of the store, or empty for SQLite")
parser.add_argument("--shutdown-timeout", type=float, default=0.2)
parser.add_argument("--silence", type=float, default=3, help="that a store may keep")
parser.add_argument("--mounted", action="store_true", help="with no aclose()")
parser.add_argument("--hypercorn", action="store_true")
parser.add_argument("--port", type=int)
options = parser.parse_args()
sys.path.insert(0, str(options.package.parent))
runs = import_module(f"{options.package.name}.runs")
server = import_module(f"{options.package.name}.server")


def note(line, name="executed"):
    with (options.folder / name).open("a") as file:
        print(line, file=file)


async def agent(request):
    """Count aloud, as far as the request says."""

    async def numbers():
        for number in range(request.forwarded_props["count"]):
            yield f"{number} ".ljust(request.forwarded_props.get("width", 0))
            if number == request.forwarded_props.get("blocksAt"):
                note("blocks")
                time.sleep(2 * options.lease)  # noqa: ASYNC251
            if number == request.forwarded_props.get("waitsAt"):
                note("waits")
                while not (options.folder / "go").exists():
                    await asyncio.sleep(0.02)
            await asyncio.sleep(0.02)

    run = server.RunWriter(request)
    note(f"begin {request.run_id}")
    try:
        yield run.start()
        async for event in run.stream_text(numbers()):
            yield event
        yield run.finish()
    finally:
        note(f"end {request.run_id}")


def on_run_end(run):
    time.sleep(0.05)  # The process must wait for it.
    note(f"{run.run_id} {run.error_code or run.outcome}", "ended")


logging.basicConfig(filename=options.folder / "log")
name = hashlib.sha256(bytes(options.folder)).hexdigest()[:16]
if options.url.startswith("redis"):
    store = runs.RedisStore(options.url, prefix=name)
elif options.url:
    store = runs.PostgresStore(options.url, schema=f"s{name}")
else:
    store = runs.SQLiteStore(options.folder / "runs.sqlite")
store.health.silence_seconds = options.silence
app = runs.runs_app(
    {"a": agent},
    owner=runs.anonymous,
    store=store,
    run_limits=runs.RunLimits(lease_seconds=options.lease),
    shutdown_timeout=options.shutdown_timeout,
    on_run_end=on_run_end,
)
if options.mounted:
    # This middleware writes the response from a task of its own.
    passing = Middleware(BaseHTTPMiddleware, lambda request, inner: inner(request))
    app = Starlette(routes=[Mount("", app)], middleware=[passing])
if options.hypercorn:
    from hypercorn import Config
    from hypercorn.asyncio import serve

    config = Config()
    config.bind, config.graceful_timeout = f"127.0.0.1:{options.port}", 0.2
    # As in a worker of its command, the app hears no signal: the loop is only told.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    trigger = partial(asyncio.to_thread, signal.sigwait, [signal.SIGTERM])
    asyncio.run(serve(app, config, shutdown_trigger=trigger))
else:
    uvicorn.run(app, port=options.port, access_log=False)
