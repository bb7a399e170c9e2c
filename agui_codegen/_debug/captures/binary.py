"""Reads a saved body of the protobuf binding."""

import json

from ..package import Package
from .recording import Frame, Recording

_HEADER_BYTES = 4


def is_binary(text: str) -> bool:
    """A frame's length begins with zero. In UTF-16, every other byte is zero."""
    return text[:1] == "\0" and not (text[:8:2] == "\0" * 4 and text[1] != "\0")


def parse_binary(name: str, text: str, package: Package) -> Recording:
    """Restate each frame as JSON. A frame's number stands for its line."""
    body = text.encode(errors="surrogateescape")
    protobuf = package.protobuf
    recording = Recording(name, [], source="in protobuf")
    number, end, limits = 0, 0, protobuf.limits
    while end < len(body):
        number, start = number + 1, end + _HEADER_BYTES
        end = start + int.from_bytes(body[start - _HEADER_BYTES : start])
        if end > len(body) and end - start > limits.max_frame_bytes:
            message = f"expected an event of at most {limits.max_frame_bytes} bytes"
            recording.report(number, "limit-exceeded", message)
            break
        if end > len(body):
            message = "expected the rest of this event, but the stream ended"
            recording.report(number, "truncated", message)
            break
        try:
            wire = protobuf.as_wire(body[start:end], limits)
        except protobuf.AguiError as error:
            recording.report(number, error.code, error.message)
            if start == end:  # What follows a length of zero is no stream.
                break
        else:
            recording.frames.append(Frame(number, json.dumps(wire)))
    return recording
