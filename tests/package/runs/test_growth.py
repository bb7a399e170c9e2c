"""A turn stores its own size, whatever came before it."""

import asyncio
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from tests.helpers import call, event, message, patch, result, snapshot, submodule, text
from tests.package.runs.chats import IDS, chatting, new_id, photo, say

pytestmark = pytest.mark.anyio

LONG = 60_000
EVERY_TURN = 24_000
"""The bytes that a turn may store besides its own: its checkpoint's new pieces."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.sqlite"


@pytest.fixture
def chat_with(agui, runs, path):
    return lambda **options: chatting(agui, runs.SQLiteStore(path), **options)


def stored_bytes(path):
    texts = {"batches": "lines", "pieces": "data", "checkpoints": "data"}
    with closing(sqlite3.connect(path)) as db:
        queries = (f"SELECT total(length({c})) FROM {t}" for t, c in texts.items())
        return sum(db.execute(query).fetchone()[0] for query in queries)


def noise(chance, size):
    return chance.randbytes(size // 2).hex()


def history(chance, turns):
    roles = ["user", "assistant"] * turns
    return [message(new_id(), role, noise(chance, 400)) for role in roles]


def renamed(messages):
    return [{**one, "id": new_id()} for one in messages]


def random_turn(agui, chance, snapshots):
    """Return a prompt, its reply, and the size of what is new in both."""
    long = noise(chance, LONG)
    prompts = ["hi", "hi", "hi", long, photo(long), photo(long, "url")]
    prompt, call_id = chance.choice(prompts), new_id()
    output = noise(chance, chance.choice([10, 10, 10, LONG]))
    answer = text(new_id(), output)
    if chance.random() < 0.3:
        answer = [*call(call_id, "{}"), result(new_id(), call_id, output)]

    def reply(request):
        yield patch("replace", "/turn", value=request.state["turn"] + 1)
        yield from answer
        if snapshots:
            reducer = agui.Reducer(request.messages)
            for data in answer:
                reducer.apply(agui.decode_event(data))
            yield snapshot(*snapshots(agui.to_wire(reducer.messages)))

    return prompt, reply, len(json.dumps(prompt)) + len(output)


@pytest.mark.parametrize("seed", range(6))
async def test_a_turn_stores_its_own_size(agui, runs, chat_with, path, seed):
    chance, snapshots = random.Random(seed), [None, list, renamed][seed % 3]
    IDS.seed(-seed - 100)
    limits = runs.RunLimits(**({"retention_seconds": 3600} if seed % 2 else {}))
    async with chat_with(run_limits=limits, trust=runs.Trust(history=True)) as chat:
        chat.messages = history(chance, 100)
        rows = [chance.random() for _ in range(3000)]
        chat.state = {"turn": 0, "rows": rows, "page": {"text": noise(chance, LONG)}}
        await chat.turn("first")
        earlier = 0
        for _ in range(25):
            prompt, reply, own = random_turn(agui, chance, snapshots)
            before = stored_bytes(path)
            assert await chat.turn(prompt, reply, chance.random() < 0.5) == "succeeded"
            # It is stored as events, and in the checkpoint, which may be the next turn's.
            copies = 3 if snapshots else 2
            assert stored_bytes(path) - before < copies * own + 2 * earlier + EVERY_TURN
            earlier = own
        assert await chat.stored() == (chat.messages, chat.state)
        assert list(chat.state) == ["turn", "rows", "page"] and chat.state["turn"] == 25


@pytest.mark.parametrize("sends_all", [True, False])
@pytest.mark.parametrize("wrap", [photo, lambda data: photo(data, "url"), str])
async def test_a_long_prompt_is_stored_once(chat_with, path, wrap, sends_all):
    async with chat_with() as chat:
        for prompt in wrap(noise(random.Random(1), 10**6)), *["hi"] * 4:
            await chat.turn(prompt, sends_all=sends_all)
    assert 10**6 < stored_bytes(path) < 1.05 * 10**6


async def test_a_catch_up_brings_no_second_checkpoint(runs, chat_with, path):
    async with chat_with(trust=runs.Trust(history=True)) as chat:
        chat.messages = history(random.Random(1), 200)
        for sends_all in True, False:
            await chat.turn("hi", sends_all=sends_all)
        assert await chat.stored() == (chat.messages, {})
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT run, after FROM checkpoints").fetchall() == [(2, 0)]


def ids(messages):
    return [one["id"] for one in messages]


async def test_earlier_turns_keep_their_ids_through_a_snapshot(agui, chat_with):
    def reply(request):
        sent = renamed(
            m for m in agui.to_wire(request.messages) if m["role"] != "system"
        )
        today = message(new_id(), "system", f"Day {len(sent)}")
        yield snapshot(today, *sent, message(new_id(), "assistant", "hello"))
        if len(sent) > 1:
            yield from text(sent[1]["id"], " again")

    async with chat_with() as chat:
        await chat.turn("hi", reply)
        first = ids(chat.messages)
        await chat.turn("hi", reply)
        assert ids(chat.messages)[:3] == first
        said = [one["content"] for one in chat.messages]
        assert said == ["Day 3", "hi", "hello again", "hi", "hello"]
        assert await chat.stored() == (chat.messages, {})


@pytest.mark.parametrize("change", ["keeps an id", "begins with a summary"])
async def test_other_snapshots_are_taken_as_they_are(agui, chat_with, change):
    def reply(request):
        first, *rest = agui.to_wire(request.messages)
        head = first if change == "keeps an id" else message("s", "assistant", "So far")
        sent.extend([head, *renamed(rest)])
        yield snapshot(*sent)

    sent = []
    async with chat_with() as chat:
        await chat.turn("a"), await chat.turn("b"), await chat.turn("c", reply)
        assert chat.messages == sent == (await chat.stored())[0]


async def test_a_snapshot_of_the_latest_turn_keeps_its_ids(agui, chat_with):
    def reply(request):
        start, content, end = text(answer := new_id(), "hello")
        prompt = agui.to_wire(request.messages[-1])
        sent.extend([prompt, message(answer, "assistant", "hello")])
        return [start, content, snapshot(*sent), end]

    sent = []
    async with chat_with() as chat:
        await chat.turn("hi")
        assert await chat.turn("hi", reply) == "succeeded"
        assert chat.messages == sent == (await chat.stored())[0]


async def test_an_agent_with_lasting_ids_of_its_own_keeps_the_order(agui, chat_with):
    def reply(request):
        messages = [*agui.to_wire(request.messages), message("", "assistant", "ok")]
        yield snapshot(*({**one, "id": f"m{n}"} for n, one in enumerate(messages)))

    async with chat_with() as chat:
        await chat.turn("a")  # It has no snapshot, as after a stop.
        await chat.turn("b", reply), await chat.turn("c", reply)
        said = [one["content"] for one in chat.messages]
        assert said == ["a", "hello", "b", "ok", "c", "ok"]
        assert await chat.stored() == (chat.messages, {})


def test_only_the_latest_removed_ids_are_kept(agui):
    ThreadInMemory = submodule(agui, "runs._conversation.in_memory").ThreadInMemory
    in_memory, restored = ThreadInMemory(agui.Limits()), ThreadInMemory(agui.Limits())
    for turn in range(30):
        batch = (message(f"{turn}-{number}") for number in range(100))
        in_memory.apply(agui.decode_event(snapshot(*batch)))
    restored.restore(in_memory.checkpoint())
    assert len(restored.removed_ids) == 2100
    assert "28-99" in restored.removed_ids and "0-0" not in restored.removed_ids


async def test_a_retention_adds_few_calls_to_a_turn(
    agui, runs, open_store, monkeypatch
):
    ThreadHandle, store, calls = (
        submodule(agui, "runs.stores._thread_handle").ThreadHandle,
        open_store(),
        Counter(),
    )
    ask, forget_runs = ThreadHandle.ask, store.forget_runs

    async def counted(log, method, *arguments):
        calls[getattr(method, "__name__", "")] += 1
        return await ask(log, method, *arguments)

    async def forget_the_first(key, seconds):
        first, second = [await store.find_run(key, number) for number in (1, 2)]
        return await forget_runs(key, -(first.lease_left + second.lease_left) / 2)

    chance = random.Random(1)
    async with chatting(agui, store) as chat:
        for number in range(25):
            await chat.turn("hi", say(noise(chance, 3000)))
            await asyncio.sleep(0 if number else 0.5)
    store.forget_runs = forget_the_first
    monkeypatch.setattr(ThreadHandle, "ask", counted)
    limits = runs.RunLimits(retention_seconds=3600)
    async with chatting(agui, store, run_limits=limits) as later:
        later.messages = chat.messages
        await later.turn("hi")
        count, swept = calls.total(), calls["forget_the_first"]
        assert await later.stored() == (later.messages, {})
    assert swept == 1 and count < 30


async def test_threads_that_will_not_go_hold_up_no_others(
    agui, runs, open_store, monkeypatch
):
    async def purge(thread):
        if thread.id.startswith("stuck"):
            raise OSError(thread.id)

    async def left(chat):
        return {t.id for t in (await chat.app.threads_of("anonymous").list()).threads}

    monkeypatch.setattr(submodule(agui, "runs._threads"), "_SWEPT_AT_ONCE", 2)
    stuck = {f"stuck {number}" for number in range(5)}
    limits = runs.RunLimits(retention_seconds=0.05)
    async with chatting(agui, open_store(), on_delete=purge) as chat:
        for chat.thread in *stuck, *"abc":
            chat.messages = []
            await chat.turn("hi")
        async with chatting(
            agui, open_store(), on_delete=purge, run_limits=limits
        ) as sweeper:
            await sweeper.http.get("/info")
            async with asyncio.timeout(60):
                while await left(chat) != stuck:
                    await asyncio.sleep(0.05)
        for chat.thread in "d", "stuck 5":
            chat.messages = []
            await chat.turn("hi")
        with pytest.raises(OSError, match="stuck 5"):
            await chat.app.threads_of("anonymous").erase()
        assert await left(chat) == {*stuck, "stuck 5"}


@pytest.mark.parametrize("source", ["request", "snapshot", "patch", "activity"])
async def test_a_thread_takes_no_more_than_a_client_does(agui, chat_with, source):
    limits, half = agui.Limits(max_frame_bytes=100_000), "x" * 40_000
    too_large = {"a": half, "b": half}
    events = {
        "snapshot": [event("STATE_SNAPSHOT", snapshot=too_large)],
        "patch": [patch("add", f"/{key}", value=half) for key in "ab"],
        "activity": [
            event(
                "ACTIVITY_SNAPSHOT", messageId="m", activityType="t", content=too_large
            )
        ],
    }
    async with chat_with(limits=limits) as chat:
        await chat.turn("first")
        chat.state = too_large if source == "request" else {}
        ending = await chat.turn("hi", lambda request: events.get(source, ()))
        assert ending == "limit-exceeded"
        connected = await chat.http.post("/agent/a/connect", json={"threadId": "t"})
        assert list(agui.Consumer(limits=limits).stream([connected.content]))


async def test_a_thread_stays_readable_under_lower_limits(agui, chat_with):
    async with chat_with() as chat:
        chat.state = {"a": "x" * 5000}
        await chat.turn("hi")
    async with chat_with(limits=agui.Limits(max_state_bytes=1000)) as later:
        assert await later.stored() == (chat.messages, chat.state)


@pytest.mark.every_backend
@pytest.mark.parametrize("sends", ["all", "its prompt", "a changed answer"])
async def test_an_agent_that_changes_its_request_changes_no_thread(chat_with, sends):
    def careless(request):
        request.state["x"].append(2)
        for held in request.messages:
            if held.role == "user":
                held.content[1].source.value = "changed"
            held.content, held.id = "changed", "changed"
        request.messages.clear()
        # So much that the thread is stored as a checkpoint.
        return [
            event("CUSTOM", name="n", value="x" * 100_000),
            *text(new_id(), "hello"),
        ]

    async with chat_with() as chat:
        chat.state = {"x": [1]}
        for _ in range(3):
            await chat.turn(photo("abcd"), careless, sends != "its prompt")
            if sends == "a changed answer":
                chat.messages[-1]["content"] = "forged"
        messages, state = await chat.stored()
    assert [one["content"] for one in messages] == [photo("abcd"), "hello"] * 3
    assert state == {"x": [1]}
