"""How a stream carries its events: the media types, and server-sent events both ways."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

from ._codec import encode_event
from ._json import Json, too_large
from ._limits import DEFAULT_LIMITS, Limits
from .models import BaseEvent

SSE = "text/event-stream"
PROTOBUF = "application/vnd.ag-ui.event+proto"
SSE_FRAME = b"data: %b\n\n"


@dataclass(frozen=True, slots=True)
class Parsed:
    """A frame that its binding has turned into JSON data already."""

    data: Json


class Frames(Protocol):
    """Takes the bytes of a stream in any split, and yields its frames."""

    def feed(self, chunk: bytes) -> Iterable[object]: ...

    def finish(self) -> bytes:
        """Return a last frame that lacks only its end, if there is one."""
        ...


def media_type_of(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def encode_sse(
    event: BaseEvent | Mapping[str, Any], limits: Limits = DEFAULT_LIMITS
) -> bytes:
    """Return an event, or its wire form, as one frame of server-sent events."""
    return SSE_FRAME % encode_event(event, limits)


class EventEncoder:
    """Encodes events for a response body, with the official Python SDK's methods."""

    def __init__(self, accept: str | None = None) -> None:
        """Take the request's Accept header. Every client must handle SSE anyway."""
        self.accept = accept

    def get_content_type(self) -> str:
        """Return the media type of what `encode` writes."""
        return SSE

    def encode(self, event: BaseEvent) -> str:
        """Return an event as one frame of server-sent events."""
        return encode_sse(event).decode()


# Reading works on bytes, since text functions also break lines at U+2028 and U+0085,
# which producers send inside JSON strings.


_CR = ord("\r")
_PIECE_BYTES = 64 * 1024
_one_frame = re.compile(rb"data: (\{.*+)\n\n").fullmatch


class Framer:
    """Takes the bytes of a stream in any split, and yields each frame's data."""

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_data_bytes = max_frame_bytes
        self._max_frame_bytes = max_frame_bytes + len(b"data: ")
        self._unfinished = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterable[bytes]:
        if isinstance(chunk, str):
            raise TypeError("expected the stream as bytes, got text; open it in binary")
        # A live stream mostly comes a frame at a time.
        may_be_one = not self._unfinished and len(chunk) <= self._max_frame_bytes
        if may_be_one and (frame := _one_frame(chunk)) and _CR not in chunk:
            self._after_cr = False
            return (frame[1],)
        return chain.from_iterable(self._batches(chunk))

    def finish(self) -> bytes:
        """Return the data of a last frame that lacks its blank line, if any."""
        return self._data_of(bytes(self._unfinished))

    def _batches(self, chunk: bytes) -> Iterator[Iterable[bytes]]:
        limit = self._max_frame_bytes
        # Piece by piece, so that memory stays small if a whole stream comes at once.
        for start in range(0, len(chunk), _PIECE_BYTES):
            if finished := self._finished_frames(chunk[start : start + _PIECE_BYTES]):
                if len(finished) <= limit and (payloads := _plain_payloads(finished)):
                    yield payloads
                else:
                    yield filter(None, map(self._data_of, finished.split(b"\n\n")))
            # The line breaks at either end are not part of the frame.
            if len(self._unfinished) > limit + 2:
                raise too_large(self._max_data_bytes)

    def _finished_frames(self, piece: bytes) -> bytes:
        """Return the frames that a piece completes, without the last blank line."""
        piece = bytes(piece)
        after_cr, self._after_cr = self._after_cr, piece[-1] == _CR
        if after_cr:
            piece = piece.removeprefix(b"\n")
        if _CR in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        unfinished = self._unfinished
        if unfinished:
            searched = len(unfinished) - 1
            unfinished += piece
            if unfinished.find(b"\n\n", searched) < 0:
                return b""
            piece = bytes(unfinished)
        finished, _, unfinished[:] = piece.rpartition(b"\n\n")
        return finished

    def _data_of(self, frame: bytes) -> bytes:
        frame = frame.strip(b"\n")
        if len(frame) > self._max_frame_bytes:
            raise too_large(self._max_data_bytes)
        data = b"\n".join(
            line[5:].removeprefix(b" ")
            for line in frame.removeprefix(BOM_UTF8).split(b"\n")
            if line.startswith(b"data:") or line == b"data"
        )
        return b"" if data.isspace() else data


def _plain_payloads(frames: bytes) -> list[bytes] | None:
    """Cut up frames that are each one `data` line, as nearly every producer's are."""
    if not frames.startswith(b"data: "):
        return None
    payloads = frames[len(b"data: ") :].split(b"\n\ndata: ")
    none_is_blank = all(map(bytes.strip, payloads))
    return payloads if none_is_blank and b"\n" not in b"".join(payloads) else None
