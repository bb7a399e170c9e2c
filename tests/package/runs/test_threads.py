"""The server owns a thread: its history, its approvals, and whose it is."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.testclient import TestClient

from tests.helpers import FINISH, START, caller, event, message, submodule
from tests.package.runs.storing import Driver
from tests.package.runs.tabs import (
    APPROVE,
    CONNECT,
    DENY,
    MAY_HAVE_RUN,
    RUN,
    STOPPED,
    TOOLS,
    Tab,
    tool_message,
    turns,
)
from tests.package.runs.test_routes import ask, events
from tests.servers import serving, wait_for

ECHO = tool_message(json.dumps(APPROVE["payload"]))


def listed(tab):
    return tab.http.get("/threads").json()["threads"]


@pytest.mark.parametrize("view", ["stale", "new", "empty state"])
def test_a_tab_that_is_behind_erases_nothing(serve, open_store, agent, view):
    tab = serve(open_store())
    tab.send("a")
    other = tab.reloaded() if view == "stale" else serve(open_store())
    tab.send("b"), tab.send("c")
    other.send("d", **({"state": None} if view == "new" else {}))
    assert agent.saw == [*turns(*"abc"), "d"]
    assert agent.requests[-1]["state"] == dict.fromkeys("abc", 1)
    tab.send("e"), other.send("f")
    for one in other, tab.reloaded():
        assert (one.shows, one.state) == (turns(*"abcdef"), dict.fromkeys("abcdef", 1))


def test_a_tab_that_is_current_sets_the_state_and_gets_no_snapshot(tab):
    tab.send("think")
    for tab.state in {"x": 2}, {"y": 3}:
        wanted = {**tab.state, "b": 1}
        tab.send("b")
        assert tab.reloaded().state == wanted
        assert not any("SNAPSHOT" in kind for kind in tab.types)


def test_a_client_may_send_only_its_newest_message(tab):
    for new in "a", "call", tool_message(), "b":
        tab.send(messages=tab.request(new)["messages"][-1:])
    wanted = [*turns("a"), "call", "(call)", *turns("done", "b")]
    assert tab.shows == tab.reloaded().shows == wanted


def test_only_the_last_answer_is_made_again(tab, agent):
    tab.send("a"), tab.send("think")
    stale = tab.reloaded()
    assert tab.send(messages=tab.messages[:1]) == "THREAD_CHANGED"
    assert tab.types == ["RUN_ERROR"] and len(agent.requests) == 2
    tab.messages[2:] = [{**tab.messages[2], "content": "edited"}]
    tab.send()
    assert tab.shows == tab.reloaded().shows == turns("a", "edited")
    assert stale.send() == "THREAD_CHANGED"
    stale.send("b")
    assert stale.shows == tab.reloaded().shows == turns("a", "edited", "b")


def test_a_retry_from_a_tab_that_is_behind_keeps_the_state(tab):
    tab.send("a")
    stale = tab.reloaded()
    tab.send("b")
    request = stale.request("c")
    stale.post(RUN, request), stale.post(RUN, {**request, "runId": "again"})
    assert stale.shows == turns(*"abc") and stale.state == dict.fromkeys("abc", 1)


def test_more_is_replaced_only_by_name_and_stays_replaced(tab):
    tab.send("a"), tab.send("b")
    stale, tab.messages, tab.state = tab.reloaded(), [], {}
    tab.send("c", forwardedProps={"agui-codegen/replace": True})
    stale.send("d")
    assert (stale.shows, stale.state) == (turns(*"cd"), dict.fromkeys("cd", 1))


def test_trusted_instructions_are_for_one_run(runs, serve, agent):
    tab = serve(trust=runs.Trust(instructions=True))
    for name in "ab":
        tab.messages = [m for m in tab.messages if m["role"] != "system"]
        tab.messages.insert(0, message(name, "system", f"rule {name}"))
        tab.send(name)
    assert agent.saw == ["rule b", *turns("a"), "b"]
    assert tab.reloaded().shows == turns(*"ab")


def test_an_agent_that_changes_its_request_changes_no_thread(serve, agent):
    async def careless(request):
        request.messages[0].content = "changed"
        request.state["x"].append(2)
        async for sent in agent(request):
            yield sent
        request.messages.clear()

    tab = serve(agent=careless)
    tab.state = {"x": [1]}
    tab.send("a"), tab.send("b")
    stored = tab.reloaded()
    assert (stored.shows[::2], stored.state["x"]) == (["a", "b"], [1])


@pytest.mark.parametrize("first", [APPROVE, DENY])
@pytest.mark.parametrize("fails", [False, True])
def test_an_answer_is_taken_once(tab, agent, first, fails):
    tab.send("pay")
    other, agent.fails = tab.reloaded(), fails
    tab.send(resume=[first])
    agent.fails, after = False, tab.reloaded()
    for one in other, tab:
        assert one.send(resume=[APPROVE]) == "INTERRUPT_NOT_OPEN"
    assert len(agent.paid) == (first is APPROVE) and len(agent.requests) == 2
    assert tab.reloaded().messages == after.messages and not after.run.interrupts


def test_workers_that_race_take_an_answer_once(serve, open_store, agent):
    tabs = [serve(open_store()), serve(open_store())]
    tabs[0].send("pay")
    tabs = [tab.reloaded() for tab in tabs * 3]
    with ThreadPoolExecutor(len(tabs)) as pool:
        endings = list(pool.map(lambda tab: tab.send(resume=[APPROVE]), tabs))
    assert endings.count("succeeded") == len(agent.paid) == 1
    assert set(endings) <= {"succeeded", "INTERRUPT_NOT_OPEN", "THREAD_ALREADY_RUNNING"}


def test_an_answer_needs_its_question(tab, agent):
    assert tab.send("pay", caller("m", "c"), resume=[APPROVE]) == "INTERRUPT_NOT_OPEN"
    assert listed(tab) == []
    tab.messages = []
    tab.send("pay")
    replacing = {"forwardedProps": {"agui-codegen/replace": True}}
    for members in (
        {"resume": [{**APPROVE, "interruptId": "other"}]},
        {"resume": [APPROVE, APPROVE]},
        {"resume": [APPROVE], **replacing},
    ):
        assert tab.send(**members) == "INTERRUPT_NOT_OPEN"
    assert agent.paid == [] and len(tab.reloaded().run.interrupts) == 1


@pytest.mark.parametrize("sent", ["changed", "added", "none", "echo"])
def test_an_approved_call_is_the_stored_one_and_has_one_result(tab, agent, sent):
    tab.send("pay")
    prompt, made = tab.messages
    tab.messages = {
        "changed": [prompt, caller(made["id"], "c", arguments="{}")],
        "added": [prompt, made, caller("m", "c", arguments="{}")],
        "none": [],
        "echo": [prompt, made, ECHO],
    }[sent]
    tab.send(resume=[APPROVE])
    assert agent.paid == ['{"sum":1}']
    assert tab.shows == tab.reloaded().shows == ["pay", "(call)", "paid"]


def test_an_echo_is_no_result_after_a_failure_either(tab, agent):
    tab.send("pay")
    agent.fails, request = True, tab.request(ECHO, resume=[APPROVE])
    assert tab.post(RUN, request) == tab.post(RUN, request) == "agent_error"
    agent.fails = False
    tab.send(ECHO, "a")
    assert agent.saw == ["pay", "(call)", MAY_HAVE_RUN, "a"]


@pytest.mark.parametrize(("sent", "seen"), [(tool_message(), ["done"]), (ECHO, [])])
def test_a_trusted_tool_gives_its_result_with_the_answer(
    runs, serve, agent, sent, seen
):
    tab = serve(trust=runs.Trust(tools=["tool"]))
    tab.send("pay")
    tab.send(messages=[sent], resume=[APPROVE], tools=TOOLS)
    assert agent.saw == ["pay", "(call)", *seen]


def test_a_result_is_taken_once(tab):
    tab.send("call")
    other = tab.reloaded()
    tab.send(tool_message())
    assert other.send(tool_message("twice")) == "THREAD_CHANGED"
    assert tab.reloaded().shows == ["call", "(call)", *turns("done")]


@pytest.mark.parametrize("fails", [False, True])
def test_a_prompt_leaves_a_question_open_until_a_run_finishes(tab, agent, fails):
    tab.send("pay")
    agent.fails = fails
    tab.send("a")
    assert agent.saw == ["pay", "(call)", STOPPED, "a"]
    agent.fails = False
    ending = tab.send(resume=[APPROVE])
    assert ending == ("succeeded" if fails else "INTERRUPT_NOT_OPEN")
    assert len(agent.paid) == fails


def leave_at_the_call(tab):
    with tab.http.stream("POST", RUN, json=(request := tab.request("work"))) as run:
        next(line for line in run.iter_lines() if "TOOL_CALL_END" in line)
    return request


@pytest.mark.parametrize("is_live", [True, False])
def test_a_run_id_stands_for_one_request(tab, agent, is_live):
    request = leave_at_the_call(tab)
    if not is_live:
        agent.go.set()
        tab.reloaded()
    [prompt] = request["messages"]
    for messages in [prompt, message("q")], [message("q")], [message(prompt["id"])]:
        assert tab.post(RUN, {**request, "messages": messages}) == "RUN_ID_REUSED"
    with tab.http.stream("POST", RUN, json=request) as again:
        agent.go.set()
        assert events(again.read().decode())[-1]["type"] == "RUN_FINISHED"
    assert len(agent.requests) == 1


@pytest.mark.parametrize("is_stopped", [True, False])
def test_a_call_that_is_left_gets_a_result(tab, agent, is_stopped):
    leave_at_the_call(tab)
    if is_stopped:
        assert tab.http.post("/agent/a/stop/t").json()["stopped"]
    agent.go.set()
    tab.reloaded().send("a")
    assert tab.reloaded().shows == ["work", "(call)", STOPPED, *turns("a")]


def test_the_next_run_waits_for_a_stopped_agent(serve, open_store, agent):
    async def slow_to_end(request):
        notes.append("begin")
        try:
            async for sent in agent(request):
                yield sent
        finally:
            await asyncio.sleep(0.2)
            notes.append("end")

    notes = []
    tab, other = (serve(open_store(), slow_to_end) for _ in "12")
    leave_at_the_call(tab)
    assert tab.http.post("/agent/a/stop/t").json()["stopped"]
    assert other.send("a") == "succeeded" and notes[:3] == ["begin", "end", "begin"]


def test_an_agent_knows_a_thread_by_a_private_key(serve, agent):
    deleted = []
    tab, other = serve(on_delete=deleted.append), serve()
    other.http.headers["user"] = "v"
    tab.send("a"), tab.send("b"), other.send("c")
    assert tab.run.thread_id == "t" and other.shows == turns("c")
    assert tab.http.delete("/threads/t").status_code == 200
    tab.send("d")
    keys = [request["threadId"] for request in agent.requests]
    assert keys[0] == keys[1] and len({"t", *keys}) == 4
    assert [(thread.id, thread.key) for thread in deleted] == [("t", keys[0])]
    whose = [(run.owner, run.agent_id, run.thread_id) for run in agent.runs]
    assert whose == [(owner, "a", "t") for owner in "uuvu"]


def test_current_run_needs_a_run(runs):
    with pytest.raises(RuntimeError, match="inside an agent"):
        runs.current_run()


def test_a_retention_applies_to_threads_that_exist(runs, serve, open_store):
    def purge(thread):
        if thread.id == "stuck":
            raise OSError("one failure holds up no other thread")
        purged.append(thread.id)

    tab, purged = serve(open_store()), []
    for tab.thread in "stuck", "t":
        tab.send("a")
    limits = runs.RunLimits(retention_seconds=0.05)
    serve(open_store(), run_limits=limits, on_delete=purge)
    wait_for(lambda: [thread["id"] for thread in listed(tab)] == ["stuck"])
    assert purged == ["t"] and runs.RunLimits().retention_seconds == float("inf")


def test_old_runs_go_with_the_pieces_that_only_they_used(agui, runs, serve, open_store):
    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        yield agui.CustomEvent(name="n", value=long(request.run_id))
        yield agui.RunFinishedEvent(**ids)

    def long(word):
        return ["shared" * 2000, *(f"{word} {n}" for n in range(5000))]

    async def claim(claim):
        keys.append(claim.key)
        return await type(store).claim(store, claim)

    async def append(key, run, batch):
        digests.extend(batch.pieces)
        return await type(store).append(store, key, run, batch)

    async def forget_runs(key, seconds):  # The first run is old once there are three.
        latest = (await store.thread(key)).run.number
        second = latest == 3 and await store.find_run(key, 2)
        first = await store.find_run(key, 1)
        age = -(first.lease_left + second.lease_left) / 2 if second else seconds
        return await type(store).forget_runs(store, key, age)

    async def stored():
        async with Driver(agui, open_store()) as other:
            return b"".join((await other.store.pieces(keys[0], digests)).values())

    store, keys, digests = open_store(), [], []
    store.claim, store.append, store.forget_runs = claim, append, forget_runs
    tab = serve(store, agent, run_limits=runs.RunLimits(retention_seconds=3600))
    tab.send(*long("prompt")[:500], runId="secret")
    time.sleep(0.5)
    tab.send("b", runId="kept"), tab.send("c", runId="last")
    wait_for(lambda: b"secret 7" not in asyncio.run(stored()))
    for run_id in "kept", "last":
        reply = tab.http.get(f"/agent/a/threads/{tab.thread}/runs/{run_id}/events")
        assert events(reply.text)[-2]["value"] == long(run_id)
    assert tab.reloaded().shows == [*long("prompt")[:500], "b", "c"]


@pytest.mark.parametrize("size", [900, 3000, 5500])
def test_a_full_thread_stays_readable(agui, serve, size):
    tab = serve(limits=agui.Limits(max_frame_bytes=10_000))
    for _ in range(8):
        ending = tab.send(messages=tab.request("x" * size)["messages"][-1:])
        frames = tab.http.post(CONNECT, json=ask()).content.splitlines()
        assert max(map(len, frames)) <= 10_000 + len("data: ")
    assert ending == "limit-exceeded" and tab.reloaded().shows[0] == "x" * size


def test_what_no_thread_holds_takes_no_room_in_it(agui, serve):
    async def agent(request):
        for data in START, event("CUSTOM", name="n", value="x" * 6000), FINISH:
            yield agui.decode_event(data)

    tab = serve(agent=agent, limits=agui.Limits(max_frame_bytes=10_000))
    assert tab.send("x" * 6000, runId="r") == "succeeded"


def test_a_reader_is_told_that_its_thread_was_deleted(serve, open_store, agent):
    store, is_stalled = open_store(), threading.Event()

    async def stalling(*arguments):
        while is_stalled.is_set():
            await asyncio.sleep(0.01)
        return await read(*arguments)

    read, store.read = store.read, stalling
    tab, reader = serve(open_store()), serve(store)
    leave_at_the_call(tab)
    with reader.http.stream("POST", CONNECT, json=ask()) as response:
        is_stalled.set()
        tab.http.post("/agent/a/stop/t"), tab.http.delete("/threads/t")
        tab.send("a")
        is_stalled.clear()
        body = response.read().decode()
    assert events(body)[-1]["code"] == "RUN_EXPIRED" and "re a" not in body


def test_an_agent_refuses_a_run_and_the_thread_is_as_it_was(serve, open_store):
    tab = serve(open_store())
    for prompt in "a", "pay":
        before = listed(tab), tab.http.post(CONNECT, json=ask()).text
        refused = ask("r", "t", message("q", content="refuse"))
        assert tab.http.post(RUN, json=refused).status_code == 429
        assert (listed(tab), tab.http.post(CONNECT, json=ask()).text) == before
        tab.send(prompt)
        tab.http.post(RUN, json=refused)  # It waits until the thread is free.


def test_an_error_after_the_last_event_is_told(serve, agent):
    async def failing(request):
        async for sent in agent(request):
            yield sent
        raise RuntimeError("boom")

    tab = serve(agent=failing)
    assert tab.send("a") == tab.reloaded().run.error.code == "agent_error"


def test_an_owner_that_blocks_holds_up_nobody(runs):
    def owner(request):
        barrier.wait(30)
        return "u"

    barrier = threading.Barrier(3)
    app = runs.runs_app({}, owner=owner, store=runs.SQLiteStore(":memory:"))
    with serving(app) as address, ThreadPoolExecutor(3) as pool:
        urls = [f"http://{address}/info"] * 3
        answers = pool.map(lambda url: httpx.get(url, timeout=60), urls)
        assert [answer.status_code for answer in answers] == [200] * 3


@pytest.mark.parametrize("name", [7, None, ""])
def test_an_owner_must_give_a_name(runs, name):
    app = runs.runs_app({}, owner=lambda _: name, store=runs.SQLiteStore(":memory:"))
    assert "must return a str" in TestClient(app).get("/info").text


def test_an_app_outlives_its_loop_and_its_closing(agui, runs, agent, open_store):
    app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=open_store())
    tab = Tab(agui, TestClient(app))
    for prompt in "ab":
        with tab.http:
            tab.send(prompt)
    with tab.http:
        assert tab.reloaded().shows == turns(*"ab")


def test_each_request_may_have_a_loop_of_its_own(agui, runs, agent, open_store):
    app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=open_store())
    tab = Tab(agui, TestClient(app))
    tab.send("a"), tab.send("b")
    assert tab.reloaded().shows == turns(*"ab")


@pytest.mark.parametrize("sends_all", [True, False])
def test_a_turn_writes_about_its_own_size(runs, serve, tmp_path, sends_all):
    class Counting(runs.SQLiteStore):
        async def claim(self, claim):
            written.extend([claim.checkpoint, *claim.pieces.values()])
            return await super().claim(claim)

        async def append(self, key, run, batch):
            written.extend([*batch.events, *batch.pieces.values()])
            written.append(batch.checkpoint or b"")
            return await super().append(key, run, batch)

    written, tab = [], serve(Counting(tmp_path / "s"))
    tab.send(*(f"{number:<500}" for number in range(1000)))
    whole = sum(map(len, written))
    written.clear()
    tab.send(messages=tab.request("a")["messages"][0 if sends_all else -1 :])
    assert sum(map(len, written)) < whole / 10 and len(tab.messages) == 1003


def test_closing_does_not_wait_a_lease_for_the_store(agui, runs, agent, tmp_path):
    class Away(runs.SQLiteStore):
        async def append(self, *arguments):
            raise submodule(agui, "runs.stores._store").Outage("away")

    async def main():
        limits, store = runs.RunLimits(lease_seconds=3600), Away(tmp_path / "s")
        app = runs.runs_app(
            {"a": agent}, owner=runs.anonymous, store=store, run_limits=limits
        )
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://a") as http:
            posting = asyncio.create_task(http.post(RUN, json=ask()))
            while not agent.requests:
                await asyncio.sleep(0.01)
            await asyncio.wait_for(app.aclose(), 60)
            return events((await posting).text)

    assert [data["code"] for data in asyncio.run(main())] == ["STORE_UNAVAILABLE"]
