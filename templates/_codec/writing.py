"""What the writers are made of. Each part returns valid JSON text, or gives up."""

import re
from collections.abc import Callable
from json.encoder import encode_basestring
from typing import Any

from .._backend import dump
from .._shapes import Mismatch

OPEN_DEPTH = 64
WRITTEN_DEPTH = OPEN_DEPTH + 32
"""The deepest that a writer goes: open content, inside the classes around it."""

string: Callable[[str], str] = encode_basestring


def matching(value: str, pattern: re.Pattern[str]) -> str:
    if not pattern.search(value):
        raise Mismatch
    return string(value)


def choice(value: str, *values: str) -> str:
    if value not in values:
        raise Mismatch
    return string(value)


def integer(value: int, least: int, most: int) -> str:
    if type(value) is not int or not least <= value <= most:
        raise Mismatch
    return str(value)


def boolean(value: bool) -> str:
    if type(value) is not bool:
        raise Mismatch
    return "true" if value else "false"


def anything(value: object) -> str:
    if type(value) is str:
        return string(value)
    # Serialisers would write NaN as null, and each has its own way with other types.
    check_plain((value,), OPEN_DEPTH)
    return dump(value)


def not_null(value: object) -> str:
    return give_up(value) if value is None else anything(value)


def open_object(value: object) -> str:
    return anything(value) if value.__class__ is dict else give_up(value)


def array(value: object, write: Callable[[Any], str], least: int = 0) -> str:
    items: Any = value
    if type(value) is not list or len(items) < least:
        raise Mismatch
    return f"[{','.join(map(write, items))}]"


def text_or_array(value: object, write: Callable[[Any], str]) -> str:
    return string(value) if type(value) is str else array(value, write)


def give_up(value: object) -> str:
    raise Mismatch


_type_of: Callable[[object], object] = type


def check_plain(values: Any, depth: int) -> None:
    """Give up unless the values are JSON data just as they are."""
    if depth == 0:
        raise Mismatch
    for value in values:
        kind = _type_of(value)
        if kind is str:
            continue
        if kind is dict:
            if value:
                "".join(value)  # It refuses a key that is not a string.
                check_plain(value.values(), depth - 1)
        elif kind is list:
            if value:
                check_plain(value, depth - 1)
        elif kind is int or kind is float:
            if value * 0.0:  # NaN or infinity. A huge integer overflows.
                raise Mismatch
        elif kind is not bool and value is not None:
            raise Mismatch
