"""What is particular to PostgreSQL, on a real server."""

import asyncio
import json
import os
import select
import socket
import sys
import threading
from contextlib import suppress
from uuid import uuid4

import psycopg
import pytest

from tests.helpers import submodule
from tests.package.runs import troubles
from tests.package.runs.storing import Driver
from tests.package.runs.troubles import OTHER_CLIENTS
from tests.programs.chatting import chatting
from tests.servers import wait_for

pytestmark = pytest.mark.anyio


@pytest.fixture
def admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def schema():
    return f"s{uuid4().hex}"


@pytest.fixture
def drive(agui, runs, postgres_url, schema):
    def drive(url=postgres_url, schema=schema, **options):
        return Driver(agui, runs.PostgresStore(url, schema=schema, **options))

    return drive


async def refusal(driver):
    async with driver:
        with pytest.raises(driver.api.StoreError) as caught:
            await driver.turn()
    assert not isinstance(caught.value, driver.api.Outage)
    return str(caught.value)


async def test_any_text_is_kept(agui, postgres_url, schema):
    text = "a\0b\ud83d %s ? '"
    message = {"id": text, "role": "user", "content": text}
    body = json.dumps({"threadId": "asked", "runId": "1", "messages": [message]})
    async with chatting(agui, postgres_url, schema) as chat:
        await chat.call("POST", "/agent/a/run", "ann", content=body)
    async with chatting(agui, postgres_url, schema) as chat:
        assert (await chat.connect("ann", "asked"))["messages"][0] == message


@pytest.mark.parametrize("name", ['a"; %s ? {0} runs TEXT', "é" * 31 + "A"])
async def test_a_schema_may_have_any_name(drive, admin, name):
    async with drive(schema=name) as one:
        claim = await one.begin()
        reader = asyncio.create_task(one.store.wait(claim.key, claim.run, 600))
        await asyncio.sleep(0.05)
        await one.append(claim, 0, b"a")
        await asyncio.wait_for(reader, 30)
    query = "SELECT count(*) FROM pg_tables WHERE schemaname = %s"
    assert admin.execute(query, [name]).fetchone() == (6,)


@pytest.mark.parametrize("name", ["", "é" * 32, "a\0b"])
def test_a_name_that_would_be_cut_is_refused(drive, name):
    with pytest.raises(ValueError, match="1 to 63 bytes"):
        drive(schema=name)


def test_a_bad_url_is_refused_and_is_not_told(drive):
    with pytest.raises(ValueError, match="postgresql://") as caught:
        drive("postgresql+asyncpg://ann:hunter2@127.0.0.1/chat")
    assert "hunter2" not in str(caught.value)


def test_a_missing_driver_is_named(drive, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ImportError, match=r"\[postgres\].*psycopg\[binary\]"):
        drive()


async def test_a_missing_database_or_user_is_no_outage(drive, postgres_url):
    assert '"postgres2" does not' in await refusal(drive(f"{postgres_url}2"))
    assert '"ann" does not' in await refusal(drive(f"{postgres_url}?user=ann"))


async def test_a_user_needs_only_a_schema(drive, admin, postgres_url, schema):
    admin.execute(f"CREATE USER {schema}")
    url = f"{postgres_url}?user={schema}"
    assert "permission denied" in await refusal(drive(url))
    admin.execute(f"CREATE SCHEMA AUTHORIZATION {schema}")
    async with drive(url) as one:
        assert await one.batches(await one.turn(b"a")) == [(1, b"a")]


async def test_the_tables_of_another_program_are_refused(drive, admin, schema):
    admin.execute(f"CREATE SCHEMA {schema} CREATE TABLE checkpoints (id text)")
    assert '"checkpoints" already exists' in await refusal(drive())


async def test_a_newer_format_is_refused(drive, admin, schema):
    async with drive() as one:
        await one.turn()
    admin.execute(f"UPDATE {schema}.agui_format SET version = 99")
    assert "has format 99" in await refusal(drive())


async def test_workers_that_start_at_once_agree_whatever_the_defaults(
    drive, postgres_url
):
    options = "-c default_transaction_isolation=serializable -c search_path="
    url = psycopg.conninfo.make_conninfo(postgres_url, options=options)
    async with drive(url) as one, drive(url) as other:
        await asyncio.gather(*(d.listed() for d in [one, other] * 4))
        assert await other.batches(await one.turn(b"a")) == [(1, b"a")]


async def test_a_full_disk_is_no_outage_and_leaves_nothing(drive, admin, schema):
    async with drive() as one:
        await one.turn(thread="kept")
        admin.execute(f"""
            CREATE FUNCTION {schema}.fail() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE disk_full; END';
            CREATE TRIGGER fail BEFORE INSERT ON {schema}.runs
                EXECUTE FUNCTION {schema}.fail()""")
        assert "disk_full" in await refusal(one)
        assert await one.listed() == ["kept"]


@pytest.mark.parametrize("table, column", [("runs", "thread"), ("threads", "key")])
async def test_a_locked_run_holds_up_no_other(drive, admin, schema, table, column):
    async with drive() as one, asyncio.timeout(30):
        locked, free = await one.begin(), await one.begin(thread="free")
        with admin.transaction():
            query = f"SELECT 1 FROM {schema}.{table} WHERE {column} = %s FOR UPDATE"
            admin.execute(query, [locked.key.thread])
            waiting = asyncio.create_task(one.append(locked, 0, b"a"))
            assert (await one.append(free, 0, b"a")).length == 1
            assert not waiting.done()
        assert (await waiting).length == 1


async def test_readers_are_woken_after_their_connection_drops(drive, admin):
    async with drive() as one:
        claim = await one.begin()
        reader = asyncio.create_task(one.store.wait(claim.key, claim.run, 600))
        await asyncio.sleep(0.05)
        admin.execute(f"SELECT pg_terminate_backend(pid) {OTHER_CLIENTS}")
        await asyncio.wait_for(reader, 30)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_a_store_that_was_used_before_a_fork_works_on_both_sides(drive):
    one = drive()
    asyncio.run(one.turn())
    if not (child := os.fork()):
        try:
            asyncio.run(asyncio.wait_for(one.turn(), 30))
            asyncio.run(one.store.aclose())
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert asyncio.run(one.turn()).run.number == 3
    asyncio.run(one.store.aclose())


def clients(admin, condition="true"):
    return admin.execute(f"SELECT count(*) {OTHER_CLIENTS} AND {condition}").fetchone()[
        0
    ]


@pytest.mark.parametrize("connections", [0, -1, 1.5, "4", None, True])
def test_a_bad_number_of_connections_is_refused(runs, connections):
    with pytest.raises(ValueError, match="connections must be 1 or more"):
        runs.PostgresStore("postgresql:///chat", connections=connections)


@pytest.mark.parametrize("most", [1, 3])
async def test_connections_are_few_and_close_when_idle(
    drive, admin, postgres_url, schema, most
):
    ours = f"application_name = '{schema}'"
    async with drive(
        f"{postgres_url}?application_name={schema}", connections=most
    ) as one:
        claims = await asyncio.gather(*(one.begin(thread=str(n)) for n in range(20)))
        await asyncio.gather(*(one.store.wait(c.key, c.run, 0.1) for c in claims))
        assert 0 < clients(admin, ours) <= most
        wait_for(lambda: not clients(admin, ours))
        assert len(await one.listed()) == 20


async def test_a_statement_that_waits_is_cancelled_on_the_server(
    agui, drive, admin, postgres_url, schema, monkeypatch
):
    async with drive() as one:
        await one.turn()
        pool = submodule(agui, "runs.stores._postgres_pool")
        monkeypatch.setattr(pool, "_STATEMENT_SECONDS", 0.3)
        with troubles.locked_table(postgres_url, f"{schema}.threads"):
            with pytest.raises(one.api.Outage, match=r"no answer in 0\.3 seconds"):
                await one.listed()
            wait_for(lambda: not clients(admin, "wait_event_type = 'Lock'"))


async def test_a_frozen_connection_is_replaced(agui, drive, admin, monkeypatch):
    pool = submodule(agui, "runs.stores._postgres_pool")
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 60)
    async with drive(connections=1) as one:
        await one.turn()
        pids = [pid for (pid,) in admin.execute(f"SELECT pid {OTHER_CLIENTS}")]
        with troubles.frozen(*pids):
            with monkeypatch.context() as patch, pytest.raises(one.api.Outage):
                patch.setattr(pool, "_STATEMENT_SECONDS", 0.3)
                await one.listed()
            assert await one.listed() == ["t"]


async def test_a_worker_that_freezes_before_its_commit_loses_its_locks(
    agui, drive, monkeypatch
):
    def freezing(connection, statement, values=()):
        if statement == "COMMIT" and not is_frozen.is_set():
            is_frozen.set()
            wakes.wait(60)
        elif not is_frozen.is_set():
            statement = statement.replace("'10s'", "'2s'")
        return execute(connection, statement, values)

    async def describe():
        while True:
            with suppress(other.api.Outage):
                return await other.store.describe(claim.key, b'"Mine"', None)

    connection = submodule(agui, "runs.stores._postgres_pool").Connection
    execute, is_frozen, wakes = connection.execute, threading.Event(), threading.Event()
    async with drive() as one, drive(connections=2) as other, asyncio.timeout(30):
        claim = await one.begin()
        monkeypatch.setattr(connection, "execute", freezing)
        ending = asyncio.create_task(one.append(claim, 0, b"a", phase="FREE"))
        await asyncio.to_thread(is_frozen.wait)
        blocked = [asyncio.create_task(describe()) for _ in range(8)]
        await asyncio.sleep(0)
        assert await other.listed() == ["t"]
        await asyncio.gather(*blocked)
        wakes.set()
        with pytest.raises(one.api.Outage):
            await ending
        assert await other.batches(claim) == []


async def test_reads_go_on_while_the_server_is_read_only(
    agui, admin, postgres_url, schema
):
    async with chatting(agui, postgres_url, schema) as chat:
        await chat.turn("ann", "asked", "1")
        before = await chat.connect("ann", "asked"), await chat.listed("ann")
    async with chatting(agui, postgres_url, schema, lease_seconds=1) as chat:
        # As if its worker had not been able to let go of the thread.
        admin.execute(f"UPDATE {schema}.runs SET phase = 2")
        with troubles.read_only(postgres_url):
            assert (
                await chat.connect("ann", "asked"),
                await chat.listed("ann"),
            ) == before
            assert await chat.events("ann", "asked", "1", 0)
            body = {"threadId": "new", "runId": "1", "messages": []}
            refused = await chat.http.post(
                "/agent/a/run", json=body, headers={"user": "ann"}
            )
            assert refused.status_code == 503
        assert "RUN_FINISHED" in await chat.turn("ann", "asked", "2")


async def test_of_several_hosts_a_silent_one_is_tried_once(
    agui, drive, postgres_url, monkeypatch
):
    monkeypatch.setattr(
        submodule(agui, "runs.stores._postgres_pool"), "_IDLE_SECONDS", 0
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"@127.0.0.1:{silent.getsockname()[1]},"
        async with drive(
            postgres_url.replace("@", hosts) + "?connect_timeout=2"
        ) as one:
            await one.turn()
            silent.accept()[0].close()
            await asyncio.sleep(0.6)  # The connection closes.
            assert await one.listed() == ["t"]
        assert not select.select([silent], [], [], 0)[0]
