"""The benchmark streams: valid AG-UI 1.0 as SSE, about 10,000 events each at scale 1.

chat     40 turns of streamed text, with tool calls and small state patches
thread   1,250 short messages: cost must not grow with the conversation
state    one-field patches to a 2,000-row state: cost must not grow with the state
message  one message and one tool call of 5,000 deltas each
"""

import json
import random
from collections.abc import Iterator
from typing import Any

Event = dict[str, Any]
SENTENCE = (
    'the agent reads a schema and streams café 東京 tokens to its user \n 🙂 "quoted"'
)
WORDS = SENTENCE.split(" ")


def text(rng: random.Random, message_id: str, deltas: int) -> Iterator[Event]:
    yield {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"}
    for _ in range(deltas):
        yield {
            "type": "TEXT_MESSAGE_CONTENT",
            "messageId": message_id,
            "delta": rng.choice(WORDS) + " ",
        }
    yield {"type": "TEXT_MESSAGE_END", "messageId": message_id}


def tool_call(
    rng: random.Random, call_id: str, parent: str, deltas: int
) -> Iterator[Event]:
    arguments = json.dumps(
        {"rows": [rng.randrange(10**5, 10**6) for _ in range(deltas)]}
    )
    size = len(arguments) // deltas + 1
    yield {
        "type": "TOOL_CALL_START",
        "toolCallId": call_id,
        "toolCallName": "lookup",
        "parentMessageId": parent,
    }
    for at in range(0, len(arguments), size):
        yield {
            "type": "TOOL_CALL_ARGS",
            "toolCallId": call_id,
            "delta": arguments[at : at + size],
        }
    yield {"type": "TOOL_CALL_END", "toolCallId": call_id}
    yield {
        "type": "TOOL_CALL_RESULT",
        "messageId": f"result-{call_id}",
        "toolCallId": call_id,
        "content": "found",
    }


def replace(path: str, value: Any) -> Event:
    return {
        "type": "STATE_DELTA",
        "delta": [{"op": "replace", "path": path, "value": value}],
    }


def chat(rng: random.Random, scale: int) -> Iterator[Event]:
    yield {
        "type": "STATE_SNAPSHOT",
        "snapshot": {"draft": {"turn": 0, "status": "new"}},
    }
    for turn in range(40 * scale):
        yield {"type": "STEP_STARTED", "stepName": "answer"}
        yield from text(rng, f"message-{turn}", 220)
        yield from tool_call(rng, f"call-{turn}", f"message-{turn}", 22)
        yield replace("/draft/turn", turn)
        yield {"type": "STEP_FINISHED", "stepName": "answer"}


def thread(rng: random.Random, scale: int) -> Iterator[Event]:
    for turn in range(625 * scale):
        yield from text(rng, f"message-{turn}", 8)
        yield from tool_call(rng, f"call-{turn}", f"message-{turn}", 3)


def state(rng: random.Random, scale: int) -> Iterator[Event]:
    rows = 2000 * scale
    yield {
        "type": "STATE_SNAPSHOT",
        "snapshot": {
            "rows": [{"id": n, "done": 0, "tags": ["a"]} for n in range(rows)]
        },
    }
    for step in range(10_000 * scale):
        yield replace(f"/rows/{rng.randrange(rows)}/done", step)


def message(rng: random.Random, scale: int) -> Iterator[Event]:
    yield from text(rng, "message-0", 5000 * scale)
    yield from tool_call(rng, "call-0", "message-0", 5000 * scale)


WORKLOADS = {"chat": chat, "thread": thread, "state": state, "message": message}


def stream(name: str, scale: int = 1, seed: int = 0) -> bytes:
    ids = {"threadId": "thread-1", "runId": "run-1"}
    body = WORKLOADS[name](random.Random(seed), scale)
    events = [{"type": "RUN_STARTED", **ids}, *body, {"type": "RUN_FINISHED", **ids}]
    lines = (
        json.dumps(event, ensure_ascii=False, separators=(",", ":")) for event in events
    )
    return "".join(f"data: {line}\n\n" for line in lines).encode()
