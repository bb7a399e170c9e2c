"""The media types besides SSE that this package writes and reads: none."""

from collections.abc import Callable

from ._framing import Frames
from ._limits import Limits

WRITERS: dict[str, Callable[[], Callable[..., bytes]]] = {}
FRAMERS: dict[str, Callable[[Limits], Frames]] = {}
