"""What the backends' shortcuts have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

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
