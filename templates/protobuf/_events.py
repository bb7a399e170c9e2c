"""One event as one `Event` message."""

from collections.abc import Mapping
from typing import Any, Literal, overload

from .. import _schema as schema
from .._codec import decode, first_pass, to_wire
from .._codec import encode_event as encode_json
from .._errors import DecodeError, EncodeLimitError, WarningHandler, WarningLog
from .._fast import write_event
from .._json import Json, too_deep, too_large
from .._limits import DEFAULT_LIMITS, Limits
from .._shapes import read
from ..models import BaseEvent, Event
from ._encoding import Malformed
from ._messages import EVENT


def encode_event(
    event: BaseEvent | Mapping[str, Any], *, limits: Limits = DEFAULT_LIMITS
) -> bytes:
    """Return an event, or its wire form, as one `Event` message, with no length.

    Raises:
        EncodeError: It is no valid event, or holds an integer that a double cannot.
    """
    data = EVENT.write(_checked(event, limits))
    if len(data) > limits.max_frame_bytes:
        raise too_large(limits.max_frame_bytes, EncodeLimitError)
    return data


def _checked(event: object, limits: Limits) -> object:
    """Return an event that is known to hold only JSON, or else its wire form."""
    if first_pass(write_event, event, limits):
        return event
    # By way of an object, which reads 1.0 as 1 where an integer belongs.
    return to_wire(
        decode(Event, encode_json(event, limits), limits=limits), limits=limits
    )


@overload
def decode_event(
    data: bytes,
    *,
    strict: Literal[True] = True,
    on_warning: WarningHandler | None = None,
    limits: Limits = ...,
) -> Event: ...


@overload
def decode_event(
    data: bytes,
    *,
    strict: bool,
    on_warning: WarningHandler | None = None,
    limits: Limits = ...,
) -> Event | None: ...


def decode_event(
    data: bytes,
    *,
    strict: bool = True,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """Decode one `Event` message, as the package's `decode_event` does JSON."""
    on_unknown = None if strict else on_warning or WarningLog()
    return read(schema.Event, as_wire(data, limits), "", on_unknown)


def as_wire(data: bytes, limits: Limits) -> Json:
    """Return the JSON that a message stands for, unchecked against the schema."""
    if len(data) > limits.max_frame_bytes:
        raise too_large(limits.max_frame_bytes)
    try:
        return EVENT.read(bytes(data), limits.max_depth)
    except Malformed as error:
        message = f"expected an event in protobuf: {error}"
        raise DecodeError(message, code="invalid-protobuf") from None
    except RecursionError:
        raise too_deep(limits.max_depth) from None
