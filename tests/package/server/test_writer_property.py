"""Any sequence of writer calls, with a failure at any point, gives a legal stream."""

import asyncio
from contextlib import suppress
from itertools import count
from json import dumps

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.building import BACKENDS
from tests.helpers import submodule

REQUEST = {"threadId": "t", "runId": "r", "messages": [], "state": {"pad": "x" * 200}}
JSON = st.recursive(
    st.sampled_from([None, True, False, 0, 1, "", "a"]),
    lambda inner: st.lists(inner, max_size=4)
    | st.dictionaries(st.sampled_from(["a", "", "~/", "-", "0"]), inner, max_size=3),
    max_leaves=8,
)


class SourceError(Exception):
    pass


def source(failure, size):
    yield from ["", "a", "b"][:size]
    if failure:
        raise failure


async def async_source(failure, size):
    for piece in source(failure, size):
        yield piece


class Play:
    """Makes calls. A stream advances only when told to, so that streams interleave."""

    def __init__(self, agui):
        self.agui, self.request = agui, agui.decode(agui.RunAgentInput, REQUEST)
        self.run = submodule(agui, "server").RunWriter(self.request)
        self.writers, self.streams, self.ids = [self.run], [], map(str, count())
        self.events, self.state = [self.run.start()], self.request.state

    async def take(self, made, limit=None):
        if hasattr(made, "type"):
            self.events.append(made)
        elif isinstance(made, list):
            self.events += made
        elif hasattr(made, "__anext__") or hasattr(made, "__next__"):
            self.streams.append(made)
            for _ in range(limit or 20):
                is_async = hasattr(made, "__anext__")
                event = await anext(made, None) if is_async else next(made, None)
                self.events += [event] if event else []

    def subagent(self, writer):
        self.writers.append(writer.subagent("helper"))
        return self.writers[-1].start()

    def set_state(self, writer, value):
        event = writer.state(state := REQUEST["state"] | {"value": value})
        self.state = state
        return event

    def by_hand(self, kind, **fields):
        return self.run.track({"type": kind, **fields})

    async def drop(self, at):
        for stream in self.streams[at % 3 :: 3]:
            await stream.aclose() if hasattr(stream, "aclose") else stream.close()


CALLS = {
    "text": lambda p, w, s, v: w.text(source(*s)),
    "stream_text": lambda p, w, s, v: w.stream_text(async_source(*s)),
    "reasoning": lambda p, w, s, v: w.reasoning(source(*s)),
    "stream_reasoning": lambda p, w, s, v: w.stream_reasoning(async_source(*s)),
    "stream_tool_call": lambda p, w, s, v: w.stream_tool_call("f", async_source(*s)),
    "tool_call": lambda p, w, s, v: w.tool_call("f", v),
    "same call": lambda p, w, s, v: w.tool_call("f", v, tool_call_id="c"),
    "bad call": lambda p, w, s, v: w.tool_call("f", object()),
    "tool_result": lambda p, w, s, v: w.tool_result(v),
    "bad result": lambda p, w, s, v: w.tool_result(object()),
    "text_chunk": lambda p, w, s, v: w.text_chunk("a"),
    "reasoning_chunk": lambda p, w, s, v: w.reasoning_chunk("a"),
    "first call chunk": lambda p, w, s, v: w.tool_call_chunk("{", name="f"),
    "call chunk": lambda p, w, s, v: w.tool_call_chunk("}"),
    "encrypted_value": lambda p, w, s, v: w.encrypted_value("x"),
    "start_step": lambda p, w, s, v: w.start_step(str(s[1])),
    "finish_step": lambda p, w, s, v: w.finish_step(),
    "state": lambda p, w, s, v: p.set_state(w, v),
    "bad state": lambda p, w, s, v: w.state(float("nan")),
    "activity": lambda p, w, s, v: w.activity(
        "a", REQUEST["state"] | {"value": v}, message_id="shared"
    ),
    "custom": lambda p, w, s, v: w.custom("app.x", v),
    "raw": lambda p, w, s, v: w.raw(v),
    "messages": lambda p, w, s, v: p.run.messages([]),
    "ask": lambda p, w, s, v: w.ask("why", interrupt_id=str(s[1])),
    "ask_approval": lambda p, w, s, v: w.ask_approval("May I?"),
    "subagent": lambda p, w, s, v: p.subagent(w),
    "end": lambda p, w, s, v: w is not p.run and w.end(v),
    "fail": lambda p, w, s, v: w is not p.run and w.fail("no"),
    "close": lambda p, w, s, v: w.close(),
    "resume": lambda p, w, s, v: p.streams and p.streams[-1 - s[1] % len(p.streams)],
    "drop": None,
    "hand text": lambda p, w, s, v: p.by_hand(
        "TEXT_MESSAGE_START", messageId=next(p.ids)
    ),
    "hand call": lambda p, w, s, v: p.by_hand(
        "TOOL_CALL_START", toolCallId=next(p.ids), toolCallName="f"
    ),
    "hand chunk": lambda p, w, s, v: p.by_hand(
        "TOOL_CALL_CHUNK", toolCallId=next(p.ids), toolCallName="f"
    ),
    "hand subagent": lambda p, w, s, v: p.by_hand(
        "SUBAGENT_STARTED", subagentRunId=next(p.ids), name="n"
    ),
}
STEP = st.tuples(
    st.sampled_from([*CALLS, "subagent", "resume", "resume"]),
    st.integers(0, 3),
    st.tuples(
        st.sampled_from([None, SourceError, asyncio.CancelledError]), st.integers(0, 3)
    ),
    JSON,
    st.sampled_from([None, 1, 2]),
)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=150)
@given(st.lists(STEP, min_size=8, max_size=40), st.sampled_from(["end", "cancel"]))
def test_any_calls_and_any_failure_give_a_legal_stream(
    packages, backend, steps, ending
):
    agui = packages[backend]
    play = Play(agui)

    async def perform():
        for name, who, fate, value, limit in steps:
            writer = play.writers[-who % len(play.writers)]
            with suppress(SourceError, asyncio.CancelledError, ValueError):
                if name == "drop":
                    await play.drop(who)
                else:
                    await play.take(CALLS[name](play, writer, fate, value), limit)
        try:
            await play.take(getattr(play.run, ending)())
        except ValueError as error:
            assert "broke off" in str(error)
            await play.take(play.run.cancel())

    asyncio.run(perform())
    verifier = agui.Verifier(producer=True, request=play.request)
    warnings = []
    reducer = agui.Reducer(state=REQUEST["state"], on_warning=warnings.append)
    for event in map(agui.decode_event, map(agui.encode, play.events)):
        verifier.check(event)
        reducer.apply(event)
    verifier.close()
    assert "patch-failed" not in [warning.code for warning in warnings]
    assert dumps(reducer.state, sort_keys=True) == dumps(play.state, sort_keys=True)


@given(st.lists(JSON, min_size=2, max_size=6))
def test_patches_lead_to_each_state(packages, values):
    play = Play(packages["dataclasses"])
    reducer = play.agui.Reducer(state=REQUEST["state"])
    for value in values:
        reducer.apply(play.set_state(play.run, value))
        assert dumps(reducer.state, sort_keys=True) == dumps(play.state, sort_keys=True)
