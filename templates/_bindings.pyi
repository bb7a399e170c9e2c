from collections.abc import Callable

from ._limits import Limits
from ._wire.bindings import Frames

WRITERS: dict[str, Callable[[], Callable[..., bytes]]]
FRAMERS: dict[str, Callable[[Limits], Frames]]
