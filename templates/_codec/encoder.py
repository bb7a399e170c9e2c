"""From objects to JSON."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from .._errors import DecodeError, EncodeLimitError
from .._json import Json, dump_json, too_large
from .._limits import DEFAULT_LIMITS, Limits
from .._shapes import MISMATCHES, Tagged, as_json, check_encodable, class_shape, read
from . import schema
from .writers import WRITERS
from .writing import WRITTEN_DEPTH, array


def to_wire(value: object, *, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Return an object, or a list or dict of them, as plain JSON data.

    Names are camelCase, an absent field stays absent, and a null that is data stays.

    Raises:
        EncodeError: The result would not be JSON, or not valid by the schema.
    """
    text = _written(value, limits)
    return json.loads(text) if text else _checked(value, limits)


def encode(value: object, *, limits: Limits = DEFAULT_LIMITS) -> bytes:
    """Return `to_wire(value)` as compact JSON in UTF-8."""
    text = _written(value, limits)
    data = text.encode("utf-8", "backslashreplace") or dump_json(
        _checked(value, limits)
    )
    if len(data) > limits.max_frame_bytes:
        raise too_large(limits.max_frame_bytes, EncodeLimitError)
    return data


def encode_event(event: object, limits: Limits) -> bytes:
    """Do what `encode` does, by the second pass, for an event or its wire form."""
    wire = _checked(event, limits)
    check_encodable(schema.Event, wire)
    return encode(wire, limits=limits)


def _written(value: Any, limits: Limits) -> str:
    """Return what the writers make of a value, or nothing if they give up."""
    try:
        text = array(value, _write) if value.__class__ is list else _write(value)
    except MISMATCHES:
        return ""
    return text if limits.max_depth >= WRITTEN_DEPTH else ""


def _write(value: object) -> str:
    return WRITERS[type(value)](value)


def _checked(value: object, limits: Limits) -> Json:
    """The second pass: it takes subclasses, dicts and the application's own values."""
    data = as_json(value, limits.max_depth)
    _check(value, data)
    return data


def _check(value: Any, data: Any) -> None:
    if shape := class_shape(value.__class__):
        check_encodable(shape, data)
    elif data.__class__ is dict and isinstance(value, Mapping):
        members = cast("Mapping[object, object]", value)
        _check(list(members.values()), list(data.values()))
    elif isinstance(value, (list, tuple)):
        for item, copy in zip(cast("list[object]", value), data, strict=True):
            _check(item, copy)


def tool_content(output: Any) -> Any:
    """Return a tool's output as a message can hold it: parts in any form, else text."""
    if isinstance(output, str):
        return output
    part = cast(object, schema.ContentPart)  # Another schema may not tag them.
    if isinstance(part, Tagged) and isinstance(output, (list, tuple)) and output:
        output = to_wire(cast(object, output))
        with suppress(DecodeError):
            return [read(part, item) for item in output]
    return encode(cast(object, output)).decode()
