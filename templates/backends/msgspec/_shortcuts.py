"""A quicker way to decode flat events. It gives the exact result, or raises.

msgspec cannot decode the public classes exactly: `X | None` lets a forbidden null in,
and `type` cannot be both a field and a tag. So each event that is made of strings has
a private twin, a subclass that accepts only what is surely valid. The decoded twin
then becomes an instance of the public class, which has the same layout.
"""

from typing import Annotated, Any, Literal

import msgspec

from . import _schema
from ._containers import Object
from ._shapes import BOOLEAN, Constant, Integer, Shape
from ._unions import AnyOf, Tagged
from .models import Event, EventType

_INT64 = 2**63 - 1
_LITERAL: Any = Literal


class _Refused:
    """A type that no JSON value is decoded to."""


def _surely_valid(shape: Shape) -> Any:
    """Return a type whose every value the shape accepts, and leaves as it is."""
    if shape.plain is str:
        return str
    if shape is BOOLEAN:
        return bool
    if isinstance(shape, AnyOf) and len(shape.candidates[str]) == 1:
        return _surely_valid(shape.candidates[str][0])
    if isinstance(shape, Constant) and all(type(v) is str for v in shape.values):
        return _LITERAL[shape.values]
    if isinstance(shape, Integer) and shape == Integer(
        minimum=shape.minimum, maximum=shape.maximum
    ):
        least = -_INT64 if shape.minimum is None else shape.minimum
        most = _INT64 if shape.maximum is None else shape.maximum
        if all(type(bound) is int and abs(bound) <= _INT64 for bound in (least, most)):
            return Annotated[int, msgspec.Meta(ge=least, le=most)]
    return _Refused


def _twin(kind: str, shape: Shape) -> type | None:
    if not isinstance(shape, Object) or shape.constrained:
        return None
    cls: Any = shape.cls
    # An attribute that is not a plain member of the JSON object refuses any value.
    fields: dict[str, tuple[Any, ...]] = {
        name: (name, _Refused, msgspec.field(default=None, name=f"-{name}"))
        for name in cls.__struct_fields__
    }
    for key, field in shape.fields.items():
        annotation = _surely_valid(field.shape)
        spec: Any
        if key == "type":
            spec = msgspec.field(default=EventType(kind), name="-type")
            fields[field.attribute] = (field.attribute, _Refused, spec)
        elif not key.isidentifier() or (field.required and annotation is _Refused):
            return None
        else:
            default: Any = msgspec.NODEFAULT if field.required else None
            spec = msgspec.field(default=default, name=key)
            fields[field.attribute] = (field.attribute, annotation, spec)
    return msgspec.defstruct(
        shape.cls.__name__,
        fields.values(),
        bases=(shape.cls,),
        namespace={"_public": shape.cls},
        tag_field="type",
        tag=kind,
        kw_only=True,
        forbid_unknown_fields=True,
    )


def _twins() -> Any:
    assert isinstance(_schema.Event, Tagged)
    union: Any = None
    for kind, shape in _schema.Event.members.items():
        union = union if (twin := _twin(kind, shape)) is None else twin | union
    return union


_decode_twin = msgspec.json.Decoder(_twins()).decode


def decode_shortcut(data: Any) -> Event:
    event: Any = _decode_twin(data)
    event.__class__ = event._public
    result: Event = event
    return result
