"""A user's threads over HTTP and from Python, suggestions, and `/info`."""

import asyncio
import queue
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import quote

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from tests.helpers import message, submodule
from tests.package.runs.test_routes import ask, host

pytestmark = pytest.mark.anyio

PROTOBUF = "application/vnd.ag-ui.event+proto"
FOREIGN = {"origin": "https://elsewhere.example"}


class Site:
    """Agents `a` and `b`, which remember under the thread's key, and do as prompted."""

    def __init__(self, agui, runs, store, agents="ab", **options):
        self.writer, self.module = submodule(agui, "server").RunWriter, runs
        self.store, self.memory, self.purged = store, {}, []
        self.is_waiting = asyncio.Event()
        self.before_purge, self.ended = None, []
        self.runs = runs.runs_app(
            dict.fromkeys(agents, self.agent),
            owner=lambda request: request.headers["user"],
            store=store,
            suggest=self.agent,
            on_delete=self.purge,
            on_run_end=self.ended.append,
            shutdown_timeout=0,
            **{"run_limits": runs.RunLimits(lease_seconds=3), **options},
        )
        self.mine = self.runs.threads_of("u")
        app = FastAPI()
        app.include_router(self.runs.api_router())
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(app),
            base_url="http://s",
            headers={"user": "u"},
        )

    async def agent(self, request):
        run, prompt = self.writer(request), request.messages[-1].content
        self.memory[request.thread_id] = self.module.current_run()
        if prompt == "Refuse":
            raise HTTPException(402, "No credit.")
        yield run.start()
        yield run.state({"prompt": prompt})
        if prompt == "Wait":
            self.is_waiting.set()
            await asyncio.Event().wait()
        if prompt == "Pay":
            for event in run.tool_call("pay", {}):
                yield event
            run.ask_approval("Pay?")
        for event in run.end():
            yield event

    async def purge(self, thread):
        if hook := self.before_purge:
            self.before_purge = None
            await hook()
        self.purged.append(thread)
        self.memory.pop(thread.key, None)

    async def say(self, thread, prompt="Hi", agent="a", user="u", route="run", **more):
        messages = [message(prompt, content=prompt)]
        body = {"threadId": thread, "runId": prompt, "messages": messages, **more}
        url = f"/agent/{agent}/{route}"
        return await self.http.post(url, json=body, headers={"user": user})

    async def waiting(self, thread, **options):
        self.is_waiting.clear()
        task = asyncio.create_task(self.say(thread, "Wait", **options))
        await self.is_waiting.wait()
        return task

    async def listed(self, *members, **query):
        page = (await self.http.get("/threads", params=query)).json()
        return [tuple(t[m] for m in members) for t in page["threads"]]


@pytest.fixture
def open_site(agui, runs, open_store):
    @asynccontextmanager
    async def open_site(**options):
        site = Site(agui, runs, open_store(), **options)
        try:
            async with asyncio.timeout(60):
                yield site
        finally:
            await site.runs.aclose()

    return open_site


@pytest.fixture
async def site(agui, runs, open_store):
    site = Site(agui, runs, open_store())
    yield site
    await site.runs.aclose()


async def test_pages_give_each_thread_once_latest_first(site):
    for number in range(6):
        await site.say(f"t{number}", f"Prompt {number}", agent="ab"[number == 4])
    await site.say("theirs", user="other")
    await site.http.post("/threads/t2/archive", json={"agentId": "a"})

    async def pages(**query):
        found, cursor = [], {}
        while True:
            page = (await site.http.get("/threads", params=query | cursor)).json()
            found.append("".join(thread["id"][1] for thread in page["threads"]))
            if page["nextCursor"] is None:
                return found
            cursor = {"cursor": page["nextCursor"]}

    assert await pages() == await pages(limit=10**9) == ["54310"]
    assert await pages(limit=2, agentId="a") == ["53", "10"]
    assert await pages(limit=4, includeArchived="true") == ["5432", "10"]
    [(name, created, updated)] = await site.listed(
        "name", "createdAt", "updatedAt", limit=1
    )
    assert name == "Prompt 5"
    assert created < updated
    for bad in "cursor=x", f"cursor=nan-{'0' * 64}", "limit=0", "limit=-1", "limit=²":
        assert (await site.http.get(f"/threads?{bad}")).status_code == 400


async def test_a_page_reads_a_page_even_of_expired_threads(site, monkeypatch, runs):
    await site.say("t")
    ask, limits = site.store.threads, []

    async def endless(*arguments):
        [thread] = await ask(*arguments)
        limits.append(arguments[-1])
        return [thread._replace(run=thread.run._replace(lease_left=age))] * limits[-1]

    monkeypatch.setattr(site.store, "threads", endless)
    monkeypatch.setattr(site.mine._threads, "_retention", 3600)
    age = -1
    assert len(await site.listed("id")) == 100
    assert len(await site.listed("id", limit=5000)) == 1000
    age = -7200
    assert await site.mine.list() == runs.ThreadPage([], None)
    assert limits == [101, 1001, 101]


@pytest.mark.parametrize("thread", ["a/b ?é%2F", "t/archive", "archive", ""])
async def test_a_change_reaches_only_the_thread_that_it_names(site, thread):
    for agent, user, other in ("a", "u", "t"), ("b", "u", thread), ("a", "v", thread):
        await site.say(other, agent=agent, user=user)
    await site.say(thread)
    url, name = f"/threads/{quote(thread, safe='')}", "<b>\0\n'\"😀"

    async def after(method, suffix="", **body):
        sent = await site.http.request(
            method, url + suffix, json={"agentId": "a", **body}
        )
        assert sent.status_code == 200
        *own, b, t = await site.listed("name", "archived", includeArchived="true")
        assert b == t == ("Hi", False)
        assert await site.runs.threads_of("v").list() == theirs
        return own

    theirs = await site.runs.threads_of("v").list()
    assert await after("PATCH", name=name) == [(name, False)]
    assert await after("POST", "/archive") == [(name, True)]
    assert await after("PATCH", archived=False) == [(name, False)]
    assert await after("DELETE") == []
    assert (
        await site.http.patch(url, json={"agentId": "a", "name": ""})
    ).status_code == 404


async def test_ids_that_a_path_cannot_hold(site):
    await site.say("t")
    assert (await site.http.delete("/threads/t%0A")).status_code in (400, 404)
    for thread in "..", "t\n", "a\nb":
        await site.say(thread)
        query, name = {"threadId": thread}, b'{"name": "\\ud83d"}'
        await site.http.patch("/threads", params=query, content=name)
        assert await site.listed("id", "name") == [(thread, "\ud83d"), ("t", "Hi")]
        await site.http.request("DELETE", "/threads", json=query)
    assert await site.listed("id") == [("t",)]


async def test_bad_and_foreign_changes_do_nothing(site):
    await site.say("t")
    for body in (
        {},
        [],
        {"name": 1},
        {"name": "x" * 1001},
        {"name": "x", "archived": 1},
        {"name": "x", "agentId": 1},
    ):
        assert (await site.http.patch("/threads/t", json=body)).status_code == 400
    for url in "/threads/t/archive", "/agent/a/suggest":
        for kind in {}, {"content-type": "text/plain"}:
            sent = await site.http.post(url, content="{}", headers=FOREIGN | kind)
            assert sent.status_code == 415
    assert await site.listed("name") == [("Hi",)]
    # A browser sends this only once CORS has allowed it.
    assert (await site.http.delete("/threads/t", headers=FOREIGN)).status_code == 200


async def test_python_reads_and_changes_threads(site, runs):
    await site.say("t", "Pay")
    assert await site.mine.update("a", "t", name="Bill", is_archived=True)
    thread = await site.mine.read("a", "t")
    assert [m.role for m in thread.messages] == ["user", "assistant"]
    assert thread.state == {"prompt": "Pay"}
    assert [interrupt.message for interrupt in thread.interrupts] == ["Pay?"]
    [listed] = (await site.mine.list(include_archived=True)).threads
    assert listed == replace(thread.info, updated_at=listed.updated_at)
    assert (listed.name, listed.is_archived) == ("Bill", True)
    theirs = site.runs.threads_of("other")
    assert await theirs.read("a", "t") is None
    assert not await theirs.update("a", "t", name="x")
    assert not await theirs.delete("a", "t")
    assert await site.mine.delete("a", "t")
    assert site.memory == {}
    await site.waiting("live")
    with pytest.raises(runs.ThreadBusy):
        await site.mine.delete("a", "live")
    with pytest.raises(TypeError):
        site.runs.threads_of(7)


async def test_erase_leaves_nothing_of_one_user(site, open_site, monkeypatch, agui):
    monkeypatch.setattr(submodule(agui, "runs._user_threads"), "PAGE_SIZE", 2)
    await site.say("t", user="other")
    for agent, thread in "at", "bt", "bu":
        await site.say(thread, agent=agent)
    await site.mine.update("b", "u", is_archived=True)
    live = await site.waiting("live")
    async with open_site(agents="a") as later:
        later.memory = site.memory
        await later.mine.erase()
    assert "cancelled" in (await live).text
    assert len(later.purged) == 4
    assert [run.owner for run in site.memory.values()] == ["other"]
    [left] = await site.store.idle_threads(0, 10)
    assert left.key.owner == submodule(agui, "runs.stores._store").digest("other")


async def test_a_run_that_races_a_deletion_does_not_keep_the_thread(site):
    await site.say("t")
    site.before_purge = lambda: site.waiting("t")
    assert await site.mine.delete("a", "t")
    assert (await site.listed("id"), site.memory) == ([], {})


async def test_a_slow_deletion_spares_a_new_thread_of_the_same_id(site):
    async def begin_anew():
        await site.mine.delete("a", "t")
        await site.say("t", "New")

    await site.say("t")
    site.before_purge = begin_anew
    await site.mine.delete("a", "t")
    assert await site.listed("name") == [("New",)]
    assert len(site.memory) == 1


async def test_a_suggestion_stores_nothing_and_shares_no_memory(site, runs):
    await site.say("t")
    before, memory, seen = await site.mine.read("a", "t"), dict(site.memory), {}

    async def look():
        seen.update(site.memory)

    site.before_purge = look
    text = (await site.say("t", "Ideas", route="suggest")).text
    [key] = seen.keys() - memory.keys()
    assert seen[key] == runs.CurrentRun("u", "a", "t", "Ideas", is_suggestion=True)
    assert "RUN_FINISHED" in text
    assert key not in text
    refused = await site.say("s", "Refuse", route="suggest")
    assert (refused.status_code, refused.json()) == (402, {"detail": "No credit."})
    resume = [{"interruptId": "i", "status": "resolved"}]
    assert (await site.say("s", route="suggest", resume=resume)).status_code == 422
    assert site.memory == memory
    assert await site.listed("id") == [("t",)]
    assert (await site.mine.read("a", "t")).messages == before.messages


def test_a_hook_that_fails_after_a_suggestion_is_logged(agui, runs, tmp_path, caplog):
    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        yield agui.RunFinishedEvent(**ids)

    store = runs.SQLiteStore(tmp_path / "s")
    with host(runs, agent, store, suggest=agent, on_run_end=lambda run: 1 / 0) as http:
        assert "RUN_FINISHED" in http.post("/agent/a/suggest", json=ask()).text
    assert "on_run_end failed" in caplog.text


def test_a_suggestion_is_billed_and_ends_when_its_client_leaves(agui, runs, tmp_path):
    ended, purged = queue.Queue(), queue.Queue()

    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        if request.run_id == "left":
            await asyncio.Event().wait()
        yield agui.RunFinishedEvent(**ids, usage=[agui.TokenUsage(input_tokens=7)])

    store = runs.SQLiteStore(tmp_path / "s")
    hooks = {"on_run_end": ended.put, "on_delete": purged.put}
    with host(runs, agent, store, suggest=agent, **hooks) as http:
        http.post("/agent/a/suggest", json=ask(), headers={"accept": PROTOBUF})
        run = ended.get(timeout=30)
        assert (run.owner, run.outcome, run.usage[0].input_tokens) == (
            "u",
            "succeeded",
            7,
        )
        with http.stream("POST", "/agent/a/suggest", json=ask("left")) as response:
            next(response.iter_lines())
        assert ended.get(timeout=30).outcome == "cancelled"
        assert purged.get(timeout=30).key != purged.get(timeout=30).key


async def test_info_describes_the_agents(agui, runs, tmp_path):
    store = runs.SQLiteStore(tmp_path / "s")
    identity = agui.IdentityCapabilities(description="Sells boots")
    declared = agui.AgentCapabilities(identity=identity)
    site = Site(agui, runs, store, capabilities={"a": declared})
    info = (await site.http.get("/info")).json()
    assert info["suggestions"] is True
    assert info["agents"] == {
        "a": {
            "name": "a",
            "description": "Sells boots",
            "capabilities": {"identity": {"description": "Sells boots"}},
        },
        "b": {"name": "b", "description": ""},
    }
    with pytest.raises(ValueError, match="typo"):
        Site(agui, runs, store, capabilities={"typo": declared})
