"""JSON as Python data."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NoReturn, Self, TypeAlias, cast

from .._errors import escape, show

Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
JsonObject: TypeAlias = dict[str, Json]

_TOO_MANY_DIGITS = 10**4300  # Python neither reads nor writes such an integer.


class NotJson(Exception):
    """A Python value has no JSON form."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""

    def inside(self, key: str | int) -> Self:
        self.path = child_path("", key) + self.path
        return self

    def __str__(self) -> str:
        return f"{escape(self.path)}: {self.problem}" if self.path else self.problem


def _refuse(value: object) -> NoReturn:
    raise NotJson(f"expected a JSON value, got {show(value)}")


def copy_json(
    value: object, max_depth: int, simplify: Callable[[object], object] = _refuse
) -> Json:
    """Copy JSON data deeply. `simplify` may turn other values into JSON ones.

    Raises RecursionError past `max_depth`, so that callers report both limits alike.
    """
    if type(value) is str or type(value) is bool or value is None:
        return value
    if type(value) is int:
        return value if abs(value) < _TOO_MANY_DIGITS else _refuse(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _refuse(value)
    if isinstance(value, str):
        return str.__str__(value)
    if not isinstance(value, (dict, list)):
        return copy_json(simplify(value), max_depth, simplify)
    if max_depth <= 0:
        raise RecursionError
    if isinstance(value, list):
        items: list[Json] = []
        try:
            for item in cast("list[object]", value):
                items.append(copy_json(item, max_depth - 1, simplify))
        except NotJson as error:
            raise error.inside(len(items)) from None
        return items
    members: JsonObject = {}
    for key, item in cast("dict[object, object]", value).items():
        name = key if type(key) is str else _text_key(key, simplify)
        if name in members:
            raise NotJson(f"expected keys that differ as text, got {show(name)} twice")
        try:
            members[name] = copy_json(item, max_depth - 1, simplify)
        except NotJson as error:
            raise error.inside(name) from None
    return members


def _text_key(key: object, simplify: Callable[[object], object]) -> str:
    if isinstance(key, str) or simplify is not _refuse:
        with suppress(RecursionError):  # It is an array or an object.
            return str(copy_json(key, 0, simplify))
    raise NotJson(f"expected a string as a key, got {show(key)}")


def child_path(path: str, key: str | int) -> str:
    """Extend a JSON Pointer by one step."""
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


def fingerprint(value: Json) -> Hashable:
    """Return a key that is equal for two values just when they are equal as JSON."""
    if isinstance(value, dict):
        return frozenset(zip(value, map(fingerprint, value.values()), strict=True))
    if isinstance(value, list):
        return tuple(map(fingerprint, value))
    return (bool, value) if isinstance(value, bool) else value
