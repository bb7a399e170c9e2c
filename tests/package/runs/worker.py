"""A worker process. It notes in the file `executed` when an agent begins and ends."""

import argparse
import asyncio
import logging
import sys
from importlib import import_module
from pathlib import Path

import uvicorn

parser = argparse.ArgumentParser()
parser.add_argument("package", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("lease", type=float)
parser.add_argument("redis", nargs="?")
parser.add_argument("--port", type=int)
options = parser.parse_args()
sys.path.insert(0, str(options.package.parent))
runs = import_module(f"{options.package.name}.runs")
server = import_module(f"{options.package.name}.server")


def note(line):
    with (options.folder / "executed").open("a") as file:
        print(line, file=file)


async def agent(request):
    """Count aloud, as far as the request says."""

    async def numbers():
        for number in range(request.forwarded_props["count"]):
            yield f"{number} "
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


logging.basicConfig(filename=options.folder / "log")
if options.redis:
    store = runs.RedisStore(options.redis, prefix=str(options.folder))
else:
    store = runs.SQLiteStore(options.folder / "runs.sqlite")
limits = runs.RunLimits(lease_seconds=options.lease)
app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store, run_limits=limits)
uvicorn.run(app, port=options.port, access_log=False)
