import asyncio
import json

import httpx
import pytest

from tests.helpers import (
    ERROR,
    FINISH,
    START,
    call,
    caller,
    event,
    message,
    patch,
    run,
    sse,
    text,
)
from tests.servers import server_process

URL = "http://agent.test/"
STREAM = {"content-type": "text/event-stream; charset=utf-8"}


class Script:
    """Answers each request with the next of its replies."""

    def __init__(self, *replies):
        self.replies, self.requests, self.bodies = list(replies), [], []
        self.http = httpx.Client(transport=httpx.MockTransport(self))

    def __call__(self, request):
        self.requests.append(request)
        self.bodies.append(json.loads(request.content))
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return (
            httpx.Response(200, headers=STREAM, content=sse(reply))
            if isinstance(reply, list)
            else reply
        )


def test_the_thread_is_kept_from_run_to_run(agui, api):
    activity = event("ACTIVITY_SNAPSHOT", messageId="a", activityType="k", content={})
    script = Script(
        run(*text("m", "hello"), activity, patch("add", "/n", value=1)), run()
    )
    client = api.Client(URL, headers={"X-Key": "k"}, http_client=script.http)
    list(client.run("one"))
    assert (client.last_run.status, client.state) == ("succeeded", {"n": 1})
    client.state = {"n": 2}
    list(client.run([agui.TextPart(text="two")], forwarded_props={"a": None}))
    first, second = script.bodies
    assert [m["content"] for m in second["messages"]] == [
        "one",
        "hello",
        [{"type": "text", "text": "two"}],
    ]
    assert (second["state"], second["forwardedProps"], second["protocolVersion"]) == (
        {"n": 2},
        {"a": None},
        "1.0",
    )
    assert first["threadId"] == second["threadId"] and first["runId"] != second["runId"]
    assert [m.role for m in client.messages] == [
        "user",
        "assistant",
        "activity",
        "user",
    ]
    headers = script.requests[0].headers
    assert (headers["x-key"], headers["accept"]) == ("k", "text/event-stream")


def test_the_input_is_fit_to_send(api):
    script = Script(run())
    history = [
        caller("p", "c"),
        message("u", new=1),
        message("t", "tool", toolCallId="c"),
    ]
    client = api.Client(
        URL,
        messages=history,
        state=None,
        send_protocol_version=False,
        http_client=script.http,
    )
    list(client.run())
    assert script.bodies[0]["messages"] == [history[0], history[2], message("u")]
    assert "protocolVersion" not in script.bodies[0]
    assert script.bodies[0]["state"] == {}


def test_interrupts_are_all_answered_before_anything_is_sent(api):
    interrupts = [{"id": name, "reason": "tool_call"} for name in "ab"]
    interrupts.append({"id": "c", "reason": "x", "expiresAt": "2001-01-01T00:00:00Z"})
    interrupted = {**FINISH, "outcome": {"type": "interrupt", "interrupts": interrupts}}
    script = Script([START, interrupted], [ERROR], run())
    client = api.Client(URL, http_client=script.http)
    list(client.run("go"))
    a, b, c = client.interrupts
    answers = [api.approve(a), api.approve(b, {"n": 2}), api.cancel(c)]
    for wrong in (
        [],
        answers[:2],
        [*answers[:2], api.approve(c)],
        [*answers, api.deny("z")],
        answers * 2,
    ):
        with pytest.raises(api.RequestError):
            list(client.run(resume=wrong))
    assert len(script.bodies) == 1
    list(client.run(resume=answers))
    assert (client.last_run.status, len(client.interrupts)) == ("failed", 3)
    list(client.run(resume=answers))
    assert client.interrupts == []
    assert script.bodies[2]["resume"] == [
        {"interruptId": "a", "status": "resolved", "payload": {"approved": True}},
        {
            "interruptId": "b",
            "status": "resolved",
            "payload": {"approved": True, "editedArgs": {"n": 2}},
        },
        {"interruptId": "c", "status": "cancelled"},
    ]


def test_frontend_tools(agui, api):
    calls = [*call("a", '{"city": "Os', 'lo", "n', '": 1}'), *call("b"), *call("c")]
    script = Script(run(*calls), run())
    client = api.Client(
        URL, tools=[agui.Tool(name="tool", description="d")], http_client=script.http
    )
    views = [
        client.partial_arguments("a")
        for e in client.run("go")
        if getattr(e, "tool_call_id", "") == "a"
    ]
    assert views[:4] == [
        None,
        {"city": "Os"},
        {"city": "Oslo"},
        {"city": "Oslo", "n": 1},
    ]
    a, b, c = client.pending_tool_calls
    image = agui.ImagePart(source=agui.UrlSource(value="u"))
    answers = [
        api.tool_result(a, [1]),
        api.tool_result(b, [image]),
        api.tool_error(c, "no"),
    ]
    with pytest.raises(api.RequestError, match='"c"'):
        list(client.run(tool_results=answers[:2]))
    list(client.run(tool_results=answers))
    sent = script.bodies[1]
    assert sent["tools"] == [{"name": "tool", "description": "d"}]
    assert [m["content"] for m in sent["messages"][2::2]] == [
        "[1]",
        [agui.to_wire(image)],
        "no",
    ]
    assert (sent["messages"][-1]["error"], client.pending_tool_calls) == ("no", [])


def test_a_call_to_an_offered_tool_is_answered_exactly_once(agui, api):
    script = Script([START, ERROR], run())
    tools = [agui.Tool(name="tool", description="")]
    client = api.Client(
        URL, messages=[caller("p", "c")], tools=tools, http_client=script.http
    )
    answer = api.tool_result(client.pending_tool_calls[0], "ok")
    for wrong in (
        [],
        [answer, api.tool_result("c", "again")],
        [answer, api.tool_result("other", "")],
    ):
        with pytest.raises(api.RequestError):
            list(client.run(tool_results=wrong))
    for _ in range(2):
        list(client.run(tool_results=[answer]))
    assert [m["role"] for m in script.bodies[1]["messages"]] == ["assistant", "tool"]


def test_a_call_that_was_cut_short_is_not_offered(api):
    script, warnings = (
        Script([START, *call("c", '{"path": "/ho')[:2], ERROR], run()),
        [],
    )
    client = api.Client(
        URL,
        tools=[{"name": "tool", "description": ""}],
        http_client=script.http,
        on_warning=warnings.append,
    )
    assert [client.pending_tool_calls for _ in client.run("go")] == [[]] * 4
    list(client.run("again"))
    assert client.last_run.status == "succeeded"
    assert [warning.code for warning in warnings] == ["unanswered-call"]


def test_stored_interrupts_may_be_dicts(api):
    expired = {"id": "i", "reason": "x", "expiresAt": "2001-01-01t00:00:00z"}
    client = api.Client(URL, interrupts=[expired])
    with pytest.raises(api.RequestError, match="expired"):
        list(client.run(resume=[api.approve(client.interrupts[0])]))


def test_a_thread_has_one_run_at_a_time(api):
    client = api.Client(URL, http_client=Script(run(), run()).http)
    first = client.run("one")
    next(first)
    list(client.run("two"))
    with pytest.raises(api.RequestError):
        next(first)
    assert [m.content for m in client.messages] == ["one", "two"]


def test_stop_follows_a_redirect_and_refuses_a_page(api):
    moved = httpx.Response(307, headers={"location": "/v2/stop"})
    script = Script(
        moved, httpx.Response(200, json={"stopped": True}), httpx.Response(200, html="")
    )
    client = api.Client(URL + "run", thread_id="t", http_client=script.http)
    assert client.stop() is True
    assert script.requests[1].url == URL + "v2/stop?threadId=t"
    with pytest.raises(api.ContentTypeError, match="expected application/json"):
        client.stop()


def test_a_connection_that_breaks_after_the_run_loses_nothing(api):
    def answer(request):
        def body():
            yield sse(
                [{**e, "runId": json.loads(request.content)["runId"]} for e in run()]
            )
            raise httpx.ReadError("")

        return httpx.Response(200, headers=STREAM, content=body())

    client = api.Client(
        URL, http_client=httpx.Client(transport=httpx.MockTransport(answer))
    )
    assert (len(list(client.run())), client.last_run.status) == (2, "succeeded")


def breaking(error, status=200, headers=STREAM, is_empty=False):
    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):
        def __iter__(self):
            if not is_empty:
                yield sse([START, *text("m", "par")[:2]])
            if error:
                raise error

        async def __aiter__(self):
            for chunk in self:
                yield chunk

    return httpx.Response(status, headers=headers, stream=Body())


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("reply", "name", "words", "kept"),
    [
        (
            lambda: httpx.Response(503, text="down\x1b" + "x" * 10**6),
            "HTTPStatusError",
            "HTTP 503: down x",
            [],
        ),
        (lambda: httpx.Response(200, html="<p>"), "ContentTypeError", "text/html", []),
        (
            lambda: breaking(httpx.ReadError(""), 401),
            "HTTPStatusError",
            "401: data",
            [],
        ),
        (
            lambda: breaking(httpx.ReadTimeout(""), 200, {}, True),
            "ContentTypeError",
            "text/event-stream",
            [],
        ),
        (lambda: httpx.ConnectError("refused"), "ConnectError", "refused", []),
        (
            lambda: breaking(httpx.ReadTimeout("")),
            "ClientTimeoutError",
            "in time",
            ["go", "par"],
        ),
        (
            lambda: breaking(httpx.ReadError("")),
            "ConnectionLostError",
            "broke",
            ["go", "par"],
        ),
        (lambda: breaking(None), "TruncatedStreamError", "stream ended", ["go", "par"]),
    ],
)
def test_failures_are_distinct_and_never_retried(
    agui, api, is_async, reply, name, words, kept
):
    script = Script(reply())
    http = httpx.AsyncClient(transport=httpx.MockTransport(script))
    client = (
        api.AsyncClient(URL, http_client=http)
        if is_async
        else api.Client(URL, http_client=script.http)
    )

    async def drain():
        return [applied async for applied in client.run("go")]

    with pytest.raises(agui.AguiError, match=words) as error:
        asyncio.run(drain()) if is_async else list(client.run("go"))
    assert type(error.value).__name__ == name and len(str(error.value)) < 1000
    assert [m.content for m in client.messages] == kept
    assert len(script.requests) == 1 and client.last_run.status != "succeeded"


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_a_server_killed_mid_message(agui, api, scheme):
    with server_process("-m", "uvicorn", "tests.stalling_agent:app") as (
        process,
        address,
    ):
        impatient = api.Client(f"{scheme}://{address}", timeout=0.5)
        with pytest.raises(api.ClientTimeoutError):
            list(impatient.run("go"))
        client = api.Client(f"{scheme}://{address}")
        with pytest.raises(agui.TruncatedStreamError):
            for applied in client.run("go"):
                if applied.type == "TEXT_MESSAGE_CONTENT":
                    process.kill()
        process.wait()
        with pytest.raises(api.ConnectError):
            list(api.Client(f"{scheme}://{address}").run())
    assert (client.messages[-1].content, client.last_run.status) == ("Hel", "truncated")
