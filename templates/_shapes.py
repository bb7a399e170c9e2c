"""The parts that a schema is compiled into, and the shapes of single values.

A shape does two things with JSON data. `read` is the quick and exact one: it builds
the Python value, or raises `Mismatch` without saying why. `review` runs only after
that: it lists every fault, and returns the data without its unknown material.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from types import NoneType
from typing import Any

from ._errors import show
from ._json import fingerprint

ALL_KINDS: frozenset[type] = frozenset({NoneType, bool, int, float, str, list, dict})
_LISTED_CHOICES = 8

UNKNOWN: Any = object()
"""What `review` returns for a value that may come from a newer protocol version."""


class Mismatch(Exception):
    """The data does not have the shape."""


@dataclass(slots=True)
class Finding:
    """One way in which data departs from its shape."""

    code: str
    path: str
    problem: str
    removed: str | None = None
    """The path of what a receiver removes to get past it. None if it is fatal."""


class Shape:
    """What one part of a schema accepts."""

    kinds = ALL_KINDS
    """The Python types of the JSON values that can have this shape."""

    plain: type | None = None
    """A type whose every value passes unchanged, which saves containers a call."""

    expected = "any JSON value"

    def unmet(self, data: Any) -> str | None:
        """Say what was expected of a value of the right kind, if it falls short."""
        return None

    def read(self, data: Any) -> Any:
        if type(data) not in self.kinds or self.unmet(data):
            raise Mismatch
        return data

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        expected = self.unmet(data) if type(data) in self.kinds else self.expected
        if expected:
            problem = f"expected {expected}, got {show(data)}"
            findings.append(Finding("invalid-value", path, problem))
        return data


class _Kinds(Shape):
    def __init__(self, expected: str, kinds: frozenset[type]) -> None:
        self.expected = expected
        self.kinds = kinds

    def read(self, data: Any) -> Any:
        if type(data) not in self.kinds:
            raise Mismatch
        return data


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
        self.patterns = [
            (source, re.compile(python)) for source, python in (patterns or {}).items()
        ]
        if not (self.size.bounded or patterns):
            self.plain = str

    def unmet(self, data: Any) -> str | None:
        if self.size.bounded and (unmet := self.size.unmet(data)):
            return unmet
        for source, pattern in self.patterns:
            if not pattern.search(data):
                return f"a string that matches {show(source)}"
        return None


@dataclass(kw_only=True)
class Number(Shape):
    kinds = frozenset({int, float})
    expected = "a number"

    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None
    multiples: tuple[float, ...] = ()

    def unmet(self, data: Any) -> str | None:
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

    def unmet(self, data: Any) -> str | None:
        return self.expected if data % 1 else super().unmet(data)

    def read(self, data: Any) -> Any:
        if type(data) not in self.kinds or self.unmet(data):
            raise Mismatch
        return int(data)


class Constant(Shape):
    """One of a fixed set of values."""

    def __init__(self, *values: Any) -> None:
        self.values = values
        self._by_fingerprint = {fingerprint(value): value for value in values}
        shown = ", ".join(map(show, values[:_LISTED_CHOICES]))
        more = ", ..." if len(values) > _LISTED_CHOICES else ""
        self.expected = f"one of {shown}{more}" if len(values) > 1 else shown
        kinds = {str if isinstance(value, str) else type(value) for value in values}
        self.kinds = frozenset(kinds | Number.kinds if kinds & Number.kinds else kinds)

    def unmet(self, data: Any) -> str | None:
        return None if fingerprint(data) in self._by_fingerprint else self.expected

    def read(self, data: Any) -> Any:
        try:
            value = self._by_fingerprint[
                data if type(data) is str else fingerprint(data)
            ]
        except KeyError:
            raise Mismatch from None
        return data if isinstance(value, (dict, list)) else value


class Choice(Constant):
    """An enum, to which a newer protocol version may add strings."""

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        if type(data) is str and str in self.kinds and self.unmet(data):
            problem = f"expected {self.expected}, got {show(data)}"
            findings.append(Finding("unknown-value", path, problem, path))
            return UNKNOWN
        return super().review(data, path, findings)


class Later(Shape):
    """A shape that is defined further down, as in a recursive schema."""

    def __init__(self, target: Callable[[], Shape]) -> None:
        self.target = target

    def read(self, data: Any) -> Any:
        return self.target().read(data)

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        return self.target().review(data, path, findings)


class Size:
    """Bounds on the length of a string, an array or an object."""

    def __init__(self, unit: str, least: int, most: int | None) -> None:
        self._unit = unit
        self._least = least
        self._most = most
        self.bounded = least > 0 or most is not None

    def unmet(self, data: Any) -> str | None:
        if len(data) < self._least:
            return f"at least {self._count(self._least)}"
        if self._most is not None and len(data) > self._most:
            return f"at most {self._count(self._most)}"
        return None

    def _count(self, number: int) -> str:
        return f"{number} {self._unit}{'' if number == 1 else 's'}"


ANY = _Kinds("any JSON value", ALL_KINDS)
NOT_NULL = _Kinds("any JSON value but null", ALL_KINDS - {NoneType})
NOTHING = _Kinds("no value here", frozenset())
NULL = _Kinds("null", frozenset({NoneType}))
BOOLEAN = _Kinds("true or false", frozenset({bool}))
STRING = String()
