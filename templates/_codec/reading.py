"""What the readers are made of. Each part returns the exact value, or gives up."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from .._json import Json, JsonObject
from .._shapes import Mismatch

_T = TypeVar("_T")

new = object.__new__
"""Makes a blank instance. Filling it takes half the time of a call by keyword."""


def string(data: Json) -> str:
    if type(data) is not str:
        raise Mismatch
    return data


def matching(data: Json, pattern: re.Pattern[str]) -> str:
    if type(data) is not str or not pattern.search(data):
        raise Mismatch
    return data


def choice(data: Json, *values: str) -> Any:
    if data not in values:
        raise Mismatch
    return data


def integer(data: Json, least: int, most: int) -> int:
    if type(data) is not int or not least <= data <= most:
        raise Mismatch
    return data


def boolean(data: Json) -> bool:
    if type(data) is not bool:
        raise Mismatch
    return data


def anything(data: Json) -> Json:
    return data


def not_null(data: Json) -> Json:
    if data is None:
        raise Mismatch
    return data


def open_object(data: Json) -> JsonObject:
    if type(data) is not dict:
        raise Mismatch
    return data


def array(data: Json, read: Callable[[Any], _T], least: int = 0) -> list[_T]:
    if type(data) is not list or len(data) < least:
        raise Mismatch
    return list(map(read, data))


def text_or_array(data: Json, read: Callable[[Any], _T]) -> str | list[_T]:
    return data if type(data) is str else array(data, read)


def give_up(data: Json) -> Any:
    raise Mismatch
