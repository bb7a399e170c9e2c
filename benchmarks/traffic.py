"""The events that the codec is measured on, each as the JSON text of a frame."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

from . import workloads

Traffic = dict[str, list[bytes]]

_PRODUCER = re.compile(r"(.+?)-(\d+(?:\.\d+)+)")


def frames(stream: bytes) -> list[bytes]:
    lines = stream.splitlines()
    return [line[len(b"data:") :].strip() for line in lines if line[:5] == b"data:"]


def recorded() -> Traffic:
    return _by_producer(Path(__file__).parent / "recordings")


def shared() -> Traffic:
    """Return the recordings in the folder that AGUI_SHARED names, if any."""
    folder = os.environ.get("AGUI_SHARED")
    return _by_producer(Path(folder, "recordings")) if folder else {}


def _by_producer(folder: Path) -> Traffic:
    traffic: Traffic = defaultdict(list)
    for path in sorted(folder.glob("*.sse")):
        match = _PRODUCER.match(path.stem)
        producer = " ".join(match.groups()) if match else path.stem
        traffic[producer] += frames(path.read_bytes())
    return traffic


def made_up() -> Traffic:
    """Return the two large documents, and the start of the synthetic chat."""
    messages = [message for turn in range(100) for message in _messages(turn)]
    rows = [
        {
            "id": n,
            "name": f"row {n}",
            "done": n < 99,
            "score": n / 4,
            "tags": ["a", "b"],
        }
        for n in range(660)
    ]
    return {
        "a snapshot of 300 messages": _event("MESSAGES_SNAPSHOT", messages=messages),
        "a state of 47 KB": _event("STATE_SNAPSHOT", snapshot={"rows": rows}),
        "synthetic `chat`": frames(workloads.stream("chat"))[:2000],
    }


def _messages(turn: int) -> list[object]:
    function = {"name": "lookup", "arguments": json.dumps({"query": f"topic {turn}"})}
    call = {"id": f"c{turn}", "type": "function", "function": function}
    text = workloads.SENTENCE
    return [
        {"id": f"u{turn}", "role": "user", "content": text},
        {
            "id": f"a{turn}",
            "role": "assistant",
            "content": text * 2,
            "toolCalls": [call],
        },
        {
            "id": f"t{turn}",
            "role": "tool",
            "toolCallId": call["id"],
            "content": "found",
        },
    ]


def _event(kind: str, **fields: object) -> list[bytes]:
    event = {"type": kind, **fields}
    return [json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode()]
