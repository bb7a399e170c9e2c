"""Uses stored threads through the package `agui`, as the manual of 3dfde8b shows.

`write PLACE PREFIX` leaves threads of all kinds, and dies in the middle of a run.
`read PLACE PREFIX` prints what clients and the agent then get.
`look PLACE PREFIX` prints what clients get, and begins no run.
"""

import asyncio
import importlib
import json
import os
import sys
from contextlib import asynccontextmanager
from functools import partial

import httpx

OWNERS = "ann", "bob"
LIVE = "live"
THREADS = {"asked": "a", "long/é": "a", "failed": "b", LIVE: "b"}
"""Each with its agent."""
INTERRUPT = {"id": "i", "reason": "tool_call", "toolCallId": "c"}


PHOTO = {"type": "data", "value": "QUJD" * 5000, "mimeType": "image/png"}


def play(thread, run, asked=None):
    """Return the events of a run, less its start."""
    asked = asked or {"threadId": thread, "messages": []}
    text = [
        {
            "type": "TEXT_MESSAGE_CHUNK",
            "messageId": f"m{run}",
            "delta": f"{n} é\n" * 200,
        }
        for n in range(90 if (thread, run) == ("long/é", "1") else 2)
    ]
    state = {"type": "STATE_SNAPSHOT", "snapshot": {"run": run}}
    finish = {"type": "RUN_FINISHED", "threadId": asked["threadId"], "runId": run}
    if thread == "long/é":
        state["snapshot"] |= {"rows": list(range(3000)), "text": "é" * 9000}
    if run == "2" and thread == "long/é":
        renamed = [{**one, "id": f"new {one['id']}"} for one in asked["messages"]]
        text.insert(0, {"type": "MESSAGES_SNAPSHOT", "messages": renamed})
    if run == "2" and thread == "asked":
        call = {"toolCallId": "c", "toolCallName": "pay", "delta": '{"sum":1}'}
        outcome = {"type": "interrupt", "interrupts": [INTERRUPT]}
        return [{"type": "TOOL_CALL_CHUNK", **call}, finish | {"outcome": outcome}]
    if run == "2" and thread == "failed":
        return [*text, {"type": "RUN_ERROR", "message": "No."}]
    return [state, *text] + [finish] * ((thread, run) != (LIVE, "2"))


class Chat:
    def __init__(self, agui, http, requests, go):
        self.agui, self.http, self.requests, self.go = agui, http, requests, go

    async def call(self, method, path, owner, **options):
        response = await self.http.request(
            method, path, headers={"user": owner}, **options
        )
        assert response.status_code == 200, response.text
        return response

    async def post(self, action, owner, thread, **body):
        path = f"/agent/{THREADS[thread]}/{action}"
        body |= {"threadId": thread}
        return (await self.call("POST", path, owner, json=body)).content

    async def connect(self, owner, thread):
        consumer = self.agui.Consumer()
        stream = consumer.stream([await self.post("connect", owner, thread)])
        last = [self.agui.to_wire(event) for event in stream][-1]
        messages = [self.agui.to_wire(message) for message in consumer.messages]
        return {"messages": messages, "state": consumer.state, "last": last}

    async def turn(self, owner, thread, run):
        held = await self.connect(owner, thread) if run != "1" else {"messages": []}
        body = {"runId": run, "messages": held["messages"], "state": held.get("state")}
        if (thread, run) == ("asked", "3"):
            answer = {"status": "resolved", "payload": {"approved": True}}
            body["resume"] = [{"interruptId": "i", **answer}]
        else:
            prompt = {"id": f"q{run}", "role": "user", "content": f"{owner} asks {run}"}
            if thread == "long/é":
                words = {"type": "text", "text": prompt["content"]}
                prompt["content"] = [words, {"type": "image", "source": PHOTO}]
            body["messages"].append(prompt)
        return (await self.post("run", owner, thread, **body)).decode()

    async def events(self, owner, thread, run, after):
        query = {"threadId": thread, "runId": run, "after": after}
        path = f"/agent/{THREADS[thread]}/events"
        text = (await self.call("GET", path, owner, params=query)).text
        return [line for line in text.splitlines() if line.startswith(("id", "data"))]

    async def listed(self, owner, **query):
        response = await self.call("GET", "/threads", owner, params=query)
        # A run that is found lost may count as an update.
        return [
            [t["id"], t["agentId"], t["updatedAt"][:23]]
            for t in response.json()["threads"]
            if t["id"] != LIVE
        ]


def open_store(agui, place, prefix):
    runs = importlib.import_module(f"{agui.__name__}.runs")
    if place.startswith("redis:"):
        return runs.RedisStore(place, prefix=prefix)
    if place.startswith("postgresql:"):
        return runs.PostgresStore(place, schema=prefix)
    return runs.SQLiteStore(place)


@asynccontextmanager
async def chatting(agui, place, prefix, **limits):
    runs, requests = importlib.import_module(f"{agui.__name__}.runs"), []
    go = asyncio.Event()
    go.set()

    async def agent(request):
        requests.append(agui.to_wire(request))
        thread, run = request.thread_id, request.run_id
        yield agui.RunStartedEvent(thread_id=thread, run_id=run)
        if hasattr(runs, "current_run"):  # From format 2 on, the request has a key.
            thread = runs.current_run().thread_id
        await go.wait()
        for event in play(thread, run, agui.to_wire(request)):
            yield agui.decode_event(event)
            await asyncio.sleep(0)
        if (thread, run) == (LIVE, "2"):
            await asyncio.Event().wait()

    app = runs.runs_app(
        {"a": agent, "b": agent},
        owner=lambda request: request.headers["user"],
        store=open_store(agui, place, prefix),
        run_limits=runs.RunLimits(**limits),
    )
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://test") as http:
        try:
            yield Chat(agui, http, requests, go)
        finally:
            await app.aclose()


async def write(agui, place, prefix):
    async with chatting(agui, place, prefix) as chat:
        for owner in OWNERS:
            for thread in THREADS:
                for run in "1" if thread == LIVE else "12":
                    await chat.turn(owner, thread, run)
    async with chatting(agui, place, prefix, lease_seconds=2) as chat:
        live = [asyncio.create_task(chat.turn(owner, LIVE, "2")) for owner in OWNERS]
        for owner in OWNERS:
            last = {"threadId": LIVE, "runId": "2", "after": 1 + len(play(LIVE, "2"))}
            while not any(task.done() for task in live):
                try:  # It answers at once, unless the run has that many events.
                    async with asyncio.timeout(0.3):
                        await chat.http.get(
                            "/agent/b/events", params=last, headers={"user": owner}
                        )
                except TimeoutError:
                    break
        os._exit(any(task.done() for task in live))


async def read(agui, place, prefix, goes_on=True):
    found = {}
    async with chatting(agui, place, prefix) as chat:
        for owner in OWNERS:
            found[f"{owner} list"] = await chat.listed(owner)
            found[f"{owner} list of a"] = await chat.listed(owner, agentId="a")
            for thread in THREADS:
                name = f"{owner} {thread}"
                found[f"{name} events"] = [
                    await chat.events(owner, thread, run, after)
                    for run in "12"
                    for after in (0, 2)
                ]
                found[f"{name} connect"] = await chat.connect(owner, thread)
                if not goes_on:
                    continue
                await chat.post("run", owner, thread, runId="2", messages=[])  # Again.
                await chat.turn(owner, thread, "3")
                found[f"{name} at last"] = await chat.connect(owner, thread)
        return found | {"requests": chat.requests}


if __name__ == "__main__":
    actions = {"write": write, "read": read, "look": partial(read, goes_on=False)}
    action = actions[sys.argv[1]]
    print(
        json.dumps(asyncio.run(action(importlib.import_module("agui"), *sys.argv[2:])))
    )
