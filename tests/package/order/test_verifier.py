import pytest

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
    text,
)

OPEN, CONTENT, END = text("m", "x")


def tagged(wire, tag="s"):
    return {**wire, "subagentRunId": tag}


def chunk(family="TEXT_MESSAGE", **fields):
    return event(f"{family}_CHUNK", **fields)


def subagent(tag="s", **fields):
    return [
        event("SUBAGENT_STARTED", subagentRunId=tag, name="n", **fields),
        event("SUBAGENT_FINISHED", subagentRunId=tag),
    ]


STEP, STEP_END = event("STEP_STARTED", stepName="a"), event(
    "STEP_FINISHED", stepName="a"
)
ACTIVITY = {"messageId": "a", "activityType": "k"}
ILLEGAL = [
    ("outside-run", [OPEN, CONTENT, END, FINISH]),
    ("outside-run", [*run(), *text("m", "x")]),
    ("outside-run", [ERROR, ERROR]),
    ("run-already-open", run(OPEN, START, END)),
    ("still-open", run(OPEN)),
    ("still-open", run(call("c")[0])),
    ("still-open", run(STEP)),
    ("still-open", run(subagent()[0])),
    ("still-open", run(event("REASONING_START", messageId="r"))),
    ("already-open", run(OPEN, OPEN, END, END)),
    ("already-open", run(STEP, STEP, STEP_END)),
    ("already-open", run(OPEN, chunk(messageId="m"), END)),
    ("not-open", run(CONTENT, CONTENT, END)),
    ("not-open", run(*call("c", "x")[1:])),
    ("not-open", run(tagged(STEP), STEP_END)),
    ("not-open", run(subagent()[1])),
    ("not-open", [START, OPEN, ERROR, *run(END)]),
    ("owner-mismatch", run(OPEN, tagged(CONTENT), tagged(END))),
    (
        "owner-mismatch",
        run(tagged(OPEN), END, *call("c", parentMessageId="m", subagentRunId="t")),
    ),
    (
        "owner-mismatch",
        run(event("MESSAGES_SNAPSHOT", messages=[message("m")]), tagged(OPEN), END),
    ),
    (
        "owner-mismatch",
        run(
            event("ACTIVITY_SNAPSHOT", content={}, **ACTIVITY),
            tagged(event("ACTIVITY_DELTA", patch=[], **ACTIVITY)),
        ),
    ),
    ("owner-mismatch", run(chunk(messageId="m"), tagged(chunk(messageId="m")))),
    ("subagent-reused", run(*subagent(), *subagent())),
    ("unknown-parent", run(*subagent(parentSubagentRunId="p"))),
    ("chunk-missing-field", run(chunk(delta="a"), chunk(delta="b"))),
    ("chunk-missing-field", run(chunk("TOOL_CALL", toolCallId="c"))),
    ("chunk-conflict", run(chunk(messageId="m"), chunk(role="user"))),
    ("chunk-conflict", run(chunk(messageId="m"), chunk(name="late"))),
    (
        "chunk-ambiguous",
        run(tagged(chunk(messageId="a")), tagged(chunk(messageId="b"), "t"), chunk()),
    ),
]
TWICE = {"type": "interrupt", "interrupts": [{"id": "i", "reason": ""}] * 2}
ILLEGAL_TO_SEND = [
    ("id-mismatch", [START, {**FINISH, "runId": "other"}]),
    ("id-mismatch", [START, {**FINISH, "threadId": "other"}]),
    ("duplicate-interrupt", [START, {**FINISH, "outcome": TWICE}]),
    (
        "wrong-pending-calls",
        [
            START,
            *call("a"),
            *call("b"),
            {
                **FINISH,
                "outcome": {"type": "success", "pendingToolCallIds": ["b", "a"]},
            },
        ],
    ),
    ("late-announcement", run(tagged(OPEN), END, *subagent())),
    ("subagent-ended", run(*subagent(), tagged(OPEN), tagged(END))),
    ("reopened-differently", run(*text("m"), *text("m", role="user"))),
]
TOOLS = [{"name": "tool", "description": ""}]
REQUEST = {"threadId": "t", "runId": "r", "messages": []}
SHOWN = event("ACTIVITY_SNAPSHOT", content={}, **ACTIVITY)
DELTA = event("ACTIVITY_DELTA", patch=[], **ACTIVITY)
HELD = message("a", "activity", {}, activityType="k")


def echoed(*events, **fields):
    return [{**START, "input": {**REQUEST, **fields}}, *events, FINISH]


WARNED_OF = [
    ("frontend-result", echoed(*call("c"), result("1", "c"), tools=TOOLS)),
    ("missing-snapshot", run(DELTA, DELTA)),
    ("missing-snapshot", run(SHOWN, snapshot({**HELD, "id": "b"}), DELTA)),
    ("missing-snapshot", run(SHOWN, snapshot(message("a")), DELTA)),
]


def faults(agui, events, **options):
    found = []
    verifier = agui.Verifier(on_fault=found.append, **options)
    for wire in events:
        verifier.check(agui.decode_event(wire))
    verifier.close()
    return [fault.code for fault in found]


@pytest.mark.parametrize(("code", "events"), ILLEGAL)
def test_illegal_order_is_one_fault(agui, code, events):
    assert faults(agui, events) == [code]
    error = consume(agui, events).error
    assert (type(error), error.code) == (agui.SequenceError, code)
    verifier = agui.Verifier()
    with pytest.raises(agui.SequenceError):
        for wire in events:
            verifier.check(agui.decode_event(wire))


@pytest.mark.parametrize(("code", "events"), ILLEGAL_TO_SEND)
def test_producer_rules_bind_only_a_producer(agui, code, events):
    assert faults(agui, events, producer=True) == [code]
    assert consume(agui, events).error is None


@pytest.mark.parametrize(
    "events",
    [
        run(
            OPEN,
            *call("m", "x"),
            *text("m", family="REASONING_MESSAGE"),
            CONTENT,
            END,
            result("r", "none"),
        ),
        run(tagged(OPEN), CONTENT, END, tagged(STEP), STEP, STEP_END, tagged(STEP_END)),
        run(*subagent(), *subagent("t", parentSubagentRunId="s")) + run(*subagent()),
        [START, OPEN, STEP, ERROR, *run(tagged(OPEN), END), ERROR],
    ],
)
def test_legal_order(agui, events):
    assert faults(agui, events, producer=True) == []


def test_a_request_settles_the_ids_and_what_is_pending(agui):
    request = agui.RunAgentInput(thread_id="t", run_id="r", messages=[caller("p", "c")])
    pending = [
        START,
        {**FINISH, "outcome": {"type": "success", "pendingToolCallIds": ["c"]}},
    ]
    earlier = [{**START, "runId": "old"}, {**FINISH, "runId": "old"}]
    assert faults(agui, earlier + pending, producer=True, request=request) == []
    assert faults(agui, pending, producer=True) == ["wrong-pending-calls"]
    assert faults(agui, earlier, producer=True, request=request) == ["id-mismatch"]


def test_a_run_can_fail_after_a_chunk_was_refused(agui):
    chunk = event("TEXT_MESSAGE_CHUNK", messageId="m", delta="early")
    verifier = agui.Verifier()
    with pytest.raises(agui.SequenceError):
        verifier.check(agui.decode_event(chunk))
    verifier.check(agui.decode_event(ERROR))
    verifier.close()


def test_one_wrong_run_id_is_one_fault(agui):
    request = agui.RunAgentInput(thread_id="t", run_id="r", messages=[])
    events = [{**START, "runId": "wrong"}, FINISH]
    assert faults(agui, events, producer=True, request=request) == ["id-mismatch"]


@pytest.mark.every_backend
def test_chunks_expand_in_lanes(agui):
    done = consume(
        agui,
        run(
            chunk(messageId="a", delta="1", timestamp=5),
            tagged(chunk("TOOL_CALL", toolCallId="c", toolCallName="f")),
            event("RAW", event=1),
            chunk("TOOL_CALL", metadata={"k": 1}),
            chunk(delta="2"),
            STEP,
            STEP_END,
        ),
    )
    assert done.events[1:-1] == [
        event("TEXT_MESSAGE_START", messageId="a", role="assistant"),
        event("TEXT_MESSAGE_CONTENT", messageId="a", delta="1"),
        tagged(event("TOOL_CALL_START", toolCallId="c", toolCallName="f")),
        event("RAW", event=1),
        tagged(event("TOOL_CALL_ARGS", toolCallId="c", delta="", metadata={"k": 1})),
        event("TEXT_MESSAGE_CONTENT", messageId="a", delta="2"),
        event("TEXT_MESSAGE_END", messageId="a"),
        STEP,
        STEP_END,
        tagged(event("TOOL_CALL_END", toolCallId="c")),
    ]


@pytest.mark.parametrize(
    "item",
    [
        [STEP, STEP_END],
        text("m"),
        call("c"),
        text("m", family="REASONING_MESSAGE"),
        [event(f"REASONING_{part}", messageId="r") for part in ("START", "END")],
    ],
)
def test_a_failed_subagent_closes_what_it_left_open(agui, item):
    opener, closer = map(tagged, item)
    start, failure = subagent()[0], tagged(event("SUBAGENT_ERROR", message="boom"))
    assert faults(agui, run(start, opener, failure, closer), producer=True) == []
    assert faults(agui, run(start, failure, closer), producer=True) == ["not-open"]


def warnings(agui, events, **fields):
    heard, request = [], agui.decode_input({**REQUEST, **fields})
    options = {"producer": True, "request": request, "on_warning": heard.append}
    assert faults(agui, events, **options) == []
    return [warning.code for warning in heard]


@pytest.mark.parametrize(("code", "events"), WARNED_OF)
def test_two_producer_rules_only_warn(agui, code, events):
    assert warnings(agui, events) == [code]


def test_the_request_says_which_tools_are_the_frontend_s(agui):
    answer = result("1", "c")
    assert warnings(agui, run(*call("c", name="own"), answer), tools=TOOLS) == []
    assert warnings(agui, run(*call("c"), answer), tools=TOOLS) == ["frontend-result"]
    earlier = {"tools": TOOLS, "messages": [caller("p", "c")]}
    assert warnings(agui, run(answer), **earlier) == ["frontend-result"]


def test_an_activity_is_known_from_any_source(agui):
    assert warnings(agui, run(DELTA), messages=[HELD]) == []
    assert warnings(agui, echoed(DELTA, messages=[HELD])) == []
    assert warnings(agui, run(snapshot(HELD), DELTA)) == []
    assert warnings(agui, run(SHOWN, snapshot(message("m"))) + run(DELTA)) == []
