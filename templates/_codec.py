"""Between JSON and objects: by the first pass if it can, and else by the second."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal, TypeVar, cast, overload

from . import _json
from . import _schema as schema
from . import _second_pass as second_pass
from . import _shapes as shapes
from ._backend import parse
from ._errors import EncodeLimitError, WarningHandler, WarningLog, name_type
from ._first_pass import read_event, write, write_event
from ._limits import DEFAULT_LIMITS, Limits
from ._second_pass import as_json, load, members_as_read, read, read_own
from ._shapes import Mismatch, class_shape, shape_of
from ._values import is_foreign
from .models import Event

_T = TypeVar("_T")
_SHORT = _json.short_length(DEFAULT_LIMITS)


@overload
def decode_event(
    data: object,
    *,
    strict: Literal[True] = True,
    on_warning: WarningHandler | None = None,
) -> Event: ...


@overload
def decode_event(
    data: object, *, strict: bool, on_warning: WarningHandler | None = None
) -> Event | None: ...


def decode_event(
    data: Any, *, strict: bool = True, on_warning: WarningHandler | None = None
) -> Any:
    """Decode one event from JSON bytes, JSON text or parsed data.

    An event object is read as its wire form would be, whichever package made it.

    Strict mode accepts exactly what the schema accepts. With `strict=False`, unknown
    material is removed with a warning, and an unknown event gives None.

    Raises:
        DecodeError: The input is not JSON, or not a valid event.
        LimitError: The input is too large, or nested too deeply.
    """
    try:
        if len(data) <= _SHORT or _json.suits_first_pass(data, DEFAULT_LIMITS):
            return read_event(data)
    except shapes.MISMATCHES:
        pass
    on_unknown = None if strict else on_warning or WarningLog()
    return second_pass.read(
        schema.Event, second_pass.load(data, DEFAULT_LIMITS), "", on_unknown
    )


@overload
def decode(
    shape: type[_T],
    data: object,
    *,
    strict: Literal[True] = True,
    on_warning: WarningHandler | None = None,
    limits: Limits = ...,
) -> _T: ...


@overload
def decode(
    shape: type[_T],
    data: object,
    *,
    strict: bool,
    on_warning: WarningHandler | None = None,
    limits: Limits = ...,
) -> _T | None: ...


@overload
def decode(
    shape: object,
    data: object,
    *,
    strict: bool = True,
    on_warning: WarningHandler | None = None,
    limits: Limits = ...,
) -> Any: ...


def decode(
    shape: object,
    data: object,
    *,
    strict: bool = True,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """Decode any class or alias of this package, as `decode_event` does an event.

    A `str` is always taken as JSON text.
    """
    on_unknown = None if strict else on_warning or WarningLog()
    return second_pass.read(
        shapes.shape_of(shape), second_pass.load(data, limits), "", on_unknown
    )


def to_wire(value: object, *, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Return an object, or a list or dict of them, as plain JSON data.

    Names are camelCase, an absent field stays absent, and a null that is data stays.

    Raises:
        EncodeError: The result would not be JSON, or not valid by the schema.
    """
    text = first_pass(write_any, value, limits)
    return parse(text) if text else _checked(value, limits)


def encode(value: object, *, limits: Limits = DEFAULT_LIMITS) -> bytes:
    """Return `to_wire(value)` as compact JSON in UTF-8."""
    data = first_pass(write_any, value, limits) or _json.dump_json(
        _checked(value, limits)
    )
    if len(data) > limits.max_frame_bytes:
        raise _json.too_large(limits.max_frame_bytes, EncodeLimitError)
    return data


def encode_event(event: object, limits: Limits) -> bytes:
    """Do what `encode` does, but only for an event or its wire form."""
    if text := first_pass(write_event, event, limits):
        return text
    if text := first_pass(_write_sdk_event, event, limits):
        return text
    wire = _checked(event, limits)
    reader = (
        second_pass.read_own if shapes.class_shape(type(event)) else second_pass.read
    )
    second_pass.check_encodable(schema.Event, wire, reader=reader)
    return encode(wire, limits=limits)


def first_pass(writer: Callable[[Any], bytes], value: object, limits: Limits) -> bytes:
    """Return what a writer makes of a value, or nothing if it gives up."""
    try:
        text = writer(value)
    except shapes.MISMATCHES:
        return b""
    size, depth = len(text), limits.max_depth
    if size > limits.max_frame_bytes or (
        size > 2 * depth and _json.nests_deeper(text, depth)
    ):
        return b""
    return text


def _write_sdk_event(event: object) -> bytes:
    return write_event(read_sdk_event(event))


def write_any(value: Any) -> bytes:
    if value.__class__ is list:
        return b"[%b]" % b",".join(map(write, value))
    return write(value)


def _checked(value: object, limits: Limits) -> _json.Json:
    """The second pass: it takes subclasses, dicts and the application's own values."""
    data = second_pass.as_json(value, limits.max_depth)
    _check(value, data)
    return data


def _check(value: Any, data: Any) -> None:
    if shape := shapes.class_shape(value.__class__):
        second_pass.check_encodable(shape, data, reader=second_pass.read_own)
    elif data.__class__ is dict and isinstance(value, Mapping):
        members = cast("Mapping[object, object]", value)
        _check(list(members.values()), list(data.values()))
    elif isinstance(value, (list, tuple)):
        for item, copy in zip(cast("list[object]", value), data, strict=True):
            _check(item, copy)


# The first pass for an event of the official SDK, which frameworks yield.


def read_sdk_event(event: Any) -> Event:
    """Return the same event as one of ours, or give up with `MISMATCHES`.

    Its open content is left for the encoder to check, as with a constructor.
    """
    keys = _wire_keys(event.__class__)
    if keys is None:
        raise Mismatch
    wire = _flat_wire_form(event, keys) or event.model_dump(mode="json", by_alias=True)
    own: Event = cast(Any, schema.Event).compiled(wire)
    return own


@lru_cache(1024)
def _wire_keys(cls: Any) -> dict[str, str] | None:
    """Return each attribute's key, for a class of the SDK itself and no other."""
    is_official = getattr(sys.modules.get("ag_ui.core"), cls.__name__, None) is cls
    # A drop-in has that name too, but this pass is not exact for its classes.
    if not is_official or hasattr(cls, "_fork_fields"):
        return None
    return {name: field.alias or name for name, field in cls.model_fields.items()}


def _flat_wire_form(event: Any, keys: dict[str, str]) -> dict[str, object] | None:
    """Most events hold only text and integers, and need no serialiser."""
    if event.model_extra:
        return None
    wire: dict[str, object] = {}
    held: dict[str, object] = event.__dict__
    for name, value in held.items():
        if value is None:
            continue
        if isinstance(value, str):
            wire[keys[name]] = str.__str__(value)  # The type is an enum.
        elif type(value) is int:
            wire[keys[name]] = value
        else:
            return None
    return wire


# Makes an event one of this package's, for code that follows a stream.


_LISTS_OF_OBJECTS = {
    "STATE_DELTA": "delta",
    "ACTIVITY_DELTA": "patch",
    "MESSAGES_SNAPSHOT": "messages",
}
_LISTS_BY_CLASS = {
    shape.cls: _LISTS_OF_OBJECTS.get(kind, "")
    for kind, shape in schema.Event.objects().items()
}
_warn = WarningLog()


def as_own_event(event: Any) -> Any:
    """Return an event, or a copy that is made of this package's objects alone."""
    attribute = _LISTS_BY_CLASS.get(event.__class__)
    if attribute is None:
        if not class_shape(event.__class__) and is_foreign(event):
            # It may carry fields of its own.
            data = load(event, DEFAULT_LIMITS)
            return read(schema.Event, data, "", _warn) or read(schema.Event, data)
        attribute = _LISTS_OF_OBJECTS.get(event.type)
    if attribute and dict in map(type, getattr(event, attribute)):
        data = as_json(event, convert=members_as_read)
        event = read_own(shape_of(event.__class__), data, name_type(event))
    return event
