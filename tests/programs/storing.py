"""`save FILE` pickles objects of the package `agui`. `open FILE` opens them.

Either way it then uses each object, and prints what it saw.
"""

import copy
import json
import pickle
import sys
from dataclasses import asdict
from pathlib import Path

import agui
from agui import client, payloads, server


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
BOUNDARIES = [0] + [
    at for at, e in enumerate(STREAM, 1) if e.type in ("RUN_FINISHED", "RUN_ERROR")
]


class Heard(list):
    def __call__(self, report):
        self.append(report.code)


class OwnReducer(agui.Reducer):
    def __init__(self):
        self.heard = Heard()
        super().__init__(HISTORY, on_warning=self.heard)


class OwnVerifier(agui.Verifier):
    def __init__(self):
        self.heard = Heard()
        super().__init__(producer=True, on_fault=self.heard)


def fed(taker, events):
    for one in events:
        (taker.check if isinstance(taker, agui.Verifier) else taker.apply)(one)
    return taker


def raised(function, *arguments):
    try:
        function(*arguments)
    except agui.AguiError as error:
        return error
    return None


def make():
    """Return objects by name, each with the place in the stream that it has reached."""
    request = {"threadId": "t", "runId": "3", "messages": HISTORY}
    request = agui.decode_input(json.dumps(request))
    whole = fed(OwnReducer(), STREAM[: BOUNDARIES[1]])
    values = [
        *STREAM,
        *whole.messages,
        request,
        whole.run,
        fed(OwnReducer(), STREAM[:4]).run,
        payloads.read_state({"city": "Oslo", "stays": [{"hotel": "H", "nights": 1}]}),
        agui.Limits(max_depth=9),
        agui.ProtocolWarning("code", "text", "/path"),
        raised(
            agui.decode_event, '{"type": "STEP_STARTED", "stepName": 1, "other": 2}'
        ),
        raised(agui.Verifier().check, finish("1")),
        raised(agui.Consumer().close),
        agui.EncodeError("text", path="/a"),
        agui.LimitError("text"),
        client.HTTPStatusError(500, "body"),
        *(
            getattr(client, name)("text")
            for name in client.__all__
            if name.endswith("Error") and name != "HTTPStatusError"
        ),
        agui.EventEncoder("text/event-stream"),
        agui.Dispatcher(),
        agui.ThreadView(HISTORY, {"n": 1}),
        agui.Reducer((), {"n": "x" * 999}, limits=agui.Limits(max_frame_bytes=500)),
        server.RunWriter(request),
    ]
    made = {f"{i} {type(v).__name__}": (v, len(STREAM)) for i, v in enumerate(values)}
    for at in range(len(STREAM) + 1):
        made[f"reducer {at}"] = fed(agui.Reducer(HISTORY), STREAM[:at]), at
        made[f"own reducer {at}"] = fed(OwnReducer(), STREAM[:at]), at
    for at in BOUNDARIES:
        producer = agui.Verifier(producer=True, request=request)
        made[f"verifier {at}"] = fed(agui.Verifier(), STREAM[:at]), at
        made[f"producer {at}"] = fed(producer, STREAM[:at]), at
        made[f"own verifier {at}"] = fed(OwnVerifier(), STREAM[:at]), at
    return made


def describe(value):
    match value:
        case agui.ThreadView():
            messages, run = agui.to_wire(value.messages), describe(value.run)
            return [messages, copy.deepcopy(value.state), value.state_drifted, run]
        case agui.Run():
            return [repr(value), value.open_steps, value.pending_tool_call_ids]
        case agui.Verifier():
            stray = raised(copy.deepcopy(value).check, STREAM[1])
            return [str(stray), str(raised(value.close))]
        case agui.AguiError():
            named = [getattr(value, n, None) for n in ("path", "status", "body")]
            others = list(map(describe, getattr(value, "others", ())))
            return [str(value), value.code, value.position, named, others]
        case agui.Limits():
            return [value.max_frame_bytes, value.max_depth, value.max_copied_values]
        case agui.ProtocolWarning():
            return asdict(value)
        case agui.EventEncoder():
            return value.accept
        case agui.Dispatcher():
            return value.dispatch(STREAM[0])
        case server.RunWriter():
            return agui.to_wire(value.start())
        case _:
            return agui.to_wire(value)


def use(value, at):
    seen = [type(value).__name__, describe(value)]
    if at < len(STREAM):
        seen.append(describe(fed(value, STREAM[at:])))
    return [*seen, getattr(value, "heard", None)]


action, path = sys.argv[1], Path(sys.argv[2])
if action == "save":
    objects = make()
    path.write_bytes(pickle.dumps(objects, int(sys.argv[3])))
else:
    objects = pickle.loads(path.read_bytes())
    if action == "reopen":
        objects = pickle.loads(pickle.dumps(objects))
print(json.dumps({name: use(*stored) for name, stored in objects.items()}))
