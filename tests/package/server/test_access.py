"""Who gets a run, inside a real host on a real server."""

import json
import logging
from contextvars import ContextVar

import httpx
import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.testclient import TestClient
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.helpers import submodule
from tests.servers import serving

REQUEST = json.dumps({"threadId": "t", "runId": "r", "messages": []})
FRIEND, STRANGER = "https://friend.example", "https://stranger.example"
user = ContextVar("user", default=None)


@pytest.fixture
def make(agui):
    server = submodule(agui, "server")

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        yield run.finish({"user": user.get()})

    return lambda **options: server.agent_app(agent, **options)


def host(app):
    outer = FastAPI()
    outer.mount("/agent", app)
    return outer


def socket_result(address, path="/agent/", **headers):
    """Return the run's result, or None if the handshake is refused."""
    try:
        with connect(f"ws://{address}{path}", additional_headers=headers) as socket:
            socket.send(REQUEST)
            return json.loads(list(socket)[-1])["result"]
    except InvalidStatus as refusal:
        assert refusal.response.status_code == 403
        return None


def post(address, path="/agent/", headers=None):
    return httpx.post(f"http://{address}{path}", content=REQUEST, headers=headers)


def guards_http_only(app):
    async def guard(scope, receive, send):
        if scope["type"] == "websocket":
            logging.getLogger("host").info("%s", WebSocket(scope, receive, send).url)
        inner = Response(status_code=401) if scope["type"] == "http" else app
        await inner(scope, receive, send)

    return guard


def names_the_user(app):
    async def middleware(scope, receive, send):
        user.set(dict(scope.get("headers", ())).get(b"user", b"").decode())
        await app(scope, receive, send)

    return middleware


def test_a_socket_is_taken_only_if_asked_for(make, caplog):
    app = host(guards_http_only(make()))
    app.mount("/plain", make())
    app.mount("/on", names_the_user(make(websocket=True)))
    with serving(app) as address:
        assert (post(address).status_code, socket_result(address)) == (401, None)
        assert socket_result(address, "/plain/") is None
        assert socket_result(address, "/on/", user="bo") == {"user": "bo"}
    assert caplog.text.count("pass websocket=True") == 2


def test_a_foreign_page_gets_a_socket_only_if_listed(make):
    app = host(make(websocket=True))
    app.mount("/cors", CORSMiddleware(make(websocket=True), allow_origins=["*"]))
    app.mount("/listed", make(websocket=True, origins=["HTTPS://Friend.example:443/"]))
    app.mount("/all", make(websocket=True, origins=["*"]))
    with serving(app) as address:

        def admitted(path):
            origins = f"http://{address}", FRIEND, STRANGER, "null"
            return [bool(socket_result(address, path, origin=one)) for one in origins]

        assert admitted("/agent/") == admitted("/cors/") == [True, False, False, False]
        assert admitted("/listed/") == [True, True, False, False]
        assert admitted("/all/") == [True] * 4


def nobody():
    raise HTTPException(401)


def under(app, kind=FastAPI, **options):
    outer = kind(**options)
    outer.mount("", app)
    return outer


def including(router, **options):
    outer = FastAPI()
    outer.include_router(router, prefix="/in", **options)
    return outer


PLACES = {
    "host": under,
    "outer host": lambda app, **guard: under(under(app, Starlette), **guard),
    "inner host": lambda app, **guard: under(under(app, **guard)),
    "middle host": lambda app, **guard: under(
        GZipMiddleware(under(under(names_the_user(app)), **guard))
    ),
    "wrapped": lambda app, **guard: under(names_the_user(app), **guard),
    "wrapped host": lambda app, **guard: under(GZipMiddleware(under(app, **guard))),
    "wrapped outer host": lambda app, **guard: names_the_user(under(app, **guard)),
    "borrowed routes": lambda app, **guard: FastAPI(routes=app.routes, **guard),
    "its router": lambda app, **guard: under(app.router, **guard),
    "included routes": lambda app, **guard: including(
        APIRouter(routes=app.routes, **guard)
    ),
    "mounted router": lambda app, **guard: under(under(app, APIRouter, **guard)),
    "included router": lambda app, **guard: including(under(app, APIRouter, **guard)),
    "inclusion": lambda app, **guard: including(under(app, APIRouter), **guard),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_mount_does_not_serve_past_dependencies(agui, make, place, tmp_path, caplog):
    runs = submodule(agui, "runs")
    store = runs.SQLiteStore(tmp_path / "runs.sqlite")
    stored = runs.runs_app({}, owner=runs.anonymous, store=store)
    plain, guard = make(websocket=True), [Depends(nobody)]
    at = "/in" if place.startswith("inclu") else ""
    for app, method, path in (plain, "POST", "/"), (stored, "GET", "/info"):
        free, refused = (
            TestClient(PLACES[place](app, dependencies=given)).request(
                method, at + path, content=REQUEST
            )
            for given in ([], guard)
        )
        assert (free.status_code, refused.status_code) == (200, 500)
        assert "api_router()" in refused.text
    client = TestClient(PLACES[place](plain, dependencies=guard))
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(f"{at}/"):
        pass
    assert caplog.text.count("AgentResponse") == 3


@pytest.mark.parametrize("dependencies", [[], [Depends(nobody)]])
def test_a_host_that_a_function_hides_is_taken_to_have_dependencies(make, dependencies):
    app = under(names_the_user(under(under(make()), dependencies=dependencies)))
    answer = TestClient(app).post("/", content=REQUEST)
    assert (answer.status_code, "add_middleware" in answer.text) == (500, True)


def test_an_app_as_a_route_does_not_serve_past_dependencies(make):
    for dependencies, status in ([], 200), ([Depends(nobody)], 500):
        router = APIRouter(dependencies=dependencies)
        router.add_route("/agent", make(), methods=["POST"])
        answer = TestClient(including(router)).post("/in/agent", content=REQUEST)
        assert answer.status_code == status


def test_dependencies_beside_a_mount_do_not_stop_it(make):
    router = APIRouter(dependencies=[Depends(nobody)])
    router.get("/private")(lambda: None)
    app = including(router)
    app.mount("/admin", under(make(), dependencies=[Depends(nobody)]))
    app.mount("/agent", make())
    assert TestClient(app).post("/agent/", content=REQUEST).status_code == 200


def test_gzip_leaves_protobuf_alone(agui, make):
    """Starlette 0.46 does not flush what it compresses, so the run would be held back."""
    protobuf = "application/vnd.ag-ui.event+proto"
    client = TestClient(GZipMiddleware(make(), minimum_size=0))
    headers = client.post("/", content=REQUEST, headers={"accept": protobuf}).headers
    assert headers["content-type"] == protobuf
    assert headers["content-encoding"] == "identity"


def test_uvicorn_is_one_that_lets_readers_go(agui):
    assert "uvicorn>=0.32.1" in agui.__doc__


def test_a_foreign_page_must_post_json(make):
    own = {"host": "app.example", "content-type": "text/plain"}
    cases = [
        ({}, 200),
        ({"origin": "http://app.example"}, 200),
        ({"origin": "https://app.example", "host": "APP.example:443"}, 200),
        ({"origin": FRIEND, "x-forwarded-host": "friend.example"}, 200),
        ({"origin": FRIEND, "sec-fetch-site": "same-origin"}, 200),
        ({"origin": FRIEND, "content-type": "Application/JSON; charset=utf-8"}, 200),
        ({"origin": FRIEND, "content-type": "text/plain; application/json"}, 415),
        ({"origin": FRIEND, "content-type": ""}, 415),
        ({"origin": "null"}, 415),
        ({"origin": "http://app.example:8000"}, 415),
        ({"origin": "http://app.example", "x-forwarded-proto": "https"}, 415),
    ]
    with serving(host(make())) as address, httpx.Client(headers=own) as http:
        for headers, status in cases:
            url = f"http://{address}/agent/"
            answer = http.post(url, content=REQUEST, headers=headers)
            assert answer.status_code == status, headers


def test_one_users_cookie_goes_to_no_other(make):
    app = host(make())

    @app.middleware("http")
    async def sign_in(request, call_next):
        response = await call_next(request)
        response.set_cookie("user", request.headers["user"])
        return response

    with serving(app) as address:
        for name in "ann", "bo":
            cookies = post(address, headers={"user": name}).headers.get_list(
                "set-cookie"
            )
            assert [cookie.split(";")[0] for cookie in cookies] == [f"user={name}"]
