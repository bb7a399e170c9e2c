"""Copies the first release's threads into the notes agent's store, and keeps the old file."""

import argparse
import asyncio
import json
import sqlite3
from collections.abc import AsyncIterator
from contextlib import aclosing, closing
from pathlib import Path

import httpx

from generated import agui
from generated.agui.runs import SQLiteStore, anonymous, runs_app
from generated.agui.server import RunWriter


async def restate(request: agui.RunAgentInput) -> AsyncIterator[agui.Event]:
    """A request's messages and state become the thread's. Only its questions are left."""
    run = RunWriter(request)
    yield run.start()
    for interrupt in request.forwarded_props["interrupts"]:
        run.ask_approval(interrupt["message"], interrupt["toolCallId"])
    yield run.finish()


def request_for(thread_id: str, events: bytes, interrupts: bytes) -> bytes:
    thread = agui.Reducer()
    for event in json.loads(events):
        thread.apply(agui.decode_event(event))
    request = agui.RunAgentInput(
        thread_id=thread_id,
        run_id="imported",  # A run is executed once, so importing again changes nothing.
        messages=thread.messages,
        state=thread.state,
        forwarded_props={"interrupts": json.loads(interrupts)},
    )
    return agui.encode(request)


async def copy_threads(old: Path, new: str) -> None:
    with closing(sqlite3.connect(f"{old.resolve().as_uri()}?mode=ro", uri=True)) as db:
        rows = db.execute("SELECT id, events, interrupts FROM threads").fetchall()
    app = runs_app({"notes": restate}, owner=anonymous, store=SQLiteStore(new))
    transport = httpx.ASGITransport(app)
    async with aclosing(app), httpx.AsyncClient(transport=transport) as http:
        for row in rows:
            url = "http://notes/agent/notes/run"
            answer = await http.post(url, content=request_for(*row))
            consumer = agui.Consumer()
            list(consumer.stream([answer.raise_for_status().content]))
            print(f"{row[0]!r}: {consumer.run.error or 'copied'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("--database", default="notes-runs.sqlite")
    options = parser.parse_args()
    asyncio.run(copy_threads(options.old, options.database))
