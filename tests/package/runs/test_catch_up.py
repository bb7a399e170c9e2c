"""A client that joins at any event ends like one that never left."""

import asyncio
import json
import subprocess
from itertools import islice

import pytest

from tests.helpers import (
    ERROR,
    REFERENCE,
    Consumed,
    call,
    event,
    needs_reference,
    patch,
    run,
    snapshot,
    submodule,
)
from tests.package.runs.scripts import QUESTION, playing, script

RUN, CONNECT = "/agent/default/run", "/agent/default/connect"


@pytest.fixture
def store(runs, tmp_path):
    return runs.SQLiteStore(tmp_path / "runs.sqlite")


def view(consumed):
    assert consumed.error is None
    ended = consumed.run
    # After a failure they are an earlier run's, which `follow` does not carry over.
    interrupts = None if ended.error else ended.interrupts
    ending = ended.status, ended.error, interrupts, ended.pending_tool_call_ids
    return consumed.messages, consumed.state, *ending, ended.subagents


def follow(agui, http, thread, number=0, count=None):
    """Play the runs up to `number`, and leave that one after `count` events."""
    held = [QUESTION], {}
    for run_id in range(number + 1):
        request = {"threadId": thread, "runId": str(run_id)}
        request["messages"], request["state"] = held
        with http.stream("POST", RUN, json=request) as response:
            lines = (line for line in response.iter_lines() if line.startswith("data:"))
            seen = islice(lines, count if run_id == number else None)
            consumed = Consumed(agui, [f"{line}\n\n".encode() for line in seen], *held)
        held = consumed.messages, consumed.state
    return consumed


def connect(agui, http, thread):
    return Consumed(agui, [http.post(CONNECT, json={"threadId": thread}).content])


def test_the_script_has_every_kind_of_event(agui):
    kinds = {data["type"] for events in script(agui) for data in events}
    assert kinds | {ERROR["type"]} == {kind.value for kind in agui.EventType}


@pytest.mark.parametrize(("number", "fails"), [(0, False), (1, False), (1, True)])
def test_our_consumer_joins_at_every_event(agui, open_store, number, fails):
    played = script(agui)
    if fails:
        played[1][19:] = [ERROR]  # In mid-message and mid-arguments.
    with playing(agui, played, open_store()) as http:
        wanted = view(follow(agui, http, "whole", number))
        for count in range(1, len(played[number]) + 1):
            thread = f"cut:{number}:{count}"
            left = follow(agui, http, thread, number, count)
            with http.stream("POST", CONNECT, json={"threadId": thread}) as response:
                http.post(f"/go/{thread}")
                body = response.read()
            for held in (), (left.messages, left.state):
                joined = Consumed(agui, [body], *held)
                assert (view(joined), joined.codes) == (wanted, []), count


def undouble(seen):
    """CopilotKit's client 1.0.2 appends a resumed call's arguments, even if it never left."""
    for held in seen["messages"]:
        for function in (made["function"] for made in held.get("toolCalls", ())):
            if function["name"] == "order":
                text = function["arguments"]
                function["arguments"] = text.removeprefix('{"item":"raincoat"}')


@needs_reference
@pytest.mark.parametrize("backend", ["pydantic"])  # They see only bytes.
def test_the_official_clients_join_at_every_event_and_stop(agui, store):
    played = script(agui)
    with playing(agui, played, store) as http:
        lengths = [str(len(events)) for events in played]
        command = ["node", REFERENCE / "catch_up.js", str(http.base_url), *lengths]
        seen = json.loads(subprocess.check_output(command, timeout=600))
        ours = [follow(agui, http, f"ours-{number}", number) for number in (0, 1)]
    assert len(seen["joined"]) == 4 * sum(map(len, played))
    for case in seen["joined"]:
        where, whole = (case["client"], case["run"], case["count"]), ours[case["run"]]
        if "CopilotKit" in case["client"] and case["run"] == 1:
            undouble(case["got"]), undouble(case["wanted"])
        assert case["got"] == case["wanted"], where
        got = case["got"]["messages"], case["got"]["state"]
        assert got == (whole.messages, whole.state), where
    assert seen["stopped"] == {"type": "cancelled"}


@pytest.mark.parametrize("number", [0, 1])
def test_a_stop_at_every_event_is_legal_and_cancels(agui, store, number):
    played = script(agui)
    with playing(agui, played, store) as http:
        for count in range(len(played[number])):
            thread = f"cut:{number}:{count}"
            left = follow(agui, http, thread, number, count)
            assert http.post(f"/agent/default/stop/{thread}").json()["stopped"]
            stopped = follow(agui, http, thread, number)
            assert (stopped.error, stopped.run.status) == (None, "cancelled"), count
            said = [m for m in stopped.messages if "was stopped" not in str(m)]
            assert (said, stopped.state) == (left.messages, left.state), count
            calls = {c["id"] for m in said for c in m.get("toolCalls", ())}
            assert calls == {m.get("toolCallId") for m in stopped.messages} - {None}
            assert view(connect(agui, http, thread)) == view(stopped), count


def test_a_checkpoint_at_any_event_loses_nothing(agui):
    module = submodule(agui, "runs._conversation.in_memory")
    lines = [json.dumps(data).encode() for events in script(agui) for data in events]

    def thread_of(lines):
        in_memory = module.ThreadInMemory(agui.Limits())
        for line in lines:
            in_memory.take(line)
        return in_memory

    carried = thread_of([])
    for count, line in enumerate(lines, 1):
        carried.take(line)
        checkpoint, carried = carried.checkpoint(), thread_of([])
        carried.restore(checkpoint)
        assert carried.checkpoint() == thread_of(lines[:count]).checkpoint(), count


def test_a_run_that_fails_before_it_starts_keeps_the_thread(agui, store):
    first, _ = script(agui)
    with playing(agui, [first, [event("RUN_ERROR", message="No.")]], store) as http:
        before = follow(agui, http, "t")
        follow(agui, http, "t", 1)
        joined = connect(agui, http, "t")
    assert (joined.error, joined.run.error.message) == (None, "No.")
    assert joined.messages == before.messages
    assert joined.run.interrupts == before.run.interrupts != []


def test_a_call_that_a_snapshot_dropped_stays_dropped(agui, store):
    with playing(agui, [run(*call("c", "{}"), snapshot(QUESTION))], store) as http:
        follow(agui, http, "t")
        assert connect(agui, http, "t").messages == [QUESTION]


def test_a_stop_while_the_thread_loads_keeps_the_thread(agui, runs, tmp_path):
    class Slow(runs.SQLiteStore):
        async def checkpoint(self, key):
            await asyncio.sleep(0.5)
            return await super().checkpoint(key)

    with playing(agui, script(agui), Slow(tmp_path / "s")) as http:
        follow(agui, http, "t:0:0", 0, 0)
        http.post("/agent/default/stop/t:0:0")
        assert view(connect(agui, http, "t:0:0"))[:3] == ([QUESTION], {}, "cancelled")


def test_a_stop_heeds_the_run_id_in_its_query(agui, store):
    with playing(agui, script(agui), store) as http:
        follow(agui, http, "t:0:1", 0, 1)
        for run_id, is_stopped in ("other", False), ("0", True):
            ids = {"threadId": "t:0:1", "runId": run_id}
            reply = http.post("/agent/default/stop", params=ids)
            assert reply.json()["stopped"] is is_stopped


@pytest.mark.parametrize("sent", [1000, 4000])
def test_connecting_reads_only_the_latest_events(agui, open_store, sent):
    store, read = open_store(), []
    read_page = store.read

    async def counting(*arguments):
        run, batches = await read_page(*arguments)
        read.extend(line for _, lines in batches for line in lines.splitlines())
        return run, batches

    store.read = counting
    events = run(*(patch("add", "/n", value=f"{n:1000}") for n in range(sent)))
    thread = f"t:0:{sent + 1}"
    with playing(agui, [events], store) as http:
        follow(agui, http, thread, 0, sent + 1)
        read.clear()
        with http.stream("POST", CONNECT, json={"threadId": thread}) as response:
            assert len(read) <= 64  # A checkpoint is due after 64 KiB.
            http.post(f"/go/{thread}")
            live = Consumed(agui, [response.read()])
        read.clear()
        idle = connect(agui, http, thread)
    assert len(read) <= 64
    assert int(live.state["n"]) == int(idle.state["n"]) == sent - 1
