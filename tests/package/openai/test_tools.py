"""The manual's agent with tools, on the real `openai` package and a scripted model."""

import asyncio
import json

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.helpers import sse, submodule
from tests.package.openai.test_openai import TOOL, delta, piece, request
from tests.servers import serving, wait_for
from tests.test_docs import blocks


@pytest.fixture
def ended():
    """What `on_run_end` was given."""
    return []


@pytest.fixture
def talk(agui, ended, tmp_path, monkeypatch):
    """Yield a client of that agent, and the requests that the model got."""
    bodies = []

    async def complete(http):
        """Call each tool that the prompt names, and then repeat the last result."""
        bodies.append(messages := (await http.json())["messages"])
        last = messages[-1]
        chunks = [delta(content=last["content"])]
        if last["role"] == "user" and last["content"].startswith("use "):
            names = enumerate(last["content"].split()[1:])
            chunks = [piece(n, f"c{n}", name, '{"city": "Oslo"}') for n, name in names]
        if last["content"].startswith("call "):
            chunks = [piece(0, "c", *last["content"].split()[1:])]
        if last["content"] == "cut":
            chunks = [piece(0, "c", "forecast", '{"ci')]
        counts = {"prompt_tokens": 7, "completion_tokens": 1, "total_tokens": 8}
        chunks.append({"choices": [], "usage": counts})
        return Response(sse(chunks), media_type="text/event-stream")

    model = Starlette(routes=[Route("/chat/completions", complete, methods=["POST"])])
    code = "\n".join(blocks("openai.md", "python")[:2])
    code = code.replace("import agui\n", "").replace(
        "from agui.", f"from {agui.__name__}."
    )
    monkeypatch.chdir(tmp_path)
    with serving(model) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{address}")
        code = code.replace("=anonymous)", "=anonymous, on_run_end=ended.append)")
        exec(code, names := {"agui": agui, "ended": ended})  # noqa: S102
        with serving(names["stored"]) as address:
            url = f"http://{address}/agent/default/run"
            with submodule(agui, "client").Client(url, tools=[TOOL]) as client:
                yield client, bodies


def test_a_backend_tool_shows_its_progress_before_it_returns(talk):
    client, bodies = talk
    types = [event.type for event in client.run("use forecast")]
    assert types.index("ACTIVITY_SNAPSHOT") < types.index("TOOL_CALL_RESULT")
    assert client.messages[-1].content == "It rains in Oslo."
    assert [m["role"] for m in bodies[-1]] == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize("is_approved", [True, False])
def test_all_three_kinds_of_tool_in_one_answer(agui, talk, is_approved):
    client, bodies = talk
    api = submodule(agui, "client")
    list(client.run("use forecast a book"))
    [call], [interrupt] = client.pending_tool_calls, client.interrupts
    results = [api.tool_result(call, "Done by the page.")]
    resume = [api.resolve(interrupt, {"approved": is_approved})]
    list(client.run(resume=resume, tool_results=results))
    booked = "Booked Oslo." if is_approved else "The user declined."
    results = [m["content"] for m in bodies[-1] if m["role"] == "tool"]
    assert results == ["It rains in Oslo.", "Done by the page.", booked]


def test_the_turn_after_a_stop_is_allowed(talk):
    client, bodies = talk
    for event in client.run("use forecast"):
        if event.type == "ACTIVITY_SNAPSHOT":
            assert client.stop()
    list(client.run("again"))
    roles = [m["role"] for m in bodies[-1]]
    assert roles == ["system", "user", "assistant", "tool", "user"]
    assert "rains" not in json.dumps(bodies[-1])


@pytest.mark.parametrize(
    "call",
    ["forecast {}", "forecast {city}", "forecast [1]", "guess {}", "book {city}"],
)
def test_the_model_hears_of_a_call_that_fails(agui, talk, call):
    client, _ = talk
    events = list(client.run(f"call {call}"))
    for interrupt in client.interrupts:
        yes = submodule(agui, "client").resolve(interrupt, {"approved": True})
        events = list(client.run(resume=[yes]))
    assert events[-1].type == "RUN_FINISHED" and not client.pending_tool_calls
    assert client.messages[-1].content.startswith("Error: ")


def test_a_cut_answer_runs_no_tool(talk):
    client, _ = talk
    events = list(client.run("cut"))
    assert (events[-1].code, client.pending_tool_calls) == ("model_cut", [])


@pytest.mark.parametrize(
    ("prompt", "outcome", "tokens"),
    [
        ("use forecast", "succeeded", 16),
        ("use forecast", "cancelled", 8),
        ("cut", "failed", 8),
    ],
)
def test_every_reported_token_is_billed_once(talk, ended, prompt, outcome, tokens):
    client, _ = talk
    for event in client.run(prompt):
        if outcome == "cancelled" and event.type == "ACTIVITY_SNAPSHOT":
            assert client.stop()
    wait_for(lambda: ended)
    [run] = ended
    assert (run.outcome, sum(u.total_tokens for u in run.usage)) == (outcome, tokens)


def test_work_is_cancelled_with_its_run(agui):
    run, notes = submodule(agui, "server").RunWriter(request(agui)), []

    async def tool():
        try:
            run.send(run.state({"n": 1}), run.custom("c", 2))
            await asyncio.sleep(60)
        finally:
            notes.append("cancelled")

    async def agent():
        async with run.meanwhile(tool()) as work:
            async for event in work:
                notes.append(event.type)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent(), 0.05)
        assert notes == ["STATE_SNAPSHOT", "CUSTOM", "cancelled"]

    asyncio.run(main())
    with pytest.raises(ValueError, match="meanwhile"):
        run.send(run.custom("c", 3))
