"""Checks the keys of a table, and the values that are chosen from a list."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._features import PART_NAMES
from .._problems import CodegenError, Problem, quote, suggest

_TOML_TYPES: dict[type, str] = {
    str: "a string",
    list: "an array",
    dict: "a table",
    bool: "true or false",
}


def check_keys(table: dict[str, Any], types: Mapping[str, Any], place: str) -> None:
    problems = []
    for key, value in table.items():
        if key not in types:
            remedy = suggest(key, types, f"the keys are {', '.join(types)}")
            problems.append(Problem(place, f"unknown key {quote(key)}", remedy))
        elif isinstance(value, str) and (not value or "\0" in value):
            problems.append(
                Problem(f"{place}.{key}", "it is empty, or has a NUL", "correct it")
            )
        elif not isinstance(value, types[key]):
            remedy = (
                "put a name that has dots in quotes"
                if isinstance(value, dict)
                else "correct it"
            )
            problems.append(
                Problem(
                    f"{place}.{key}",
                    f"expected {_TOML_TYPES.get(types[key], 'a table')}",
                    remedy,
                )
            )
    if problems:
        raise CodegenError(*problems)


def check_strings(given: dict[str, Any] | list[Any], place: str) -> None:
    """Check that a table or an array holds only strings."""
    table = (
        given if isinstance(given, dict) else {str(n): v for n, v in enumerate(given)}
    )
    check_keys(table, dict.fromkeys(table, str), place)


def only_problems(place: str, given: Sequence[Any]) -> list[Problem]:
    if not given:
        return [Problem(place, "it is empty", "name a part, or leave it out for all")]
    return choice_problems(place, given, PART_NAMES)


def choice_problems(
    place: str, given: Sequence[Any], known: Sequence[str]
) -> list[Problem]:
    otherwise = f"choose from {', '.join(known)}"
    return [
        Problem(
            place,
            f"unknown value {quote(str(value))}",
            suggest(str(value), known, otherwise),
        )
        for value in given
        if value not in known
    ]
