"""However a run ends, the client is told, and is not kept waiting."""

import asyncio
import json
import signal
import threading
import time

import httpx
import pytest
from fastapi import FastAPI
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.helpers import FINISH, START, call, event, submodule
from tests.servers import server_process, serving, wait_for

REQUEST = {"threadId": "t", "runId": "r", "messages": []}
TICK = event("CUSTOM", name="tick", value=1)

over_both = pytest.mark.parametrize("scheme", ["http", "ws"])


@pytest.fixture
def served(agui):
    def serve(agent, **options):
        app = FastAPI()
        agent_app = submodule(agui, "server").agent_app
        app.mount("/agent", agent_app(agent, websocket=True, **options))
        return serving(app)

    return serve


def events_from(scheme, address, **fields):
    url, request = f"{scheme}://{address}/agent/", {**REQUEST, **fields}
    if scheme == "ws":
        with connect(url) as socket:
            socket.send(json.dumps(request))
            try:
                yield from map(json.loads, socket)
            except ConnectionClosed as closed:
                assert closed.rcvd.code == 1012
    else:
        with httpx.stream("POST", url, json=request, timeout=30) as response:
            lines = response.iter_lines()
            yield from (json.loads(x[5:]) for x in lines if x.startswith("data:"))


def ending(events):
    *_, last = events
    return last.get("code", last["type"])


@over_both
@pytest.mark.parametrize("pace", ["waiting", "busy", "held back"])
def test_a_task_group_or_timeout_ends_the_run(served, scheme, pace, caplog):
    failed = threading.Event()

    async def fail():
        await asyncio.sleep(0.05)
        raise RuntimeError("the tool broke")

    async def agent(request):
        yield START
        value = "x" * (1_000_000 if pace == "held back" else 1)
        in_group = request.forwarded_props == "group"
        try:
            async with asyncio.TaskGroup() if in_group else asyncio.timeout(0.05) as it:
                if in_group:
                    it.create_task(fail())
                while True:
                    yield {**TICK, "value": value}
                    if pace == "waiting":
                        await asyncio.Event().wait()
        finally:
            failed.set()

    with served(agent) as address:
        for kind, cause in ("group", "the tool broke"), ("timeout", "TimeoutError"):
            failed.clear()
            events = events_from(scheme, address, forwardedProps=kind)
            next(events)
            wait_for(failed.is_set)
            assert ending(events) == "agent_error" and cause in caplog.text


@over_both
def test_an_agent_may_recover_from_its_timeout(served, scheme):
    async def agent(request):
        yield START
        try:
            async with asyncio.timeout(0.02):
                while True:
                    time.sleep(0.002)  # noqa: ASYNC251
                    yield TICK
        except TimeoutError:
            yield FINISH

    with served(agent) as address:
        assert ending(events_from(scheme, address)) == "RUN_FINISHED"


@over_both
def test_an_agent_that_hangs_at_the_end_is_cancelled(served, scheme):
    cancelled = []

    async def agent(request):
        yield START
        try:
            yield FINISH if request.forwarded_props == "finish" else "no event"
        finally:
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                cancelled.append(request.forwarded_props)
                raise

    with served(agent, cleanup_timeout=0.1) as address:
        for kind, last in ("finish", "RUN_FINISHED"), ("fault", "agent_error"):
            assert ending(events_from(scheme, address, forwardedProps=kind)) == last
        wait_for(lambda: cancelled == ["finish", "fault"])


@over_both
def test_the_stream_ends_while_the_agent_works_on(agui, scheme, monkeypatch, caplog):
    monkeypatch.setattr(submodule(agui, "server._relay"), "_LATE_ERROR_SECONDS", 0.2)
    has_left, saved = threading.Event(), threading.Event()

    async def agent(request):
        yield START
        yield FINISH
        await asyncio.sleep(0.01)
        if request.forwarded_props == "save":
            await asyncio.to_thread(has_left.wait, 20)
            saved.set()
        raise RuntimeError(f"could not {request.forwarded_props}")

    app = FastAPI()
    app.middleware("http")(lambda request, call_next: call_next(request))
    app.mount("/agent", submodule(agui, "server").agent_app(agent, websocket=True))
    with serving(app) as address:
        for kind, last in ("log", "agent_error"), ("save", "RUN_FINISHED"):
            assert ending(events_from(scheme, address, forwardedProps=kind)) == last
        has_left.set()
        assert saved.wait(5)
        wait_for(lambda: "could not save" in caplog.text)


@over_both
def test_an_agent_that_never_waits_notices_a_disconnect(served, scheme):
    stopped = threading.Event()

    async def agent(request):
        yield START
        try:
            while True:
                time.sleep(0.002)  # noqa: ASYNC251
                yield TICK
        finally:
            stopped.set()

    with served(agent) as address:
        events = events_from(scheme, address)
        next(events)
        events.close()
        wait_for(stopped.is_set)


@over_both
def test_only_events_reach_the_wire(agui, served, scheme):
    wrong = [
        agui.TextPart(text="x"),
        None,
        [TICK],
        json.dumps(TICK),
        {"hello": 1},
        agui.CustomEvent(name="big", value="x" * 1000),
    ]

    async def agent(request):
        yield START
        yield wrong[request.forwarded_props]
        yield FINISH

    with served(agent, limits=agui.Limits(max_frame_bytes=1000)) as address:
        for n in range(len(wrong)):
            first, last = events_from(scheme, address, forwardedProps=n)
            assert first == {**START, "protocolVersion": "1.0"}
            assert last["code"] == "agent_error"
    assert "protocolVersion" not in START


def test_a_lesser_rule_is_only_a_warning(served):
    warnings = []

    async def agent(request):
        result = event("TOOL_CALL_RESULT", messageId="m", toolCallId="c", content="")
        for one in START, *call("c"), result, FINISH:
            yield one

    tools = [{"name": "tool", "description": "", "parameters": {}}]
    with served(agent, on_warning=warnings.append) as address:
        assert ending(events_from("http", address, tools=tools)) == "RUN_FINISHED"
    assert len(warnings) == 1


def test_a_request_that_the_server_cancels_gets_an_error(served):
    async def agent(request):
        yield START
        await asyncio.Event().wait()

    with served(agent) as address:
        events = events_from("http", address)
        next(events)
    assert ending(events) == "server_shutdown"


HOST = """
import asyncio, sys, uvicorn
from fastapi import FastAPI
sys.path.insert(0, {folder!r})
from {package}.server import RunWriter, agent_app

async def agent(request):
    run = RunWriter(request)
    yield run.start()
    await asyncio.sleep(request.forwarded_props)
    yield run.finish()

app = FastAPI()
app.middleware("http")(lambda request, call_next: call_next(request))
app.mount("/agent", agent_app(agent, websocket=True, shutdown_timeout=1))
uvicorn.run(app, port=int(sys.argv[-1]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_stop_ends_every_run(agui, number):
    folder = agui.__file__.partition(agui.__name__.split(".")[0])[0]
    program = HOST.format(folder=folder, package=agui.__name__)
    with server_process("-c", program) as (process, address):
        runs = [
            events_from(scheme, address, forwardedProps=seconds)
            for scheme, seconds in [("ws", 60), ("http", 60), ("http", 0.5)]
        ]
        for events in runs:
            next(events)
        process.send_signal(number)
        assert list(map(ending, runs)) == ["server_shutdown"] * 2 + ["RUN_FINISHED"]
        process.wait(30)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_run_that_starts_after_the_signal_is_ended(agui, is_first):
    folder = agui.__file__.partition(agui.__name__.split(".")[0])[0]
    program = HOST.format(folder=folder, package=agui.__name__)
    with server_process("-c", program) as (process, address):
        if not is_first:
            list(events_from("http", address, forwardedProps=0))

        def slow_body():
            yield b" "
            time.sleep(0.3)
            process.terminate()
            time.sleep(0.2)
            yield json.dumps({**REQUEST, "forwardedProps": 60}).encode()

        answer = httpx.post(f"http://{address}/agent/", content=slow_body(), timeout=10)
        assert "server_shutdown" in answer.text
