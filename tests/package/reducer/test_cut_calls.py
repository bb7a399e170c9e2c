"""A call that was cut short is not pending, with or without a client."""

import pytest

from tests.helpers import FINISH, START, call, consume, event, run

ERROR = event("RUN_ERROR", message="no")
CANCELLED = {**FINISH, "outcome": {"type": "cancelled"}}
CUT = '{"path":"/tm'


def chunk(arguments, **fields):
    fields.update(toolCallId="c", toolCallName="tool", delta=arguments)
    return event("TOOL_CALL_CHUNK", **fields)


@pytest.mark.parametrize("end", [ERROR, CANCELLED], ids=["failed", "cancelled"])
@pytest.mark.parametrize(
    ("events", "is_pending"),
    [
        ([chunk(CUT)], False),
        ([chunk("")], False),
        ([chunk("{}")], True),
        (call("c", CUT), False),
        (call("c", "{}")[:-1], False),
        (call("c", "{}"), True),
        (call("c"), True),
    ],
)
def test_a_run_that_breaks_off(agui, events, is_pending, end):
    stream = [START, *call("whole", "{}"), *events, end]
    reducer = agui.Reducer()
    for one in stream:
        reducer.apply(agui.decode_event(one))
    expected = ["whole", "c"] if is_pending else ["whole"]
    assert reducer.run.pending_tool_call_ids == expected
    assert consume(agui, stream).run.pending_tool_call_ids == expected


def test_a_stream_that_is_cut(agui):
    stream = [START, *call("whole", "{}"), chunk(CUT)]
    assert consume(agui, stream).run.pending_tool_call_ids == ["whole"]


def test_a_subagent_that_fails(agui):
    stream = run(
        event("SUBAGENT_STARTED", subagentRunId="s", name="helper"),
        chunk(CUT, subagentRunId="s"),
        event("SUBAGENT_ERROR", subagentRunId="s", message="no"),
    )
    consumed = consume(agui, stream)
    assert (consumed.run.status, consumed.run.pending_tool_call_ids) == (
        "succeeded",
        [],
    )


def test_a_later_run_may_send_the_call_whole(agui):
    stream = [START, chunk(""), ERROR, *run(*call("c"))]
    assert consume(agui, stream).run.pending_tool_call_ids == ["c"]
