import copy
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


def said(message_id, content, **fields):
    return message(message_id, "assistant", content, **fields)


def answer(message_id, call_id, content="ok"):
    return message(message_id, "tool", content, toolCallId=call_id)


def activity(message_id, content, kind="plan", **fields):
    return message(message_id, "activity", content, activityType=kind, **fields)


def set_activity(content, kind="plan", **fields):
    return event(
        "ACTIVITY_SNAPSHOT", messageId="a", activityType=kind, content=content, **fields
    )


def patch_activity(op, path, **fields):
    operations = [{"op": op, "path": path, "value": 2}]
    return event(
        "ACTIVITY_DELTA", messageId="a", activityType="new", patch=operations, **fields
    )


def seal(subtype, entity, **fields):
    return event(
        "REASONING_ENCRYPTED_VALUE",
        subtype=subtype,
        entityId=entity,
        encryptedValue="x",
        **fields,
    )


THOUGHT = message("r", "reasoning", "hm")
TABLE = {
    "text": (
        [],
        text("m", "a", "b", role="user", name="N"),
        [message("m", "user", "ab", name="N")],
        [],
    ),
    "reopened text appends": (
        [],
        text("m", "a") + text("m", "b", role="user"),
        [said("m", "ab")],
        [],
    ),
    "reasoning": ([], text("r", "hm", family="REASONING_MESSAGE"), [THOUGHT], []),
    "text on an activity": (
        [activity("m", {})],
        text("m", "a"),
        [activity("m", {})],
        ["id-conflict"] * 3,
    ),
    "call without a parent": (
        [said("m", "")],
        call("c", "{", "}"),
        [said("m", ""), caller("c", "c", arguments="{}")],
        [],
    ),
    "call with a new parent": (
        [],
        call("c", parentMessageId="p"),
        [caller("p", "c")],
        [],
    ),
    "call with a user parent": (
        [message("p")],
        call("c", parentMessageId="p"),
        [message("p"), caller("c", "c")],
        ["id-conflict"],
    ),
    "call reopened in its run appends": (
        [],
        call("c", "a") + call("c", "b"),
        [caller("c", "c", arguments="ab")],
        [],
    ),
    "call from history is restated": (
        [caller("p", "c", arguments="old")],
        call("c", "a", "b"),
        [caller("p", "c", arguments="ab")],
        [],
    ),
    "result goes to its call": (
        [caller("p", "c", "d"), answer("1", "c"), message("u")],
        [result("2", "d")],
        [caller("p", "c", "d"), answer("1", "c"), answer("2", "d"), message("u")],
        [],
    ),
    "result goes to the newest unanswered": (
        [caller("p", "c"), caller("q", "c"), answer("1", "c")],
        [result("2", "c")],
        [caller("p", "c"), answer("2", "c"), caller("q", "c"), answer("1", "c")],
        [],
    ),
    "result is updated in place": (
        [answer("1", "c"), message("u")],
        [result("1", "c", "new")],
        [answer("1", "c", "new"), message("u")],
        [],
    ),
    "snapshot merges by id": (
        [message("1"), THOUGHT, message("2"), activity("a", {}), message("3")],
        [snapshot(message("4"), message("3", content="new"), message("1"))],
        [
            message("1"),
            THOUGHT,
            activity("a", {}),
            message("3", content="new"),
            message("4"),
        ],
        [],
    ),
    "snapshot with an activity removes others": (
        [activity("a", {})],
        [snapshot(activity("b", {}))],
        [activity("b", {})],
        [],
    ),
    "snapshot brings a result to its call": (
        [],
        [snapshot(caller("p", "c"), message("u"), answer("1", "c"))],
        [caller("p", "c"), answer("1", "c"), message("u")],
        [],
    ),
    "activity is patched": (
        [],
        [set_activity({"n": 1}), patch_activity("replace", "/n")],
        [activity("a", {"n": 2}, "new")],
        [],
    ),
    "activity is kept": (
        [],
        [set_activity({"n": 1}), set_activity({}, "new", replace=False)],
        [activity("a", {"n": 1})],
        [],
    ),
    "activity overwrites a message": (
        [message("a"), message("b")],
        [set_activity({})],
        [activity("a", {}), message("b")],
        [],
    ),
    "activity must stay an object": (
        [],
        [set_activity({}), patch_activity("replace", "", metadata={"k": 1})],
        [activity("a", {}, metadata={"k": 1})],
        ["patch-failed"],
    ),
    "activity is missing": ([], [patch_activity("add", "/n")], [], ["missing-target"]),
    "encrypted value": (
        [THOUGHT],
        [seal("message", "r")],
        [{**THOUGHT, "encryptedValue": "x"}],
        [],
    ),
    "encrypted value has no home": (
        [activity("a", {})],
        [seal("message", "a"), seal("tool-call", "c")],
        [activity("a", {})],
        ["missing-target"] * 2,
    ),
    "metadata merges by key": (
        [],
        text("m", metadata={"a": {"x": 1}, "b": 1})
        + text("m", metadata={"a": {"y": None}, "c": None}),
        [said("m", "", metadata={"a": {"y": None}, "b": 1, "c": None})],
        [],
    ),
    "a tag is kept": (
        [],
        text("m", subagentRunId="s"),
        [said("m", "", subagentRunId="s")],
        [],
    ),
    "an emoji in halves": (
        [],
        text("m", "a\ud83d", "", "\ude42b", "\ud83d"),
        [said("m", "a\U0001f642b\ud83d")],
        [],
    ),
    "arguments in halves": (
        [],
        call("c", "\ud83d", "\ude42"),
        [caller("c", "c", arguments="\U0001f642")],
        [],
    ),
    "no effect": (
        [],
        [
            event("RAW", event=1),
            event("CUSTOM", name="n", value=1),
            event("REASONING_START", messageId="r"),
            event("REASONING_END", messageId="r"),
        ],
        [],
        [],
    ),
}


@pytest.mark.parametrize(
    ("history", "events", "expected", "codes"), TABLE.values(), ids=TABLE
)
@pytest.mark.every_backend
def test_effect_on_messages(agui, history, events, expected, codes):
    done = consume(agui, run(*events), history)
    assert (done.error, done.messages, done.codes) == (None, expected, codes)


def test_results_that_come_much_later(agui):
    ids = [f"c{n}" for n in range(600)]
    events = [e for c in ids for e in call(c)] + [result(f"r{c}", c) for c in ids]
    expected = [message_id for c in ids for message_id in (c, f"r{c}")]
    assert [m["id"] for m in consume(agui, run(*events)).messages] == expected


def test_every_type_is_handled_or_ignored_on_purpose(agui):
    chunks = {kind for kind in agui.EventType if kind.endswith("_CHUNK")}
    store = submodule(agui, "_reducer").writable_of(agui.Reducer())
    ignored = set(agui.EventType) - store.stages.keys() - chunks
    assert ignored == {"RAW", "CUSTOM"}


def test_the_input_echo_adds_unseen_messages(agui):
    echo = {
        "threadId": "t",
        "runId": "r",
        "state": 5,
        "messages": [message("1", content="new"), message("2")],
    }
    done = consume(agui, [{**START, "input": echo}, FINISH], [message("1")])
    assert (done.messages, done.state) == ([message("1"), message("2")], {})


INTERRUPTED = {
    **FINISH,
    "outcome": {"type": "interrupt", "interrupts": [{"id": "i", "reason": "why"}]},
}


@pytest.mark.parametrize(
    ("events", "status", "interrupts"),
    [
        (run(), "succeeded", 0),
        ([START, {**FINISH, "outcome": {"type": "cancelled"}}], "cancelled", 0),
        ([START, INTERRUPTED], "interrupted", 1),
        ([START, INTERRUPTED, START, ERROR], "failed", 1),
        ([START, INTERRUPTED, *run()], "succeeded", 0),
        ([*run(), ERROR], "failed", 0),
        ([ERROR], "failed", 0),
    ],
)
@pytest.mark.every_backend
def test_outcomes(agui, events, status, interrupts):
    done = consume(agui, events)
    assert (done.error, done.run.status, len(done.run.interrupts)) == (
        None,
        status,
        interrupts,
    )
    assert done.run.error == (agui.RunFailure("boom") if status == "failed" else None)


def test_pending_calls(agui):
    calls = [*call("a"), *call("b"), *call("c"), result("1", "b")]
    for listed, expected in ([], ["a", "c"]), (["c"], ["c"]):
        finish = {
            **FINISH,
            "outcome": {"type": "success", "pendingToolCallIds": listed},
        }
        assert (
            consume(agui, [START, *calls, finish]).run.pending_tool_call_ids == expected
        )
    restated = snapshot(caller("a", "a"), answer("2", "a"))
    assert consume(agui, run(*calls, restated)).run.pending_tool_call_ids == ["c"]
    assert consume(agui, run(*calls) + run()).run.pending_tool_call_ids == []


def test_steps_subagents_and_usage(agui):
    reducer = agui.Reducer()
    assert reducer.run.status == "idle"
    for wire in (
        START,
        event("STEP_STARTED", stepName="plan", subagentRunId="s"),
        event("SUBAGENT_STARTED", subagentRunId="s", name="a"),
        event("SUBAGENT_STARTED", subagentRunId="t", name="b", parentSubagentRunId="s"),
        event("SUBAGENT_ERROR", subagentRunId="t", message="no"),
        event(
            "SUBAGENT_FINISHED",
            subagentRunId="s",
            outcome={"type": "suspended", "interruptIds": ["i"]},
        ),
    ):
        reducer.apply(agui.decode_event(wire))
    assert (reducer.run.status, reducer.run.open_steps) == ("running", [("plan", "s")])
    outer, inner = reducer.run.subagents.values()
    assert (outer.status, outer.interrupt_ids) == ("suspended", ["i"])
    assert (inner.status, inner.parent_subagent_run_id, inner.error.message) == (
        "failed",
        "s",
        "no",
    )
    reducer.apply(
        agui.decode_event({**FINISH, "result": 5, "usage": [{"inputTokens": 3}]})
    )
    assert (reducer.run.result, reducer.run.usage) == (
        5,
        [agui.TokenUsage(input_tokens=3)],
    )


def scribble(value):
    for child in (
        value.values()
        if isinstance(value, dict)
        else value if isinstance(value, list) else ()
    ):
        scribble(child)
    if isinstance(value, dict | list):
        value.clear()


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32))
def test_a_reducer_shares_nothing_and_restates_everything(packages, seed):
    case = random_case(random.Random(seed), legal=True)
    for agui in packages.values():
        history = [agui.decode(agui.Message, wire) for wire in case.messages]
        events = [
            agui.decode_event(wire, strict=False, on_warning=id) for wire in case.events
        ]
        given = [
            history,
            copy.deepcopy(case.state),
            events := list(filter(None, events)),
        ]
        before = agui.to_wire(given)
        reducer = agui.Reducer(*given[:2], on_warning=id)
        for applied in events:
            try:
                reducer.apply(applied)
            except agui.SequenceError:
                break
        reduced = agui.to_wire([reducer.messages, reducer.state])

        other = agui.Reducer([THOUGHT, activity("stale", {})], 5)
        for restated in reducer.snapshot_events():
            other.apply(agui.decode_event(agui.encode(restated)))
        assert agui.to_wire([other.messages, other.state]) == reduced

        scribble(
            [
                reducer.state,
                *(
                    getattr(m, a, None)
                    for m in reducer.messages
                    for a in ("content", "metadata", "tool_calls")
                ),
            ]
        )
        assert agui.to_wire(given) == before


def test_version_1_1_keeps_the_type_with_its_encrypted_value(built, backend):
    agui = built("1.1", backend=backend)
    typed = seal("tool-call", "c", encryptedValueType="acme.v1")
    for events, expected in ([typed], "acme.v1"), (
        [typed, seal("tool-call", "c")],
        None,
    ):
        [holder] = consume(agui, run(*call("c"), *events)).messages
        assert holder["toolCalls"][0].get("encryptedValueType") == expected
