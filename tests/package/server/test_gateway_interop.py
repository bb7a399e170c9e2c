"""The official client, a guarded FastAPI route, and a gateway between them."""

import json
import subprocess
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI, Header, HTTPException

from tests import every_event
from tests.helpers import REFERENCE, needs_reference, submodule
from tests.servers import serving


def authorise(authorization: Annotated[str, Header()] = ""):
    if authorization != "Bearer letmein":
        raise HTTPException(401, "Who is there?")


def guarded(agui, agent):
    server, app = submodule(agui, "server"), FastAPI(dependencies=[Depends(authorise)])

    @app.post("/")
    async def route(request: Annotated[object, Depends(server.read_input)]):
        return server.AgentResponse(request, agent(request))

    return app


@pytest.fixture
def upstream(agui):
    with serving(guarded(agui, every_event.agent)) as address:
        yield f"http://{address}"


def attend(url):
    return json.loads(subprocess.check_output(["node", REFERENCE / "attend.js", url]))


def calls(seen):
    messages = seen["messages"]
    return [c["function"]["name"] for m in messages for c in m.get("toolCalls", ())]


@needs_reference
def test_every_kind_of_event_directly_and_through_a_gateway(agui, api, upstream):
    ware = submodule(agui, "server.middleware")
    agent = api.remote_agent(upstream, headers={"Authorization": "Bearer letmein"})
    agent = ware.filter_tool_calls(deny=["radar"])(agent)
    agent = ware.coalesce()(ware.redact("Take a")(agent))
    with serving(guarded(agui, agent)) as gateway:
        direct, proxied = attend(upstream), attend(f"http://{gateway}")
    # The client expands chunks before it shows them.
    kinds = {kind for kind in agui.EventType if not kind.endswith("_CHUNK")}
    for seen, absent in (direct, {"RUN_ERROR"}), (proxied, {"RUN_ERROR", "RAW"}):
        assert set(seen["types"]) == kinds - absent
        assert (seen["result"], seen["warnings"]) == ("done", [])
        assert seen["state"]["found"] == ["rain"]
    assert (calls(direct), calls(proxied)) == (["forecast", "radar"], ["forecast"])
    assert direct["messages"][-1]["content"] == "Take a raincoat."
    assert proxied["messages"][-1]["content"] == "[redacted] raincoat."


def test_a_refusal_of_the_gateway_is_a_bad_gateway(agui, api, upstream):
    agent = submodule(agui, "server.middleware").coalesce()(api.remote_agent(upstream))
    request = {"threadId": "t", "runId": "r", "messages": []}
    with serving(submodule(agui, "server").agent_app(agent)) as gateway:
        response = httpx.post(f"http://{gateway}", json=request)
    assert response.status_code == 502
    assert response.json() == {"detail": "Bad Gateway"}
