"""An event as an `Event` message, and a stream as such messages after their lengths."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, Literal, cast, overload

from .. import _schema as schema
from .._chunks import ChunkExpander
from .._codec import decode, first_pass, to_wire
from .._codec import encode_event as encode_json
from .._errors import (
    DecodeError,
    EncodeLimitError,
    Faults,
    TruncatedStreamError,
    WarningHandler,
    WarningLog,
)
from .._first_pass import write_event
from .._framing import Parsed
from .._json import Json, load_json, too_deep, too_large
from .._limits import DEFAULT_LIMITS, Limits
from .._second_pass import read
from ..models import BaseEvent, Event
from ._encoding import Malformed
from ._messages import EVENT

_HEADER_BYTES = 4
_DELTAS = {
    "TEXT_MESSAGE_CONTENT": "message_id",
    "REASONING_MESSAGE_CONTENT": "message_id",
    "TOOL_CALL_ARGS": "tool_call_id",
}
_ENDS = {
    "TEXT_MESSAGE_END": "TEXT_MESSAGE_CONTENT",
    "REASONING_MESSAGE_END": "REASONING_MESSAGE_CONTENT",
    "TOOL_CALL_END": "TOOL_CALL_ARGS",
}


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
    # By way of an object, which reads 1.0 as 1 where an integer belongs. That also drops
    # the unknown fields of a drop-in's object, for which the binding has no place.
    wire = load_json(encode_json(event, limits), limits)
    return to_wire(read(schema.Event, wire, "", lambda warning: None), limits=limits)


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


def encode_frame(
    event: BaseEvent | Mapping[str, Any], limits: Limits = DEFAULT_LIMITS
) -> bytes:
    """Return an event, or its wire form, as one frame of a stream."""
    data = encode_event(event, limits=limits)
    return len(data).to_bytes(_HEADER_BYTES) + data


class StreamEncoder:
    """Writes the frames of one stream, and keeps whole an emoji that two deltas share.

    UTF-8 cannot hold half a surrogate pair, so the first half waits for the next delta.
    """

    def __init__(self) -> None:
        self._chunks = ChunkExpander(Faults())
        self._waiting: dict[tuple[str, str], Any] = {}
        """For a message or a call, an event that has only the half."""

    def encode(
        self, event: BaseEvent | Mapping[str, Any], limits: Limits = DEFAULT_LIMITS
    ) -> bytes:
        """Return what to send for the stream's next event."""
        frame = encode_frame(event, limits)
        is_typed = isinstance(event, BaseEvent)
        sent = cast(Event, event) if is_typed else decode(Event, event, limits=limits)
        step: Any
        for step in self._chunks.expand(sent):
            kind = _ENDS.get(step.type, step.type)
            if kind not in _DELTAS:
                continue
            key = kind, getattr(step, _DELTAS[kind])
            if step.type == kind:
                if key in self._waiting or _ends_in_half(step.delta):
                    frame = encode_frame(self._mended(key, sent), limits)
            elif half := self._waiting.get(key):
                # Chunks may take up an item again after another event has closed it.
                last = step.type if half.type == kind else "RUN_FINISHED"
                if sent.type == last:
                    frame = encode_frame(self._waiting.pop(key), limits) + frame
        if sent.type == "RUN_STARTED":
            self._waiting.clear()
        return frame

    def _mended(self, key: tuple[str, str], event: Any) -> Any:
        event, earlier = copy(event), self._waiting.pop(key, None)
        event.delta = (earlier.delta if earlier else "") + (event.delta or "")
        if _ends_in_half(event.delta):
            later = self._waiting[key] = copy(event)
            later.metadata = later.raw_event = None
            setattr(later, _DELTAS[key[0]], key[1])
            event.delta, later.delta = event.delta[:-1], event.delta[-1]
        return event


def _ends_in_half(text: str) -> bool:
    return "\ud800" <= text[-1:] < "\udc00"


class Framer:
    """Takes the bytes of a stream in any split, and yields each event as JSON data."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Parsed]:
        unread = self._unread
        unread += chunk
        while len(unread) >= _HEADER_BYTES:
            size = int.from_bytes(unread[:_HEADER_BYTES])
            if size > self._limits.max_frame_bytes:
                raise too_large(self._limits.max_frame_bytes)
            if len(unread) < (end := _HEADER_BYTES + size):
                return
            data = bytes(unread[_HEADER_BYTES:end])
            del unread[:end]
            yield Parsed(as_wire(data, self._limits))

    def finish(self) -> bytes:
        if self._unread:
            raise TruncatedStreamError(
                "expected the rest of this event, but the stream ended"
            )
        return b""
