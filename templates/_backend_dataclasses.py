"""All that depends on the class library, which is here the standard library."""

import json
import math
from collections.abc import Callable
from dataclasses import fields
from enum import Enum
from json.scanner import make_scanner
from typing import Any, Final, Literal


class Absent(Enum):
    """The type of `ABSENT`."""

    ABSENT = "ABSENT"

    def __bool__(self) -> Literal[False]:
        return False

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = Absent.ABSENT
"""What a field holds when it is left out, if None there means null."""


# What the codec needs of the library.


REFUSALS: tuple[type[Exception], ...] = (
    TypeError,
    ValueError,
    RecursionError,
    StopIteration,
)
"""What the library's parser and writer raise. Some of what they refuse is valid JSON."""

assign = setattr
"""Replaces the value of an attribute, with no checks."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_PARSER: Any = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
_scan = make_scanner(_PARSER)
_WRITER = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":")
)


def parse(text: Any) -> Any:
    """Parse JSON. `json.loads` would take twice as long over a small event."""
    text = text if type(text) is str else text.decode()
    value, end = _scan(text, 0)
    if end < len(text) and text[end:].strip(" \t\n\r"):
        raise ValueError(end)
    return value


def dump(data: object) -> bytes:
    """Write data that is known to be JSON."""
    return _WRITER.encode(data).encode()


def builder(cls: type) -> Callable[..., object]:
    """Return a function that makes an instance from attributes known to be valid."""
    return cls


def further_fields(instance: Any, cls: Any) -> list[str]:
    """Return the fields that an object has beyond those of `cls`."""
    if instance.__class__ is cls:
        return []
    declared = {field.name for field in fields(cls)}
    return [field.name for field in fields(instance) if field.name not in declared]


def further_fields_test(cls: Any) -> str:
    """Return an expression that is true if `instance`, of this very class, may have any."""
    return "instance.extra_members" if hasattr(cls, "extra_members") else ""
