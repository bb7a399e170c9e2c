"""What the backends' shortcuts have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _schema
from ._shapes import Mismatch

Decode = TypeVar("Decode", bound=Callable[..., Any])

MISSES = (
    Mismatch,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""However a shortcut fails, the exact decoder has the last word."""

_FLAT = frozenset({str, int, bool})


def read_flat(parsed: Any) -> Any:
    """Read an event with no nesting and no floats, on which all parsers agree."""
    if not _FLAT.issuperset(map(type, parsed.values())):
        raise Mismatch
    return _schema.Event.read(parsed)
