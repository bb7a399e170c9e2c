"""What is particular to a store in a file."""

import asyncio
import multiprocessing
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.package.runs.storing import Driver
from tests.package.runs.troubles import locked_file
from tests.servers import wait_for

pytestmark = pytest.mark.anyio


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.sqlite"


@pytest.fixture
async def one(agui, runs, path):
    async with Driver(agui, runs.SQLiteStore(path)) as driver:
        yield driver


def stored(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


async def test_deleted_text_is_gone_from_every_file(one, path):
    await one.turn(b"kept", thread="other")
    long = {"checkpoint": b"secret" * 9000, "pieces": {"a": b"secret"}}
    await one.turn(b"secret" * 9000, name=b"secret", **long)
    claim = await one.turn(b"secret")
    assert b"secret" in stored(path)
    await one.store.delete(claim.key, claim.run)
    assert b"secret" not in stored(path)
    assert b"kept" in stored(path)


async def test_forgotten_events_are_gone_from_every_file(one, path):
    await one.turn(b"secret", pieces={"a": b"secret"})
    claim = await one.begin()
    await one.store.forget_runs(claim.key, 0)
    await one.store.keep_only_pieces(claim.key, claim.run, set())
    assert b"secret" not in stored(path)


async def test_only_its_user_may_read_the_files(one, path):
    await one.turn()
    assert [f.stat().st_mode & 0o777 for f in path.parent.iterdir()] == [0o600] * 3


async def test_reads_go_on_while_a_write_waits_for_the_lock(agui, runs, one, path):
    claim = await one.begin()
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        write = asyncio.create_task(one.append(claim, 0, b"a"))
        await asyncio.sleep(0)
        assert await one.listed() == ["t"]
        assert not write.done()
        async with Driver(agui, runs.SQLiteStore(path)) as newcomer:
            assert await newcomer.listed() == ["t"]
        with pytest.raises(one.api.Outage):
            await write
    assert (await one.append(claim, 0, b"a")).length == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_store_that_was_used_works_on_both_sides_of_a_fork(agui, runs, path):
    driver = Driver(agui, runs.SQLiteStore(path))
    asyncio.run(driver.turn(thread="before"))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: asyncio.run(driver.turn(thread="child"))
    )
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
    asyncio.run(driver.turn(thread="after"))
    assert asyncio.run(driver.listed()) == ["after", "child", "before"]
    asyncio.run(driver.store.aclose())


async def test_calls_go_on_while_the_store_is_closed(one):
    async def turns():
        for _ in range(30):
            await one.turn()

    busy = asyncio.create_task(turns())
    while not busy.done():
        await one.store.aclose()
    await busy
    assert (await one.store.thread(one.key())).run.number == 30


async def test_a_file_that_is_no_database_is_named_and_left_alone(one, path):
    path.write_text("notes\n" * 100)
    with pytest.raises(one.api.StoreError, match=r"runs\.sqlite: file is not a data"):
        await one.turn()
    assert path.read_text() == "notes\n" * 100


@pytest.mark.parametrize("version", [0, 1, 2, 7])
@pytest.mark.parametrize("table", ["notes", "threads", "checkpoints"])
async def test_another_programs_database_is_left_alone(one, path, version, table):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"CREATE TABLE {table} (key); PRAGMA user_version = {version}")
    path.chmod(0o644)
    before = stored(path)
    with pytest.raises(one.api.StoreError, match="of another program"):
        await one.turn()
    assert (stored(path), path.stat().st_mode & 0o777) == (before, 0o644)


async def test_our_file_may_have_other_tables_too(one, path):
    await one.turn()
    await one.store.aclose()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE notes (text)")
    assert await one.listed() == ["t"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_deletions_do_not_wait_for_a_backup(one, path, monkeypatch, restarts):
    monkeypatch.setattr(sys.modules[type(one.store).__module__], "_BUSY_SECONDS", 60)
    claims = [await one.turn(b"secret", thread=str(n)) for n in range(12)]
    with closing(sqlite3.connect(path)) as backup:
        backup.executescript("BEGIN; SELECT * FROM threads")
        async with asyncio.timeout(30):
            for claim in claims:
                assert await one.store.delete(claim.key, claim.run)
            await one.turn(b"kept")
        if restarts:
            await one.store.aclose()
        assert Path(f"{path}-wal").stat().st_size
        backup.rollback()
        await one.listed()
        await asyncio.to_thread(
            wait_for, lambda: not Path(f"{path}-wal").stat().st_size
        )
        assert b"secret" not in stored(path)


async def test_a_restored_backup_gets_its_log_back(agui, runs, one, path):
    await one.turn()
    copy = path.with_name("copy")
    with closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM INTO ?", [str(copy)])
    async with Driver(agui, runs.SQLiteStore(copy)) as restored:
        assert await restored.listed() == ["t"]
        assert path.with_name("copy-wal").exists()


async def test_a_claim_that_was_given_up_is_not_made(one, path):
    claim = await one.claim()
    with locked_file(path):
        claiming = asyncio.create_task(one.store.claim(claim))
        await asyncio.sleep(0.1)
        claiming.cancel()
        await asyncio.wait([claiming])
    await one.turn(thread="later")
    assert await one.listed() == ["later"]
