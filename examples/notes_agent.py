"""An agent that keeps a list of notes, with no model: `python -m examples.notes_agent`.

"add TEXT" calls a tool and updates the shared state. "clear" asks for approval first.
Anything else gets a streamed reply. Threads are kept in SQLite, as snapshot events.
"""

import argparse
import asyncio
import json
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from typing import Any

import uvicorn

from generated import agui
from generated.agui.server import RunWriter, agent_app

HELP = 'Say "add" and a note, or "clear".'


class Threads:
    """Each thread's messages, state and open interrupts."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._execute(
            "CREATE TABLE IF NOT EXISTS threads (id PRIMARY KEY, events, interrupts)"
        )

    def load(self, thread_id: str) -> tuple[agui.Reducer, list[agui.Interrupt]]:
        thread = agui.Reducer(state={"notes": []})
        row = self._execute(
            "SELECT events, interrupts FROM threads WHERE id = ?", thread_id
        )
        events, interrupts = map(json.loads, row) if row else ([], [])
        for event in events:
            thread.apply(agui.decode_event(event))
        return thread, [agui.decode(agui.Interrupt, data) for data in interrupts]

    def save(self, thread_id: str, thread: agui.Reducer) -> None:
        columns = agui.encode(thread.snapshot_events()), agui.encode(
            thread.run.interrupts
        )
        self._execute("REPLACE INTO threads VALUES (?, ?, ?)", thread_id, *columns)

    def _execute(self, sql: str, *parameters: object) -> Any:
        with closing(sqlite3.connect(self._path)) as database, database:
            return database.execute(sql, parameters).fetchone()


class NotesAgent:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    async def __call__(self, request: agui.RunAgentInput) -> AsyncIterator[agui.Event]:
        thread, waiting = self._threads.load(request.thread_id)
        run = RunWriter(request)
        start = run.start()
        # The echo of a request adds the messages that the stored thread lacks.
        thread.apply(
            agui.RunStartedEvent(
                thread_id=start.thread_id, run_id=start.run_id, input=request
            )
        )
        yield start
        for event in thread.snapshot_events():  # Catches a new client up.
            yield event
        for event in self._respond(run, request, waiting, [*thread.state["notes"]]):
            thread.apply(event)
            yield event
            await asyncio.sleep(0.01)
        finish = run.finish()
        thread.apply(finish)
        self._threads.save(request.thread_id, thread)
        yield finish

    def _respond(
        self,
        run: RunWriter,
        request: agui.RunAgentInput,
        waiting: list[agui.Interrupt],
        notes: list[str],
    ) -> Iterator[agui.Event]:
        said = request.messages[-1].content if request.messages else None
        command, _, note = (said if isinstance(said, str) else "").partition(" ")
        if waiting:
            yield from self._resume(run, waiting[0])
        elif command == "add" and note:
            yield from run.tool_call("add_note", {"text": note})
            yield run.state({"notes": [*notes, note]})
            yield run.tool_result({"count": len(notes) + 1})
            yield from run.text("Noted.")
        elif command == "clear":
            yield from run.tool_call("clear_notes", {})
            run.ask_approval("Delete all notes?")
        else:
            yield from run.text(
                word + " " for word in f"Notes so far: {len(notes)}. {HELP}".split()
            )

    def _resume(
        self, run: RunWriter, interrupt: agui.Interrupt
    ) -> Iterator[agui.Event]:
        answer = run.answers().get(interrupt.id)
        if answer is None:  # Silence is no consent, so ask again.
            run.ask_approval("Delete all notes?", interrupt.tool_call_id)
            return
        if answer.is_approved:
            yield run.state({"notes": []})
        yield run.tool_result(
            "cleared" if answer.is_approved else "refused", interrupt.tool_call_id
        )
        yield from run.text("All gone." if answer.is_approved else "I kept them.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--database", default="notes.sqlite")
    options = parser.parse_args()
    uvicorn.run(agent_app(NotesAgent(Threads(options.database))), port=options.port)
