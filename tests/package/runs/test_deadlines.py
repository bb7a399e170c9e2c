"""When a call to a store is given up, and when it is not."""

import asyncio
import time

import httpx
import pytest

from tests.helpers import submodule
from tests.package.runs.storing import Driver

pytestmark = pytest.mark.anyio

SILENCE = 0.25


@pytest.fixture
async def one(agui, runs, tmp_path):
    async with Driver(agui, runs.SQLiteStore(tmp_path / "runs.sqlite")) as driver:
        await driver.listed()
        driver.store.health.silence_seconds = SILENCE
        yield driver


@pytest.fixture
def handle(agui, one):
    return submodule(agui, "runs.stores._thread_handle").ThreadHandle(
        one.store, one.key(), SILENCE
    )


async def test_a_call_that_hangs_is_given_up(one, handle):
    with pytest.raises(one.api.Outage, match="has not answered"):
        await handle.retried(asyncio.Event().wait)


async def test_a_call_may_be_long_while_the_store_answers(one, handle):
    async def large():
        for _ in range(8):
            with one.store.health.round_trip():
                await asyncio.sleep(0.25)
        return "done"

    one.store.health.silence_seconds = 1.5
    assert await handle.retried(large) == "done"


async def test_other_answers_do_not_excuse_a_silent_round_trip(one, handle):
    async def locked():
        with one.store.health.round_trip():
            while True:
                await one.listed()

    with pytest.raises(one.api.Outage):
        await handle.retried(locked)


async def test_a_blocked_loop_is_not_held_against_the_store(one, handle):
    async def call():
        if not tries:
            tries.append(time.sleep(1.1))  # noqa: ASYNC251
            raise one.api.Outage("a socket timed out meanwhile")
        return "done"

    tries, handle.outage_seconds = [], 1
    assert await handle.retried(call) == "done"


async def test_calls_wait_for_a_migration(one, handle):
    async def migrating():
        with one.store.health.migration():
            await asyncio.sleep(3 * SILENCE)
        return "done"

    assert await handle.retried(migrating) == "done"


async def test_a_claim_that_got_503_does_not_hold_its_thread(agui, runs, open_store):
    async def unanswered(claim):
        del store.claim
        await store.claim(claim)
        store.health.silence_seconds = SILENCE
        await asyncio.Event().wait()

    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        yield agui.RunFinishedEvent(**ids)

    store = open_store()
    store.claim = unanswered
    limits = runs.RunLimits(lease_seconds=3600)
    app = runs.runs_app(
        {"a": agent}, owner=runs.anonymous, store=store, run_limits=limits
    )
    body = {"threadId": "t", "runId": "r", "messages": []}
    transport = httpx.ASGITransport(app)
    async with (
        asyncio.timeout(60),
        httpx.AsyncClient(transport=transport, base_url="http://test") as http,
    ):
        assert (await http.post("/agent/a/run", json=body)).status_code == 503
        while (await http.get("/threads")).json()["threads"]:
            await asyncio.sleep(0.02)
        assert "RUN_FINISHED" in (await http.post("/agent/a/run", json=body)).text
    await app.aclose()
