"""The contract of a store. `one` and `other` are two workers."""

import asyncio
import sqlite3

import pytest

from tests.helpers import submodule


@pytest.fixture
def terms(agui):
    return submodule(agui, "runs._store")


def with_two_workers(test):
    def run(open_store, terms):
        async def main():
            one, other = open_store(), open_store()
            try:
                await test(one, other, terms.ThreadKey("owner", "thread"), terms)
            finally:
                await one.aclose()
                await other.aclose()

        asyncio.run(main())

    return run


def claim(store, key, run="r", lease=60, retention=600):
    return store.claim(key, run, b"label", lease, retention)


@with_two_workers
async def test_events_are_read_from_any_number(one, other, key, terms):
    lease, events = await claim(one, key), [b"%d" % n for n in range(300)]
    for at in range(0, 300, 3):
        assert await one.append(lease, events[at : at + 3], is_last=at == 297) is False
    for after in 0, 1, 2, 3, 299, 300:
        got, page = [], None
        while not (page and page.is_last):
            page = await other.read(key, lease.run, after + len(got), 0)
            got += page.events
        assert (got, page.length) == (events[after:], 300)
    assert await other.read(key, lease.run + 1, 0, 0) is None


@with_two_workers
async def test_a_reader_waits_for_the_next_event(one, other, key, terms):
    lease = await claim(one, key)
    assert await other.read(key, 1, 0, 0.01) == ([], False, 0)
    readers = [asyncio.create_task(s.read(key, 1, 0, 60)) for s in (one, other)]
    await asyncio.sleep(0.1)
    await one.append(lease, [b"a"])
    assert await asyncio.gather(*readers) == [([b"a"], False, 1)] * 2


@with_two_workers
async def test_a_thread_has_one_run_at_a_time_and_each_once(one, other, key, terms):
    claims = await asyncio.gather(
        *(claim(s, key, f"{n}") for n, s in enumerate([one, other] * 5))
    )
    [(winner, lease)] = [(n, c) for n, c in enumerate(claims) if c != "busy"]
    assert await claim(other, key, f"{winner}") == 1
    await one.append(lease, [b"end"], b"checkpoint", is_last=True)
    assert (await claim(other, key, "next")).run == 2
    assert (
        await claim(one, key, f"{winner}") == await one.find_run(key, f"{winner}") == 1
    )
    assert await one.read(key, 1, 0, 0) == ([b"end"], True, 1)
    assert await other.checkpoint(key) == (1, 1, b"checkpoint")
    with pytest.raises(terms.LeaseLost):
        await one.append(lease, [b"late"])


@with_two_workers
async def test_a_stop_reaches_only_the_run_that_it_names(one, other, key, terms):
    lease = await claim(one, key)
    assert not await other.request_stop(key, 2) and not await one.append(lease, [])
    assert await other.request_stop(key, 1) and await one.append(lease, [])
    await one.append(lease, [b"end"], is_last=True)
    assert not await other.request_stop(key, 1)
    assert not await one.append(await claim(one, key, "next"), [])


@with_two_workers
async def test_a_lapsed_lease_ends_the_run_and_fences_its_worker(
    one, other, key, terms
):
    lease = await claim(one, key, lease=2)
    await one.append(lease, [b"a"])
    assert await other.read(key, 1, 1, 60) == ([terms.LAPSED], True, 2)
    assert (await claim(other, key, "next")).run == 2
    with pytest.raises(terms.LeaseLost):
        await one.append(lease, [b"late"])
    assert (await one.read(key, 1, 0, 0)).events == [b"a", terms.LAPSED]


@with_two_workers
async def test_threads_are_listed_and_deleted_by_owner(one, other, key, terms):
    lease = await claim(one, key)
    await claim(one, terms.ThreadKey("someone", "theirs"))
    assert [r[:3] for r in await other.threads("owner")] == [(b"label", 1, True)]
    assert not await other.delete(key)
    await one.append(lease, [b"end"], b"checkpoint", is_last=True)
    assert await other.delete(key)
    gone = (
        one.thread(key),
        one.checkpoint(key),
        one.find_run(key, "r"),
        one.read(key, 1, 0, 0),
    )
    assert await asyncio.gather(*gone) == [None] * 4
    assert (await one.threads("owner"), len(await one.threads("someone"))) == ([], 1)


@with_two_workers
async def test_what_is_old_goes(one, other, key, terms):
    idle = terms.ThreadKey("owner", "idle")
    for thread in idle, key:
        await one.append(await claim(one, thread, retention=1.5), [b"end"], b"c", True)
    await claim(one, key, "next")
    await asyncio.sleep(1.6)
    assert await other.thread(idle) is None and len(await other.threads("owner")) == 1
    assert await other.read(key, 1, 0, 0) is None
    assert await claim(other, key) == 1  # It is still never executed again.
    assert (await claim(other, idle)).run == 1


def test_a_file_of_a_later_format_is_left_alone(runs, terms, tmp_path):
    sqlite3.connect(tmp_path / "later").execute(
        "PRAGMA user_version = 2"
    ).connection.close()
    with pytest.raises(runs.StoreError, match="has format 2"):
        asyncio.run(runs.SQLiteStore(tmp_path / "later").threads("owner"))
