"""The routes, in a FastAPI host on a real server."""

import asyncio
import json
import threading
from contextlib import contextmanager

import httpx
import pytest
from fastapi import Depends, FastAPI, Header, HTTPException

from tests.helpers import message
from tests.servers import serving


class Agent:
    """Says "Hel", waits to be let go, and says "lo"."""

    def __init__(self, agui):
        self.agui, self.calls, self.go = agui, 0, threading.Event()

    async def __call__(self, request):
        self.calls += 1
        agui, ids = self.agui, {
            "thread_id": request.thread_id,
            "run_id": request.run_id,
        }
        name = f"m-{request.run_id}"
        yield agui.RunStartedEvent(**ids)
        yield agui.StepStartedEvent(step_name="s")
        yield agui.TextMessageStartEvent(message_id=name)
        yield agui.TextMessageContentEvent(message_id=name, delta="Hel")
        while not self.go.is_set():
            await asyncio.sleep(0.01)
        yield agui.TextMessageContentEvent(message_id=name, delta="lo")
        yield agui.TextMessageEndEvent(message_id=name)
        yield agui.StepFinishedEvent(step_name="s")
        yield agui.RunFinishedEvent(**ids)


def signed_in(user: str = Header("")):
    if not user:
        raise HTTPException(401)


@contextmanager
def host(runs, agent, store, **options):
    app = FastAPI()
    options.setdefault("shutdown_timeout", 0)
    inner = runs.runs_app(
        {"a": agent}, owner=lambda r: r.headers["user"], store=store, **options
    )
    app.include_router(
        inner.api_router(), prefix="/x", dependencies=[Depends(signed_in)]
    )
    with (
        serving(app) as address,
        httpx.Client(
            base_url=f"http://{address}/x", headers={"user": "u"}, timeout=60
        ) as http,
    ):
        yield http


def ask(run="r", thread="t", *messages):
    return {
        "threadId": thread,
        "runId": run,
        "messages": list(messages or [message("q")]),
    }


def events(body):
    return [
        json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: ")
    ]


def leave_at_hel(http, request):
    with http.stream("POST", "/agent/a/run", json=request) as response:
        next(line for line in response.iter_lines() if "Hel" in line)
        return response.url.join(response.headers["agui-events-location"])


def consumed(agui, body):
    consumer = agui.Consumer()
    list(consumer.stream([body]))
    return [m.content for m in consumer.messages], consumer.run.status


def test_a_run_outlives_its_connection(agui, runs, open_store):
    agent, request = Agent(agui), ask("r/../1", "a/b ?é")
    with (
        host(runs, agent, open_store()) as http,
        host(runs, agent, open_store()) as other,
    ):
        location = leave_at_hel(http, request)
        [busy] = events(other.post("/agent/a/run", json={**request, "runId": "2"}).text)
        assert busy["code"] == "THREAD_ALREADY_RUNNING"
        with other.stream("POST", "/agent/a/connect", json=request) as joined:
            agent.go.set()
            assert consumed(agui, joined.read()) == (["hi", "Hello"], "succeeded")
        tail = http.get(location, headers={"last-event-id": "4"}).text
        assert tail.startswith("id: 5\n") and events(tail)[0]["delta"] == "lo"
        again = other.post("/agent/a/run", json=request)
        assert (
            consumed(agui, again.content) == (["Hello"], "succeeded")
            and agent.calls == 1
        )
        idle = other.post("/agent/a/connect", json={"threadId": request["threadId"]})
        assert consumed(agui, idle.content) == (["hi", "Hello"], "succeeded")
        for cursor in "x", "-1", "9", "9" * 5000:
            assert (
                http.get(location, headers={"last-event-id": cursor}).status_code == 400
            )


def test_another_worker_stops_a_run(agui, runs, open_store):
    agent = Agent(agui)
    with (
        host(runs, agent, open_store()) as http,
        host(runs, agent, open_store()) as other,
    ):
        leave_at_hel(http, ask())
        assert (
            other.post("/agent/a/stop/t", json={"runId": "no"}).json()["stopped"]
            is False
        )
        assert other.post("/agent/a/stop/t", json={"x": 1}).status_code == 400
        assert other.delete("/threads/t").status_code == 409
        assert other.post("/agent/a/stop/t").json()["stopped"] is True
        log = http.get("/agent/a/threads/t/runs/r/events").content
        assert consumed(agui, log) == (["Hel"], "cancelled")
        agent.go.set()
        http.post("/agent/a/run", json=ask("2", "t", message("q2", content="more")))
        thread = other.post("/agent/a/connect", json=ask()).content
        assert consumed(agui, thread) == (["hi", "Hel", "more", "Hello"], "succeeded")


def test_someone_elses_thread_does_not_exist(agui, runs, open_store):
    agent = Agent(agui)
    with host(runs, agent, open_store()) as http:
        leave_at_hel(http, ask())

        def answers(thread, user):
            calls = [
                ("POST", "/agent/a/connect", ask("r", thread)),
                ("POST", f"/agent/a/stop/{thread}", None),
                ("GET", f"/agent/a/threads/{thread}/runs/r/events", None),
                ("DELETE", f"/threads/{thread}", None),
                ("GET", "/threads", None),
                ("GET", "/info", None),
            ]
            replies = (
                http.request(m, u, json=j, headers={"user": user}) for m, u, j in calls
            )
            return [(reply.status_code, reply.text) for reply in replies]

        assert answers("t", "other") == answers("absent", "other")
        assert {status for status, _ in answers("t", "")} == {401}
        [listed] = http.get("/threads").json()["threads"]
        assert (listed["id"], listed["agentId"], listed["running"]) == ("t", "a", True)
        http.post("/agent/a/stop/t")
        assert http.delete("/threads/t").status_code == 200
        assert http.get("/threads").json() == {"threads": [], "nextCursor": None}


@pytest.mark.parametrize("limit", [{"max_seconds": 0.2}, {"max_bytes": 150}])
def test_a_run_past_a_limit_fails(agui, runs, tmp_path, limit):
    store, limits = runs.SQLiteStore(tmp_path / "s"), runs.RunLimits(**limit)
    with host(runs, Agent(agui), store, run_limits=limits) as http:
        last = events(http.post("/agent/a/run", json=ask()).text)[-1]
    assert last["code"] == "limit-exceeded" and min(limit) in last["message"]


def test_a_worker_takes_on_only_so_many_runs(agui, runs, tmp_path):
    store, limits = runs.SQLiteStore(tmp_path / "s"), runs.RunLimits(max_live_runs=1)
    with host(runs, Agent(agui), store, run_limits=limits) as http:
        leave_at_hel(http, ask())
        assert http.post("/agent/a/run", json=ask("r", "other")).status_code == 503


def test_a_store_that_cannot_be_written_fails_the_run(agui, runs, tmp_path):
    class Full(runs.SQLiteStore):
        async def append(self, *arguments):
            if agent.go.is_set():
                raise runs.StoreError("database or disk is full")
            return await super().append(*arguments)

    agent = Agent(agui)
    with (
        host(runs, agent, Full(tmp_path / "s")) as http,
        http.stream("POST", "/agent/a/run", json=ask()) as response,
    ):
        lines = response.iter_lines()
        next(line for line in lines if "Hel" in line)
        agent.go.set()
        assert [e.get("code") for e in events("\n".join(lines))] == [
            "STORE_UNAVAILABLE"
        ]


def test_an_owner_is_required(runs):
    for options in {}, {"owner": None}:
        with pytest.raises(TypeError, match="owner"):
            runs.runs_app({}, **options)
