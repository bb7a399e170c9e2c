"""A JavaScript producer may cut a character in two between deltas."""

import pytest
from starlette.testclient import TestClient

from tests.helpers import call, event, run, submodule, text

BINARY = "application/vnd.ag-ui.event+proto"
REQUEST = {"threadId": "t", "runId": "r", "messages": []}
PIECES = "a\ud83d", "", "\ude00\ud83d", "\ude42b"
WHOLE = "a😀🙂b"
STATE = event("STATE_SNAPSHOT", snapshot={})
OPENERS = {
    "TEXT_MESSAGE_CHUNK": {"messageId": "m"},
    "REASONING_MESSAGE_CHUNK": {"messageId": "m"},
    "TOOL_CALL_CHUNK": {"toolCallId": "c", "toolCallName": "tool"},
}


def reasoning(message_id, *deltas):
    start, *rest = text(message_id, *deltas, family="REASONING_MESSAGE")
    return [start | {"role": "reasoning"}, *rest]


def interleaved(*streams):
    return [each for group in zip(*streams, strict=True) for each in group]


def chunks(kind, between, repeats_id):
    first, *rest = PIECES
    events = [event(kind, delta=first, **OPENERS[kind])]
    for piece in rest:
        ids = OPENERS[kind] if repeats_id else {}
        events += [between, event(kind, delta=piece, **ids)]
    return events


STREAMS = {
    "deltas": interleaved(
        text("m", *PIECES),
        text("n", *PIECES),
        reasoning("o", *PIECES),
        call("c", *PIECES),
        [STATE] * 6,
    ),
    **{f"{k} again": chunks(k, STATE, True) for k in OPENERS},
    **{f"{k} with no id": chunks(k, event("RAW", event=1), False) for k in OPENERS},
}


def texts_of(agui, body, content_type):
    consumer = agui.Consumer()
    list(consumer.stream([body], content_type))
    assert consumer.run.status == "succeeded"
    calls = [c for m in consumer.messages for c in getattr(m, "tool_calls", None) or ()]
    contents = [m.content for m in consumer.messages if m.content]
    return {*contents, *(c.function.arguments for c in calls)}


def encoded(agui, events):
    return b"".join(map(submodule(agui, "protobuf").StreamEncoder().encode, events))


@pytest.mark.every_backend
@pytest.mark.parametrize("name", STREAMS)
def test_an_encoder_keeps_it_and_changes_no_event(agui, name):
    events = list(map(agui.decode_event, run(*STREAMS[name])))
    assert texts_of(agui, encoded(agui, events), BINARY) == {WHOLE}
    assert agui.to_wire(events) == run(*STREAMS[name])


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_server_keeps_it(agui, name, is_stored, tmp_path):
    async def agent(request):
        for each in run(*STREAMS[name]):
            yield agui.decode_event(each)

    app, path = submodule(agui, "server").agent_app(agent), "/"
    if is_stored:
        runs = submodule(agui, "runs")
        store = runs.SQLiteStore(tmp_path / "runs.db")
        app = runs.runs_app({"a": agent}, owner=lambda _: "me", store=store)
        path = "/agent/a/run"
    with TestClient(app) as http:
        answer = http.post(path, json=REQUEST, headers={"accept": BINARY})
    kind = answer.headers["content-type"]
    assert is_stored or kind == BINARY
    assert texts_of(agui, answer.content, kind) == {WHOLE}


@pytest.mark.parametrize(
    "events",
    [
        text("m", "a\ud83d"),
        call("c", "a\ud83d"),
        *([event(kind, delta="a\ud83d", **ids)] for kind, ids in OPENERS.items()),
    ],
)
def test_a_half_that_is_never_completed_is_marked(agui, events):
    assert texts_of(agui, encoded(agui, run(*events)), BINARY) == {"a\ufffd"}
