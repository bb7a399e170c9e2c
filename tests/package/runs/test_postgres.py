"""What is particular to PostgreSQL, on a real server."""

import asyncio
import json
import os
import sys
from uuid import uuid4

import psycopg
import pytest

from tests.package.runs.storing import Driver
from tests.programs.chatting import chatting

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
    def drive(url=postgres_url, schema=schema):
        return Driver(agui, runs.PostgresStore(url, schema=schema))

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
    with pytest.raises(ImportError, match=r"needs psycopg\[binary\]"):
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
        admin.execute("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()""")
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
