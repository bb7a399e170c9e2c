"""Memory comes back when a request ends, with no help from the cycle collector."""

import asyncio
import gc
import json
import logging
import tracemalloc
from contextlib import contextmanager

import pytest
from starlette.exceptions import HTTPException

from tests.helpers import event, message, submodule, text
from tests.package.runs.chats import new_id, photo

pytestmark = pytest.mark.anyio

SIZE = 2_500_000


@contextmanager
def tracing():
    logging.disable()  # pytest keeps each record, with its traceback.
    gc.disable()
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()
        gc.enable()
        logging.disable(logging.NOTSET)


async def agent(request):
    ids = {"threadId": request.thread_id, "runId": request.run_id}
    if (kind := request.forwarded_props) == "is refused":
        raise HTTPException(429)
    yield event("RUN_STARTED", **ids)
    yield event("CUSTOM", name="n", value=1)
    for data in text(new_id(), "hello"):
        yield data
    if kind == "fails":
        raise ValueError
    if kind == "is left":
        await asyncio.Event().wait()
    yield event("RUN_FINISHED", **ids)


async def post(app, route, body, leaves=False):
    """Return the status. An HTTP client would itself keep what it sent and got."""
    parts, statuses, has_answer = [json.dumps(body).encode()], [], asyncio.Event()

    async def receive():
        if parts:
            return {"type": "http.request", "body": parts.pop()}
        await (has_answer if leaves else asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(part):
        statuses.append(part.get("status"))
        if b"hello" in part.get("body", b""):
            has_answer.set()

    scope = {"type": "http", "method": "POST", "path": f"/agent/a/{route}"}
    await app({**scope, "headers": [], "query_string": b""}, receive, send)
    await asyncio.sleep(0.05)
    return statuses[0]


async def test_memory_comes_back_however_a_request_ends(agui, runs, open_store):
    stored = runs.runs_app(
        {"a": agent},
        owner=runs.anonymous,
        store=open_store(),
        suggest=agent,
        effects={agui.CustomEvent: lambda event, thread: ()},
        run_limits=runs.RunLimits(max_seconds=1),
    )
    plain = submodule(agui, "server").agent_app(agent)
    first = message("q", content=photo("x" * SIZE))
    kinds = {
        "ends": 200,
        "fails": 200,
        "is left": 200,
        "is refused": 429,
        "is bad": 422,
    }
    kinds["is behind"] = 200

    async def ask(app, route, kind):
        prompt = message(new_id(), content=3 if kind == "is bad" else "hi")
        messages = [first] if kind == "is behind" else [first, prompt]
        body = {"threadId": "t", "runId": new_id(), "messages": messages}
        body["forwardedProps"] = kind
        return await post(app, route, body, leaves=kind == "is left")

    await ask(stored, "run", "ends")
    with tracing():
        for app, route in (stored, "run"), (stored, "suggest"), (plain, "run"):
            for kind, status in kinds.items():
                assert await ask(app, route, kind) == status
                assert tracemalloc.get_traced_memory()[0] < SIZE / 2, (route, kind)
        assert await post(stored, "connect", {"threadId": "t"}) == 200
        left, peak = tracemalloc.get_traced_memory()
    await stored.aclose()
    assert left < SIZE / 2 and peak < 12 * SIZE


def test_a_large_event_is_copied_once_for_a_reader(agui):
    frames, data = submodule(agui, "runs._http.feed")._frames, b"x" * SIZE
    with tracing():
        size = len(frames([(None, b"{}"), (2, data)]))
        _, peak = tracemalloc.get_traced_memory()
    assert SIZE < size <= peak < 1.5 * SIZE


async def test_a_live_run_lets_go_of_its_catch_up(runs, tmp_path):
    async def measuring(request):
        async for data in agent(request):
            yield data
            await asyncio.sleep(0.1)
        held.append(tracemalloc.get_traced_memory()[0])

    held, store = [], runs.SQLiteStore(tmp_path / "runs.sqlite")
    app = runs.runs_app({"a": measuring}, owner=runs.anonymous, store=store)
    contents = photo("x" * SIZE), "hi"
    with tracing():
        for content in contents:
            prompt = message(new_id(), content=content)
            body = {"threadId": "t", "runId": new_id(), "messages": [prompt]}
            await post(app, "run", body)
    await app.aclose()
    assert held[-1] < 2.5 * SIZE  # The worker's copy of the thread, and the agent's.
