"""The base of all shapes, and the shapes of single values."""

import re
from collections.abc import Callable, Sized
from dataclasses import dataclass
from fractions import Fraction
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


@dataclass(frozen=True)
class Size:
    """Bounds on the length of a string, an array or an object."""

    unit: str
    least: int = 0
    most: int | None = None

    def __bool__(self) -> bool:
        return self.least > 0 or self.most is not None

    def unmet(self, data: Sized) -> str | None:
        if len(data) < self.least:
            return f"at least {self._count(self.least)}"
        if self.most is not None and len(data) > self.most:
            return f"at most {self._count(self.most)}"
        return None

    def _count(self, number: int) -> str:
        return f"{number} {self.unit}{'' if number == 1 else 's'}"


class String(Shape):
    kinds = frozenset({str})
    expected = "a string"

    def __init__(
        self,
        *,
        min_length: int = 0,
        max_length: int | None = None,
        patterns: dict[str, str] | None = None,
    ) -> None:
        """`patterns` maps each of the schema's patterns to its Python spelling."""
        self.size = Size("character", min_length, max_length)
        self.patterns = {k: re.compile(v) for k, v in (patterns or {}).items()}

    def unmet(self, data: str) -> str | None:
        if unmet := self.size.unmet(data):
            return unmet
        for source, pattern in self.patterns.items():
            if not pattern.search(data):
                return f"a string that matches {show(source)}"
        return None


@dataclass(kw_only=True, eq=False)
class Number(Shape):
    kinds = frozenset({int, float})
    expected = "a number"

    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None
    multiples: tuple[float, ...] = ()

    def unmet(self, data: float) -> str | None:
        if self.minimum is not None and data < self.minimum:
            return f"at least {self.minimum}"
        if self.maximum is not None and data > self.maximum:
            return f"at most {self.maximum}"
        if self.exclusive_minimum is not None and data <= self.exclusive_minimum:
            return f"more than {self.exclusive_minimum}"
        if self.exclusive_maximum is not None and data >= self.exclusive_maximum:
            return f"less than {self.exclusive_maximum}"
        for step in self.multiples:
            # By way of text, so that 0.3 is a multiple of 0.1.
            if Fraction(str(data)) % Fraction(str(step)):
                return f"a multiple of {step}"
        return None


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
BOOLEAN = _Kinds("true or false", frozenset({bool}))
STRING = _Kinds("a string", frozenset({str}))
