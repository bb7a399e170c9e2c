"""Reads a saved body of the protobuf binding."""

import json

from .bindings import Bindings
from .recording import Frame, Recording

_HEADER_BYTES = 4


def is_binary(text: str) -> bool:
    """A frame's length begins with zero. In UTF-16, every other byte is zero."""
    return text[:1] == "\0" and not (text[2:3] == "\0" and text[1] != "\0")


def parse_binary(name: str, text: str, bindings: Bindings) -> Recording:
    """Restate each frame as JSON. A frame's number stands for its line."""
    body = text.encode(errors="surrogateescape")
    agui, as_wire = bindings.protobuf
    recording = Recording(name, [], source="in protobuf")
    number = end = 0
    while end < len(body):
        number, start = number + 1, end + _HEADER_BYTES
        end = start + int.from_bytes(body[start - _HEADER_BYTES : start])
        if end > len(body):
            message = "expected the rest of this event, but the stream ended"
            recording.report(number, "truncated", message)
            break
        try:
            wire = as_wire(body[start:end], agui.Limits())
        except agui.AguiError as error:
            recording.report(number, error.code, error.message)
            if start == end:  # What follows a length of zero is no stream.
                break
        else:
            recording.frames.append(Frame(number, json.dumps(wire)))
    return recording
