"""Reads and writes the application's own types with pydantic."""

from collections import defaultdict
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from .._json import Json
from ._describe_pydantic import describe
from ._two_way_schema import Description

LIBRARY = "pydantic"
REFUSALS = TypeError, ValueError, PydanticUserError
_UNKNOWN = "extra_forbidden", "unexpected_keyword_argument"

Fault = tuple[list[str | int], str, bool]
"""The steps to a value, its problem, and whether that is only an unknown field."""


class Adapter:
    def __init__(self, kind: Any) -> None:
        self._adapter = TypeAdapter[Any](kind)
        self._adapter.rebuild()

    def load(self, text: bytes) -> Any:
        return self._adapter.validate_json(text)

    def dump(self, value: object, only: set[str] | None = None) -> Any:
        return self._adapter.dump_python(
            value, mode="json", by_alias=True, include=only, warnings="error"
        )

    def describe(self) -> Description:
        return describe(self._adapter)


def faults_of(error: Exception, data: Any) -> list[Fault]:
    if not isinstance(error, ValidationError):
        raise error
    return _faults(error.errors(), 0, data, [])


def _faults(
    errors: list[ErrorDetails],
    depth: int,
    data: Any,
    steps: list[str | int],
    is_member: bool = False,
) -> list[Fault]:
    """An error's location also names members of unions. The nearest miss counts."""
    faults, members = list[Fault](), list[list[Fault]]()
    below = defaultdict[str | int, list[ErrorDetails]](list)
    for error in errors:
        rest, kind = error["loc"][depth:], error["type"]
        if not rest or (len(rest) == 1 and kind in ("missing", *_UNKNOWN)):
            faults.append(([*steps, *rest], error["msg"], kind in _UNKNOWN))
        else:
            below[rest[0]].append(error)
    for step, inner in below.items():
        goes_on = not is_member and all(len(e["loc"]) > depth + 1 for e in inner)
        if _leads_into(data, step, may_be_tag=goes_on):
            faults += _faults(inner, depth + 1, data[step], [*steps, step])
        else:
            members.append(_faults(inner, depth + 1, data, steps, is_member=True))
    members.sort(key=lambda found: (sum(not fault[2] for fault in found), len(found)))
    return faults + members[0] if members else faults


def _leads_into(data: Json, step: str | int, may_be_tag: bool) -> bool:
    if isinstance(data, dict):
        # In {"type": "text", "text": 1}, the first "text" of a location is the tag.
        return step in data and not (may_be_tag and step in data.values())
    return isinstance(data, list) and step in range(len(data))
