"""What the classes are made of, with msgspec."""

from itertools import repeat
from typing import Final, TypeAlias, TypeVar

import msgspec

_T = TypeVar("_T")

Absent: TypeAlias = msgspec.UnsetType
ABSENT: Final = msgspec.UNSET
"""What a field holds when it is left out, if None there means null."""


class Model(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel", gc=False):
    """Base of the generated classes.

    Instances are not tracked by the cycle collector, which makes decoding a tenth
    quicker. JSON has no cycles; do not put an object inside itself.
    """


def constant(value: _T, name: str | None = None) -> _T:
    """Declare a default that `omit_defaults` keeps, since the wire requires it."""
    return msgspec.field(default_factory=repeat(value).__next__, name=name)
