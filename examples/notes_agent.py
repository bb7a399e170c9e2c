"""An agent that keeps a list of notes, with no model: `python -m examples.notes_agent`.

"add TEXT" calls a tool and updates the shared state. "clear" asks for approval first.
Anything else gets a streamed reply.

At /agent/notes/run the server owns its threads: any number of clients share one, and an
approval counts once. At / it is a plain endpoint, for SSE or WebSocket, which believes
what its client sends.
"""

import argparse
import asyncio
from collections.abc import AsyncIterator, Iterator

import uvicorn

from generated import agui
from generated.agui.runs import SQLiteStore, anonymous, runs_app
from generated.agui.server import RunWriter, agent_app

HELP = 'Say "add" and a note, or "clear".'


async def agent(request: agui.RunAgentInput) -> AsyncIterator[agui.Event]:
    run = RunWriter(request)
    yield run.start()
    for event in respond(run, request):
        yield event
        await asyncio.sleep(0.01)
    yield run.finish()


def respond(run: RunWriter, request: agui.RunAgentInput) -> Iterator[agui.Event]:
    notes = (request.state or {}).get("notes", [])
    said = request.messages[-1].content if request.messages else None
    command, _, note = (said if isinstance(said, str) else "").partition(" ")
    if approvals := run.approvals():
        is_approved = approvals[0].is_approved
        if is_approved:
            yield run.state({"notes": []})
        yield run.tool_result(
            "cleared" if is_approved else "refused", approvals[0].call.id
        )
        yield from run.text("All gone." if is_approved else "I kept them.")
    elif command == "add" and note:
        yield from run.tool_call("add_note", {"text": note})
        yield run.state({"notes": [*notes, note]})
        yield run.tool_result({"count": len(notes) + 1})
        yield from run.text("Noted.")
    elif command == "clear":
        yield from run.tool_call("clear_notes", {})
        run.ask_approval("Delete all notes?")
    else:
        reply = f"Notes so far: {len(notes)}. {HELP}"
        yield from run.text(f"{word} " for word in reply.split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--database", default="notes-runs.sqlite")
    options = parser.parse_args()
    store = SQLiteStore(options.database)
    app = runs_app({"notes": agent}, owner=anonymous, store=store)
    app.mount("/", agent_app(agent, websocket=True))
    uvicorn.run(app, port=options.port)
