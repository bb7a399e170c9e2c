"""The base of all shapes, and the shapes of single values."""

import re
from collections.abc import Callable
from math import inf
from types import NoneType
from typing import Any

from .._errors import show
from .._json import Json, fingerprint
from .findings import Finding, Findings, Place, Unknown

ALL_KINDS: frozenset[type] = frozenset({NoneType, bool, int, float, str, list, dict})
_LISTED_CHOICES = 8


class Shape:
    """What one part of a schema accepts."""

    kinds = ALL_KINDS
    """The Python types of the JSON values that can have this shape."""

    expected = "any JSON value"

    compiled: Callable[[Any], object] | None = None
    """The quick reader, if there is one. It gives up with one of `MISMATCHES`."""

    def target(self) -> "Shape":
        """Return the shape itself, unless it only refers to another."""
        return self

    def label(self, data: Json) -> str:
        """Return what messages call a document of this shape."""
        return "value"

    def unmet(self, data: Any) -> str | None:
        """Say what was expected of a value of the right kind, if it falls short."""
        return None

    def check(self, data: Json, place: Place, findings: Findings) -> bool:
        """Report data that falls short at its top level. Tell if its kind is right."""
        is_of_kind = type(data) in self.kinds
        if expected := self.unmet(data) if is_of_kind else self.expected:
            problem = f"expected {expected}"
            findings.fault(Finding("invalid-value", place, problem, (data,)))
        return is_of_kind

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        """Build the value, which means nothing once there is a fault. Raises Unknown."""
        self.check(data, place, findings)
        return data


class _Kinds(Shape):
    def __init__(self, expected: str, kinds: frozenset[type]) -> None:
        self.expected = expected
        self.kinds = kinds


class Pattern(Shape):
    kinds = frozenset({str})
    expected = "a string"

    def __init__(self, stated: str, in_python: str, engine: Any = re.compile) -> None:
        self.search = engine(in_python).search
        self._stated = stated

    def unmet(self, data: str) -> str | None:
        if self.search(data):
            return None
        return f"a string that matches {show(self._stated)}"


class Number(Shape):
    kinds = frozenset({int, float})
    expected = "a number"

    def __init__(self, minimum: float = -inf, maximum: float = inf) -> None:
        self.minimum = minimum
        self.maximum = maximum

    def unmet(self, data: float) -> str | None:
        if data < self.minimum:
            return f"at least {self.minimum}"
        return f"at most {self.maximum}" if data > self.maximum else None


class Integer(Number):
    """A number without a fraction. `1.0` is one, and is read as `1`."""

    expected = "an integer"

    def unmet(self, data: float) -> str | None:
        return self.expected if data % 1 else super().unmet(data)

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        self.check(data, place, findings)
        return int(data) if type(data) is float else data


class Constant(Shape):
    """One of a fixed set of values."""

    def __init__(self, *values: Json) -> None:
        self.values = values
        self._by_fingerprint = {fingerprint(value): value for value in values}
        shown = ", ".join(map(show, values[:_LISTED_CHOICES]))
        more = ", ..." if len(values) > _LISTED_CHOICES else ""
        self.expected = f"one of {shown}{more}" if len(values) > 1 else shown
        kinds = {str if isinstance(value, str) else type(value) for value in values}
        self.kinds = frozenset(kinds | Number.kinds if kinds & Number.kinds else kinds)

    def unmet(self, data: Json) -> str | None:
        return None if fingerprint(data) in self._by_fingerprint else self.expected

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if not self.check(data, place, findings) or isinstance(data, (dict, list)):
            return data
        return self._by_fingerprint.get(fingerprint(data))


class Choice(Constant):
    """An enum, to which a newer protocol version may add strings."""

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if type(data) is str and str in self.kinds and self.unmet(data):
            problem = f"expected {self.expected}"
            raise Unknown(Finding("unknown-value", place, problem, (data,)))
        return super().read(data, place, findings)


ANY = Shape()
NOT_NULL = _Kinds("any JSON value but null", ALL_KINDS - {NoneType})
NOTHING = _Kinds("no value here", frozenset())
NULL = _Kinds("null", frozenset({NoneType}))
ANY_OBJECT = _Kinds("an object", frozenset({dict}))
BOOLEAN = _Kinds("true or false", frozenset({bool}))
STRING = _Kinds("a string", frozenset({str}))
