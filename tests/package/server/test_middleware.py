"""The three middlewares, with no server."""

import asyncio
import itertools
import json
import random
import re
import sys
from contextlib import aclosing, suppress
from contextvars import ContextVar

import httpx
import pytest
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

from tests import every_event
from tests.helpers import (
    ERROR,
    FINISH,
    START,
    call,
    caller,
    consume,
    event,
    message,
    result,
    run,
    snapshot,
    sse,
    submodule,
    text,
)
from tests.random_streams import random_case

KEY = r"sk-\d+"


@pytest.fixture
def ware(agui):
    return submodule(agui, "server.middleware")


def request(agui, messages=()):
    return agui.decode_input({"threadId": "t", "runId": "r", "messages": [*messages]})


def collect(agui, agent, messages=()):
    async def main():
        seen = []
        try:
            async for one in agent(request(agui, messages)):
                seen.append(agui.to_wire(one))
        except LookupError as error:
            seen.append(error)
        return seen

    return asyncio.run(main())


def through(agui, middleware, events, messages=()):
    async def agent(_):
        for one in events:
            if isinstance(one, Exception):
                raise one
            yield one

    return collect(agui, middleware(agent), messages)


def deltas(events):
    return [e["delta"] for e in events if isinstance(e, dict) and "delta" in e]


def verify(agui, events):
    verifier = agui.Verifier(producer=True, on_warning=lambda _: None)
    for one in events:
        verifier.check(agui.decode_event(one))
    verifier.close()


def legal_cases(agui):
    for seed in range(150):
        case = random_case(random.Random(seed), legal=True)
        lenient = {"strict": False, "on_warning": lambda _: None}
        read = (agui.decode_event(e, **lenient) for e in case.events)
        case.events = [agui.to_wire(one) for one in read if one]
        with suppress(agui.SequenceError):
            verify(agui, case.events)
            yield case


def test_each_keeps_a_stream_legal(agui, ware):
    cases = list(legal_cases(agui))
    assert len(cases) > 30
    for case in cases:
        for middleware in (
            ware.filter_tool_calls(deny=["tool", "tool1"]),
            ware.filter_tool_calls(allow=["tool", "tool2"]),
            ware.redact("a+|12"),
            ware.coalesce(60),
        ):
            try:
                seen = through(agui, middleware, case.events, case.messages)
            except RuntimeError as error:
                assert "filter_tool_calls hides" in str(error)
            else:
                verify(agui, seen)


def test_with_nothing_to_hide_the_thread_is_the_same(agui, ware):
    for case in legal_cases(agui):
        expected = consume(agui, case.events)
        for middleware in ware.coalesce(60), ware.filter_tool_calls():
            got = consume(agui, through(agui, middleware, case.events))
            assert (got.messages, got.state) == (expected.messages, expected.state)


def test_a_hidden_call_leaves_no_trace(agui, ware):
    def chunk(**fields):
        return event("TOOL_CALL_CHUNK", **fields)

    sealed = event("REASONING_ENCRYPTED_VALUE", encryptedValue="x")
    asked = [{"id": c[0], "reason": "r", "toolCallId": c} for c in ("b",)]
    events = [
        *(
            START,
            chunk(toolCallId="secret1", toolCallName="tool"),
            chunk(delta="secret"),
        ),
        sealed | {"subtype": "tool-call", "entityId": "secret1"},
        result("secret-result", "secret0"),
        sealed | {"subtype": "message", "entityId": "secret-result"},
        *call("a", "{}", name="shown"),
        snapshot(
            caller("secret", "secret2"), message("m", "tool", toolCallId="secret2")
        ),
        FINISH | {"outcome": {"type": "success", "pendingToolCallIds": ["a"]}},
        *(START, *call("secret3"), *call("b", name="shown")),
        FINISH | {"outcome": {"type": "interrupt", "interrupts": asked}},
    ]
    history = [caller("old", "secret0")]
    seen = through(agui, ware.filter_tool_calls(deny="tool"), events, history)
    verify(agui, seen)
    assert "secret" not in json.dumps(seen)
    assert [e["outcome"] for e in seen if "outcome" in e] == [
        {"type": "success", "pendingToolCallIds": ["a"]},
        {"type": "interrupt", "interrupts": asked},
    ]


def cut(rng, whole):
    places = [0, *sorted(rng.choices(range(len(whole) + 1), k=12)), len(whole)]
    return [whole[a:b] for a, b in itertools.pairwise(places)]


def test_redaction_does_not_depend_on_the_cuts(agui, ware):
    pattern = r"\bsk-\d+|77777|😀a"
    middleware, rng = ware.redact(pattern, '"x"'), random.Random(0)
    words = ["sk-", "12", " ", "a", "\n", '"', "é", "😀", "\\", "sk-" + "1" * 40]
    for _ in range(60):
        whole = "".join(rng.choices(words, k=12))
        clean = re.sub(pattern, '"x"', whole)
        seen = through(agui, middleware, run(*text("m", *cut(rng, whole))))
        assert "".join(deltas(seen)) == clean
        arguments = json.dumps({"a": [whole, 77777, 1]}).replace("k", "\\u006b", 1)
        seen = through(agui, middleware, run(*call("c", *cut(rng, arguments))))
        assert json.loads("".join(deltas(seen))) == {"a": [clean, '"x"', 1]}


def test_redaction_covers_all_that_holds_text(agui, ware):
    said = text("m", "sk-12", "345")
    thought = text("n", "sk-", "9", family="REASONING_MESSAGE")
    events = run(
        *(one for pair in zip(said, thought, strict=True) for one in pair),
        event("TEXT_MESSAGE_CHUNK", messageId="o", delta="sk-1", rawEvent="sk-"),
        event("TEXT_MESSAGE_CHUNK", delta="2"),
        result("p", "c", [{"type": "text", "text": "sk-1"}]),
        snapshot(
            caller("q", "d", arguments='{"k":"sk-1"}'), message("u", content="sk-2")
        ),
        event("STATE_SNAPSHOT", snapshot={"id": "sk-1"}),
    )
    seen = json.dumps(through(agui, ware.redact(KEY), events))
    assert ("sk-" in seen, seen.count("[redacted]")) == (False, 7)


PATTERNS = [
    *(r"(?:[ab][^c])+", r"a(?:bc?)*"),
    *(r"abc|a", r"abc|b", r"a+", r"a(bc)?", r"a.*?c", r"a.*c", r"(a|b)c\1", r"c*|ab"),
    *(r"a(?!bc)", r"a(?=bc)", r"(?<=ab)c+", r"(?<!a{2})b", r"a(?=b*$)", r"a(?!b\b)"),
    *(r"^a+", r"\Aab", r"b$", r"b\Z", r"\bab?\b", r"a\B", r"(?m)^a|c$", r"[$b]{2,3}"),
    *(
        r"(?i)AB",
        r"(?s)a.+?b",
        re.compile(r"\w \w", re.ASCII),
        re.compile("a b #c", re.VERBOSE),
    ),
]


@pytest.mark.parametrize("pattern", PATTERNS, ids=str)
def test_the_client_ends_with_the_whole_text_redacted(agui, ware, pattern):
    middleware, rng = ware.redact(pattern, "#"), random.Random(0)
    for _ in range(30):
        whole, sent, events = "".join(rng.choices("aaabbcc é\n", k=14)), "", []
        for piece in cut(rng, whole):
            sent += piece
            chunk = event("TEXT_MESSAGE_CHUNK", messageId="m", delta=piece)
            events += rng.choice([[chunk], text("m", piece)])
            between = [
                event("STATE_SNAPSHOT", snapshot={}),
                event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="t", delta="a"),
                event("TEXT_MESSAGE_CHUNK", messageId="n", delta="a"),
                snapshot(message("m", "assistant", sent)),
            ]
            events += rng.sample(between, rng.randrange(2))
        seen = through(agui, middleware, run(*events))
        verify(agui, seen)
        got = next(m for m in consume(agui, seen).messages if m["id"] == "m")
        assert got["content"] == re.sub(pattern, lambda m: m[0] and "#", whole), whole


def test_only_what_may_match_is_held_however_long(agui, ware):
    events = run(*text("m", "a", "b BEG", "IN", *["xxxx"] * 2000, "END", " c"))
    seen = deltas(through(agui, ware.redact(r"BEGIN\w+END"), events))
    assert (seen[:2], "".join(seen)) == (["a", "b "], "ab [redacted] c")


def test_a_match_may_begin_in_a_snapshot_or_the_history(agui, ware):
    begun, rest = message("m", "assistant", "sk"), text("m", "-1", "2 a")
    for events, history in (run(snapshot(begun), *rest), []), (run(*rest), [begun]):
        seen = through(agui, ware.redact(KEY), events, history)
        assert "".join(deltas(seen)) == "[redacted] a"


def test_numbers_are_masked(agui, ware):
    events = run(
        event("STATE_SNAPSHOT", snapshot={"card": 1234}),
        event(
            "ACTIVITY_SNAPSHOT", messageId="a", activityType="t", content={"n": 1234}
        ),
        event("CUSTOM", name="n", value=[1234.5]),
    )
    assert "1234" not in json.dumps(through(agui, ware.redact(r"\d{4}"), events))


def test_a_match_may_span_a_key_and_its_value(agui, ware):
    whole = '{"password": "hunter, 2", "n": 1}'
    events = run(
        *call("c", *whole),
        result("r", "c", whole),
        snapshot(message("m", "assistant", whole), caller("n", "d", arguments=whole)),
    )
    seen = through(agui, ware.redact(r'"password":\s*"[^"]*"', "#"), events)
    assert "hunter" not in json.dumps(seen)
    assert json.loads("".join(deltas(seen))) == {"#": "#", "n": 1}


@pytest.mark.parametrize("is_refusal", [True, False])
def test_errors_are_masked(agui, ware, is_refusal):
    async def agent(_):
        raise HTTPException(403, "bad sk-1") if is_refusal else ValueError("bad sk-1")
        yield

    app = submodule(agui, "server").agent_app(ware.redact(KEY)(agent), on_error=str)
    answer = TestClient(app).post("/", json=agui.to_wire(request(agui)))
    assert "bad [redacted]" in answer.text


def test_only_redact_needs_regex(ware, monkeypatch):
    monkeypatch.setitem(sys.modules, "regex", None)
    ware.filter_tool_calls(deny="tool")
    with pytest.raises(ImportError, match="pip install regex"):
        ware.redact(KEY)


def test_a_providers_own_events_are_dropped(agui, ware):
    events = [START, event("RAW", event="sk-"), FINISH | {"rawEvent": "1"}]
    for middleware in ware.redact(KEY), ware.filter_tool_calls(deny="tool"):
        assert through(agui, middleware, events) == [START, FINISH]


def test_the_result_of_a_call_hidden_earlier_is_hidden(agui, ware):
    events = run(result("r", "earlier"))
    assert through(agui, ware.filter_tool_calls(deny="tool"), events) == run()


def test_an_approval_of_a_hidden_call_fails_the_run(agui, ware):
    asked = [{"id": "i", "reason": "tool_call", "toolCallId": "c"}]
    finish = FINISH | {"outcome": {"type": "interrupt", "interrupts": asked}}
    with pytest.raises(RuntimeError, match="'c', which filter_tool_calls hides"):
        through(agui, ware.filter_tool_calls(deny="tool"), [START, *call("c"), finish])


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_hidden_frontend_call_fails_the_run(agui, ware, is_listed):
    pending = {"outcome": {"type": "success", "pendingToolCallIds": ["c"]}}
    asked = request(agui)
    asked.tools = [] if is_listed else [agui.Tool(name="tool", description="")]

    async def agent(_):
        for one in START, *call("c"), FINISH | (pending if is_listed else {}):
            yield one

    hiding = ware.filter_tool_calls(deny="tool")(agent)
    with pytest.raises(RuntimeError, match="'c', which filter_tool_calls hides"):
        collect(agui, lambda _: hiding(asked))


def test_a_match_may_span_a_key_and_its_value_in_a_payload(agui, ware):
    secret = {"password": "hunter2", "keys": ["hunter3"], "n": 1}
    steps = [
        {"op": "replace", "path": "/a/password", "value": "hunter4"},
        {"op": "add", "path": "/a/keys/-", "value": "hunter5"},
        {"op": "replace", "path": "/a/n", "value": 2},
    ]
    events = run(
        event("STATE_SNAPSHOT", snapshot={"a": secret}),
        event("STATE_DELTA", delta=steps),
        event("ACTIVITY_SNAPSHOT", messageId="m", activityType="t", content=secret),
        event("CUSTOM", name="n", value=[secret]),
    )
    middleware = ware.redact(r'"password":\s*"[^"]*"|"keys": \[.*?\]', "#")
    seen = through(agui, middleware, events)
    assert "hunter" not in json.dumps(seen)
    state = consume(agui, seen).state
    assert state == {"a": {"password": "#", "keys": ["#", "#"], "n": 2}}


def test_an_interrupt_and_an_error_are_masked_whole(agui, ware):
    asked = {"id": "i", "reason": "sk-1", "responseSchema": {"default": "sk-1"}}
    finish = FINISH | {"outcome": {"type": "interrupt", "interrupts": [asked]}}
    events = [START, finish, START, ERROR | {"code": "sk-1"}]
    assert "sk-" not in json.dumps(through(agui, ware.redact(KEY), events))


def test_an_unknown_event_hides_the_same(agui, ware):
    wire = {"type": "NEW", "toolCallId": "c", "status": "1234", "card": 1234}
    body, headers = sse(run(*call("c"), wire)), {"content-type": "text/event-stream"}
    mock = httpx.MockTransport(
        lambda _: httpx.Response(200, content=body, headers=headers)
    )

    def served(middleware):
        upstream = submodule(agui, "client").remote_agent(
            "http://upstream.test", http_client=httpx.AsyncClient(transport=mock)
        )
        app = submodule(agui, "server").agent_app(middleware(upstream))
        return TestClient(app).post("/", json=agui.to_wire(request(agui))).text

    assert '"status":"#","card":"#"' in served(ware.redact(r"\d{4}", "#"))
    hidden = served(ware.filter_tool_calls(deny="tool"))
    assert ("RUN_FINISHED" in hidden, "NEW" in hidden) == (True, False)


def test_a_long_number_is_masked_across_deltas(agui, ware):
    events = run(*call("c", "[", *["12"] * 2000, "7", "7, 1", "2]"))
    seen = through(agui, ware.redact("77", "#"), events)
    assert json.loads("".join(deltas(seen))) == ["12" * 2000 + "#", 12]


@pytest.mark.parametrize("ending", [ERROR, LookupError()])
def test_a_failure_loses_nothing(agui, ware, ending):
    events = [START, *text("m", "a", "s")[:-1], ending]
    for middleware in ware.redact(KEY), ware.coalesce(60):
        seen = through(agui, middleware, events)
        assert ("".join(deltas(seen)), seen[-1]) == ("as", ending)


def test_coalescing_flushes_while_the_agent_is_silent(agui, ware):
    variable, closed = ContextVar("variable"), []

    async def agent(_):
        token = variable.set(1)
        try:
            for one in START, *text("m", "a", "b")[:-1]:
                yield one
            await asyncio.Event().wait()
        finally:
            variable.reset(token)
            closed.append(True)

    async def main():
        seen = ""
        events = ware.coalesce(0.01)(agent)(request(agui))
        async with asyncio.timeout(30), aclosing(events):
            while seen != "ab":
                seen += getattr(await anext(events), "delta", "")
        assert (closed, len(asyncio.all_tasks())) == ([True], 1)

    asyncio.run(main())


def test_the_agents_timeout_reaches_it_behind_a_slow_reader(agui, ware):
    async def agent(_):
        with suppress(TimeoutError):
            async with asyncio.timeout(0.01):
                yield START
                await asyncio.Event().wait()
        yield FINISH

    async def main():
        seen = []
        async for one in ware.coalesce()(ware.redact(KEY)(agent))(request(agui)):
            seen.append(one.type)
            await asyncio.sleep(0.03)
        return seen

    assert asyncio.run(main()) == ["RUN_STARTED", "RUN_FINISHED"]


def test_a_writer_works_behind_all_three(agui, ware):
    agent = ware.filter_tool_calls(deny="radar")(every_event.agent)
    seen = collect(agui, ware.coalesce()(ware.redact(KEY)(agent)))
    verify(agui, seen)
    assert consume(agui, seen).messages[-1]["content"] == "Take a raincoat."


def test_a_server_with_no_client_needs_no_gateway_code(built):
    agui = built(None, only=["codec"], extras=["middleware"])
    server, ware = submodule(agui, "server"), submodule(agui, "server.middleware")

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        for each in *run.text(["a sk", "-1 b"]), *run.tool_call("sql", {}):
            yield each
        raise RuntimeError

    guarded = ware.redact(r"sk-\w+")(ware.filter_tool_calls(deny=["sql"])(agent))
    client = TestClient(server.agent_app(ware.coalesce(60)(guarded)))
    request = {"threadId": "t", "runId": "r", "messages": [], "newer": 1}
    body = client.post("/", json=request).text
    assert "a [redacted] b" in body and "agent_error" in body and "sql" not in body
    assert not hasattr(submodule(agui, "_wire.forwarding"), "whole_request")


@pytest.mark.parametrize(
    "made",
    [
        call("c", '{"key":"sk', '-1"}'),
        [snapshot(caller("m", "c", arguments='{"key":"sk-1"}'))],
    ],
)
def test_redact_fails_a_run_that_asks_about_a_masked_call(agui, ware, made):
    def asking_about(call_id):
        async def agent(request):
            question = {"id": "i", "reason": "tool_call", "toolCallId": call_id}
            outcome = {"type": "interrupt", "interrupts": [question]}
            plain = call("plain", '{"key": "\\u00e9", "n": 1.0}')
            for data in START, *made, *plain, {**FINISH, "outcome": outcome}:
                yield agui.decode_event(data)

        return collect(agui, ware.redact(KEY)(agent))

    assert asking_about("plain")[-1]["type"] == "RUN_FINISHED"
    with pytest.raises(ValueError, match='call "c", whose arguments redact has masked'):
        asking_about("c")
