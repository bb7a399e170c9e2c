"""What runs and readers cost while they wait or stall."""

import asyncio
import gc
import json
import random
import tracemalloc
from contextlib import AsyncExitStack

import httpx
import pytest

from tests.helpers import submodule
from tests.package.runs.storing import Driver

pytestmark = pytest.mark.anyio


@pytest.fixture
async def one(agui, open_store):
    async with Driver(agui, open_store()) as driver:
        yield driver


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def spy(store, *names):
    """Return a list that gets the name of each call of some methods."""
    calls = []
    for name in names:

        def noting(*arguments, name=name):
            calls.append(name)
            return getattr(type(store), name)(store, *arguments)

        setattr(store, name, noting)
    return calls


async def test_runs_and_followers_that_wait_share_their_polls(agui, runs, open_store):
    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        await go.wait()
        yield agui.RunFinishedEvent(**ids)

    def ask_all(store, route):
        app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store)
        stack.push_async_callback(app.aclose)
        http = httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://a"
        )
        bodies = ({"threadId": str(n), "runId": "r", "messages": []} for n in range(20))
        return asyncio.gather(*(http.post(f"/agent/a/{route}", json=b) for b in bodies))

    go, own, other = asyncio.Event(), open_store(), open_store()
    alone = "append", "find_run", "read", "thread"
    held, waits = spy(own, "keep_lease"), spy(other, "wait")
    async with AsyncExitStack() as stack:
        running = ask_all(own, "run")
        await until(lambda: len(held) >= 20)
        following = ask_all(other, "connect")
        await until(lambda: len(waits) >= 20)
        calls = spy(own, "find_changed", *alone), spy(other, *alone)
        await until(lambda: calls[0].count("find_changed") >= 6)
        # One of each may have been due, but nothing like one for each look.
        assert len(calls[0]) + len(calls[1]) <= 6 + 2 * 20
        go.set()
        for response in *await running, *await following:
            assert "RUN_FINISHED" in response.text


async def test_held_runs_are_renewed_and_only_a_changed_one_is_woken(one):
    claims = [await one.begin(thread=str(n), lease=0) for n in range(4)]
    stopped, gone, ahead, quiet = claims
    holds = [
        asyncio.create_task(one.store.keep_lease(c.key, c.run, 5, asyncio.Event()))
        for c in claims
    ]
    await one.store.request_stop(stopped.key, stopped.run)
    await one.store.withdraw(gone, None)
    await one.append(ahead, 0, b"a")
    async with asyncio.timeout(60):
        await asyncio.gather(*holds[:3])
        while (await one.store.find_run(quiet.key, 1)).lease_left <= 0:
            await asyncio.sleep(0.05)
    assert holds[3].cancel()


async def test_a_page_of_batches_is_bounded_in_bytes(one):
    claim, large = await one.begin(), b"x" * (one.api.BYTES_A_PAGE // 2 + 1)
    for after, event in enumerate([b"a", large, large, large * 3, b"b"]):
        await one.append(claim, after, event)
    pages = [[last for last, _ in await one.batches(claim, n)] for n in (0, 3, 4)]
    assert pages == [[1, 2, 3], [4], [5]]


async def test_a_page_of_events_is_bounded_however_they_are_packed(agui, one):
    chance, claim = random.Random(1), await one.begin()
    handle = submodule(agui, "runs.stores._thread_handle").ThreadHandle(
        one.store, claim.key, 30
    )
    photo = json.dumps(chance.randbytes(200_000).hex())
    chat = json.dumps([chance.randbytes(500).hex() for _ in range(300)])
    events = [chance.choice([photo, chat, "{}"]).encode() for _ in range(20)]
    lines, pieces = await handle.pack(events)
    await one.append(claim, 0, *lines, phase="FREE", pieces=pieces)
    assert sorted(await one.store.packed_events(claim.key)) == sorted(
        line for line in lines if line != b"{}"
    )
    read, is_last = [], False
    while not is_last:
        _, (page, is_last) = await handle.read(claim.run, len(read))
        assert sum(map(len, page[:-1])) < one.api.BYTES_A_PAGE
        read += page
    assert read == events


@pytest.mark.parametrize("route", ["run", "connect"])
async def test_a_stalled_reader_holds_one_large_event(agui, runs, open_store, route):
    size, stalled = 2_000_000, []

    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        for letter in "abcdefghij":
            yield agui.StateSnapshotEvent(snapshot={"text": letter * size})
        yield agui.RunFinishedEvent(**ids)

    async def stalling(scope, receive, send):
        async def stall(message):
            if len(message.get("body", b"")) > 10_000:
                stalled.append(None)
                await asyncio.Event().wait()

        await app(scope, receive, stall)

    def post(to, route):
        http = httpx.AsyncClient(transport=httpx.ASGITransport(to), base_url="http://a")
        body = {"threadId": "t", "runId": "r", "messages": []}
        return asyncio.create_task(http.post(f"/agent/a/{route}", json=body))

    app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=open_store())
    assert (await post(app, "run")).text.count("STATE_SNAPSHOT") == 10
    tracemalloc.start()
    try:
        readers = [post(stalling, route) for _ in range(3)]
        await until(lambda: len(stalled) == 3)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    for reader in readers:
        reader.cancel()
    await app.aclose()
    assert held < 3 * 2 * size
