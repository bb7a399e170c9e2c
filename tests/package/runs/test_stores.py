"""The contract of `Store`. Each write is made twice, as it may be after an outage."""

import asyncio
from math import inf
from uuid import uuid4

import pytest

from tests.package.runs.storing import FIRST_PAGE, Driver

pytestmark = pytest.mark.anyio


@pytest.fixture
async def one(agui, open_store):
    async with Driver(agui, open_store()) as driver:
        yield driver


@pytest.fixture
async def other(agui, open_store):
    async with Driver(agui, open_store()) as driver:
        yield driver


async def test_an_unknown_thread_has_nothing(one):
    store, key, run = one.store, one.key(), one.api.RunRecord(1, "token")
    await store.describe(key, b'"name"', True)
    await store.request_stop(key, run)
    await store.end_lapsed(key, run)
    await store.forget_runs(key, 0)
    assert await store.append(key, run, one.batch(0, b"a")) is None
    assert await store.thread(key) is None
    assert await store.checkpoint(key) is None
    assert await store.find_run(key, 1) is None
    assert await store.read(key, run, 0) is None
    assert await store.pieces(key, ["a"]) == await store.pieces(key, []) == {}
    assert await store.idle_threads(0, 10) == []
    assert await store.delete(key, run)


async def test_a_claim_is_seen_by_another_worker(one, other):
    claim = await one.begin(name=b'"Hi"', pieces={"a": b"\xff\x00", "empty": b""})
    store, key = other.store, claim.key
    thread = await store.thread(key)
    assert thread[:4] == (key, claim.label, b'"Hi"', False)
    assert thread.run[:5] == claim.run[:5]
    assert 0 < thread.run.lease_left <= 60
    assert thread.created_at <= thread.updated_at
    assert await store.checkpoint(key) == (1, 0, claim.checkpoint)
    assert await store.pieces(key, ["a", "b", "empty"]) == claim.pieces
    for wanted in 1, claim.run_key:
        assert (await store.find_run(key, wanted)).token == claim.run.token
    assert await store.find_run(key, one.api.digest("unknown")) is None
    assert await store.pieces(one.key(owner="bob"), ["a"]) == {}


@pytest.mark.parametrize("earlier_runs", [0, 1])
async def test_one_of_many_claims_wins(one, other, earlier_runs):
    for _ in range(earlier_runs):
        await one.turn()
    claims = [(d.store, await d.claim()) for d in [one, other] * 5]
    won = await asyncio.gather(*(store.claim(claim) for store, claim in claims))
    assert sum(won) == 1
    assert [await store.claim(claim) for store, claim in claims] == won


async def test_a_thread_that_was_begun_again_is_closed_to_its_old_runs(one):
    old = await one.turn()
    store, key, stale = one.store, old.key, await one.claim()
    assert await store.delete(key, old.run)
    assert not await store.claim(stale)
    new = await one.begin()
    assert not await store.claim(stale)
    assert not await store.delete(key, old.run)
    assert await store.read(key, old.run, 0) is None
    assert await store.append(key, old.run, one.batch(0, b"a")) is None
    await store.request_stop(key, old.run)
    await store.withdraw(old, None)
    assert (await store.thread(key)).run[:5] == new.run[:5]


async def test_events_are_read_from_any_place_a_page_at_a_time(one):
    await one.turn(b"earlier")
    claim, count = await one.begin(), one.api.BATCHES_A_PAGE + 2
    batches = [(2 * n + 2, b"a%d\nb%d" % (n, n)) for n in range(count)]
    for last, lines in batches:
        assert (await one.append(claim, last - 2, *lines.split())).length == last
    for after in 0, 1, 2, 7, 2 * count, 2 * count + 5, 10**17:
        run, found = await one.store.read(claim.key, claim.run, after)
        assert run.length == 2 * count
        assert found == batches[after // 2 :][: one.api.BATCHES_A_PAGE]


async def test_a_batch_out_of_place_is_not_stored(one):
    claim = await one.begin()
    await one.append(claim, 0, b"a", checkpoint=b"at a")
    for after in 0, 2:
        run = await one.append(claim, after, b"b", phase="FREE", checkpoint=b"at b")
        assert (run.length, run.is_free) == (1, False)
    assert await one.store.checkpoint(claim.key) == (1, 1, b"at a")


async def test_a_phase_never_goes_back_and_a_free_run_takes_nothing(one):
    claim = await one.begin()
    await one.append(claim, 0, b"a", phase="ENDED")
    assert (await one.append(claim, 1)).phase.name == "ENDED"
    await one.append(claim, 1, phase="FREE", lease=0)
    run = await one.append(claim, 1, b"b")
    assert (run.length, run.phase.name) == (1, "FREE")
    assert run.lease_left <= 0


async def test_a_batch_may_have_very_many_pieces(one):
    pieces = {f"{n:032}": b"%d" % n for n in range(5000)}
    claim = await one.begin()
    await one.append(claim, 0, b"a", pieces=pieces)
    assert await one.store.pieces(claim.key, list(pieces)) == pieces


async def test_a_stop_reaches_its_run_alone(one, other):
    claim = await one.begin()
    await other.twice("request_stop", claim.key, claim.run)
    assert (await one.append(claim, 0, phase="FREE")).is_stopping
    assert not (await one.append(await one.begin(), 0)).is_stopping


@pytest.mark.parametrize("phase", ["RUNNING", "ENDED", "CLOSED"])
async def test_a_lapsed_run_is_ended_once(one, other, phase):
    claim = await one.begin(lease=0)
    await one.append(claim, 0, b"a", phase=phase)  # Nobody has taken over yet.
    await other.twice("end_lapsed", claim.key, claim.run)
    assert not (await one.append(claim, 1, lease=0)).is_free
    await other.twice("end_lapsed", claim.key, claim.run)
    assert (await one.append(claim, 1, b"late")).phase.name == "LOST"
    ending = [(2, one.api.WORKER_LOST)] if phase == "RUNNING" else []
    assert await one.batches(claim) == [(1, b"a"), *ending]


@pytest.mark.parametrize("name", [None, b'"Kept"'])
async def test_a_withdrawn_claim_leaves_the_thread_as_it_was(one, name):
    store, key = one.store, one.key()
    await one.twice("withdraw", await one.begin(), None)
    assert await store.thread(key) is None
    assert await one.listed() == []
    await one.turn(name=name)
    await one.turn(thread="later")
    before, checkpoint = await store.thread(key), await store.checkpoint(key)
    claim = await one.begin(name=b'"New"')
    await one.twice("withdraw", claim, checkpoint)
    after = await store.thread(key)
    assert (after[:-1], after.run[:5]) == (before[:-1], before.run[:5])
    assert await store.checkpoint(key) == checkpoint
    assert await store.find_run(key, claim.run_key) is None
    assert await one.listed() == ["later", "t"]
    assert await one.batches(await one.turn(b"next")) == [(1, b"next")]


async def test_threads_are_listed_by_owner_agent_and_shelf(one):
    for thread, agent in zip("abcde", "xyxyx", strict=True):
        await one.turn(thread=thread, agent=agent)
    await one.turn(thread="f", owner="bob")
    await one.turn(thread="a", agent="x")
    await one.twice("describe", one.key("c"), None, True)
    assert await one.listed() == list("aedb")
    assert await one.listed(agent="x") == list("ae")
    assert await one.listed(is_archived=True) == ["c"]
    assert await one.listed(owner="bob") == ["f"]
    first = await one.store.threads(one.key().owner, None, False, FIRST_PAGE, 2)
    cursor = first[-1].updated_at, first[-1].key.thread
    assert await one.listed(before=cursor) == list("db")
    assert await one.listed(before=(cursor[0], "g")) == list("edb")
    assert one.ids(await one.store.idle_threads(0, 5)) == list("bcdef")
    assert await one.store.idle_threads(60, 5) == []
    assert await one.store.idle_threads(inf, 5) == []


async def test_a_name_and_a_shelf_outlast_later_runs(one):
    key = (await one.turn(name=b'"First"')).key
    await one.twice("describe", key, None, True)
    assert (await one.store.thread(key))[2:4] == (b'"First"', True)
    await one.twice("describe", key, b'"Mine"', None)
    await one.turn(name=b'"Second"')
    assert (await one.store.thread(key))[2:4] == (b'"Mine"', True)


async def test_deletion_takes_all_of_one_thread(one):
    first, kept = await one.turn(pieces={"a": b"a"}), await one.turn(thread="kept")
    store, key, last = one.store, first.key, await one.turn()
    assert not await one.twice("delete", key, first.run)
    assert await one.twice("delete", key, last.run)
    assert await store.checkpoint(key) is None
    assert await store.pieces(key, ["a"]) == {}
    assert await store.find_run(key, first.run_key) is None
    assert await one.listed() == one.ids(await store.idle_threads(0, 9)) == ["kept"]
    assert await one.batches(kept)
    assert await one.batches(await one.begin()) == []


async def test_only_the_events_of_old_runs_are_forgotten(one):
    claims = [await one.turn(uuid4().hex.encode()) for _ in range(3)]
    for seconds, counts in (60, [1, 1, 1]), (0, [0, 0, 1]):
        await one.twice("forget_runs", one.key(), seconds)
        assert [len(await one.batches(claim)) for claim in claims] == counts
    assert (await one.store.find_run(one.key(), claims[0].run_key)).length == 1


async def test_only_the_run_that_holds_a_thread_removes_its_pieces(one):
    old = await one.turn(pieces={"a": b"a", "b": b"b"})
    for claim, left in (old, {"a", "b"}), (await one.begin(), {"a"}):
        await one.twice("keep_only_pieces", claim.key, claim.run, {"a", "c"})
        assert set(await one.store.pieces(claim.key, ["a", "b"])) == left


async def test_runs_share_a_write_and_none_harms_another(one, monkeypatch):
    async def counting(appends):
        sizes.append(len(appends))
        return await together(appends)

    claims = [await one.begin(thread=str(n), lease=0) for n in range(6)]
    lost, gone, ahead, stopped, left, _ = claims
    await one.store.end_lapsed(lost.key, lost.run)
    await one.store.withdraw(gone, None)
    await one.store.request_stop(stopped.key, stopped.run)
    sizes, together = [], one.store.append_together
    monkeypatch.setattr(one.store, "append_together", counting)
    batches = (one.batch(int(c is ahead), c.label, lease=inf) for c in claims)
    tasks = [
        asyncio.create_task(one.store.append(claim.key, claim.run, batch))
        for claim, batch in zip(claims, batches, strict=True)
    ]
    await asyncio.sleep(0)
    tasks.pop(claims.index(left)).cancel()
    found = [r and (r.length, r.phase.name, r[4]) for r in await asyncio.gather(*tasks)]
    assert sizes == [6] and found == [
        (1, "LOST", False),
        None,
        (0, "RUNNING", False),
        (1, "RUNNING", True),
        (1, "RUNNING", False),
    ]
    for claim in claims[3:]:
        assert await one.batches(claim) == [(1, claim.label)]


async def test_after_a_shared_write_fails_each_goes_alone(one, monkeypatch):
    async def failing(appends):
        raise one.api.StoreError("one of them is at fault")

    claims = [await one.begin(thread=str(n)) for n in range(3)]
    monkeypatch.setattr(one.store, "append_together", failing)
    await asyncio.gather(*(one.append(claim, 0, b"a") for claim in claims))
    assert [await one.batches(claim) for claim in claims] == [[(1, b"a")]] * 3


@pytest.mark.parametrize("change", ["event", "phase", "withdrawal", "lapse"])
async def test_a_change_wakes_readers_on_another_worker(one, other, change):
    claim = await one.begin(lease=0)

    def wait():
        return other.store.wait(claim.key, claim.run, 600)

    readers = asyncio.gather(*(wait() for _ in range(3)))
    await asyncio.sleep(0.05)
    await {
        "event": lambda: one.append(claim, 0, b"a"),
        "phase": lambda: one.append(claim, 0, phase="CLOSED"),
        "withdrawal": lambda: one.store.withdraw(claim, None),
        "lapse": lambda: one.store.end_lapsed(claim.key, claim.run),
    }[change]()
    async with asyncio.timeout(30):
        await readers
        await wait()  # One who comes too late does not wait either.


def test_a_closed_store_opens_again_on_another_loop(agui, open_store):
    store = open_store()

    async def turn():
        async with Driver(agui, store) as driver:
            claim = await driver.turn()
            run = (await store.thread(claim.key)).run
            await asyncio.gather(*(store.wait(claim.key, run, 0.01) for _ in range(40)))
            return run.number

    assert [asyncio.run(turn()) for _ in range(2)] == [1, 2]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_store_outlives_its_loop(agui, open_store):
    driver = Driver(agui, open_store())
    assert [asyncio.run(driver.turn()).run.number for _ in range(2)] == [1, 2]
    asyncio.run(driver.store.aclose())
