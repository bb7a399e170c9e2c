"""What is particular to Redis, on real servers that are badly set or that fail."""

import asyncio
import socket
import sys
from contextlib import suppress
from uuid import uuid4

import anyio
import pytest
import redis

from tests.package.runs.conftest import free_port, redis_process
from tests.package.runs.storing import Driver
from tests.programs.chatting import chatting
from tests.servers import wait_for

pytestmark = pytest.mark.anyio


@pytest.fixture
def url(tmp_path):
    with redis_process(tmp_path) as (_, url):
        yield url


@pytest.fixture
def admin(url):
    with redis.from_url(url) as client:
        yield client


@pytest.fixture
async def one(agui, runs, url):
    async with Driver(agui, runs.RedisStore(url)) as driver:
        yield driver


async def refusal(driver):
    with pytest.raises(driver.api.StoreError) as caught:
        await driver.turn()
    assert not isinstance(caught.value, driver.api.Outage)
    return str(caught.value)


async def test_no_key_expires_and_a_deletion_leaves_none(one, admin):
    claim = await one.turn(pieces={"a": b"a"})
    assert {admin.ttl(key) for key in admin.keys("*")} == {-1}
    await one.store.delete(claim.key, claim.run)
    assert admin.keys("*") == [b"agui:format"]


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-random"])
async def test_a_policy_that_can_evict_threads_is_refused(one, admin, policy):
    admin.config_set("maxmemory-policy", policy)
    admin.execute_command("ACL SETUSER default -config")
    assert f"maxmemory-policy, {policy}" in await refusal(one)
    assert admin.keys("*") == []


@pytest.mark.parametrize("rules", ["-config", "-@dangerous resetchannels"])
async def test_a_hosted_server_will_do(one, admin, rules):
    admin.config_set("maxmemory-policy", "volatile-lru")
    admin.execute_command(f"ACL SETUSER default resetkeys ~agui:* {rules}")
    assert await one.batches(await one.turn(b"a")) == [(1, b"a")]


async def test_a_cluster_is_refused(agui, runs, tmp_path):
    port = str(free_port() - 10_000)  # The cluster's bus takes the free one.
    with redis_process(tmp_path, "--cluster-enabled", "yes", "--port", port):
        url = f"redis://127.0.0.1:{port}"
        async with Driver(agui, runs.RedisStore(url)) as driver:
            assert "Redis Cluster" in await refusal(driver)


async def test_a_wrong_password_is_no_outage_and_is_not_told(agui, runs, url, admin):
    admin.config_set("requirepass", "right")
    store = runs.RedisStore(url.replace("//", "//:hunter2@"))
    async with Driver(agui, store) as driver:
        assert "hunter2" not in await refusal(driver)


@pytest.mark.parametrize("query", ["decode_responses=True", "protocol=3"])
async def test_the_url_does_not_change_the_replies(agui, runs, redis_url, query):
    store = runs.RedisStore(f"{redis_url}?{query}", prefix=uuid4().hex)
    async with Driver(agui, store) as driver:
        assert await driver.batches(await driver.turn(b"\xff")) == [(1, b"\xff")]
        assert await driver.listed() == ["t"]


async def test_a_full_server_can_be_read_and_cleared(one, admin):
    claim = await one.turn(b"a")
    admin.config_set("maxmemory", 1)
    assert "maxmemory" in await refusal(one)
    assert await one.batches(claim) == [(1, b"a")]
    assert await one.store.delete(claim.key, claim.run)


async def test_a_demoted_server_is_an_outage_and_is_left(one, admin):
    claim = await one.begin()
    await asyncio.gather(*(one.listed() for _ in range(5)))
    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        admin.replicaof(*silent_primary.getsockname())
        with pytest.raises(one.api.Outage):
            await one.begin(thread="new")
        wait_for(lambda: len(admin.client_list("normal")) == 1)
        assert (await one.listed(), await one.batches(claim)) == (["t"], [])
        admin.replicaof("NO", "ONE")
    assert (await one.append(claim, 0, b"a")).length == 1


async def test_nothing_is_doubled_as_connections_drop(agui, one, admin):
    claims = [await one.begin(thread=str(n)) for n in range(40)]

    async def append_all(claim):
        after = 0
        while after < 10:
            with suppress(one.api.Outage):
                await one.append(claim, after, b"%d" % after)
                await one.store.wait(claim.key, claim.run._replace(length=after + 1), 0)
                after += 1

    appending = asyncio.gather(*map(append_all, claims))
    for _ in range(20):
        await asyncio.sleep(0.01)
        admin.client_kill_filter(_type="normal", skipme=True)
    await appending
    for claim in claims:
        assert await one.batches(claim) == [(n + 1, b"%d" % n) for n in range(10)]


async def test_a_server_that_is_away_is_an_outage(agui, runs, tmp_path):
    with redis_process(tmp_path) as (process, url):
        async with Driver(agui, runs.RedisStore(url)) as driver:
            await driver.turn()
            process.kill()
            process.wait()
            for _ in range(2):
                with pytest.raises(driver.api.Outage):
                    await driver.listed()


async def test_a_page_is_one_round_trip(one, admin):
    for number in range(30):
        await one.turn(thread=str(number))
    admin.config_resetstat()
    assert await one.listed(limit=3) == ["29", "28", "27"]
    calls = admin.info("commandstats")
    assert calls["cmdstat_evalsha"]["calls"] == 1
    assert calls["cmdstat_hmget"]["calls"] < 10


async def test_waiting_readers_share_a_connection(one, admin):
    claims = [await one.begin(thread=str(n)) for n in range(20)]
    readers = [asyncio.create_task(one.store.wait(c.key, c.run, 600)) for c in claims]
    while not (blocked := admin.info()["blocked_clients"]):
        await asyncio.sleep(0.05)
    assert blocked == 1
    await one.append(claims[0], 0, b"a")
    await readers[0]
    assert not any(reader.done() for reader in readers[1:])
    for claim in claims:
        await one.append(claim, 0, b"a")
    await asyncio.gather(*readers)


async def test_a_thread_whose_hash_is_missing_begins_afresh(one, admin):
    await one.turn(thread="kept")
    old = await one.turn(b"old")
    admin.delete(f"agui:2:thread:{old.key.thread}")
    assert await one.store.read(old.key, old.run, 0) is None
    assert await one.batches(await one.turn(b"new")) == [(1, b"new")]
    assert await one.listed(limit=2) == ["t", "kept"]
    assert one.ids(await one.store.idle_threads(0, 9)) == ["kept", "t"]


async def test_events_after_a_gap_are_not_taken_for_the_first(one, admin):
    claim = await one.begin()
    await one.append(claim, 0, b"a")
    admin.delete(f"agui:2:log:{claim.key.thread}")
    await one.append(claim, 1, b"b", b"c")
    assert await one.batches(claim, 0) == []
    assert await one.batches(claim, 1) == [(3, b"b\nc")]


async def test_a_missing_log_gives_410_until_the_thread_is_deleted(agui, url, admin):
    async with chatting(agui, url, "agui") as chat:
        http = chat.http
        http.headers["user"], ids = "ann", {"threadId": "asked", "runId": "1"}
        await chat.turn("ann", "asked", "1")
        admin.delete(*admin.keys("*:log:*"))
        assert (await http.get("/agent/a/events", params=ids)).status_code == 410
        assert (await http.post("/agent/a/connect", json=ids)).status_code == 410
        assert (await http.delete("/threads/asked")).status_code == 200
        assert "RUN_STARTED" in await chat.turn("ann", "asked", "1")


async def test_readers_that_leave_use_up_no_connections(one):
    claim = await one.begin()

    async def read_until_cancelled(seconds):
        with anyio.move_on_after(seconds):  # As Starlette does: at every await.
            while True:
                await one.batches(claim)

    for _ in range(10):
        await asyncio.gather(*(read_until_cancelled(n / 2000) for n in range(100)))
    assert await one.listed() == ["t"]


def test_a_missing_driver_is_named(runs, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    with pytest.raises(ImportError, match=r"\[redis\].*pip install redis"):
        runs.RedisStore("redis://127.0.0.1")
