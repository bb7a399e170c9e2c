"""The first pass for a payload on pydantic. It adds the forms that AG-UI does without."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator
from pydantic_core import core_schema as core

from .._first_pass import exact
from .._further_shapes import AnyOf, Map, try_out
from .._json import Json
from .._shapes import NULL, Findings, Number, Shape


def first_pass(shape: Shape) -> Callable[[Json], Any] | None:
    """Return a reader that gives the exact result, or raises one of `MISMATCHES`.

    It hands some parts to the second pass, so it is not kept as the shape's `compiled`:
    each pass would then call the other without end.
    """
    return SchemaValidator(exact(shape, _uncovered)).validate_python


def _uncovered(shape: Shape) -> CoreSchema:
    """Return the schema of a shape that the first pass for events does not cover."""
    choices: list[Any] = []
    if shape is NULL:
        return core.none_schema()
    if type(shape) is Map:
        return core.dict_schema(None, exact(shape.values, _uncovered), strict=True)
    if type(shape) is Number and (shape.minimum, shape.maximum) == (-inf, inf):
        choices = [core.int_schema(strict=True), core.float_schema(strict=True)]
    elif isinstance(shape, AnyOf) and _differ_in_kind(shape):
        choices = [exact(member, _uncovered) for member in shape.members]
    if choices:
        return core.union_schema(choices, mode="smart")
    return core.no_info_plain_validator_function(partial(_by_second_pass, shape))


def _differ_in_kind(union: AnyOf) -> bool:
    """Tell whether the JSON type of a value leaves only one member to try."""
    return sum(len(member.kinds) for member in union.members) == len(union.kinds)


def _by_second_pass(shape: Shape, data: Json) -> object:
    [value] = try_out(shape, data, Findings())  # A ValueError, if it does not fit.
    return value
