"""Who gets a run, inside a real host on a real server."""

import asyncio
import json
from contextvars import ContextVar

import httpx
import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.authentication import AuthenticationBackend
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import Response
from starlette.routing import Mount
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


def host(app, *middleware, at="/agent"):
    outer = FastAPI(middleware=middleware)
    outer.mount(at, app)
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


class Guard(BaseHTTPMiddleware):
    async def dispatch(self, request, call_next):
        return Response(status_code=401)


class Layer:
    def __init__(self, app):
        self.app = app


class SkipsOthers(Layer):
    async def __call__(self, scope, receive, send):
        app = self.app if scope["type"] != "http" else Response(status_code=401)
        await app(scope, receive, send)


class SkipsSockets(Layer):
    async def __call__(self, scope, receive, send):
        if scope["type"] in ("websocket", "lifespan"):
            return await self.app(scope, receive, send)
        await Response(status_code=401)(scope, receive, send)


class AsksAHelper(Layer):
    kinds = ("http",)

    def applies(self, scope):
        return scope["type"] in self.kinds

    async def __call__(self, scope, receive, send):
        app = Response(status_code=401) if self.applies(scope) else self.app
        await app(scope, receive, send)


def guards_posts(app):
    async def guard(scope, receive, send):
        inner = Response(status_code=401) if scope.get("method") == "POST" else app
        await inner(scope, receive, send)

    return guard


class Synchronous(Layer):
    def __call__(self, scope, receive, send):
        app = self.app if scope["type"] != "http" else Response(status_code=401)
        return app(scope, receive, send)


class TakesTheRest(Layer):
    def __call__(self, scope, *channels):
        app = self.app if scope["type"] != "http" else Response(status_code=401)
        return app(scope, *channels)


class AsksFurther(Layer):
    def is_exempt(self, scope):
        return scope["type"] != "http"

    def admits(self, scope):
        return self.is_exempt(scope)

    async def __call__(this, scope, receive, send):
        app = this.app if this.admits(scope) else Response(status_code=401)
        await app(scope, receive, send)


class AsksAClosure(Layer):
    async def __call__(self, scope, receive, send):
        def is_exempt():
            return scope["type"] != "http"

        app = self.app if is_exempt() else Response(status_code=401)
        await app(scope, receive, send)


def passes_all(app):
    return lambda scope, receive, send: app(scope, receive, send)


def behind_another(app):
    return passes_all(Synchronous(app))


class StartsATask(Layer):
    async def __call__(self, scope, receive, send):
        await asyncio.create_task(self.app(scope, receive, send))


class NamesTheUser(Layer):
    async def __call__(self, scope, receive, send):
        if scope["type"] in ("http", "websocket"):
            user.set(dict(scope["headers"]).get(b"user", b"").decode())
        await self.app(scope, receive, send)


class GuardsBoth(Layer):
    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan" or b"user" in dict(scope["headers"]):
            await self.app(scope, receive, send)
        elif scope["type"] == "http":
            await Response(status_code=401)(scope, receive, send)
        else:
            await send({"type": "websocket.close"})


class Anonymous(AuthenticationBackend):
    async def authenticate(self, connection):
        return None


def on_itself(app, guard):
    app.add_middleware(guard)
    return host(app)


PLACES = {
    "host": lambda app, guard: host(app, Middleware(guard)),
    "outer host": lambda app, guard: host(host(app, at=""), Middleware(guard)),
    "mount": lambda app, guard: Starlette(
        routes=[Mount("/agent", app, middleware=[Middleware(guard)])]
    ),
    "itself": on_itself,
    "around": lambda app, guard: guard(host(app)),
    "beyond a task": lambda app, guard: host(
        app, Middleware(guard), Middleware(StartsATask)
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_socket_does_not_pass_what_stops_a_post(make, place, caplog):
    guards = [Guard, SkipsOthers, SkipsSockets, AsksAHelper, guards_posts]
    guards += [Synchronous, behind_another, TakesTheRest, AsksFurther, AsksAClosure]
    apps = [PLACES[place](make(), guard) for guard in guards]

    async def by_header(scope, receive, send):
        if "headers" in scope:
            app = apps[int(dict(scope["headers"])[b"app"])]
            await app(scope, receive, send)

    with serving(by_header) as address, httpx.Client() as http:
        for n in map(str, range(len(apps))):
            answer = http.post(f"http://{address}/agent/", headers={"app": n})
            assert (answer.status_code, socket_result(address, app=n)) == (401, None)
    assert caplog.text.count("pass websocket=True") == len(guards)


def test_other_middleware_leaves_the_socket_and_arguments_overrule(make):
    app = host(
        make(),
        Middleware(GZipMiddleware),
        Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1"]),
        Middleware(AuthenticationMiddleware, backend=Anonymous()),
        Middleware(CORSMiddleware),
        Middleware(passes_all),
        Middleware(GuardsBoth),
        Middleware(NamesTheUser),
    )
    app.mount("/on", Guard(make(websocket=True)))
    app.mount("/off", make(websocket=False))
    with serving(app) as address:
        assert socket_result(address, user="ann") == {"user": "ann"}
        assert socket_result(address) is None
        assert socket_result(address, "/on/", user="bo") == {"user": "bo"}
        assert socket_result(address, "/on/", user="bo", origin=STRANGER) is None
        assert socket_result(address, "/off/", user="bo") is None


def test_a_foreign_page_gets_a_socket_only_if_allowed(make):
    app = host(make())
    app.mount("/cors", CORSMiddleware(make(), allow_origins=[FRIEND]))
    app.mount("/public", CORSMiddleware(make(), allow_origins=["*"]))
    app.mount("/listed", make(origins=["HTTPS://Friend.example:443/"]))
    app.mount("/all", make(origins=["*"]))
    with serving(app) as address:

        def admitted(path, **headers):
            origins = f"http://{address}", FRIEND, STRANGER, "null"
            return [
                bool(socket_result(address, path, origin=origin, **headers))
                for origin in origins
            ]

        assert admitted("/agent/") == [True, False, False, False]
        assert admitted("/cors/") == admitted("/listed/") == [True, True, False, False]
        assert admitted("/all/") == admitted("/public/") == [True] * 4
        assert admitted("/public/", cookie="id=1") == [True, False, False, False]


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
