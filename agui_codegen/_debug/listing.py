"""Lists a stream event by event, as it was sent."""

import json
from typing import Any

from .._terminal import one_line
from .captures.recording import Frame, Recording


def event_line(number: int, event: Any) -> str:
    if not (isinstance(event, dict) and isinstance(event.get("type"), str)):
        return one_line(f"{number}: {json.dumps(event, ensure_ascii=False)}")
    fields = {key: value for key, value in event.items() if key != "type"}
    text = json.dumps(fields, ensure_ascii=False)
    return one_line(f"{number}: {event['type']} {text}")


def listings(recordings: list[Recording]) -> str:
    lines = []
    for recording in recordings:
        if len(recordings) > 1:
            lines.append(one_line(f"== {recording.title}"))
        lines += (event_line(f.line, data_of(f)) for f in recording.frames)
    return "\n".join(lines)


def data_of(frame: Frame) -> Any:
    """Return a frame's value, or its text if that is not JSON."""
    try:
        value = json.loads(frame.text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return frame.text
    return value
