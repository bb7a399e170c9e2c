"""Reads and writes the application's own types with msgspec."""

import re
from typing import Any

import msgspec

from ._describe_msgspec import describe
from ._two_way_schema import Description

LIBRARY = "msgspec"
REFUSALS = TypeError, ValueError, msgspec.MsgspecError

Fault = tuple[list[str | int], str, bool]
"""The steps to a value, its problem, and whether that is only an unknown field."""


class Adapter:
    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self.load = msgspec.json.Decoder(kind).decode
        self.describe()  # The decoder takes any class, and then refuses every value of it.

    def dump(self, value: object, only: set[str] | None = None) -> Any:
        data = msgspec.to_builtins(value, str_keys=True)
        return data if only is None else {k: data[k] for k in data if k in only}

    def describe(self) -> Description:
        return describe(self._kind)


def faults_of(error: Exception, data: Any) -> list[Fault]:
    problem, _, place = str(error).partition(" - at `$")
    # msgspec does not say which member of a map is at fault, so the path ends at the map.
    known, in_map, _ = place.removesuffix("`").partition("[...]")
    found = re.findall(r"\.([^.[]+)|\[(\d+)\]", known)
    steps: list[str | int] = [key or int(index) for key, index in found]
    field = re.fullmatch(
        r"Object (missing required|contains unknown) field `(.*)`", problem
    )
    if field and not in_map:
        return [([*steps, field[2]], problem, field[1] == "contains unknown")]
    return [(steps, problem, False)]
