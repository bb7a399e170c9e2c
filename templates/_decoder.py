"""From JSON to objects."""

from typing import Any, Literal, TypeVar, overload

from . import _schema
from ._containers import Object
from ._errors import WarningHandler, WarningLog
from ._json import load_json
from ._limits import DEFAULT_LIMITS, Limits
from ._registry import read, shape_of
from ._shapes import Shape
from ._shortcuts import with_shortcut
from .models import Event, EventType

_T = TypeVar("_T")
_EVENT_TYPES = frozenset(EventType)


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


@with_shortcut
def decode_event(
    data: object, *, strict: bool = True, on_warning: WarningHandler | None = None
) -> Event | None:
    """Decode one event from JSON bytes, JSON text or parsed data.

    Strict mode accepts exactly what the schema accepts. With `strict=False`, unknown
    material is removed with a warning, and an unknown event gives None.

    Raises:
        DecodeError: The input is not JSON, or not a valid event.
        LimitError: The input is nested too deeply.
    """
    on_unknown = None if strict else on_warning or WarningLog()
    return read_event(load_json(data, DEFAULT_LIMITS), on_unknown)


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
    compiled = shape_of(shape)
    parsed = load_json(data, limits)
    on_unknown = None if strict else on_warning or WarningLog()
    if compiled is _schema.Event:
        return read_event(parsed, on_unknown)
    return read(compiled, parsed, label_of(compiled), on_unknown)


def read_event(data: Any, on_unknown: WarningHandler | None) -> Event | None:
    """Build an event from JSON data. Messages about it start with its type."""
    kind = data.get("type") if type(data) is dict else None
    label = kind if type(kind) is str and kind in _EVENT_TYPES else "Event"
    event: Event | None = read(_schema.Event, data, label, on_unknown)
    return event


def label_of(shape: Shape) -> str:
    return shape.cls.__name__.lstrip("_") if isinstance(shape, Object) else "value"
