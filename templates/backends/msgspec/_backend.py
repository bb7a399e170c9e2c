"""All that depends on the class library: msgspec."""

from collections.abc import Callable
from itertools import repeat
from typing import Any, TypeVar

import msgspec

_T = TypeVar("_T")


class Model(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel", gc=False):
    """Base of the generated classes.

    Instances are not tracked by the cycle collector, which makes decoding a tenth
    quicker. JSON has no cycles; do not put an object inside itself.
    """


def constant(value: _T, name: str | None = None) -> _T:
    """Declare a default that `omit_defaults` keeps, since the wire requires it."""
    return msgspec.field(default_factory=repeat(value).__next__, name=name)


def unguarded(instance: object) -> Any:
    """Return an object through which an instance's fields are set most quickly."""
    return instance


def builder(cls: Any) -> Callable[[dict[str, Any]], Any]:
    """Return a function that makes an instance from attributes known to be valid."""
    return lambda values: cls(**values)
