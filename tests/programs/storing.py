"""Pickles objects of the package `agui`, or opens them, and prints what they hold.

`values FILE PROTOCOL` and `reducers FILE PROTOCOL` save. `open FILE` opens the values.
"""

import json
import pickle
import sys
from pathlib import Path

import agui
from agui import payloads


def event(kind, **fields):
    return agui.decode_event({"type": kind, **fields})


def start(run_id):
    return event("RUN_STARTED", threadId="t", runId=run_id)


def finish(run_id, **fields):
    return event("RUN_FINISHED", threadId="t", runId=run_id, **fields)


def call(call_id):
    return [
        event("TOOL_CALL_START", toolCallId=call_id, toolCallName="tool"),
        event("TOOL_CALL_ARGS", toolCallId=call_id, delta='{"a":'),
        event("TOOL_CALL_ARGS", toolCallId=call_id, delta="1}"),
        event("TOOL_CALL_END", toolCallId=call_id),
    ]


CHANGE = [{"op": "replace", "path": "/n", "value": 2, "note": "extra"}]
INTERRUPT = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "ask"}]}
PARTS = [{"type": "image", "source": {"type": "url", "value": "a.png"}}]
HISTORY = [{"id": "u", "role": "user", "content": PARTS}]
STREAM = [
    start("1"),
    event("STATE_SNAPSHOT", snapshot={"n": 1}),
    event("STEP_STARTED", stepName="s"),
    event("SUBAGENT_STARTED", subagentRunId="sub", name="helper"),
    event("TEXT_MESSAGE_CHUNK", messageId="m", name="Ann", delta="Hel"),
    event("TEXT_MESSAGE_CHUNK", messageId="n", subagentRunId="sub", delta="Hi"),
    event("TEXT_MESSAGE_CHUNK", messageId="m", delta="lo"),
    event("SUBAGENT_FINISHED", subagentRunId="sub", result=1),
    event("REASONING_MESSAGE_CHUNK", messageId="r", delta="Hm"),
    event("REASONING_MESSAGE_CHUNK", delta="m"),
    event("TOOL_CALL_CHUNK", toolCallId="k", toolCallName="tool", delta="{"),
    event("TOOL_CALL_CHUNK", delta="}"),
    *call("c"),
    event("ACTIVITY_SNAPSHOT", messageId="a", activityType="k", content={"n": 1}),
    event("STATE_DELTA", delta=[{"op": "remove", "path": "/absent"}]),
    event("STEP_FINISHED", stepName="s"),
    finish("1", outcome=INTERRUPT, usage=[{"inputTokens": 1}]),
    start("2"),
    *call("c"),
    event("TOOL_CALL_RESULT", messageId="x", toolCallId="c", content="ok"),
    event("STATE_DELTA", delta=CHANGE),
    event("ACTIVITY_DELTA", messageId="a", activityType="k", patch=CHANGE),
    event("RUN_ERROR", message="boom", code="b"),
    start("3"),
    event("STATE_SNAPSHOT", snapshot=None),
    finish("3", outcome={"type": "success", "pendingToolCallIds": ["k"]}),
]
LONG = [
    start("4"),
    *call("long")[:2],
    *(event("TOOL_CALL_ARGS", toolCallId="long", delta=d) for d in ("1" * 40_000, "2")),
    *(event("TEXT_MESSAGE_CHUNK", messageId="l", delta=d) for d in ("a" * 40_000, "b")),
]


class Heard(list):
    def __call__(self, report):
        self.append(report.code)


class OwnReducer(agui.Reducer):
    def __init__(self):
        super().__init__(HISTORY, on_warning=Heard())


def fed(reducer, events):
    for one in events:
        reducer.apply(one)
    return reducer


def values():
    request = {"threadId": "t", "runId": "3", "messages": HISTORY}
    return [
        *STREAM,
        *fed(OwnReducer(), STREAM).messages,
        agui.StateDeltaEvent(delta=CHANGE),
        agui.UserMessage(id="u", content="built"),
        agui.decode_input(json.dumps(request)),
        payloads.read_state({"city": "Oslo", "stays": [{"hotel": "H", "nights": 1}]}),
    ]


def reducers():
    made = [fed(agui.Reducer(HISTORY), STREAM[:at]) for at in range(len(STREAM) + 1)]
    return [*made, fed(OwnReducer(), STREAM), fed(agui.Reducer(), LONG)]


def describe(value):
    if isinstance(value, agui.Reducer):
        return agui.to_wire(value.snapshot_events())
    if isinstance(value, payloads.Trip):
        return agui.to_wire(payloads.make_state_snapshot(value))
    return [type(value).__name__, agui.to_wire(value)]


action, path = sys.argv[1], Path(sys.argv[2])
if action == "open":
    objects = pickle.loads(path.read_bytes())
    assert objects == values()
else:
    objects = {"values": values, "reducers": reducers}[action]()
    path.write_bytes(pickle.dumps(objects, int(sys.argv[3])))
print(json.dumps(list(map(describe, objects))))
