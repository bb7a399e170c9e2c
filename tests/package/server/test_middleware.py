"""The three middlewares, with no server."""

import asyncio
import itertools
import json
import random
import re
from contextlib import aclosing, suppress
from contextvars import ContextVar

import pytest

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
        read = (agui.decode_event(e, False, lambda _: None) for e in case.events)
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
            ware.redact("a+|12", max_length=2),
            ware.coalesce(60),
        ):
            verify(agui, through(agui, middleware, case.events, case.messages))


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
    asked = [{"id": c[0], "reason": "r", "toolCallId": c} for c in ("secret3", "b")]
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
        FINISH
        | {"outcome": {"type": "success", "pendingToolCallIds": ["secret1", "a"]}},
        *(START, *call("secret3"), *call("b", name="shown")),
        FINISH | {"outcome": {"type": "interrupt", "interrupts": asked}},
    ]
    history = [caller("old", "secret0")]
    seen = through(agui, ware.filter_tool_calls(deny="tool"), events, history)
    verify(agui, seen)
    assert "secret" not in json.dumps(seen)
    assert [e["outcome"] for e in seen if "outcome" in e] == [
        {"type": "success", "pendingToolCallIds": ["a"]},
        {"type": "interrupt", "interrupts": asked[1:]},
    ]


def cut(rng, whole):
    places = [0, *sorted(rng.choices(range(len(whole) + 1), k=12)), len(whole)]
    return [whole[a:b] for a, b in itertools.pairwise(places)]


def test_redaction_does_not_depend_on_the_cuts(agui, ware):
    pattern = r"\bsk-\d+|77777"
    middleware, rng = ware.redact(pattern, '"x"', max_length=6), random.Random(0)
    words = ["sk-", "12", " ", "a", "\n", '"', "é", "\\", "sk-" + "1" * 40]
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


def test_the_hold_back_is_bounded(agui, ware):
    events = run(*text("m", *"abcdefgh"))
    seen = through(agui, ware.redact(KEY, max_length=4), events)
    assert deltas(seen) == [*"abcd", "efgh"]


@pytest.mark.parametrize("ending", [ERROR, LookupError()])
def test_a_failure_loses_nothing(agui, ware, ending):
    events = [START, *text("m", "a", "b")[:-1], ending]
    for middleware in ware.redact(KEY), ware.coalesce(60):
        seen = through(agui, middleware, events)
        assert (deltas(seen), seen[-1]) == (["ab"], ending)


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
