"""Lays a replayed conversation out for reading."""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._terminal import one_line
from .replay import Replay, as_json, run_as_json

if TYPE_CHECKING:
    from .package import agui

_NESTED = "| "
_DEEPEST = 20
_WIDTH = 80
_TOKEN_COUNTS = {
    "inputTokens": "in",
    "outputTokens": "out",
    "totalTokens": "total",
    "reasoningTokens": "reasoning",
    "cachedInputTokens": "cached",
    "cacheWriteInputTokens": "cache-written",
}


def transcripts(replays: list[Replay]) -> str:
    if len(replays) == 1:
        return transcript(replays[0])
    return "\n\n".join(f"== {one_line(r.title)}\n{transcript(r)}" for r in replays)


def conversation(replay: Replay) -> str:
    """Return the start of a transcript, for a stream that has not ended."""
    return "\n".join(_conversation(as_json(replay)["messages"], replay))


def transcript(replay: Replay) -> str:
    result = as_json(replay)
    lines = list(_conversation(result["messages"], replay))
    lines += [""] if lines else []
    if result["state"] != {}:
        drifted = " (may have drifted)" if result["run"]["stateDrifted"] else ""
        lines += _entry(f"state{drifted}", _json(result["state"]))
    for run in replay.runs:
        outcome = list(_outcome(run_as_json(replay.package, run)))
        if len(replay.runs) > 1:
            heading = one_line(f"run {run.run_id or '(not started)'}")
            outcome = [heading, *(_NESTED + line for line in outcome)]
        lines += outcome
    return "\n".join(lines)


def _conversation(messages: list[Any], replay: Replay) -> Iterator[str]:
    subagents, custom = replay.subagents, deque(replay.custom)

    def custom_before(position: float) -> Iterator[str]:
        while custom and custom[0].position <= position:
            _, name, value = custom.popleft()
            yield from _entry(f"custom {name}", _json(value))

    tools = {
        c["id"]: c["function"]["name"] for m in messages for c in m.get("toolCalls", ())
    }
    silent = dict(subagents)
    current: list[str] = []
    for position, message in enumerate(messages):
        yield from custom_before(position)
        lineage = _lineage(message.get("subagentRunId"), subagents)
        for depth, tag in enumerate(lineage):
            if current[: depth + 1] != lineage[: depth + 1]:
                silent.pop(tag, None)
                yield _NESTED * depth + _subagent(tag, subagents.get(tag))
        current = lineage
        yield from (_NESTED * len(lineage) + line for line in _message(message, tools))
    yield from custom_before(math.inf)
    for tag, subagent in silent.items():
        yield _NESTED * (len(_lineage(tag, subagents)) - 1) + _subagent(tag, subagent)


def _lineage(tag: str | None, subagents: dict[str, agui.Subagent]) -> list[str]:
    """Return a subagent's ancestors and itself, outermost first."""
    lineage: list[str] = []
    while tag is not None and tag not in lineage and len(lineage) < _DEEPEST:
        lineage.insert(0, tag)
        tag = subagents[tag].parent_subagent_run_id if tag in subagents else None
    return lineage


def _subagent(tag: str, subagent: agui.Subagent | None) -> str:
    if subagent is None:
        return one_line(f"subagent {tag}")
    heading = f"subagent {subagent.name} ({subagent.status})"
    if subagent.error is not None:
        heading += f": {subagent.error.message}"
    elif subagent.result is not None:
        heading += f": {json.dumps(subagent.result, ensure_ascii=False)}"
    return one_line(heading)


def _message(message: dict[str, Any], tools: dict[str, str]) -> Iterator[str]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        tool = tools.get(message["toolCallId"], message["toolCallId"])
        yield from _entry(f"result of {tool}", _content(content))
        if "error" in message:
            yield from _entry(f"error of {tool}", message["error"])
    elif role == "activity":
        yield from _entry(f"activity {message['activityType']}", _json(content))
    elif content or not message.get("toolCalls"):
        name = f" ({message['name']})" if "name" in message else ""
        yield from _entry(role + name, _content(content))
    for call in message.get("toolCalls", ()):
        yield from _entry(
            f"{role} calls {call['function']['name']}", call["function"]["arguments"]
        )


def _content(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_part, content))
    return (
        ""
        if content is None
        else content if isinstance(content, str) else _json(content)
    )


def _part(part: dict[str, Any]) -> str:
    if "text" in part:
        return str(part["text"])
    source = part.get("source", {})
    value = source.get("value", "")
    where = (
        f"{len(value)} characters of base64" if source.get("type") == "data" else value
    )
    return f"[{', '.join(filter(None, [part.get('type'), source.get('mimeType'), where]))}]"


def _outcome(run: dict[str, Any]) -> Iterator[str]:
    for usage in run["usage"]:
        model = " ".join(usage[key] for key in ("provider", "model") if key in usage)
        counts = ", ".join(
            f"{usage[k]} {word}" for k, word in _TOKEN_COUNTS.items() if k in usage
        )
        yield from _entry("usage", f"{counts} ({model})" if model else counts)
    if run["result"] is not None:
        yield from _entry("result", _json(run["result"]))
    for interrupt in run["interrupts"]:
        question = interrupt.get("message", interrupt.get("reason", ""))
        yield from _entry(f"interrupt {interrupt['id']}", question)
    if run["pendingToolCallIds"]:
        yield from _entry("pending calls", ", ".join(run["pendingToolCallIds"]))
    status = run["status"]
    if error := run["error"]:
        status += f": {error['message']}" + (
            f" ({error['code']})" if error["code"] else ""
        )
    yield from _entry("outcome", status)


def _entry(label: str, text: str) -> Iterator[str]:
    """Indent the further lines of a text, so that none can pass for an entry."""
    first, *rest = text.split("\n")
    yield f"{one_line(label)}: {first}".rstrip(" ")
    yield from (f"    {line}" for line in rest)


def _json(value: Any) -> str:
    compact = json.dumps(value, ensure_ascii=False)
    return (
        compact
        if len(compact) <= _WIDTH
        else json.dumps(value, ensure_ascii=False, indent=2)
    )
