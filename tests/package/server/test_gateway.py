"""`remote_agent` behind our server."""

import asyncio
import copy
import dataclasses
import json
import pickle

import httpx
import msgspec
import pytest
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from tests.building import build
from tests.helpers import (
    FINISH,
    START,
    caller,
    event,
    message,
    sse,
    submodule,
    text,
    without_raw_and_custom,
)
from tests.servers import serving, wait_for

PARTS = [{"type": "hologram"}, {"type": "text", "text": "hi", "new": 1}]
REQUEST = {
    "threadId": "t",
    "runId": "r",
    "protocolVersion": "1.7",
    "messages": [
        message("a", new=1),
        message("b", content=PARTS),
        message("c", "new-role"),
    ],
    "resume": [{"interruptId": "i", "status": "resolved", "new": None}],
    "forwardedProps": {"a": None},
    "new": [1],
}
NEWER = [
    START | {"protocolVersion": "1.7", "new": 1},
    event("NEW_EVENT", note="sk-1"),
    *(one | {"new": 2} for one in text("m", "sk-1")),
    FINISH | {"outcome": {"type": "new"}},
]


def proxied(agui, api, answer, wrap=lambda agent: agent, body=REQUEST):
    """Return what the upstream was sent, and the caller's response."""
    sent = []

    def upstream(request):
        sent.append(json.loads(request.content))
        if isinstance(answer, httpx.Response):
            return answer
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, content=sse(answer))

    async def main():
        async with httpx.AsyncClient(transport=httpx.MockTransport(upstream)) as inner:
            agent = wrap(api.remote_agent("http://upstream.test", http_client=inner))
            app = httpx.ASGITransport(submodule(agui, "server").agent_app(agent))
            async with httpx.AsyncClient(transport=app) as outer:
                return await outer.post("http://gateway.test", json=body)

    response = asyncio.run(main())
    return sent[0], response


def events_of(response):
    return [json.loads(line[6:]) for line in response.text.split("\n") if line]


def all_three(agui):
    ware = submodule(agui, "server.middleware")
    hide, redact = ware.filter_tool_calls(deny=["hidden"]), ware.redact(r"sk-\d+")
    return lambda agent: ware.coalesce()(redact(hide(agent)))


@pytest.mark.every_backend
def test_both_ways_are_faithful(agui, api):
    chunk = event("TEXT_MESSAGE_CHUNK", messageId="n", delta="x")
    answer = [*NEWER[:-1], chunk, NEWER[-1]]
    activity = message("d", "activity", {}, activityType="plan")
    body = REQUEST | {"messages": [*REQUEST["messages"], activity]}
    sent, response = proxied(agui, api, [event("EARLY"), *answer], body=body)
    assert (sent, events_of(response)) == (REQUEST, answer)


@pytest.mark.every_backend
def test_unknown_material_survives_middleware(agui, api):
    _, response = proxied(agui, api, NEWER, all_three(agui))
    redacted = json.dumps(NEWER).replace("sk-1", "[redacted]")
    assert events_of(response) == json.loads(redacted)


def replaced(value, **changes):
    """Copy an object with changes, as its library does."""
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **changes)
    if dataclasses.is_dataclass(value):
        return dataclasses.replace(value, **changes)
    return value.model_copy(update=changes)


@pytest.mark.every_backend
def test_a_copy_of_the_request_keeps_what_is_unknown(agui, api):
    def sent(**changes):
        def wrap(agent):
            return lambda request: agent(replaced(request, **changes))

        return proxied(agui, api, NEWER, wrap)[0]

    assert sent(run_id="s") == REQUEST | {"runId": "s"}
    assert sent(messages=[]) == REQUEST | {"messages": []}
    assert "new" not in sent(run_id="s", messages=[])


@pytest.mark.every_backend
@pytest.mark.parametrize(
    "clone",
    [copy.copy, copy.deepcopy, replaced, lambda e: pickle.loads(pickle.dumps(e))],
)
def test_a_copy_of_an_event_has_only_what_is_known(agui, api, clone):
    def wrap(agent):
        async def copying(request):
            assert request == agui.decode_input(REQUEST)
            async for one in agent(request):
                assert one == agui.decode_event(agui.to_wire(one)) == clone(one)
                yield clone(one)

        return copying

    answer = [START, *NEWER[2:-1], FINISH]
    _, response = proxied(agui, api, answer, wrap)
    assert events_of(response)[1:] == [*text("m", "sk-1"), FINISH]


@pytest.mark.every_backend
def test_unknown_material_brings_back_nothing_hidden(agui, api):
    hidden = caller("h", "c", arguments="{}") | {"new": 1}
    hidden["toolCalls"][0]["function"]["name"] = "hidden"
    said = message("m", content="sk-1", new="sk-2")
    answer = [
        START,
        event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="hidden", new=1),
        event("MESSAGES_SNAPSHOT", messages=[hidden, said], new=["sk-3"]),
        FINISH | {"new": {"deep": "sk-4"}, "rawEvent": "hidden"},
    ]
    _, response = proxied(agui, api, answer, all_three(agui))
    assert "hidden" not in response.text and "sk-" not in response.text
    assert events_of(response)[-1] == FINISH | {"new": {"deep": "[redacted]"}}


@pytest.mark.every_backend
def test_events_that_are_held_back_keep_what_is_unknown(agui, api):
    def wrap(agent):
        async def holding(request):
            async def collect():
                return [one async for one in agent(request)]

            for one in await asyncio.create_task(collect()):
                yield one

        return holding

    answer = [NEWER[0], *(event("NEW_EVENT", n=n) for n in range(300)), FINISH]
    assert events_of(proxied(agui, api, answer, wrap)[1]) == answer


@pytest.mark.every_backend
def test_a_change_to_the_request_is_forwarded(agui, api):
    def wrap(agent):
        def changed(request):
            request = copy.deepcopy(request)
            del request.messages[0]
            request.messages[0].content[0].text = "ho"
            request.forwarded_props["b"] = 1
            request.resume = None
            return agent(request)

        return changed

    expected = copy.deepcopy(REQUEST) | {"forwardedProps": {"a": None, "b": 1}}
    del expected["messages"][0], expected["resume"]
    expected["messages"][0]["content"][1]["text"] = "ho"
    assert proxied(agui, api, NEWER, wrap)[0] == expected


@pytest.mark.parametrize("answer", [[START], [START, text("m")[1], FINISH]])
def test_a_cut_or_illegal_upstream_is_a_failed_run(agui, api, answer):
    _, response = proxied(agui, api, answer)
    assert [e["type"] for e in events_of(response)] == ["RUN_STARTED", "RUN_ERROR"]


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_a_disconnect_closes_the_upstream_request(agui, api, scheme):
    app, closed = submodule(agui, "server").agent_app, []

    async def agent(_):
        try:
            yield START
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    with serving(app(agent, websocket=True)) as upstream:
        proxy = all_three(agui)(api.remote_agent(f"{scheme}://{upstream}"))
        with serving(app(proxy)) as gateway:
            with httpx.stream("POST", f"http://{gateway}", json=REQUEST) as response:
                assert "RUN_STARTED" in next(response.iter_lines())
            wait_for(lambda: closed)


@pytest.mark.parametrize("status", [401, 402, 403, 404, 405, 407, 415, 431, 500, 502])
def test_a_refusal_of_the_gateway_goes_only_to_the_log(agui, api, status, caplog):
    _, response = proxied(agui, api, httpx.Response(status, json={"detail": "db-7"}))
    assert (response.status_code, response.json()) == (502, {"detail": "Bad Gateway"})
    assert "db-7" in caplog.text


@pytest.mark.parametrize("status", [429, 503, 504])
def test_the_caller_learns_when_to_try_again(agui, api, status):
    answer = httpx.Response(
        status, json={"detail": "db-7"}, headers={"retry-after": "9"}
    )
    _, response = proxied(agui, api, answer)
    assert (response.status_code, response.headers["retry-after"]) == (status, "9")
    assert "db-7" not in response.text


@pytest.mark.parametrize("status", [400, 409, 413, 422])
def test_the_caller_learns_what_was_wrong_with_its_request(agui, api, status):
    _, response = proxied(
        agui, api, httpx.Response(status, json={"detail": "Too long"})
    )
    assert (response.status_code, response.json()) == (status, {"detail": "Too long"})
    for body in {"json": {"detail": [{"input": "db-7"}]}}, {"text": "<p>db-7"}:
        _, response = proxied(agui, api, httpx.Response(status, **body))
        assert response.status_code == status and "db-7" not in response.text


def test_a_websocket_upstream_is_judged_alike(agui, api):
    app = submodule(agui, "server").agent_app

    async def agent(request):
        raise HTTPException(int(request.thread_id), "db-7")
        yield

    async def upstream(scope, receive, send):
        if scope.get("path") == "/busy":
            busy = JSONResponse({"detail": "db-7"}, 429, {"retry-after": "9"})
            return await busy(scope, receive, send)
        await app(agent, websocket=scope.get("path") != "/off")(scope, receive, send)

    with serving(upstream) as address:

        def ask(path, status=200):
            gateway = TestClient(app(api.remote_agent(f"ws://{address}{path}")))
            response = gateway.post("/", json=REQUEST | {"threadId": str(status)})
            wait = response.headers.get("retry-after")
            return response.status_code, wait, "db-7" in response.text

        assert ask("/", 401) == ask("/off") == (502, None, False)
        assert ask("/", 429) == (429, None, False)
        assert ask("/", 422) == (422, None, True)
        assert ask("/busy") == (429, "9", False)


def test_a_fork_without_raw_drops_only_unknown_events(tmp_path, backend):
    extras = ["client", "server"]
    fork = build(tmp_path, without_raw_and_custom(), backend=backend, extras=extras)
    _, response = proxied(fork, submodule(fork, "client"), NEWER)
    assert events_of(response) == [NEWER[0], *NEWER[2:]]
