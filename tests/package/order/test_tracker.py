"""What is open, and which calls are unanswered or cut."""

import json

import pytest

from tests.helpers import ERROR, FINISH, START, call, consume, event, submodule


def followed(agui, *events):
    verifier = agui.Verifier()
    for one in START, *events:
        verifier.check(agui.decode_event(one))
    return verifier


def made(message_id):
    function = {"name": "tool", "arguments": ""}
    calls = [{"id": "c", "type": "function", "function": function}]
    return {"id": message_id, "role": "assistant", "toolCalls": calls}


RESULT = {"id": "r", "role": "tool", "toolCallId": "c", "content": ""}


def test_the_closers_let_the_run_finish(agui):
    verifier = followed(
        agui,
        event("STEP_STARTED", stepName="s"),
        event("SUBAGENT_STARTED", subagentRunId="a", name="helper"),
        event("STEP_STARTED", stepName="s", subagentRunId="a"),
        call("c")[0],
        event("TEXT_MESSAGE_CHUNK", messageId="m", delta="x"),
    )
    chunked = [item.is_chunked for item in verifier.tracker.open.values()]
    assert chunked == [False, False, False, False, True]
    closer_of = submodule(agui, "server.writer._ledger").closer_of
    items = reversed(verifier.tracker.open.values())
    closers = [closer_of(item, "stopped") for item in items if not item.is_chunked]
    expected = ["TOOL_CALL_END", "STEP_FINISHED", "SUBAGENT_ERROR", "STEP_FINISHED"]
    assert [closer.type for closer in closers] == expected
    for one in *closers, agui.decode_event(FINISH):
        verifier.check(one)
    assert not verifier.tracker.open


def test_a_refused_event_is_not_tracked(agui):
    verifier = followed(agui, call("c")[0])
    with pytest.raises(agui.SequenceError):
        verifier.check(agui.decode_event(FINISH))
    assert verifier.tracker.unanswered == {"c": "streaming"}
    verifier.check(agui.decode_event(ERROR))
    assert verifier.tracker.unanswered == {"c": "cut"}


@pytest.mark.parametrize(
    ("messages", "unanswered"),
    [
        ([made("1"), RESULT], []),
        ([RESULT, made("1")], []),
        ([made("1"), RESULT, made("2")], ["c"]),
    ],
)
def test_a_snapshot_answers_only_the_latest_use_of_an_id(agui, messages, unanswered):
    events = [*call("c"), event("MESSAGES_SNAPSHOT", messages=messages)]
    assert list(followed(agui, *events).tracker.unanswered) == unanswered


def test_an_earlier_run_keeps_its_pending_calls(agui):
    reducer = agui.Reducer()
    for one in START, *call("c"), FINISH:
        reducer.apply(agui.decode_event(one))
    first = reducer.run
    reducer.apply(agui.decode_event(START))
    assert (first.pending_tool_call_ids, reducer.run.pending_tool_call_ids) == (
        ["c"],
        [],
    )


def test_a_truncated_stream_cuts_arguments_that_stop_midway(agui):
    stream = [START, *call("whole", "{}"), *call("c", '{"a":')]
    assert consume(agui, stream).run.pending_tool_call_ids == ["whole"]


def test_every_start_of_a_json_value_is_cut(agui):
    is_cut_json = submodule(agui, "_json").is_cut_json
    text = json.dumps({"a": [-1.5e-30, True, False, None, {}], 'é"\\😀': "x\n"})
    assert [n for n in range(1, len(text)) if not is_cut_json(text[:n])] == []
    assert not any(map(is_cut_json, [text, "", "words", "{'a': 1}", '{"a":1}}']))
