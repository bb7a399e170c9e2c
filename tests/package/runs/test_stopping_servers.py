"""The ways in which an ASGI server stops, or says that a reader has left."""

import asyncio
import inspect
import json
from itertools import islice

import httpx
import pytest
import uvicorn

from tests.helpers import FINISH, START, message
from tests.servers import server_process

HOST = """
import asyncio, importlib, json, sys, uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

folder, package, path, options = sys.argv[1:5]
sys.path.insert(0, folder)
runs, server = (importlib.import_module(f"{package}.{m}") for m in ("runs", "server"))

async def agent(request):
    run = server.RunWriter(request)
    yield run.start()
    await asyncio.sleep(request.forwarded_props)
    yield run.finish()

store = runs.SQLiteStore(path)
stored = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store, shutdown_timeout=0.1)
plain = server.agent_app(agent, shutdown_timeout=0.1)
app = Starlette(routes=[Mount("/plain", plain), Mount("", stored)])
uvicorn.run(app, port=int(sys.argv[-1]), **json.loads(options))
"""
ROUTES = "agent/a/run", "plain/"


def host(agui, tmp_path, **options):
    folder = agui.__file__.partition(agui.__name__.split(".")[0])[0]
    place = folder, agui.__name__, tmp_path / "runs.sqlite"
    return server_process("-c", HOST, *place, json.dumps(options))


def begun(address, route, thread, seconds):
    """Begin a run that takes so long, and return the rest of its events."""

    def events():
        body = {"threadId": thread, "runId": "r", "messages": [message("q")]}
        body["forwardedProps"] = seconds
        url = f"http://{address}/{route}"
        with httpx.stream("POST", url, json=body, timeout=30) as response:
            lines = response.raise_for_status().iter_lines()
            yield from (json.loads(x[5:]) for x in lines if x.startswith("data:"))

    rest = events()
    assert next(rest)["type"] == "RUN_STARTED"
    return rest


def endings(runs):
    return [last.get("code", last["type"]) for *_, last in runs]


@pytest.mark.skipif(
    "timeout_lame_duck" not in inspect.signature(uvicorn.Config).parameters,
    reason="this uvicorn has no lame duck",
)
def test_runs_are_served_until_a_lame_duck_ends(agui, tmp_path):
    with host(agui, tmp_path, timeout_lame_duck=4) as (process, address):
        long = [begun(address, route, "long", 600) for route in ROUTES]
        process.terminate()
        assert any(b"Lame duck" in line for line in islice(process.stderr, 5))
        short = [begun(address, route, "short", 0.5) for route in ROUTES]
        assert endings(short) == ["RUN_FINISHED"] * 2
        assert endings(long) == ["server_shutdown"] * 2
        process.wait(30)


def test_the_shutdown_timeout_holds_at_a_limit_of_requests(agui, tmp_path):
    with host(agui, tmp_path, limit_max_requests=1) as (process, address):
        long = [begun(address, route, "long", 600) for route in ROUTES]
        httpx.get(f"http://{address}/info", timeout=30).raise_for_status()
        assert endings(long) == ["server_shutdown"] * 2
        process.wait(30)


@pytest.mark.anyio
@pytest.mark.parametrize("sign", ["OSError", "http.disconnect"])
@pytest.mark.parametrize("version", ["2.3", "2.4"])
async def test_a_run_is_seen_out_when_its_reader_leaves(
    agui, runs, tmp_path, version, sign
):
    has_left, said, sent = asyncio.Event(), [], []
    request = {"threadId": "t", "runId": "r", "messages": [message("q")]}
    body = [{"type": "http.request", "body": json.dumps(request).encode()}]

    async def agent(request):
        yield START
        await has_left.wait()
        await asyncio.sleep(0.1)
        said.append("all")
        yield FINISH

    async def receive():
        if body:
            return body.pop()
        await (asyncio.Event() if sign == "OSError" else has_left).wait()
        return {"type": "http.disconnect"}

    async def send(part):
        sent.append(part.get("body", b""))
        if b"RUN_STARTED" in sent[-1]:
            has_left.set()
            if sign == "OSError":
                raise OSError

    store = runs.SQLiteStore(tmp_path / "runs.sqlite")
    app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store)
    scope = {"type": "http", "method": "POST", "path": "/agent/a/run", "headers": []}
    scope |= {"query_string": b"", "asgi": {"version": "3.0", "spec_version": version}}
    await app(scope, receive, send)
    assert said == ["all"] and b"RUN_FINISHED" not in b"".join(sent)
    await app.aclose()
