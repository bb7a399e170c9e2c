"""Reads and writes the application's own types with pydantic."""

from collections.abc import Iterator
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

REFUSALS = TypeError, ValueError, PydanticUserError

Fault = tuple[list[str | int], str, bool]
"""The steps to a value, its problem, and whether that is only an unknown field."""


class Adapter:
    def __init__(self, kind: Any) -> None:
        self._adapter = TypeAdapter[Any](kind)
        self._adapter.rebuild()

    def load(self, text: bytes) -> Any:
        return self._adapter.validate_json(text)

    def dump(self, value: object) -> Any:
        return self._adapter.dump_python(
            value, mode="json", by_alias=True, warnings="error"
        )

    def schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()


def faults_of(error: Exception, data: Any) -> Iterator[Fault]:
    if not isinstance(error, ValidationError):
        raise error
    for fault in error.errors():
        steps, inner = list[str | int](), data
        for step in fault[
            "loc"
        ]:  # It also names the members of unions that were tried.
            if step in (
                range(len(inner))
                if type(inner) is list
                else inner if type(inner) is dict else ()
            ):
                steps, inner = [*steps, step], inner[step]
        if fault["type"] == "missing":
            steps.append(fault["loc"][-1])
        is_unknown = fault["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        yield steps, fault["msg"], is_unknown
