"""An agent as an ordinary route, and what a client is told when an agent raises."""

import asyncio
import json
import threading
from typing import Annotated

import httpx
import jsonschema
import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, Header, HTTPException
from fastapi.openapi.models import Operation
from starlette.applications import Starlette
from starlette.exceptions import HTTPException as StarletteException
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from websockets.sync.client import connect

from tests.helpers import FINISH, START, message, submodule, text
from tests.servers import serving

REQUEST = {"threadId": "t", "runId": "r", "messages": [message("1")]}
FAILED = {"type": "RUN_ERROR", "message": "The agent failed.", "code": "agent_error"}


@pytest.fixture
def server(agui):
    return submodule(agui, "server")


@pytest.fixture(params=["route", "mount"])
def host(request, server):
    """Make a FastAPI app, with HTTP middleware, that serves an agent at /agent/."""

    def make(agent, **options):
        app = FastAPI()

        @app.middleware("http")
        async def through(request, call_next):
            return await call_next(request)

        async def route(input: Annotated[object, Depends(server.read_input)]):
            return server.AgentResponse(input, agent(input), **options)

        if request.param == "route":
            app.post("/agent/")(route)
        else:
            app.mount("/agent", server.agent_app(agent, **options))
        return app

    return make


def post(app, **options):
    async def send():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport) as http:
            body = {} if "content" in options else {"json": REQUEST}
            return await http.post("http://test/agent/", **body, **options)

    return asyncio.run(send())


def events(response):
    return [json.loads(x[5:]) for x in response.iter_lines() if x.startswith("data:")]


def raising(error, *first, delay=0):
    async def agent(request):
        await asyncio.sleep(delay)
        for event in first:
            yield event
        raise error

    return agent


def test_dependencies_headers_and_background_tasks(server):
    log = []

    async def session(token: Annotated[str, Header()] = ""):
        if not token:
            raise HTTPException(401)
        log.append("open")
        yield token
        log.append("close")

    async def agent(user):
        for event in START, *text("m", user), FINISH:
            yield event
        log.append("ran")

    app = FastAPI()

    @app.post("/agent/")
    async def route(
        user: Annotated[str, Depends(session)],
        input: Annotated[object, Depends(server.read_input)],
        tasks: BackgroundTasks,
    ):
        tasks.add_task(log.append, "task")
        headers = {"Cache-Control": "no-store"}
        response = server.AgentResponse(input, agent(user), headers=headers)
        response.set_cookie("seen", "1")
        return response

    assert (post(app).status_code, log) == (401, [])
    response = post(app, headers={"token": "ann"})
    assert events(response)[2]["delta"] == "ann"
    assert log == ["open", "ran", "task", "close"]
    assert dict(response.headers) == {
        "content-type": "text/event-stream",
        "cache-control": "no-store",
        "x-accel-buffering": "no",
        "set-cookie": "seen=1; Path=/; SameSite=lax",
        "vary": "Accept",
    }


@pytest.mark.parametrize(
    ("status", "options"),
    [
        (422, {"content": b"{"}),
        (422, {"content": b'{"threadId": 1}'}),
        (413, {"content": b" " * 501}),
        (415, {"content": b"{}", "headers": {"origin": "http://other.example"}}),
    ],
)
def test_refusals_are_those_of_the_app(agui, server, status, options):
    limits = agui.Limits(max_frame_bytes=500)
    read = server.input_reader(limits=limits)
    fast = FastAPI()

    @fast.post("/agent/")
    async def route(input: Annotated[object, Depends(read)]): ...

    plain = Starlette(routes=[Route("/agent/", read, methods=["POST"])])
    expected = post(server.agent_app(None, limits=limits), **options).json()
    for app in fast, plain:
        response = post(app, **options)
        assert (response.status_code, response.json()) == (status, expected)


def test_openapi_shows_the_request_and_the_events(server):
    app = FastAPI()

    @app.post("/agent/", **server.openapi())
    async def route(input: Annotated[object, Depends(server.read_input)]): ...

    operation = app.openapi()["paths"]["/agent/"]["post"]
    Operation.model_validate(operation)
    assert "parameters" not in operation
    body = operation["requestBody"]["content"]["application/json"]["schema"]
    ((media_type, stream),) = operation["responses"]["200"]["content"].items()
    assert media_type == "text/event-stream"
    for schema, good, bad in [
        (body, REQUEST, {**REQUEST, "messages": [message("1", content=5)]}),
        (stream["schema"], START, {"type": "RUN_STARTED"}),
    ]:
        validator = jsonschema.Draft202012Validator(schema)
        assert (validator.is_valid(good), validator.is_valid(bad)) == (True, False)


@pytest.mark.parametrize("kind", [HTTPException, StarletteException])
def test_an_early_http_exception_is_its_status(host, kind, caplog):
    error = kind(429, "slow down", {"Retry-After": "3"})
    for raised in error, ExceptionGroup("", [error]):
        response = post(host(raising(raised, delay=0.01)))
        assert (response.status_code, response.headers["retry-after"]) == (429, "3")
        assert response.json() == {"detail": "slow down"}
    assert not caplog.records
    for key in kind, 429:
        app = host(raising(error))
        app.add_exception_handler(key, lambda _, e: PlainTextResponse(e.detail, 418))
        response = post(app)
        assert (response.status_code, response.text) == (418, "slow down")


def test_a_refusal_with_no_host_and_over_websocket(server):
    app = server.agent_app(raising(HTTPException(403, {"why": "no"})), websocket=True)
    response = post(app)
    assert (response.status_code, response.json()) == (403, {"detail": {"why": "no"}})
    with serving(app) as address, connect(f"ws://{address}") as socket:
        socket.send(json.dumps(REQUEST))
        assert list(map(json.loads, socket)) == [
            {"type": "RUN_ERROR", "message": '{"why":"no"}', "code": "http_403"}
        ]


def test_a_slow_start_gets_keep_alives_and_a_late_refusal_is_an_event(host):
    error = HTTPException(403, "no")
    response = post(host(raising(error, delay=0.1), keep_alive=0.01))
    assert response.text.startswith(": keep-alive")
    assert events(response) == [{**FAILED, "message": "no", "code": "http_403"}]
    assert events(post(host(raising(error, START))))[-1] == FAILED


def test_a_client_that_leaves_before_the_first_event_cancels(host, caplog):
    cancelled = threading.Event()

    async def agent(request):
        try:
            await asyncio.Event().wait()
            yield START
        finally:
            cancelled.set()

    with serving(host(agent)) as address:
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(f"http://{address}/agent/", json=REQUEST, timeout=0.3)
        assert cancelled.wait(10)
    assert not caplog.records


def test_on_error_chooses_what_is_told(agui, host):
    async def whole(error):
        return agui.RunErrorEvent(message="Later.", code="busy")

    async def stuck(error):
        await asyncio.Event().wait()

    def broken(error):
        raise error

    for hook, told in [
        (str, {"message": "secret"}),
        (whole, {"message": "Later.", "code": "busy"}),
        (lambda error: None, {}),
        (lambda error: error, {}),
        (lambda error: FINISH, {}),
        (broken, {}),
        (stuck, {}),
    ]:
        agent = raising(ValueError("secret"), START)
        app = host(agent, on_error=hook, cleanup_timeout=0.05)
        assert events(post(app))[1:] == [{**FAILED, **told}]


def test_the_official_sdks_events_and_input_are_taken(agui, server):
    core = pytest.importorskip("ag_ui.core")

    async def agent(request):
        yield core.RunStartedEvent(thread_id="t", run_id="r")
        yield core.RunFinishedEvent(thread_id="t", run_id="r")

    theirs = core.RunAgentInput.model_validate(REQUEST)
    for app in server.agent_app(agent), server.AgentResponse(theirs, agent(theirs)):
        start = {**START, "protocolVersion": agui.PROTOCOL_VERSION}
        assert events(post(app)) == [start, FINISH]
