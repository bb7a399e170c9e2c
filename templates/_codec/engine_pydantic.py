"""The first pass of decoding: exact schemas for pydantic-core, built on import.

The classes' own validators will not do. They take null for an absent field, fill in a
missing constant, and coerce. A schema here accepts only what is surely valid.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator
from pydantic_core import core_schema as core

from .. import _shapes as shapes
from .._backend import parse
from ..models import Event
from . import schema
from .writing import OPEN_DEPTH, check_plain

_LITTLE_OPEN_CONTENT = 400

_POINTER = "^(/([^/~]|~[01])*)*$"  # Other patterns may mean something else in Rust.
_STRING = core.str_schema(strict=True)
_BOOLEAN = core.bool_schema(strict=True)
_NOTHING = core.literal_schema([object()])


def _open(*kinds: type) -> CoreSchema:
    """Text is checked for a number out of range. Parsed data is JSON already."""

    def finite(value: Any) -> object:
        if not issubclass(kind := value.__class__, kinds):
            raise shapes.Mismatch
        if kind is dict:
            check_plain(value.values(), OPEN_DEPTH)
        elif kind is not str:
            check_plain((value,), OPEN_DEPTH)
        return value

    in_text = core.no_info_plain_validator_function(finite)
    return core.json_or_python_schema(in_text, core.is_instance_schema(kinds))


@cache
def _exact(shape: shapes.Shape) -> CoreSchema:
    match shape:
        case shapes.ANY:
            return _open(object)
        case shapes.NOT_NULL:
            return _open(str, int, float, list, dict)
        case shapes.STRING:
            return _STRING
        case shapes.BOOLEAN:
            return _BOOLEAN
        case shapes.String() if list(shape.patterns) == [_POINTER] and not shape.size:
            return core.str_schema(strict=True, pattern=_POINTER)
        case shapes.Integer(
            minimum=int() | None as least,
            maximum=int() | None as most,
            exclusive_minimum=None,
            exclusive_maximum=None,
            multiples=(),
        ):
            return core.int_schema(strict=True, ge=least, le=most)
        case shapes.Constant() if shape.kinds == frozenset({str}):
            return core.literal_schema(list(shape.values))
        case shapes.Array(prefix=(), is_unique=False) if shape.size.most is None:
            items, least = _exact(shape.items), shape.size.least
            return core.list_schema(
                items, min_length=least, strict=True, fail_fast=True
            )
        case shapes.Object(rule=None, keys=shapes.STRING) if not shape.size:
            return _model(shape)
        case shapes.Object():
            return _NOTHING
        case shapes.Map(keys=shapes.STRING, values=shapes.ANY) if not shape.size:
            return _open(dict)
        case shapes.Tagged():
            members = {tag: _exact(member) for tag, member in shape.members.items()}
            return core.tagged_union_schema(members, shape.tag)
        case shapes.AnyOf() if sum(len(m.kinds) for m in shape.members) == len(
            shape.kinds
        ):
            return core.union_schema(
                list(map(_exact, shape.members)), mode="left_to_right"
            )
        case _:
            return _NOTHING


def _model(shape: shapes.Object) -> CoreSchema:
    fields: dict[str, core.ModelField] = {}
    for key, field in shape.fields.items():
        exact = _exact(field.shape)
        exact = (
            exact if field.required else core.with_default_schema(exact, default=None)
        )
        fields[field.attribute] = core.model_field(exact, validation_alias=key)
    if shape.values is shapes.NOTHING:
        members = core.model_fields_schema(fields, extra_behavior="forbid")
    else:
        members = core.model_fields_schema(
            fields, extra_behavior="allow", extras_schema=_NOTHING
        )
    return core.model_schema(shape.cls, members)


def _validator(shape: shapes.Shape) -> SchemaValidator:
    validator = SchemaValidator(_exact(shape), {"cache_strings": False})
    shape.compiled = validator.validate_python
    return validator


def _overlooks_attribute_names() -> bool:
    """In text, pydantic 2.13 and early 2.14 pass over a member such as `raw_event`."""
    fields = {"a_b": core.model_field(_STRING, validation_alias="aB")}
    members = core.model_fields_schema(fields, extra_behavior="forbid")
    try:
        SchemaValidator(members).validate_json('{"aB":"","a_b":""}')
    except ValueError:
        return False
    return True


_validator(schema.Message)
_validator(schema.RunAgentInput)
_EVENTS = _validator(schema.Event)
_from_text: Callable[[bytes], Event] = _EVENTS.validate_json
_from_data: Callable[[object], Event] = _EVENTS.validate_python


def _by_way_of_data(text: bytes) -> Event:
    return _from_data(parse(text))


if _overlooks_attribute_names():
    _from_text = _by_way_of_data


def read_event_text(data: Any) -> Event:
    """Read JSON text that is within the limits, or give up."""
    text = data if type(data) is bytes else data.encode()
    # The validator is the quicker at classes, and the plain parser at open content,
    # which is what makes any event long but a snapshot of messages.
    if len(text) > _LITTLE_OPEN_CONTENT and text.find(b"MESSAGES_SNAPSHOT", 0, 80) < 0:
        return _from_data(parse(text))
    # The validator takes these for JSON, and never sees one under a repeated key.
    if text.rpartition(b"NaN")[1] or text.rpartition(b"Infinity")[1]:
        raise shapes.Mismatch
    return _from_text(text)
