"""A worker process. It notes in the file `executed` when an agent begins and ends."""

import argparse
import asyncio
import logging
from pathlib import Path

import uvicorn

from generated.agui.runs import RedisStore, RunLimits, SQLiteStore, anonymous, runs_app
from generated.agui.server import RunWriter

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("lease", type=float)
parser.add_argument("redis", nargs="?")
parser.add_argument("--port", type=int)
options = parser.parse_args()


def note(line):
    with (options.folder / "executed").open("a") as file:
        print(line, file=file)


async def agent(request):
    """Count aloud, as far as the request says."""

    async def numbers():
        for number in range(request.forwarded_props["count"]):
            yield f"{number} "
            await asyncio.sleep(0.02)

    run = RunWriter(request)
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
    store = RedisStore(options.redis, prefix=str(options.folder))
else:
    store = SQLiteStore(options.folder / "runs.sqlite")
limits = RunLimits(lease_seconds=options.lease)
app = runs_app({"a": agent}, owner=anonymous, store=store, run_limits=limits)
uvicorn.run(app, port=options.port, access_log=False)
