"""Our client against the routes, on a real server whose answers are cut."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from starlette.responses import Response

from tests import every_event
from tests.helpers import submodule
from tests.package.runs.test_routes import Agent
from tests.servers import serving


class Line:
    """Gives each request its fate: a number of bytes to cut at, or another answer."""

    def __init__(self, app):
        self.app, self.fates, self.requests = app, [], []
        self.is_clean, self.location = False, None

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        self.requests.append(scope)
        room = self.fates.pop(0) if self.fates else 1 << 30
        if isinstance(room, Response):
            return await room(scope, receive, send)

        async def cutting(message):
            nonlocal room
            if self.location and "headers" in message:
                headers = dict(message["headers"])
                headers[b"agui-events-location"] = self.location
                message = {**message, "headers": list(headers.items())}
            body = message.get("body", b"")
            if len(body) > room:
                await send(
                    {**message, "body": body[:room], "more_body": not self.is_clean}
                )
                raise EOFError
            room -= len(body)
            await send(message)

        try:
            await self.app(scope, receive, cutting)
        except* EOFError:
            pass


@pytest.fixture(params=["Client", "AsyncClient"])
def kind(request):
    return request.param


@pytest.fixture
def api(agui, monkeypatch):
    monkeypatch.setattr(
        submodule(agui, "client._resumption"), "FIRST_PAUSE_SECONDS", 0.001
    )
    return submodule(agui, "client")


@pytest.fixture
def serve(api, runs, kind, tmp_path):
    @contextmanager
    def serve(agent):
        store = runs.SQLiteStore(tmp_path / "runs.sqlite")
        line = Line(runs.runs_app({"a": agent}, owner=runs.anonymous, store=store))
        with serving(line) as address:
            line.url = f"http://{address}/agent/a/run?key=k"
            line.client = lambda **options: getattr(api, kind)(line.url, **options)
            yield line

    return serve


def drain(events, each=lambda event: None):
    """Return the events, up to the one for which `each` is true."""
    seen = []

    async def collect():
        async with aclosing(events):
            async for event in events:
                seen.append(event)
                if each(event):
                    break

    if hasattr(events, "aclose"):
        asyncio.run(collect())
        return seen
    with closing(events):
        for event in events:
            seen.append(event)
            if each(event):
                break
    return seen


def stop(client):
    def call():
        answer = client.stop()
        return answer if isinstance(answer, bool) else asyncio.run(answer)

    with ThreadPoolExecutor() as pool:
        return pool.submit(call).result()


def at_hel(event):
    return getattr(event, "delta", None) == "Hel"


def texts(client):
    return [message.content for message in client.messages]


def logged(agui, line, client):
    ids = {"threadId": client.thread_id, "runId": client.last_run.run_id}
    body = httpx.get(httpx.URL(line.url).join("events"), params=ids).content
    return list(agui.Consumer().stream([body]))


@pytest.mark.parametrize("is_clean", [False, True])
def test_each_event_comes_once_however_often_the_line_is_cut(agui, serve, is_clean):
    with serve(every_event.agent) as line:
        line.is_clean, line.fates = is_clean, [0, 3, *range(150, 900, 13)]
        client = line.client(
            thread_id="a/../b &", headers={"x-user": "u"}, reconnects=30
        )
        seen = drain(client.run("ask"))
        requests, line.fates = line.requests.copy(), []
        assert seen == logged(agui, line, client)
    assert client.last_run.status == "interrupted"
    assert len(requests) > 10
    assert all((b"x-user", b"u") in r["headers"] for r in requests)
    assert all(b"key=k" in r["query_string"] for r in requests)


def test_a_cut_at_any_byte_lets_whole_events_through_once(agui, api):
    frames = [b'id: %d\ndata: {"n":"id: 9"}\n\n' % n for n in (1, 2, 3)]
    whole = b"".join(frames)
    exchange = SimpleNamespace(
        url="http://127.0.0.1/run",
        headers={},
        body=b"",
        query=None,
        reconnects=1,
        is_catch_up=False,
        limits=agui.Limits(),
    )
    headers = {"content-type": "text/event-stream", "agui-events-location": "events"}
    for cut in range(len(whole)):
        resumption = submodule(agui, "client._resumption").Resumption(exchange)
        resumption.open(resumption.request()[0], headers)
        got = b"".join(resumption.take(whole[i : i + 1]) for i in range(cut))
        after = int(resumption.request()[0].headers["last-event-id"])
        assert got + resumption.take(b"".join(frames[after:])) == whole


def test_a_restart_is_waited_out_but_not_for_ever(api, serve):
    with serve(every_event.agent) as line:
        down = [Response(status_code=status) for status in (502, 503, 504)]
        line.fates = [500, *down]
        assert drain(line.client().run("hi"))[-1].type == "RUN_FINISHED"
        line.fates = [500, *down]
        with pytest.raises(api.ConnectionLostError, match="after 3 attempts"):
            drain(line.client(reconnects=3).run("hi"))
        line.fates = [500, Response(status_code=401)]
        with pytest.raises(api.HTTPStatusError, match="401"):
            drain(line.client().run("hi"))


def test_a_refused_connection_is_tried_again(api, serve):
    refusals = []

    def refuse(request):
        if request.method == "GET" and len(refusals) < 2:
            refusals.append(request)
            raise httpx.ConnectError("refused")

    options = {"event_hooks": {"request": [refuse]}, "params": {"tenant": "1"}}
    with serve(every_event.agent) as line, httpx.Client(**options) as http:
        line.fates = [500]
        seen = drain(api.Client(line.url, http_client=http).run("hi"))
    assert (len(refusals), seen[-1].type) == (2, "RUN_FINISHED")


@pytest.mark.parametrize(
    ("location", "reconnects"), [(None, 0), (b"http://127.0.0.1:1/events", 10)]
)
def test_no_reconnecting_if_off_or_to_another_origin(api, serve, location, reconnects):
    with serve(every_event.agent) as line:
        line.fates, line.location = [500], location
        with pytest.raises(api.ConnectionLostError, match=r"^(?!.*gave up)"):
            drain(line.client(reconnects=reconnects).run("hi"))
        assert len(line.requests) == 1


def test_events_that_are_gone_are_made_up_for_by_a_catch_up(agui, serve):
    agent = Agent(agui)
    agent.go.set()
    with serve(agent) as line:
        line.fates = [300, Response(status_code=410)]
        drain((client := line.client()).run("hi"))
    assert (texts(client), client.last_run.status) == (["hi", "Hello"], "succeeded")


@pytest.mark.parametrize("holds_part", [False, True])
def test_connect_joins_in_mid_message_though_cut(agui, serve, holds_part):
    agent = Agent(agui)
    with serve(agent) as line:
        drain((first := line.client(thread_id="t")).run("hi"), at_hel)
        client = first if holds_part else line.client(thread_id="t")
        line.fates = [0, 200, 400]
        seen = drain(client.connect(), lambda event: agent.go.set())
    assert [event.type for event in seen].count("RUN_STARTED") == 1
    assert (texts(client), client.last_run.status) == (["hi", "Hello"], "succeeded")


@pytest.mark.parametrize("is_clean", [False, True])
def test_connect_gives_an_idle_thread_ready_to_go_on(api, serve, is_clean):
    tools = [{"name": "order", "description": "", "parameters": {}}]
    with serve(every_event.agent) as line:
        drain((first := line.client(thread_id="t", tools=tools)).run("ask"))
        line.is_clean, line.fates = is_clean, [10, 700]
        drain((client := line.client(thread_id="t", tools=tools)).connect())
        for name in ("messages", "state", "interrupts"):
            assert getattr(client, name) == getattr(first, name)
            assert getattr(client, name)
        assert client.pending_tool_calls == first.pending_tool_calls == []
        drain(client.run("go on", resume=map(api.approve, client.interrupts)))
    assert client.last_run.status == "succeeded"


def test_an_unknown_thread_is_left_as_it_is(serve):
    with serve(every_event.agent) as line:
        client = line.client(state={"a": 1})
        assert drain(client.connect()) == []
        assert (client.state, client.last_run.status) == ({"a": 1}, "idle")
        assert stop(client) is False


def test_stop_ends_the_loop_as_cancelled(agui, serve):
    answers = []
    with serve(Agent(agui)) as line:
        client = line.client(thread_id="a/../b &")
        drain(client.run("hi"), lambda e: at_hel(e) and answers.append(stop(client)))
    assert (answers, client.last_run.status) == ([True], "cancelled")


def test_a_busy_thread_does_not_keep_the_prompt(agui, serve):
    agent = Agent(agui)
    with serve(agent) as line:
        drain(line.client(thread_id="t").run("first"), at_hel)
        drain((client := line.client(thread_id="t")).run("refused"))
        assert client.last_run.error.code == "THREAD_ALREADY_RUNNING"
        assert client.messages == []
        assert stop(client)
        agent.go.set()
        drain(client.run("other"))
    assert texts(client) == ["first", "Hel", "other", "Hello"]


@pytest.mark.parametrize("resync", [False, True])
def test_a_drifted_state_is_replaced_on_request(agui, serve, resync):
    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        yield agui.StateDeltaEvent(delta=[{"op": "replace", "path": "/n", "value": 2}])
        yield agui.RunFinishedEvent(**ids)

    def lose_the_state(event):
        if event.type == "RUN_STARTED":
            client.state = {}

    with serve(agent) as line:
        client = line.client(state={"n": 1}, resync_state=resync)
        drain(client.run("hi"), lose_the_state)
    assert (client.state, client.state_drifted) == (
        ({"n": 2}, False) if resync else ({}, True)
    )


@pytest.mark.parametrize("url", ["http://127.0.0.1/", "ws://127.0.0.1/run"])
def test_connect_and_stop_need_the_run_route(api, url):
    for call in (api.Client(url).stop, lambda: list(api.Client(url).connect())):
        with pytest.raises(api.RequestError, match="ends in /run"):
            call()
