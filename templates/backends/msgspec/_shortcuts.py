"""A quicker way to decode events. It gives the exact result, or hands over.

msgspec cannot decode the public classes exactly: `X | None` lets a forbidden null in,
and `type` cannot be both a field and a tag. So each event that is made of scalars and
open JSON has a private twin, a subclass that accepts only what is surely valid. The
decoded twin then becomes an instance of the public class, which has the same layout.
"""

import operator
from collections.abc import Callable
from functools import cache, reduce, wraps
from types import GenericAlias
from typing import Annotated, Any, Literal, cast

import msgspec

from . import _schema
from ._containers import Array, Map, Object
from ._json import could_be_too_deep
from ._limits import DEFAULT_LIMITS
from ._shapes import ANY, BOOLEAN, NOT_NULL, Constant, Integer, Shape, String
from ._shortcut_support import MISSES, Decode
from ._unions import AnyOf, Tagged

_INT64 = 2**63 - 1
_LITERAL: Any = Literal
_SHALLOW = 3  # Each further level doubles the time that the twins take to build.
_SHALLOW_EVENT = _SHALLOW + 4  # Inside an event, its patch, an operation and a value.


class _Refused:
    """A type that no JSON value is decoded to."""


def _not_null(item: Any) -> Any:
    containers = GenericAlias(list, item), GenericAlias(dict, (str, item))
    return reduce(operator.or_, (str, int, float, bool, *containers))


def _json_within(depth: int) -> Any:
    if depth == 0:
        return str | int | float | bool | None
    return _not_null(_json_within(depth - 1)) | None


def _surely_valid(shape: Shape, item: Any) -> Any:
    """Return a type whose every value the shape accepts, and reads to the same.

    Args:
        item: The type of what open arrays and objects hold.
    """
    match shape:
        case _ if shape is BOOLEAN:
            return bool
        case _ if shape is ANY:
            return _not_null(item) | None
        case _ if shape is NOT_NULL:
            return _not_null(item)
        case Map(constrained=False) if type(shape) is Map and shape.values is ANY:
            return GenericAlias(dict, (str, item))
        case String(patterns=[]) if not shape.size.bounded:
            return str
        case String(patterns=[(_, pattern)]) if not shape.size.bounded:
            return Annotated[str, msgspec.Meta(pattern=pattern.pattern)]
        case AnyOf() if len(shape.candidates[str]) == 1:
            only = shape.candidates[str][0]
            return str if only.plain is str else _Refused
        case Constant() if all(type(value) is str for value in shape.values):
            return _LITERAL[shape.values]
        case Integer() if _has_plain_bounds(shape):
            return Annotated[int, msgspec.Meta(ge=shape.minimum, le=shape.maximum)]
        case Array(items=Tagged(tag="op") as operations, prefix=(), constrained=False):
            twins = _twins(operations, item, __post_init__=_become_public)
            return GenericAlias(list, twins)
        case _:
            return _Refused


def _has_plain_bounds(shape: Integer) -> bool:
    bounds = shape.minimum, shape.maximum
    fit = all(type(bound) is int and abs(bound) <= _INT64 for bound in bounds)
    return fit and shape == Integer(minimum=shape.minimum, maximum=shape.maximum)


def _twins(union: Tagged, item: Any, **methods: Any) -> Any:
    twins = [
        _twin(shape, union.tag, name, item, methods)
        for name, shape in union.members.items()
    ]
    return reduce(operator.or_, filter(None, twins))


def _twin(
    shape: Shape, tag: str, name: str, item: Any, methods: dict[str, Any]
) -> type | None:
    if not isinstance(shape, Object) or shape.constrained:
        return None
    cls: Any = shape.cls
    # An attribute that is not a plain member of the JSON object refuses any value.
    fields: dict[str, tuple[Any, Any]] = {
        attribute: (_Refused, msgspec.field(default=None, name=f"-{attribute}"))
        for attribute in cls.__struct_fields__
    }
    for key, field in shape.fields.items():
        annotation = _surely_valid(field.shape, item)
        if key == tag:
            constant = msgspec.field(default=field.shape.read(name), name=f"-{key}")
            fields[field.attribute] = _Refused, constant
        elif not key.isidentifier() or (field.required and annotation is _Refused):
            return None
        else:
            default = msgspec.NODEFAULT if field.required else None
            fields[field.attribute] = annotation, msgspec.field(
                default=default, name=key
            )
    return msgspec.defstruct(
        cls.__name__,
        [(attribute, *spec) for attribute, spec in fields.items()],
        bases=(cls,),
        namespace={"_public": cls, **methods},
        tag_field=tag,
        tag=name,
        kw_only=True,
        forbid_unknown_fields=True,
    )


def _become_public(twin: Any) -> None:
    twin.__class__ = twin._public


def _twin_decoder(item: Any) -> Callable[[Any], Any]:
    assert isinstance(_schema.Event, Tagged)
    return msgspec.json.Decoder(_twins(_schema.Event, item)).decode


_decode_shallow = _twin_decoder(_json_within(_SHALLOW))
_deep_decoder = cache(lambda: _twin_decoder(Any))


def with_shortcut(exact: Decode, max_depth: int = DEFAULT_LIMITS.max_depth) -> Decode:
    """Put the shortcut in front of a decoder. It is inline to save a call.

    Shallow twins go first: they need no test of depth, which would cost a delta 7%.
    """

    # Keyword-only defaults would be looked up by name on each call, at some 20 ns.
    @wraps(exact)
    def decode(data: Any, strict: bool = True, on_warning: Any = None) -> Any:
        try:
            event = _decode_shallow(data)
            event.__class__ = event._public
            return event
        except MISSES:
            pass
        return decode_deep(data, strict, on_warning)

    def decode_deep(data: Any, strict: bool, on_warning: Any) -> Any:
        try:
            if not could_be_too_deep(data, max_depth):
                event = _deep_decoder()(data)
                _become_public(event)
                return event
        except MISSES:
            pass
        return exact(data, strict=strict, on_warning=on_warning)

    return cast(Decode, decode) if max_depth >= _SHALLOW_EVENT else exact
