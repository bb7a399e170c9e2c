"""One worker's runs, at the moments that are hard to hit from outside."""

import asyncio
import json
from contextlib import suppress

import httpx
import pytest
from starlette.responses import Response

from tests.helpers import ERROR, FINISH, START, event, submodule
from tests.package.runs.test_routes import Agent, ask, consumed, events, host
from tests.servers import serving, wait_for

RUN, CONNECT = "/agent/a/run", "/agent/a/connect"


def ends(run_id):
    ids = {"threadId": "t", "runId": run_id}
    return event("RUN_STARTED", **ids), event("RUN_FINISHED", **ids)


OLD_START, OLD_FINISH = ends("old")
OPEN = event("TEXT_MESSAGE_START", messageId="m")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.sqlite"


@pytest.mark.parametrize(
    "script",
    [
        [],
        [START, OPEN],
        [START, OPEN, FINISH],
        [START, ERROR, ERROR],
        [ERROR],
        [OLD_START, OLD_FINISH],
        [OLD_START, ERROR],
        [OLD_START, ERROR, START, FINISH],
    ],
)
def test_a_stored_run_has_the_events_of_a_plain_one(agui, runs, path, script):
    async def agent(request):
        for data in script:
            yield agui.decode_event(data)

    with serving(submodule(agui, "server").agent_app(agent)) as address:
        plain = httpx.post(f"http://{address}", json=ask(), timeout=60)
    with host(runs, agent, runs.SQLiteStore(path)) as http:
        assert events(http.post(RUN, json=ask()).text) == events(plain.text)


def test_an_effect_that_raises_an_os_error_fails_the_run(agui, runs, path):
    """From a socket, that error would mean that the client has left."""

    def effect(event, thread):
        raise FileNotFoundError

    async def agent(request):
        for data in START, event("CUSTOM", name="n", value=1), FINISH:
            yield data

    effects = {agui.CustomEvent: effect}
    with host(runs, agent, runs.SQLiteStore(path), effects=effects) as http:
        assert events(http.post(RUN, json=ask()).text)[-1].get("code") == "agent_error"


def test_a_gateway_stores_what_the_schema_does_not_know(agui, runs, path):
    sent = [
        {**START, "protocolVersion": "1.0"},
        event("FUTURE", n=1),
        event("TEXT_MESSAGE_CHUNK", messageId="m", delta="Hello", future=1),
        FINISH,
    ]
    body = "".join(f"data: {json.dumps(data)}\n\n" for data in sent)

    async def upstream(scope, receive, send):
        if scope["type"] == "http":
            await Response(body, media_type="text/event-stream")(scope, receive, send)

    with serving(upstream) as address:
        agent = submodule(agui, "client").remote_agent(f"http://{address}")
        with host(runs, agent, runs.SQLiteStore(path)) as http:
            assert events(http.post(RUN, json=ask()).text) == sent
            thread = http.post(CONNECT, json=ask()).content
    assert consumed(agui, thread) == (["hi", "Hello"], "succeeded")


def test_a_run_that_has_ended_leaves_room_for_the_next(agui, runs, path):
    async def agent(request):
        for data in ends(request.run_id):
            yield agui.decode_event(data)
        await asyncio.sleep(1)

    limits = runs.RunLimits(max_live_runs=1)
    with host(runs, agent, runs.SQLiteStore(path), run_limits=limits) as http:
        assert [http.post(RUN, json=ask(r)).status_code for r in "123"] == [200] * 3


def test_runs_that_come_at_once_fill_the_worker_exactly(agui, runs, open_store):
    async def crowd(url):
        async with httpx.AsyncClient(headers={"user": "u"}, timeout=60) as http:
            asked = (
                http.build_request("POST", url, json=ask("r", t)) for t in "abcdef"
            )
            answers = await asyncio.gather(*(http.send(r, stream=True) for r in asked))
            return sorted(answer.status_code for answer in answers)

    limits = runs.RunLimits(max_live_runs=3)
    with host(runs, Agent(agui), open_store(), run_limits=limits) as http:
        statuses = asyncio.run(crowd(http.base_url.join("agent/a/run")))
    assert statuses == [200] * 3 + [503] * 3


def test_a_request_that_is_cancelled_while_it_claims_still_runs(agui, runs, path):
    """Some servers cancel a request's task when its client leaves."""

    class Cancelling(runs.SQLiteStore):
        async def claim(self, *arguments):
            claim = await super().claim(*arguments)
            requests.pop().cancel()
            await asyncio.sleep(0)
            return claim

    async def main():
        app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=Cancelling(path))
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://a") as http:
            requests.append(asyncio.create_task(http.post(RUN, json=ask())))
            with suppress(asyncio.CancelledError):
                await requests[0]
            again = await http.post(RUN, json=ask())
        await app.aclose()
        return again.content

    agent, requests = Agent(agui), []
    agent.go.set()
    assert consumed(agui, asyncio.run(main())) == (["Hello"], "succeeded")


def test_a_store_that_is_lost_gives_each_reader_one_error(agui, runs, path):
    class Lost(runs.SQLiteStore):
        def __getattribute__(self, name):
            if name in ("append", "read") and agent.go.is_set():
                raise runs.StoreError("disk I/O error")
            return super().__getattribute__(name)

    agent = Agent(agui)
    with (
        host(runs, agent, Lost(path)) as http,
        http.stream("POST", RUN, json=ask()) as own,
        http.stream("POST", CONNECT, json=ask()) as joined,
    ):
        streams = own.iter_lines(), joined.iter_lines()
        for lines in streams:
            next(line for line in lines if "Hel" in line)
        agent.go.set()
        for lines in streams:
            codes = [e["code"] for e in events("\n".join(lines)) if "code" in e]
            assert codes == ["STORE_UNAVAILABLE"]


def test_connect_answers_before_the_agent_has_sent_anything(agui, runs, open_store):
    inner = Agent(agui)

    async def agent(request):
        while not inner.go.is_set():
            await asyncio.sleep(0.01)
        async for sent in inner(request):
            yield sent

    with (
        host(runs, agent, open_store(), keep_alive=0.05) as http,
        host(runs, agent, open_store(), keep_alive=0.05) as other,
        http.stream("POST", RUN, json=ask()),
        http.stream("POST", CONNECT, json=ask()) as here,
        other.stream("POST", CONNECT, json=ask()) as there,
    ):
        streams = here.iter_bytes(), there.iter_bytes()
        assert all(next(chunks).startswith(b": keep-alive") for chunks in streams)
        inner.go.set()
        for chunks in streams:
            assert consumed(agui, b"".join(chunks)) == (["hi", "Hello"], "succeeded")


def test_a_reader_that_stalls_holds_up_nobody_and_misses_nothing(
    agui, runs, open_store
):
    values = [f"{number:10000}" for number in range(1500)]  # More than sockets hold.

    async def agent(request):
        yield agui.decode_event(START)
        for value in values:
            yield agui.CustomEvent(name="n", value=value)
        yield agui.decode_event(FINISH)

    with (
        host(runs, agent, open_store()) as http,
        http.stream("POST", RUN, json=ask()) as stalled,
    ):
        wait_for(lambda: not http.get("/threads").json()["threads"][0]["running"])
        assert [e["value"] for e in events(stalled.read().decode())[1:-1]] == values


def test_events_that_come_during_a_slow_write_share_the_next(agui, runs, path):
    class Slow(runs.SQLiteStore):
        async def append(self, key, run, batch):
            await asyncio.sleep(0.05)
            result = await super().append(key, run, batch)
            batches.append(batch.events)
            return result

    async def agent(request):
        yield agui.decode_event(START)
        for _ in range(200):
            yield agui.CustomEvent(name="n", value="x" * 10000)
        yield agui.decode_event(FINISH)

    batches = []
    with (
        host(runs, agent, Slow(path)) as http,
        http.stream("POST", RUN, json=ask()) as response,
    ):
        ids = (line for line in response.iter_lines() if line.startswith("id:"))
        for number, line in enumerate(ids, 1):
            assert line == f"id: {number}" and number <= sum(map(len, batches))
    # The agent waits once 256 KiB are unstored.
    assert number == 202 and 1 < max(map(len, batches)) <= 28
