"""From JSON to objects."""

from typing import Any, Literal, TypeVar, overload

from .. import _schema as schema
from .._errors import WarningHandler, WarningLog
from .._fast import read_event
from .._json.text import short_length, suits_first_pass
from .._limits import DEFAULT_LIMITS, Limits
from .._shapes import MISMATCHES, read, shape_of
from .._shapes.instances import load
from ..models import Event

_T = TypeVar("_T")
_SHORT = short_length(DEFAULT_LIMITS)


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
        if len(data) <= _SHORT or suits_first_pass(data, DEFAULT_LIMITS):
            return read_event(data)
    except MISMATCHES:
        pass
    on_unknown = None if strict else on_warning or WarningLog()
    return read(schema.Event, load(data, DEFAULT_LIMITS), "", on_unknown)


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
    return read(shape_of(shape), load(data, limits), "", on_unknown)
