"""The media types besides SSE that this package writes and reads: protobuf."""

from collections.abc import Callable

from ._framing import PROTOBUF, Frames
from ._limits import Limits
from .protobuf._events import Framer, StreamEncoder

WRITERS: dict[str, Callable[[], Callable[..., bytes]]] = {
    PROTOBUF: lambda: StreamEncoder().encode
}
FRAMERS: dict[str, Callable[[Limits], Frames]] = {PROTOBUF: Framer}
