"""A stream of events: each message comes after its length, as four big-endian bytes."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._errors import TruncatedStreamError
from .._json import too_large
from .._limits import DEFAULT_LIMITS, Limits
from .._wire.bindings import PROTOBUF, Binding, Parsed
from ..models import BaseEvent
from ._events import as_wire, encode_event

_HEADER_BYTES = 4


def encode_frame(
    event: BaseEvent | Mapping[str, Any], limits: Limits = DEFAULT_LIMITS
) -> bytes:
    """Return an event, or its wire form, as one frame of a stream."""
    data = encode_event(event, limits=limits)
    return len(data).to_bytes(_HEADER_BYTES) + data


class _Framer:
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


BINDING = Binding(PROTOBUF, encode_frame, _Framer)
