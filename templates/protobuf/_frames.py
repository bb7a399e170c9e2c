"""A stream of events: each message comes after its length, as four big-endian bytes."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from .._codec import decode
from .._errors import TruncatedStreamError
from .._json import too_large
from .._limits import DEFAULT_LIMITS, Limits
from .._order.chunks import ChunkExpander
from .._order.faults import Faults
from .._wire.bindings import PROTOBUF, Binding, Parsed
from ..models import BaseEvent, Event
from ._events import as_wire, encode_event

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
        sent: Any = event
        if not isinstance(sent, BaseEvent):
            sent = decode(Event, event, limits=limits)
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


BINDING = Binding(PROTOBUF, lambda: StreamEncoder().encode)
