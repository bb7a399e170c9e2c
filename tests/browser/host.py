"""The page's server: one agent, under `runs_app` at /agui and `agent_app` at /plain."""

import asyncio
import threading
from collections import Counter
from uuid import uuid4

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tests.helpers import submodule


class Assistant:
    """Does what the last prompt names, and notes what it was given and what ran."""

    def __init__(self, agui):
        self._writer = submodule(agui, "server").RunWriter
        self.heard = []
        """Each run's messages, as `role: content` or `role: call()`."""
        self.ran = Counter()
        self.endings = []
        self.is_down = False
        """Whether the model fails after an approved tool."""
        self.is_reachable = True
        self.turned_away = []
        """The routes that were asked for while the server was out of reach."""
        self.may_go_on = threading.Event()

    async def agent(self, request):
        self.heard.append([_line(message) for message in request.messages])
        run, last = self._writer(request), request.messages[-1]
        yield run.start()
        if approvals := run.approvals():
            [approval] = approvals
            if approval.is_approved:
                self.ran[f"pay {approval.arguments['amount']}"] += 1
            result = "paid" if approval.is_approved else "refused"
            yield run.tool_result(result, approval.call.id)
            if self.is_down:
                raise RuntimeError("the model is down")
            yield run.text_chunk(f"It was {result}.")
        elif "Suggest a reply" in last.content:
            ideas = {"suggestions": [{"title": "Thank", "message": "Thanks"}]}
            for event in run.tool_call("copilotkitSuggest", ideas):
                yield event
        elif last.role == "tool":
            yield run.text_chunk(f"The tool said {last.content}.")
        elif last.content in ("Pay", "Locate and pay"):
            if last.content != "Pay":
                for event in run.tool_call("locate", {}):
                    yield event
            call_id = uuid4().hex
            for event in run.tool_call("pay", {"amount": 5}, tool_call_id=call_id):
                yield event
            run.ask_approval("Pay 5?", call_id)
        elif last.content == "Locate":
            for event in run.tool_call("locate", {}):
                yield event
        elif last.content == "Search":
            for event in run.tool_call("search", {}):
                yield event
            self.ran["search"] += 1
            await self._pause()
            yield run.tool_result("found")
            yield run.state({"searches": self.ran["search"]})
            yield run.text_chunk(f"Search {self.ran['search']} is done.")
        elif last.content == "Count":
            yield run.text_chunk("One,")
            await self._pause()
            yield run.text_chunk(" two.")
        else:
            yield run.text_chunk(f"You said {last.content}.")
        for event in run.end():
            yield event

    async def _pause(self):
        while not self.may_go_on.is_set():
            await asyncio.sleep(0.01)


def _line(message):
    calls = [f"{c.function.name}()" for c in getattr(message, "tool_calls", None) or ()]
    return f"{message.role}: {message.content or ''}{' '.join(calls)}"


def host(agui, assistant, pages, database):
    server, runs = submodule(agui, "server"), submodule(agui, "runs")
    stored = runs.runs_app(
        {"default": assistant.agent},
        owner=runs.anonymous,
        store=runs.SQLiteStore(database),
        suggest=assistant.agent,
        on_run_end=lambda run: assistant.endings.append(run.outcome),
    )

    async def gateway(scope, receive, send):
        if assistant.is_reachable:
            return await stored(scope, receive, send)
        await Response(status_code=503)(scope, receive, send)
        assistant.turned_away.append(scope["path"].rpartition("/")[2])

    async def note_frontend_tool(request):
        assistant.ran[request.path_params["tool"]] += 1
        return Response()

    return Starlette(
        routes=[
            Mount("/agui", gateway),
            Mount("/plain", server.agent_app(assistant.agent)),
            Route("/ran/{tool}", note_frontend_tool, methods=["POST"]),
            Mount("/", StaticFiles(directory=pages, html=True)),
        ],
        lifespan=stored.router.lifespan_context,
    )
