"""An agent that does as its prompt says, and browser tabs that talk to it."""

import asyncio
import threading
from uuid import uuid4

from fastapi import HTTPException

from tests.helpers import Consumed, call, event, message, patch, result, submodule, text

RUN, CONNECT = "/agent/a/run", "/agent/a/connect"
APPROVE = {"interruptId": "i", "status": "resolved", "payload": {"approved": True}}
DENY = {**APPROVE, "payload": {"approved": False}}
ASKING = {
    "type": "interrupt",
    "interrupts": [{"id": "i", "reason": "tool_call", "toolCallId": "c"}],
}
REPLACE = {"forwardedProps": {"agui-codegen/replace": True}}
STOPPED = "The call was stopped before it gave a result."
MAY_HAVE_RUN = "The call was approved, and then cut short. It may have taken effect."
TOOLS = [{"name": "tool", "description": "", "parameters": {}}]


def tool_message(content="done", call_id="c"):
    return message(f"tool-{content}", "tool", content, toolCallId=call_id)


def turns(*prompts):
    return [said for prompt in prompts for said in (prompt, f"re {prompt}")]


class Obedient:
    """Answers "x" with "re x", and notes that in the state. Some prompts do more."""

    def __init__(self, agui):
        self.agui, self.requests, self.runs, self.paid = agui, [], [], []
        self.fails, self.go = False, threading.Event()

    async def __call__(self, request):
        self.runs.append(submodule(self.agui, "runs").current_run())
        self.requests.append(asked := self.agui.to_wire(request))
        async for data in self._events(asked):
            yield self.agui.decode_event(data)

    async def _events(self, asked):
        ids = {"threadId": asked["threadId"], "runId": asked["runId"]}
        last, ending = asked["messages"][-1], {}
        prompt = "answer" if asked.get("resume") else last["content"]
        if prompt == "refuse":
            raise HTTPException(429, "Not now.")
        yield event("RUN_STARTED", **ids)
        if prompt == "answer" and asked["resume"][0]["payload"] == APPROVE["payload"]:
            [made] = [c for m in asked["messages"] for c in m.get("toolCalls", ())]
            self.paid.append(made["function"]["arguments"])
        if self.fails:
            raise RuntimeError("boom")
        if prompt == "think":
            for data in text(uuid4().hex, "Hm", family="REASONING_MESSAGE"):
                yield data
        if prompt in ("pay", "call", "work"):
            for data in call("c", '{"sum":1}'):
                yield data
            while prompt == "work" and not self.go.is_set():
                await asyncio.sleep(0.01)
            ending = {"outcome": ASKING} if prompt == "pay" else {}
        elif prompt == "answer" and last["role"] != "tool":
            yield result(uuid4().hex, "c", "paid" if self.paid else "denied")
        else:
            for data in text(uuid4().hex, f"re {prompt}"):
                yield data
            yield patch("add", f"/{prompt[:9]}", value=1)
        yield event("RUN_FINISHED", **ids, **ending)

    @property
    def saw(self):
        return contents(self.requests[-1]["messages"])


def contents(messages):
    return [one.get("content", "(call)") for one in messages]


class Tab:
    """Holds its own view of a thread, and sends it with each run."""

    def __init__(self, agui, http, thread="t"):
        self.agui, self.http, self.thread = agui, http, thread
        self.messages, self.state = [], {}

    def request(self, *new, **members):
        self.messages += [
            message(uuid4().hex, content=m) if isinstance(m, str) else m for m in new
        ]
        ids = {"threadId": self.thread, "runId": uuid4().hex}
        return {**ids, "messages": self.messages, "state": self.state, **members}

    def send(self, *new, **members):
        """Return how the run ended: its error's code, or else its status."""
        return self.post(RUN, self.request(*new, **members))

    def post(self, route, request):
        response = self.http.post(route, json=request).raise_for_status()
        consumed = Consumed(self.agui, [response.content], self.messages, self.state)
        assert (consumed.error, consumed.codes) == (None, [])
        self.messages, self.state = consumed.messages, consumed.state
        self.run, self.types = consumed.run, consumed.types
        return self.run.error.code if self.run.error else self.run.status

    def reloaded(self):
        tab = Tab(self.agui, self.http, self.thread)
        tab.post(CONNECT, {"threadId": self.thread})
        return tab

    @property
    def shows(self):
        return contents(self.messages)
