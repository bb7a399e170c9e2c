"""A client and a scripted agent, in one process and with no sockets."""

import json
import random
from contextlib import asynccontextmanager

import httpx

from tests.helpers import Consumed, event, message, submodule, text

IDS = random.Random(0)


def new_id():
    return IDS.randbytes(18).hex()


def photo(data, kind="data"):
    source = {"type": "data", "value": data, "mimeType": "image/png"}
    if kind == "url":
        source = {"type": "url", "value": f"data:image/png;base64,{data}"}
    return [{"type": "text", "text": "Look 👀"}, {"type": "image", "source": source}]


def say(words):
    return lambda asked: text(new_id(), words)


class Chat:
    """`reply(request)` gives the events of a run, between its start and its finish."""

    def __init__(self, agui):
        self.agui, self.thread, self.messages, self.state = agui, "t", [], {}

    async def agent(self, request):
        ids = {"threadId": request.thread_id, "runId": request.run_id}
        yield event("RUN_STARTED", **ids)
        for data in self.reply(request):
            yield data
        yield event("RUN_FINISHED", **ids)

    async def turn(self, prompt, reply=None, sends_all=True):
        """Return how the run ended: its error's code, or else its status."""
        self.reply = reply or say("hello")
        self.messages.append(message(new_id(), content=prompt))
        sent = self.messages if sends_all else self.messages[-1:]
        await self.post("run", runId=new_id(), messages=sent, state=self.state)
        return self.run.error.code if self.run.error else self.run.status

    async def post(self, route, **members):
        body = json.dumps({"threadId": self.thread, **members})
        response = await self.http.post(f"/agent/a/{route}", content=body)
        chunks = [response.raise_for_status().content]
        consumed = Consumed(self.agui, chunks, self.messages, self.state)
        assert (consumed.error, consumed.codes) == (None, [])
        self.messages, self.state = consumed.messages, consumed.state
        self.run = consumed.run

    async def stored(self):
        thread = await self.app.threads_of("anonymous").read("a", self.thread)
        return self.agui.to_wire(thread.messages), thread.state


@asynccontextmanager
async def chatting(agui, store, **options):
    runs, chat = submodule(agui, "runs"), Chat(agui)
    agents = {"a": chat.agent}
    chat.app = runs.runs_app(agents, owner=runs.anonymous, store=store, **options)
    transport = httpx.ASGITransport(chat.app)
    async with httpx.AsyncClient(transport=transport, base_url="http://a") as chat.http:
        try:
            yield chat
        finally:
            await chat.app.aclose()
