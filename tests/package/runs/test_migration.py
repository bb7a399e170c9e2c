"""What the package of 3dfde8b stored, opened by today's."""

import asyncio
import json
import os
import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
import redis

from tests.helpers import submodule
from tests.package.runs.conftest import redis_process
from tests.package.runs.storing import Driver
from tests.programs import chatting
from tests.released import SECOND, run_program

pytestmark = pytest.mark.anyio

PREFIX = r"my[app]*?\{é}:1"
THREAD_COUNT = len(chatting.OWNERS) * len(chatting.THREADS)


class OldFile:
    def __init__(self, folder):
        self.place, self._folder = str(folder / "old.sqlite"), folder
        self._numbers = count()

    def copy(self):
        place = str(self._folder / f"{next(self._numbers)}.sqlite")
        for suffix in "", "-wal":
            shutil.copy(self.place + suffix, place + suffix)
        return place


class OldRedis:
    def __init__(self, url):
        self.place = url

    def copy(self):
        with redis.from_url(f"{self.place}/1") as target:
            target.flushdb()
        with redis.from_url(self.place) as source:
            for key in source.keys("*"):
                source.copy(key, key, 1)
        return f"{self.place}/1"


def written(old, releases):
    package = releases / SECOND / "dataclasses"
    run_program(package, "chatting", "write", old.place, PREFIX)
    output = run_program(package, "chatting", "read", old.copy(), PREFIX)
    old.answers = json.loads(output)
    return old


@pytest.fixture(scope="module")
def old_sqlite(releases, tmp_path_factory):
    return written(OldFile(tmp_path_factory.mktemp("old")), releases)


@pytest.fixture(scope="module")
def old_redis(releases, tmp_path_factory):
    with redis_process(tmp_path_factory.mktemp("old")) as (_, url):
        yield written(OldRedis(url), releases)


@pytest.fixture(params=["sqlite", "redis"])
def old(request):
    return request.getfixturevalue(f"old_{request.param}")


def worker(agui, place, prefix=PREFIX):
    return Driver(agui, chatting.open_store(agui, place, prefix))


async def all_threads(agui, place, prefix=PREFIX):
    """Open a store as a new worker, and return its threads less what always differs."""
    async with worker(agui, place, prefix) as driver:
        handle = submodule(agui, "runs.stores._thread_handle").ThreadHandle(
            driver.store, None, outage_seconds=30
        )
        threads = await handle.retried(lambda: driver.store.idle_threads(0, 100))
        return [
            (*t[:-1], t.run.length, t.run.phase, await driver.store.checkpoint(t.key))
            for t in threads
        ]


async def test_clients_and_the_agent_get_what_the_release_gave(agui, old):
    answers = await chatting.read(agui, old.copy(), PREFIX)
    assert answers["ann asked connect"]["last"]["outcome"]["type"] == "interrupt"
    assert answers["bob live connect"]["last"]["code"] == "INCOMPLETE_STREAM"
    assert [r["threadId"] for r in answers["requests"]] == [*chatting.THREADS] * 2
    for name, expected in old.answers.items():
        assert answers[name] == expected, name


async def test_a_thread_is_named_by_its_first_prompt(agui, old):
    names = sorted(thread[2] for thread in await all_threads(agui, old.copy()))
    assert names == [b'"ann asks 1"'] * 4 + [b'"bob asks 1"'] * 4


async def test_workers_may_start_at_once(agui, old):
    expected, place = await all_threads(agui, old.copy()), old.copy()
    assert len(expected) == THREAD_COUNT
    found = await asyncio.gather(*(all_threads(agui, place) for _ in range(4)))
    assert found == [expected] * 4


async def test_no_key_expires_once_any_was_asked_for(agui, old_redis):
    place = old_redis.copy()
    with redis.from_url(place) as client:
        assert all(client.ttl(key) > 0 for key in client.keys("*"))
        assert await all_threads(agui, place, prefix="my*") == []
        assert client.delete("my*:format")
        async with worker(agui, place) as driver:
            assert await driver.store.thread(driver.key("unknown")) is None
        assert {client.ttl(key) for key in client.keys("*")} == {-1}
        assert not [
            k for k in client.keys("*") if k.startswith(f"{PREFIX}:1:".encode())
        ]


async def test_redis_may_be_interrupted_at_any_command(agui, old_redis, monkeypatch):
    expected = await all_threads(agui, old_redis.copy())
    execute = redis.asyncio.Redis.execute_command
    for last in count():
        place, sent = old_redis.copy(), count()

        async def dying(*arguments, last=last, sent=sent, **options):
            if next(sent) == last:
                raise InterruptedError
            return await execute(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(redis.asyncio.Redis, "execute_command", dying)
            async with worker(agui, place) as driver:
                try:
                    await driver.store.thread(driver.key())
                    break
                except driver.api.Outage:
                    pass
        assert await all_threads(agui, place) == expected
    assert last > 2 * THREAD_COUNT


async def test_sqlite_may_be_interrupted_at_any_statement(
    agui, old_sqlite, monkeypatch
):
    module = submodule(agui, "runs.stores._sqlite")
    expected = await all_threads(agui, old_sqlite.copy())
    statements = module._FROM_FORMAT_1
    for last in range(len(statements) + 1):
        place = old_sqlite.copy()
        with monkeypatch.context() as patch:
            patch.setattr(module, "_FROM_FORMAT_1", [*statements[:last], "DIE"])
            with pytest.raises(module.StoreError, match="DIE"):
                await all_threads(agui, place)
        assert await all_threads(agui, place) == expected


async def test_a_migrated_file_is_private_and_forgets(agui, old_sqlite):
    place = old_sqlite.copy()
    os.chmod(place, 0o644)
    with closing(sqlite3.connect(place, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")  # As in most builds of SQLite.
        db.execute("CREATE TABLE gone AS SELECT * FROM checkpoints, runs")
        db.execute("DROP TABLE gone")
    async with worker(agui, place) as driver:
        threads = await driver.store.idle_threads(0, 100)
        assert os.stat(f"{place}-wal").st_size == 0
        for thread in threads:
            assert await driver.store.delete(thread.key, thread.run)
        for suffix in "", "-wal", "-shm":
            assert os.stat(place + suffix).st_mode & 0o777 == 0o600
            assert b" asks " not in Path(place + suffix).read_bytes()


async def test_a_newer_file_is_refused_and_left_alone(agui, runs, tmp_path):
    path = tmp_path / "runs.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 3")
    before = path.read_bytes()
    with pytest.raises(runs.StoreError, match=r"format 3.*newer agui-codegen"):
        await all_threads(agui, str(path))
    assert path.read_bytes() == before


async def test_newer_redis_data_is_refused_by_running_workers_too(
    agui, runs, old_redis
):
    place = old_redis.copy()
    async with worker(agui, place) as running:
        await running.turn()
        with redis.from_url(place) as client:
            client.set(f"{PREFIX}:format", 3)
        for attempt in running.turn(), all_threads(agui, place):
            with pytest.raises(runs.StoreError, match=r"format 3.*newer agui-codegen"):
                await attempt
