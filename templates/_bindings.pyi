from collections.abc import Callable

from ._limits import Limits
from ._wire.bindings import Binding, Frames

WRITERS: dict[str, Binding]
FRAMERS: dict[str, Callable[[Limits], Frames]]
