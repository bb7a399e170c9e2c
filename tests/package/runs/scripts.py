"""A thread of two runs with every kind of event, and a host that plays it.

The first run ends in an interrupt, and the second resumes it. A thread named
`name:run:count` waits after so many events of that run, until `POST /go/{thread}`.
"""

import asyncio
from collections import defaultdict
from contextlib import contextmanager

import httpx
from fastapi import FastAPI

from tests import every_event
from tests.helpers import call, event, message, patch, result, run, submodule
from tests.servers import serving

QUESTION = message("q", content="ask")


def script(agui):
    async def record():
        request = agui.RunAgentInput(
            thread_id="t",
            run_id="r",
            messages=[agui.UserMessage(id="q", content="ask")],
        )
        return [agui.to_wire(e) async for e in every_event.agent(request)]

    first = asyncio.run(record())
    return first, resumption(first[-1]["outcome"]["interrupts"][0]["toolCallId"])


def resumption(order):
    a, b = {"subagentRunId": "a"}, {"subagentRunId": "b"}
    return run(
        *call(order, '{"item":', '"boots"}', name="order"),
        result("ordered", order),
        event("STEP_STARTED", stepName="work"),
        event("SUBAGENT_STARTED", name="left", **a),
        event("SUBAGENT_STARTED", name="right", parentSubagentRunId="a", **b),
        event("STEP_STARTED", stepName="work", **a),
        event("TEXT_MESSAGE_CHUNK", messageId="ma", delta="Le", **a),
        event("TOOL_CALL_CHUNK", toolCallId="cb", toolCallName="f", delta="[1", **b),
        event("REASONING_MESSAGE_CHUNK", messageId="k", delta="Hm"),
        event("TEXT_MESSAGE_CHUNK", delta="ft", **a),
        event("TOOL_CALL_CHUNK", delta=",2]", **b),
        event("REASONING_MESSAGE_CHUNK", delta="m."),
        event("TEXT_MESSAGE_START", messageId="mb", metadata={"n": 1}, **b),
        event("TOOL_CALL_START", toolCallId="ca", toolCallName="g", **a),
        event("TEXT_MESSAGE_CONTENT", messageId="mb", delta="Ri", metadata={"n": 2}),
        event("TOOL_CALL_ARGS", toolCallId="ca", delta='{"x"', **a),
        patch("add", "/found/-", value="boots"),
        event("TOOL_CALL_ARGS", toolCallId="ca", delta=":1}", **a),
        event("TEXT_MESSAGE_CONTENT", messageId="mb", delta="ght", **b),
        event("TOOL_CALL_END", toolCallId="ca", **a),
        event("TEXT_MESSAGE_END", messageId="mb", **b),
        event("SUBAGENT_FINISHED", **b),
        result("answer", "ca", **a),
        event("STEP_FINISHED", stepName="work", **a),
        event("SUBAGENT_FINISHED", **a),
        event("STEP_FINISHED", stepName="work"),
        event("TEXT_MESSAGE_CHUNK", messageId="last", name="shop", delta="Do"),
        event("TEXT_MESSAGE_CHUNK", delta="ne."),
    )


@contextmanager
def playing(agui, runs_of_events, store):
    """Serve the script as the agent `default`, whose run ids are "0" and "1"."""
    gates = defaultdict(asyncio.Event)

    async def agent(request):
        ids = {"threadId": request.thread_id, "runId": request.run_id}
        thread, number = runs.current_run().thread_id, int(request.run_id == "1")
        for count, data in enumerate(runs_of_events[number]):
            if thread.endswith(f":{number}:{count}"):
                await gates[thread].wait()
            yield agui.decode_event(data | ids if "runId" in data else data)

    runs, app = submodule(agui, "runs"), FastAPI()
    # The headers wait for the first event, or for a keep-alive.
    inner = runs.runs_app(
        {"default": agent}, owner=runs.anonymous, store=store, keep_alive=1
    )
    app.include_router(inner.api_router())

    @app.post("/go/{thread}")
    async def go(thread: str):
        gates[thread].set()

    with (
        serving(app) as address,
        httpx.Client(base_url=f"http://{address}", timeout=60) as http,
    ):
        yield http
