"""From JSON to objects: exact schemas for pydantic-core, made from the shapes.

The classes' own validators will not do. They take null for an absent field, fill in a
missing constant, and coerce.
"""

from collections.abc import Callable
from functools import cache, partial
from math import isinf
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator
from pydantic_core import core_schema as core

from .. import _schema as schema
from .. import _shapes as shapes
from .._engine import parse
from ..models import Event
from .coverage import check_plain, give_up, is_covered

_SHORT_BYTES = 400
_NOTHING = core.literal_schema([object()])
_STRING = core.str_schema(strict=True)


@cache
def _exact(shape: shapes.Shape) -> CoreSchema:
    if not is_covered(shape):
        return _NOTHING
    match shape:
        case shapes.Object():
            return _model(shape)
        case shapes.Tagged():
            members = {tag: _exact(member) for tag, member in shape.members.items()}
            return core.tagged_union_schema(members, shape.tag)
        case shapes.Constant():
            return core.literal_schema(list(shape.values))
        case shapes.Array(items=items, min_items=least):
            return core.list_schema(
                _exact(items), min_length=least, strict=True, fail_fast=True
            )
        case shapes.TextOr():
            choices: list[Any] = [_STRING, _exact(shape.array)]
            return core.union_schema(choices, mode="left_to_right")
        case shapes.Integer(minimum=least, maximum=most):
            bounds: dict[str, Any] = {"ge": least, "le": most}
            stated = {name: n for name, n in bounds.items() if not isinf(n)}
            return core.int_schema(strict=True, **stated)
        case shapes.STRING:
            return _STRING
        case shapes.BOOLEAN:
            return core.bool_schema(strict=True)
        case _:
            return core.json_or_python_schema(
                core.no_info_plain_validator_function(partial(_from_text, shape)),
                core.no_info_plain_validator_function(partial(_checked, shape)),
            )


def _checked(shape: shapes.Shape, value: object) -> object:
    return value if type(value) in shape.kinds and not shape.unmet(value) else give_up()


def _from_text(shape: shapes.Shape, value: object) -> object:
    check_plain((value,))  # The validator reads 1e999 as infinity.
    return _checked(shape, value)


def _model(shape: shapes.Object) -> CoreSchema:
    fields: dict[str, core.ModelField] = {}
    for key, field in shape.fields.items():
        exact = _exact(field.shape)
        if not field.required:
            exact = core.with_default_schema(exact, default=field.absent)
        fields[field.attribute] = core.model_field(exact, validation_alias=key)
    members: Any = core.model_fields_schema(fields, extra_behavior="forbid")
    if shape.is_open:
        members.update(extra_behavior="allow", extras_schema=_NOTHING)
    return core.model_schema(shape.cls, members)


def _overlooks_attribute_names() -> bool:
    """In text, pydantic 2.13 and early 2.14 pass over a member such as `raw_event`."""
    fields = {"a_b": core.model_field(_STRING, validation_alias="aB")}
    members = core.model_fields_schema(fields, extra_behavior="forbid")
    try:
        SchemaValidator(members).validate_json('{"aB":"","a_b":""}')
    except ValueError:
        return False
    return True


# On import: once a class has been used, pydantic-core takes its own validator instead.
for _shape in vars(schema).values():
    if isinstance(_shape, shapes.Tagged) or _shape is schema.RunAgentInput:
        _shape.compiled = SchemaValidator(_exact(_shape)).validate_python
_EVENTS = SchemaValidator(_exact(schema.Event), {"cache_strings": False})
_event_from_data: Callable[[object], Event] = _EVENTS.validate_python
_event_from_text: Callable[[bytes], Event] = _EVENTS.validate_json
_short_bytes = 0 if _overlooks_attribute_names() else _SHORT_BYTES


def read_event(data: Any) -> Event:
    """Read JSON text that is within the limits."""
    text = data if type(data) is bytes else data.encode()
    # The plain parser is the quicker at open content, which is what makes events long.
    if len(text) > _short_bytes:
        return _event_from_data(parse(text))
    # The validator takes these for JSON, and never sees one under a repeated key.
    if text.rpartition(b"NaN")[1] or text.rpartition(b"Infinity")[1]:
        give_up()
    return _event_from_text(text)
