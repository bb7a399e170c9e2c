"""From objects to JSON."""

from collections.abc import Mapping
from typing import Any

from . import _schema
from ._decoder import label_of
from ._deltas import DELTA_FRAMES
from ._errors import EncodeLimitError
from ._json import dump_json, too_large
from ._limits import DEFAULT_LIMITS, Limits
from ._registry import as_json, check_encodable, class_shape
from ._shapes import Mismatch
from ._unions import Tagged
from .models import BaseEvent


def to_wire(value: object, *, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Return an object, or a list or dict of them, as plain JSON data.

    Names are camelCase, an absent field stays absent, and a null that is data stays.

    Raises:
        EncodeError: The result would not be JSON, or not valid by the schema.
    """
    data = as_json(value, limits.max_depth)
    _check(value, data)
    return data


def _check(value: object, data: Any) -> None:
    if shape := class_shape(type(value)):
        check_encodable(shape, data, label_of(shape))
    elif isinstance(value, (list, tuple)):
        for item, item_data in zip(value, data, strict=True):
            _check(item, item_data)
    elif isinstance(value, dict):
        for item, item_data in zip(value.values(), data.values(), strict=False):
            _check(item, item_data)


def encode(value: object, *, limits: Limits = DEFAULT_LIMITS) -> bytes:
    """Return `to_wire(value)` as compact JSON in UTF-8."""
    return _within(limits, dump_json(to_wire(value, limits=limits)))


def _within(limits: Limits, data: bytes) -> bytes:
    if len(data) > limits.max_frame_bytes:
        raise too_large(limits.max_frame_bytes, EncodeLimitError)
    return data


def encode_sse(
    event: BaseEvent | Mapping[str, Any], *, limits: Limits = DEFAULT_LIMITS
) -> bytes:
    """Return an event, or its wire form, as one frame of server-sent events."""
    shortcut = DELTA_FRAMES.get(type(event))
    if shortcut is not None:
        try:
            if (
                len(frame := (shortcut(event) or "").encode()) > 0
                and len(frame) <= limits.max_frame_bytes
            ):
                return frame
        except (Mismatch, TypeError, UnicodeEncodeError):
            pass
    data = as_json(event, limits.max_depth)
    _check(event, data)
    check_encodable(_schema.Event, data, "Event")
    return b"data: %b\n\n" % _within(limits, dump_json(data))


def tool_content(output: Any) -> Any:
    """Return a tool's output as a message can hold it: parts as they are, else text."""
    if isinstance(output, str):
        return output
    items = output if isinstance(output, (list, tuple)) else ()
    parts = _schema.ContentPart
    shapes = parts.objects().values() if isinstance(parts, Tagged) else ()
    if items and all(class_shape(type(item)) in shapes for item in items):
        return list(items)
    return encode(output).decode()


class EventEncoder:
    """Encodes events for a response body, with the official Python SDK's methods."""

    def __init__(self, accept: str | None = None) -> None:
        """Take the request's Accept header. Every client must handle SSE anyway."""
        self.accept = accept

    def get_content_type(self) -> str:
        """Return the media type of what `encode` writes."""
        return "text/event-stream"

    def encode(self, event: BaseEvent) -> str:
        """Return an event as one frame of server-sent events."""
        return encode_sse(event).decode()
