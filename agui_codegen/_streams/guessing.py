"""Guesses what an invalid event was meant to be.

If it were only left out, its neighbours would look out of order too: the content of a
message whose start is invalid, say. The guess stands in for it while order is checked.
"""

import difflib
import json
import re
from typing import TYPE_CHECKING, Any

from .._schema.model import STRING, Array, Map, Ref, Values
from .bindings import Bindings
from .recording import Frame

if TYPE_CHECKING:  # Slow to import, and only a faulty stream needs it.
    from .._schema.protocol import Protocol

_STRING_MEMBER = re.compile(r'"(\w+)"\s*:\s*"([^"\\]*)"')
_IDS = ("messageId", "toolCallId", "stepName", "subagentRunId", "threadId", "runId")
_NEIGHBOURS = 50


def guess_event(bindings: Bindings, frames: list[Frame], index: int) -> Any:
    """Return the nearest valid event to a frame, or None if there is no telling."""
    agui, protocol = bindings.agui, bindings.protocol
    members = _members(frames[index])
    stated = members.get("type")
    if isinstance(stated, str):
        wanted = stated[:100].upper()
    else:
        fitting = _fitting_types(protocol, members)
        wanted = (
            fitting[0] if len(fitting) == 1 else _likely_type(members, frames, index)
        )
        if fitting and wanted not in fitting:
            return None
    close = difflib.get_close_matches(wanted, protocol.events, n=1, cutoff=0.9)
    record = protocol.model.record(protocol.events[close[0]]) if close else None
    # Anything under the key "event" fits RAW, but is more likely to be in a wrapper.
    if record is None or (close[0] == "RAW" and stated is None):
        return None
    data = {
        key: members[name]
        for key, field in record.fields.items()
        for name in (field.attribute, key)
        if name in members
    } | {"type": close[0]}
    try:
        return agui.decode_event(data, strict=False, on_warning=lambda warning: None)
    except agui.DecodeError as error:
        faulty = {
            fault.path.split("/")[1] for fault in (error, *error.others) if fault.path
        }
    except agui.LimitError:
        faulty = {key for key, value in data.items() if isinstance(value, dict | list)}
    for key in faulty & record.fields.keys():
        data.pop(key, None)
        if not record.fields[key].required:
            continue
        if key in _IDS:
            data[key] = _borrowed_id(frames, index, close[0], key)
        else:
            data[key] = _placeholder(
                protocol.model.alternatives(record.fields[key].node)[0]
            )
    try:
        return agui.decode_event(data, strict=False, on_warning=lambda warning: None)
    except agui.AguiError:
        return None


def _members(frame: Frame) -> dict[str, Any]:
    try:
        parsed = json.loads(frame.text, parse_constant=str)
    except (ValueError, RecursionError):
        return dict(reversed(_STRING_MEMBER.findall(frame.text)))
    return parsed if isinstance(parsed, dict) else {}


def _fitting_types(protocol: "Protocol", members: dict[str, Any]) -> list[str]:
    """Return the event types that these members suit, and that require most of them."""
    scores = {}
    for kind, name in protocol.events.items():
        record = protocol.model.record(name)
        fields = record.fields if record else {}
        required = [f for f in fields.values() if f.required and f.key != "type"]
        if members.keys() <= fields.keys() and all(f.key in members for f in required):
            scores[kind] = sum(not protocol.model.constant(f) for f in required)
    best = max(scores.values(), default=0)
    return [kind for kind, score in scores.items() if score == best]


def _neighbours(frames: list[Frame], index: int) -> tuple[list[Frame], list[Frame]]:
    """Return the frames shortly before one and shortly after it, nearest first."""
    before = frames[max(0, index - _NEIGHBOURS) : index]
    return before[::-1], frames[index + 1 : index + _NEIGHBOURS]


def _likely_type(members: dict[str, Any], frames: list[Frame], index: int) -> str:
    """Take an event with no type for the start or end that its id's neighbours lack."""
    if "delta" in members or "content" in members:
        return ""
    key = next((key for key in ("toolCallId", *_IDS) if key in members), "")
    before, after = (
        [
            str(m.get("type"))
            for m in map(_members, part)
            if key and m.get(key) == members[key]
        ]
        for part in _neighbours(frames, index)
    )
    if key == "threadId":
        return "RUN_STARTED" if index == 0 or (after and not before) else "RUN_FINISHED"
    family = (before or after or [""])[0].rpartition("_")[0]
    start, end = (
        ("STARTED", "FINISHED") if family in ("STEP", "SUBAGENT") else ("START", "END")
    )
    return f"{family}_{end if before else start}"


def _borrowed_id(frames: list[Frame], index: int, kind: str, key: str) -> str:
    """Take an id from the nearest event of the same family: after a start, else before."""
    family = kind.rpartition("_")[0]
    before, after = _neighbours(frames, index)
    neighbours = after if kind.endswith(("_START", "_STARTED")) else before
    for members in map(_members, neighbours):
        value = members.get(key)
        if str(members.get("type")).startswith(family) and isinstance(value, str):
            return value
    return ""


def _placeholder(node: object) -> Any:
    if isinstance(node, Values):
        return node.values[0]
    if isinstance(node, Array):
        return []
    return "" if node == STRING else {} if isinstance(node, Map | Ref) else 0
