"""The events that the codec is measured on, each as the JSON text of a frame."""

import base64
import json
import os
import random
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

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
    """Return the large documents, and the start of the synthetic chat."""
    text = f"{workloads.SENTENCE} " * 1200
    result = partial(_event, "TOOL_CALL_RESULT", messageId="m", toolCallId="c")
    return {
        "a snapshot of 300 messages": _event(
            "MESSAGES_SNAPSHOT", messages=history(100)
        ),
        "a state of 47 KB": _event("STATE_SNAPSHOT", snapshot=state(660)),
        "100 KB of English": result(content=text.encode("ascii", "replace").decode()),
        "100 KB of mixed scripts": result(content=text),
        "synthetic `chat`": frames(workloads.stream("chat"))[:2000],
    }


def requests() -> dict[str, bytes]:
    """Return the bodies of requests, each large in its own way."""
    photo = base64.b64encode(random.Random(0).randbytes(1_500_000)).decode()
    source = {"type": "data", "value": photo, "mimeType": "image/jpeg"}
    parts = [{"type": "text", "text": "Where?"}, {"type": "image", "source": source}]
    return {
        "a photo of 2 MB": request([{"id": "u", "role": "user", "content": parts}]),
        "3,000 messages": request(history(1000)),
        "30 messages": request(history(10)),
    }


def request(messages: list[object]) -> bytes:
    return _compact({"threadId": "t", "runId": "r", "messages": messages})


def history(turns: int) -> list[object]:
    return [message for turn in range(turns) for message in _messages(turn)]


def state(count: int) -> dict[str, Any]:
    rows = [
        {
            "id": n,
            "name": f"row {n}",
            "done": n < 99,
            "score": n / 4,
            "tags": ["a", "b"],
        }
        for n in range(count)
    ]
    return {"rows": rows}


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
    return [_compact({"type": kind, **fields})]


def _compact(data: object) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()
