import asyncio
import json
import os
import threading
import time

import httpx
import pytest
from fastapi import FastAPI
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from tests.helpers import message, submodule
from tests.servers import serving, wait_for

REQUEST = {"threadId": "t", "runId": "r", "messages": []}


@pytest.fixture
def server(agui):
    return submodule(agui, "server")


@pytest.fixture
def echo(server):
    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        for event in run.text(
            list(request.messages[-1].content) if request.messages else "-"
        ):
            yield event
        yield run.finish()

    return agent


@pytest.mark.parametrize("url", ["http://{}/agent", "ws://{}/agent/"])
def test_mounted_in_fastapi_it_serves_120_streams_at_once(server, api, url):
    clients, arrived, everyone = 120, [], asyncio.Event()

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        arrived.append(request)
        if len(arrived) == clients:
            everyone.set()
        await everyone.wait()
        for event in run.text(f"{request.thread_id}:{n} " for n in range(20)):
            yield event
        yield run.finish()

    async def converse(address, name):
        client = api.AsyncClient(url.format(address), thread_id=name)
        count = len([event async for event in client.run("go")])
        return count, client.messages[-1].content

    async def everybody(address):
        return await asyncio.gather(
            *(converse(address, str(n)) for n in range(clients))
        )

    app = FastAPI()
    app.mount("/agent", server.agent_app(agent, websocket=True))
    with serving(app) as address:
        results = asyncio.run(everybody(address))
    assert results == [
        (24, "".join(f"{c}:{n} " for n in range(20))) for c in range(clients)
    ]


def test_input_is_read_tolerantly_or_refused_before_any_stream(agui, server, api, echo):
    warnings = []
    app = server.agent_app(
        echo,
        websocket=True,
        limits=agui.Limits(max_frame_bytes=1000),
        on_warning=warnings.append,
    )
    with serving(app) as address, httpx.Client(base_url=f"http://{address}") as http:
        good = http.post(
            "/",
            json={
                **REQUEST,
                "new": 1,
                "protocolVersion": "1.9",
                "forwardedProps": None,
            },
        )
        assert (good.status_code, good.headers["content-type"]) == (
            200,
            "text/event-stream",
        )
        assert good.headers["x-accel-buffering"] == "no"
        assert [w.code for w in warnings] == [
            "retired-shape",
            "unknown-field",
            "newer-version",
        ]
        bad = http.post("/", json={**REQUEST, "messages": [message("1", content=5)]})
        assert (bad.status_code, bad.json()["path"]) == (422, "/messages/0/content")
        assert http.post("/", content=b"{\xff").status_code == 422
        assert http.post("/", content=b" " * 1001).status_code == 413
        assert http.post("/", content=iter([b" " * 600] * 2)).status_code == 413
        assert http.get("/").status_code == 405
        with (
            connect(f"ws://{address}") as socket,
            pytest.raises(ConnectionClosedError, match="/threadId"),
        ):
            socket.send("{}")
            socket.recv()
        for scheme in "http", "ws":
            with pytest.raises(api.HTTPStatusError) as refusal:
                list(api.Client(f"{scheme}://{address}").run("x" * 1000))
            assert refusal.value.status == 413


def test_any_fault_of_the_agent_ends_the_run_and_leaks_nothing(agui, server, caplog):
    async def agent(request):
        fault, run = request.thread_id, server.RunWriter(request)
        if fault == "silent":
            return
        yield agui.RunStartedEvent(thread_id=fault, run_id="r")
        if fault == "raises":
            raise RuntimeError("secret")
        if fault == "cancelled":
            raise asyncio.CancelledError
        faults = {
            "order": agui.TextMessageEndEvent(message_id="secret"),
            "value": agui.CustomEvent(name="secret", value=float("nan")),
            "ids": agui.RunFinishedEvent(thread_id=fault, run_id="secret"),
            "no event": "secret",
        }
        if fault in faults:
            yield faults[fault]
            yield run.finish()

    cases = [
        "silent",
        "raises",
        "cancelled",
        "order",
        "value",
        "ids",
        "no event",
        "stops",
    ]
    with serving(server.agent_app(agent, websocket=True)) as address:
        for fault in cases:
            body = httpx.post(
                f"http://{address}", json={**REQUEST, "threadId": fault}
            ).content
            *started, last = agui.Consumer().stream([body])
            assert last.type == "RUN_ERROR" and b"secret" not in body
            assert [event.protocol_version for event in started] == ["1.0"] * (
                fault != "silent"
            )
    assert (
        len([r for r in caplog.records if r.exc_info]) == len(cases)
        and "secret" in caplog.text
    )


def test_events_are_flushed_with_keep_alives_between(server):
    seen = threading.Event()

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        await asyncio.to_thread(seen.wait, 60)
        yield run.finish()

    lines = []
    with (
        serving(server.agent_app(agent, keep_alive=0.05)) as address,
        httpx.stream("POST", f"http://{address}", json=REQUEST, timeout=60) as response,
    ):
        for line in filter(None, response.iter_lines()):
            if line.startswith(":") and lines:
                seen.set()
            elif not line.startswith(":"):
                lines.append(json.loads(line[5:])["type"])
    assert seen.is_set() and lines == ["RUN_STARTED", "RUN_FINISHED"]


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_a_slow_reader_holds_the_agent_back_and_leaving_stops_it(
    agui, server, api, scheme
):
    produced, cleaned_up = [], threading.Event()

    async def agent(request):
        yield server.RunWriter(request).start()
        try:
            while len(produced) < 5000:
                produced.append(None)
                yield agui.RawEvent(event=os.urandom(50_000).hex())
        finally:
            await asyncio.sleep(0)
            cleaned_up.set()

    def has_stalled():
        before = len(produced)
        time.sleep(0.3)
        return 0 < before == len(produced)

    with serving(server.agent_app(agent, websocket=True)) as address:
        client = api.Client(f"{scheme}://{address}")
        for _ in client.run():
            wait_for(has_stalled)
            assert not cleaned_up.is_set()
            break
        wait_for(cleaned_up.is_set)
    assert len(produced) < 1000 and client.last_run.status == "truncated"


@pytest.mark.parametrize("scheme", ["http", "ws"])
@pytest.mark.parametrize("last", ["RUN_STARTED", "RUN_FINISHED"])
def test_a_disconnect_cancels_a_waiting_agent(agui, server, api, scheme, last):
    cancelled = threading.Event()

    async def agent(request):
        if last == "RUN_STARTED":
            yield server.RunWriter(request).start()
        else:
            yield agui.RunStartedEvent(thread_id=request.thread_id, run_id="earlier")
            yield agui.RunFinishedEvent(thread_id=request.thread_id, run_id="earlier")
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()
            raise

    async def leave_early(client):
        async for event in client.run():
            if event.type == last:
                break
        assert await asyncio.to_thread(cancelled.wait, 30)

    with serving(server.agent_app(agent, websocket=True)) as address:
        asyncio.run(leave_early(api.AsyncClient(f"{scheme}://{address}")))


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_an_agent_may_finish_its_work_after_the_run(server, api, scheme):
    left, saved = threading.Event(), threading.Event()

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        yield run.finish()
        await asyncio.to_thread(left.wait, 60)
        await asyncio.sleep(0.2)
        saved.set()

    with serving(server.agent_app(agent, websocket=True)) as address:
        for event in api.Client(f"{scheme}://{address}").run():
            if event.type == "RUN_FINISHED":
                break
        left.set()
        wait_for(saved.is_set)


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_closing_a_client_ends_its_run(server, api, scheme, caplog):
    async def agent(request):
        yield server.RunWriter(request).start()
        await asyncio.Event().wait()

    async def leave_early(url):
        async with api.AsyncClient(url) as client:
            async for _ in client.run():
                break
        return client.last_run.status

    async def stop_from_another_task(url):
        client = api.AsyncClient(url)
        async with asyncio.TaskGroup() as tasks:
            async for _ in client.run():
                tasks.create_task(client.aclose())
        return client.last_run.status

    with serving(server.agent_app(agent, websocket=True)) as address:
        with api.Client(f"{scheme}://{address}") as client:
            events = client.run()
            next(events)
        assert (client.last_run.status, list(events)) == ("truncated", [])
        for leave in leave_early, stop_from_another_task:
            assert asyncio.run(leave(client.url)) == "truncated"
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.parametrize("asks", [False, True])
def test_the_writer_keeps_the_producers_rules(agui, server, asks):
    request = agui.decode(agui.RunAgentInput, REQUEST)
    run = server.RunWriter(request)
    events = [
        run.start(),
        *run.text(["a", "", "b"]),
        *run.tool_call("f", {"x": 1}),
        run.tool_result({"y": 2}),
        *run.tool_call("g", "{}"),
    ]
    if asks:
        run.ask_approval("May I?")
    events.append(run.finish(usage=[agui.TokenUsage(input_tokens=1)]))
    verifier, reducer = agui.Verifier(producer=True, request=request), agui.Reducer()
    for event in events:
        verifier.check(event)
        reducer.apply(event)
    verifier.close()
    said, answer, pending = reducer.messages
    assert (said.content, said.tool_calls[0].function.arguments, answer.content) == (
        "ab",
        '{"x":1}',
        '{"y":2}',
    )
    assert reducer.run.pending_tool_call_ids == [pending.tool_calls[0].id]
    assert [i.tool_call_id for i in reducer.run.interrupts] == [
        pending.tool_calls[0].id
    ] * asks
