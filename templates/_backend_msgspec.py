"""All that depends on the class library, which is here msgspec."""

from collections.abc import Callable
from itertools import repeat
from typing import Any, Final, TypeAlias, TypeVar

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


# What the codec needs of the library.


REFUSALS: tuple[type[Exception], ...] = (
    msgspec.MsgspecError,
    TypeError,
    ValueError,
    RecursionError,
)
"""What the library's parser and writer raise. Some of what they refuse is valid JSON."""

assign = setattr
"""Replaces the value of an attribute, with no checks."""

parse: Callable[[Any], Any] = msgspec.json.decode
dump: Callable[[Any], bytes] = msgspec.json.encode


def builder(cls: type) -> Callable[..., object]:
    """Return a function that makes an instance from attributes known to be valid."""
    return cls


def further_fields(instance: Any, cls: Any) -> list[str]:
    """Return the fields that an object has beyond those of `cls`."""
    if instance.__class__ is cls:
        return []
    declared = cls.__struct_fields__
    return [name for name in instance.__struct_fields__ if name not in declared]
