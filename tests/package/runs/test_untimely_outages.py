"""A store that stops taking writes just when a request waits for a run's last one."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial

import httpx
import pytest
import redis
from starlette.exceptions import HTTPException

from tests.helpers import event, message
from tests.package.runs import troubles

pytestmark = pytest.mark.anyio


@contextmanager
def no_replicas(url):
    with redis.Redis.from_url(url) as admin:
        admin.config_set("min-replicas-to-write", 1)
        try:
            yield
        finally:
            admin.config_set("min-replicas-to-write", 0)


@pytest.fixture
def refusing_writes(request, tmp_path, open_store):
    kind = request.node.callspec.params["open_store"]
    if kind == "sqlite":
        return partial(troubles.locked_file, tmp_path / "runs.sqlite")
    trouble = no_replicas if kind == "redis" else troubles.read_only
    return partial(trouble, request.getfixturevalue(f"{kind}_url"))


@asynccontextmanager
async def worker(runs, agent, store):
    """Its lease is so long that a request that waits for it fails the test."""
    limits = runs.RunLimits(lease_seconds=3600)
    app = runs.runs_app(
        {"a": agent}, owner=runs.anonymous, store=store, run_limits=limits
    )
    transport = httpx.ASGITransport(app)
    try:
        async with (
            asyncio.timeout(30),
            httpx.AsyncClient(transport=transport, base_url="http://test") as http,
        ):
            yield http
    finally:
        await app.aclose()


def prompt(http, words):
    body = {"threadId": "t", "runId": words, "messages": [message(words)]}
    return http.post("/agent/a/run", json=body)


def whole_run(request):
    ids = {"threadId": request.thread_id, "runId": request.run_id}
    return event("RUN_STARTED", **ids), event("RUN_FINISHED", **ids)


async def test_requests_behind_a_run_that_has_answered(
    runs, open_store, refusing_writes
):
    async def agent(request):
        for data in whole_run(request):
            yield data
        await may_end.wait()

    async def has_answered():
        threads = (await other.get("/threads")).json()["threads"]
        return threads and not threads[0]["running"]

    may_end = asyncio.Event()
    async with (
        worker(runs, agent, open_store()) as own,
        worker(runs, agent, open_store()) as other,
    ):
        first = asyncio.create_task(prompt(own, "first"))
        while not await has_answered():
            await asyncio.sleep(0.02)
        with refusing_writes():
            asked = prompt(own, "b"), prompt(other, "c"), other.delete("/threads/t")
            assert [r.status_code for r in await asyncio.gather(*asked)] == [503] * 3
        may_end.set()
        assert (await first).text.count("data:") == 2
        assert "RUN_FINISHED" in (await prompt(other, "later")).text


async def test_a_request_that_the_agent_refuses(runs, open_store, refusing_writes):
    async def agent(request):
        if request.run_id == "refused":
            outage.enter_context(refusing_writes())
            store.health.silence_seconds = 1.5
            raise HTTPException(429)
        for data in whole_run(request):
            yield data

    async with worker(runs, agent, store := open_store()) as http:
        with ExitStack() as outage:
            assert (await prompt(http, "refused")).status_code == 503
        while (await http.get("/threads")).json().get("threads") != []:
            await asyncio.sleep(0.02)
        assert "RUN_FINISHED" in (await prompt(http, "later")).text
