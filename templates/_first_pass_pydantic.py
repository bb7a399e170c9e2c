"""The first pass: it gives the exact result quickly, or gives up with `MISMATCHES`.

Whatever it gives up on goes to the second pass, which says what is wrong, or finds it
valid after all.

Here it reads with exact schemas for pydantic-core, made from the shapes. The classes' own
validators will not do. They take null for an absent field, fill in a missing constant,
and coerce.
"""

from collections.abc import Callable
from functools import cache, partial
from math import isinf
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator
from pydantic_core import core_schema as core

from . import _schema as schema
from . import _shapes as shapes
from ._backend import parse
from ._first_pass_compiler import write, write_event
from .models import Event

__all__ = ["exact", "read_event", "write", "write_event"]
from ._first_pass_compiler import check_plain, give_up, is_covered

_SHORT_BYTES = 400
_NOTHING = core.literal_schema([object()])
_STRING = core.str_schema(strict=True)
_Otherwise = Callable[[shapes.Shape], CoreSchema]


def _nothing(shape: shapes.Shape) -> CoreSchema:
    return _NOTHING


def exact(shape: shapes.Shape, otherwise: _Otherwise) -> CoreSchema:
    """Return a shape's schema. `otherwise` gives that of each part that is not covered."""
    _exact.cache_clear()  # Classes may have been built since.
    return _exact(shape, otherwise)


@cache
def _exact(shape: shapes.Shape, otherwise: _Otherwise) -> CoreSchema:
    # For a built class, pydantic-core would take its own validator in place of ours.
    is_built = isinstance(shape, shapes.Object) and shape.cls.__pydantic_complete__
    if is_built or not is_covered(shape):
        return otherwise(shape)
    match shape:
        case shapes.Object():
            return _model(shape, otherwise)
        case shapes.Tagged():
            members = {tag: _exact(m, otherwise) for tag, m in shape.members.items()}
            return core.tagged_union_schema(members, shape.tag)
        case shapes.Constant():
            return core.literal_schema(list(shape.values))
        case shapes.Array(items=items, min_items=least):
            return core.list_schema(
                _exact(items, otherwise), min_length=least, strict=True, fail_fast=True
            )
        case shapes.TextOr():
            choices: list[Any] = [_STRING, _exact(shape.array, otherwise)]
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


def _model(shape: shapes.Object, otherwise: _Otherwise) -> CoreSchema:
    fields: dict[str, core.ModelField] = {}
    for key, field in shape.fields.items():
        value = _exact(field.shape, otherwise)
        if not field.required:
            value = core.with_default_schema(value, default=field.absent)
        fields[field.attribute] = core.model_field(value, validation_alias=key)
    members: Any = core.model_fields_schema(fields, extra_behavior="forbid")
    if shape.cls.model_config["extra"] == "allow":
        # It refuses other members all the same, but leaves the object a place for them.
        members.update(extra_behavior="allow", extras_schema=_NOTHING)
    post_init = shape.cls.__pydantic_post_init__  # It sets the private attributes.
    return core.model_schema(shape.cls, members, post_init=post_init)


def _overlooks_attribute_names() -> bool:
    """In text, pydantic 2.13 and early 2.14 pass over a member such as `raw_event`."""
    fields = {"a_b": core.model_field(_STRING, validation_alias="aB")}
    members = core.model_fields_schema(fields, extra_behavior="forbid")
    try:
        SchemaValidator(members).validate_json('{"aB":"","a_b":""}')
    except ValueError:
        return False
    return True


# On import, while no class is built yet. A built one would be left to the second pass.
for _shape in vars(schema).values():
    if isinstance(_shape, shapes.Tagged) or _shape is schema.RunAgentInput:
        _shape.compiled = SchemaValidator(_exact(_shape, _nothing)).validate_python
_EVENTS = SchemaValidator(_exact(schema.Event, _nothing), {"cache_strings": False})
_event_from_data: Callable[[object], Event] = _EVENTS.validate_python
_event_from_text: Callable[[bytes], Event] = _EVENTS.validate_json
_reads_text = not _overlooks_attribute_names()


def read_event(data: Any) -> Event:
    """Read JSON text that is within the limits."""
    text = data if type(data) is bytes else data.encode()
    # The plain parser is the quicker at open content, which is what makes events long.
    is_typed = len(text) <= _SHORT_BYTES or b"MESSAGES_SNAPSHOT" in text[:32]
    # The validator takes NaN and Infinity for JSON, and never sees one under a repeated key.
    # On bytes, `in` takes five times as long as `rfind`.
    if (
        is_typed
        and _reads_text
        and text.rfind(b"NaN") < 0
        and text.rfind(b"Infinity") < 0
    ):
        return _event_from_text(text)
    return _event_from_data(parse(text))
