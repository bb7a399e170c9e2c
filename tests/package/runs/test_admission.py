"""What is refused at the door, what suggestions may do, and what a run is billed."""

import asyncio
import dataclasses
import importlib
import queue

import httpx
import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException
from starlette.testclient import TestClient

from tests.building import package_files, write_files
from tests.helpers import message, submodule
from tests.package.runs.tabs import CONNECT, RUN, Tab, turns
from tests.package.runs.test_routes import ask, events

SUGGEST = "/agent/a/suggest"
CONFIG = """
[tool.agui-codegen.payloads]
state = "trip.json"
answers.seat = "seat.json"
tools = "tools.json"
"""


def test_a_state_or_an_answer_that_breaks_its_payload_is_refused(tmp_path, monkeypatch):
    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        if not request.resume:
            run.ask("seat", interrupt_id="i")
            for event in run.tool_call("book", {"row": 1}, tool_call_id="c"):
                yield event
            run.ask_approval("Book?")
        yield run.finish()

    def answer(seat, edit):
        approval = {"approved": True, "editedArgs": {"row": edit}}
        payloads = {"i": {"row": seat}, "approve-c": approval}
        return tab.send(
            resume=[
                {"interruptId": key, "status": "resolved", "payload": payload}
                for key, payload in payloads.items()
            ]
        )

    schema = '{"type": "object", "properties": {"row": {"type": "integer"}}}'
    inputs = {"pyproject.toml": CONFIG, "trip.json": schema, "seat.json": schema}
    inputs["tools.json"] = (
        f'[{{"name": "book", "description": "", "parameters": {schema}}}]'
    )
    write_files(tmp_path, inputs)
    files = package_files(config=tmp_path / "pyproject.toml", extras=["runs"])
    write_files(tmp_path / "typed_runs", files)
    monkeypatch.syspath_prepend(tmp_path)
    agui = importlib.import_module("typed_runs")
    runs, server = submodule(agui, "runs"), submodule(agui, "server")
    store = runs.SQLiteStore(":memory:")
    app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store, suggest=agent)
    with TestClient(app) as http:
        tab = Tab(agui, http)
        for route in RUN, SUGGEST:
            request = {**ask(), "state": {"row": "a"}}
            assert tab.post(route, request) == "INVALID_STATE"
        assert (
            "/row" in tab.run.error.message and not http.post(CONNECT, json=ask()).text
        )
        assert tab.send("a", state={"row": 1}) == "interrupted"
        assert answer("a", 2) == answer(2, "a") == "INVALID_ANSWER"
        assert answer(2, 2) == "succeeded"
        assert tab.reloaded().state == {"row": 1}


def test_before_run_sees_the_merged_request_and_may_refuse_it(runs, serve, agent):
    def screen(request):
        run = runs.current_run()
        seen.append((run.owner, run.is_suggestion, len(request.messages)))
        keys.append(request.thread_id)
        if request.messages[-1].content == "secret":
            raise HTTPException(413, "No.")

    seen, keys, ended = [], [], []
    tab = serve(before_run=screen, suggest=agent, on_run_end=ended.append)
    tab.send("a")
    for route in RUN, SUGGEST:
        refused = ask("r", "t", message("q", content="secret"))
        assert tab.http.post(route, json=refused).status_code == 413
    assert tab.send("b", runId="r") == "succeeded"
    assert seen == [("u", False, 1), ("u", False, 3), ("u", True, 1), ("u", False, 3)]
    assert keys[0] == agent.requests[0]["threadId"] != keys[2]
    assert tab.reloaded().shows == turns(*"ab") and len(agent.requests) == 2


def test_without_an_agent_for_them_there_are_no_suggestions(tab, agent):
    assert tab.post(SUGGEST, tab.request("pay")) == "succeeded"
    assert (tab.types, agent.requests) == (["RUN_STARTED", "RUN_FINISHED"], [])


def test_a_suggestion_gets_no_untrusted_instructions_or_state(runs, serve, agent):
    tab = serve(agent=None, suggest=agent, trust=runs.Trust(state=["city"]))
    tab.state = {"city": "Oslo", "verified": True}
    chat = message("s", "system"), "a", message("m", "assistant", "re a"), "b"
    tab.post(SUGGEST, tab.request(*chat))
    assert (agent.saw, agent.requests[0]["state"]) == (
        ["a", "re a", "b"],
        {"city": "Oslo"},
    )


@pytest.fixture
def spender(agui, runs):
    """Reports 5 tokens, and ends as its run's id says."""
    server, five = submodule(agui, "server"), agui.TokenUsage(model="m", input_tokens=5)

    async def agent(request):
        run, ending = server.RunWriter(request), request.run_id
        runs.current_run().add_usage(five)
        if ending == "refuse":
            raise HTTPException(402)
        try:
            yield run.start()
            if ending == "crash":
                raise RuntimeError("boom")
            if ending == "flood":
                yield run.custom("n", "x" * 2000)
            if ending == "wait":
                await asyncio.Event().wait()
            total = agui.TokenUsage(model="m", input_tokens=10, output_tokens=1)
            if ending == "long end":
                yield run.finish("x" * 2000, usage=[total])
            yield run.finish(usage=[total] * (ending == "total"))
        finally:
            server.add_usage([five])

    return agent


@pytest.mark.parametrize("route", [RUN, SUGGEST])
def test_usage_outlives_every_ending(runs, serve, spender, route):
    ended, limits = queue.Queue(), runs.RunLimits(max_seconds=2, max_bytes=1000)
    tab = serve(agent=spender, suggest=spender, run_limits=limits, on_run_end=ended.put)
    for run_id, code, tokens in [
        ("finish", None, {"input_tokens": 10}),
        ("total", None, {"input_tokens": 10, "output_tokens": 1}),
        ("crash", "agent_error", {"input_tokens": 10}),
        ("flood", "limit-exceeded", {"input_tokens": 10}),
        ("long end", "limit-exceeded", {"input_tokens": 10, "output_tokens": 1}),
        ("wait", "limit-exceeded", {"input_tokens": 10}),
        ("refuse", "http_402", {"input_tokens": 5}),
    ]:
        response = tab.http.post(route, json=ask(run_id, run_id))
        run = ended.get(timeout=60)
        assert (run.run_id, run.error_code) == (run_id, code)
        assert run.usage == [tab.agui.TokenUsage(model="m", **tokens)]
        assert run.is_suggestion == (route == SUGGEST)
        if run_id != "refuse":
            assert events(response.text)[-1].get("code") == code
            assert len(response.text) < 1000
    assert "reported" not in dataclasses.asdict(run)


@pytest.mark.parametrize("route", [RUN, SUGGEST])
def test_what_before_run_spends_is_billed_once(agui, runs, serve, spender, route):
    def moderate(request):
        runs.current_run().add_usage(agui.TokenUsage(model="m", input_tokens=1))
        if request.run_id == "screened":
            raise HTTPException(403)

    ended = queue.Queue()
    options = {"suggest": spender, "before_run": moderate, "on_run_end": ended.put}
    tab = serve(agent=spender, **options)
    for run_id, code, tokens in [
        ("refuse", "http_402", 6),
        ("screened", "http_403", 1),
        ("finish", None, 11),
    ]:
        tab.http.post(route, json=ask(run_id, run_id))
        run = ended.get(timeout=60)
        assert (run.error_code, run.usage[0].input_tokens) == (code, tokens)


def test_a_stopped_run_is_billed_and_a_live_one_takes_room(runs, serve, spender):
    ended, limits = queue.Queue(), runs.RunLimits(max_live_runs=1)
    tab = serve(agent=spender, suggest=spender, run_limits=limits, on_run_end=ended.put)
    for route in RUN, SUGGEST:
        with tab.http.stream("POST", route, json=ask("wait")) as response:
            next(lines := response.iter_lines())
            for other in RUN, SUGGEST:
                assert tab.http.post(other, json=ask("r", "other")).status_code == 503
            tab.http.post("/agent/a/stop/t")
            del lines
        run = ended.get(timeout=60)
        assert (run.outcome, run.usage[0].input_tokens) == ("cancelled", 10)


def test_add_usage_takes_the_sdks_and_is_harmless_elsewhere(agui, runs):
    official = pytest.importorskip("ag_ui.core")
    submodule(agui, "server").add_usage(agui.TokenUsage(input_tokens=1))
    run = runs.CurrentRun("u", "a", "t", "r")
    for usage in None, official.TokenUsage(input_tokens=2), ({"inputTokens": 3},):
        run.add_usage(usage)
    with pytest.raises(agui.DecodeError):
        run.add_usage({"inputTokens": "many"})
    assert run.reported.total() == [agui.TokenUsage(input_tokens=5)]


@pytest.mark.anyio
async def test_the_background_tasks_of_a_dependency_run(runs, agent):
    def audit(tasks: BackgroundTasks):
        tasks.add_task(done.append, len(done))

    done, app, store = [], FastAPI(), runs.SQLiteStore(":memory:")
    inner = runs.runs_app(
        {"a": agent}, owner=runs.anonymous, store=store, suggest=agent
    )
    app.include_router(inner.api_router(), dependencies=[Depends(audit)])
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://a") as http:
        for route in RUN, SUGGEST:
            assert "RUN_FINISHED" in (await http.post(route, json=ask())).text
    await inner.aclose()
    assert done == [0, 1]
