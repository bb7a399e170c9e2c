"""What an app hears of its runs, and how it stops."""

import asyncio
import threading
from contextlib import asynccontextmanager
from contextvars import ContextVar

import httpx
import pytest
from starlette.exceptions import HTTPException

from tests.helpers import FINISH, START, event
from tests.package.runs.test_routes import ask, events

pytestmark = pytest.mark.anyio

RUN = "/agent/a/run"
USED = [{"inputTokens": 3}]
ASKING = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "input"}]}
OLD = {"threadId": "t", "runId": "old"}
HANG = object()


@pytest.fixture
def serve(agui, runs, tmp_path):
    """The agent sends a script's events, raises its errors, and waits at `HANG`."""

    @asynccontextmanager
    async def serve(script, **options):
        async def agent(request):
            for step in script:
                if step is HANG:
                    http.hangs.set()
                    await http.go.wait()
                elif isinstance(step, Exception):
                    raise step
                else:
                    yield step() if callable(step) else agui.decode_event(step)

        store = runs.SQLiteStore(tmp_path / "runs.sqlite")
        app = runs.runs_app({"a": agent}, owner=lambda _: "u", store=store, **options)
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://a") as http:
            http.app, http.hangs, http.go = app, asyncio.Event(), asyncio.Event()
            yield http
        await app.aclose()

    return serve


@pytest.mark.every_backend
@pytest.mark.parametrize(
    ("script", "outcome", "code", "tokens"),
    [
        ([START, {**FINISH, "usage": USED}], "succeeded", None, [3]),
        ([START, {**FINISH, "outcome": ASKING}], "interrupted", None, []),
        ([event("RUN_ERROR", message="m", code="c", usage=USED)], "failed", "c", [3]),
        ([START, ValueError()], "failed", "agent_error", []),
        (
            [START, {**FINISH, "usage": USED}, ValueError()],
            "failed",
            "agent_error",
            [3],
        ),
        (
            [{**START, **OLD}, {**FINISH, **OLD, "usage": USED}, START, FINISH],
            "succeeded",
            None,
            [],
        ),
    ],
)
async def test_the_hook_hears_of_a_run_once(serve, script, outcome, code, tokens):
    ended = []
    async with serve(script, on_run_end=ended.append) as http:
        await http.post(RUN, json=ask())
        await http.post(RUN, json=ask())
    [run] = ended
    assert (run.owner, run.agent_id, run.thread_id, run.run_id) == ("u", "a", "t", "r")
    assert (run.outcome, run.error_code) == (outcome, code)
    assert [usage.input_tokens for usage in run.usage] == tokens and run.seconds > 0


async def test_the_hook_hears_of_a_stop(serve):
    ended = []
    async with serve([START, HANG], on_run_end=ended.append) as http:
        running = asyncio.create_task(http.post(RUN, json=ask()))
        await http.hangs.wait()
        await http.post("/agent/a/stop/t")
        await running
    assert [(run.outcome, run.error_code) for run in ended] == [("cancelled", None)]


async def test_the_hook_hears_of_a_limit(serve, runs):
    ended, limits = [], runs.RunLimits(max_seconds=0.05)
    async with serve([START, HANG], on_run_end=ended.append, run_limits=limits) as http:
        await http.post(RUN, json=ask())
    assert [run.error_code for run in ended] == ["limit-exceeded"]


async def test_a_refused_run_is_no_run(serve):
    ended = []
    async with serve([HTTPException(429)], on_run_end=ended.append) as http:
        assert (await http.post(RUN, json=ask())).status_code == 429
    assert ended == []


async def test_hooks_that_block_and_raise_harm_no_run(agui, serve, runs, caplog):
    def hook(run):
        let_go.wait(60)
        raise ValueError(run.run_id)

    def ids():
        return {"thread_id": runs.current_run().thread_id, "run_id": "r"}

    let_go, count = threading.Event(), 45  # More than the pool has threads.
    script = [
        lambda: agui.RunStartedEvent(**ids()),
        lambda: agui.RunFinishedEvent(**ids()),
    ]
    async with serve(script, on_run_end=hook) as http:
        for number in range(count):
            response = await http.post(RUN, json=ask("r", f"t{number}"))
            assert events(response.text)[-1]["type"] == "RUN_FINISHED"
        assert "on_run_end failed" not in caplog.text
        let_go.set()
    assert caplog.text.count("on_run_end failed for Ended") == count


@pytest.mark.parametrize(("timeout", "code"), [(600, None), (0, "server_shutdown")])
async def test_a_closing_app_takes_no_run_and_lets_its_own_finish(serve, timeout, code):
    async with serve([START, HANG, FINISH], shutdown_timeout=timeout) as http:
        running = asyncio.create_task(http.post(RUN, json=ask()))
        await http.hangs.wait()
        closing = asyncio.create_task(http.app.aclose())
        if timeout:
            assert (await http.post(RUN, json=ask("r", "new"))).status_code == 503
            http.go.set()
        await closing
        assert events((await running).text)[-1].get("code") == code


async def test_the_agent_and_the_hook_have_the_context_of_the_request(agui, serve):
    span, seen = ContextVar("span"), []

    def start():
        seen.append(span.get())
        return agui.decode_event(START)

    async with serve(
        [start, FINISH], on_run_end=lambda _: seen.append(span.get())
    ) as http:
        span.set("an earlier request's")
        await http.get("/info")
        span.set("this request's")
        await http.post(RUN, json=ask())
        span.set("a later one's")
    assert seen == ["this request's"] * 2
