"""Pickles a fork's fields as unknown ones, so that the official SDK can load them."""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from pydantic import BaseModel, TypeAdapter, ValidationError

from ._backend import ABSENT

_State = dict[Any, Any]
_FIELDS, _UNKNOWN, _GIVEN = "__dict__", "__pydantic_extra__", "__pydantic_fields_set__"


def as_unknown(cls: type[BaseModel], names: Sequence[str], state: _State) -> _State:
    """Return an object's state with these fields among the unknown ones."""
    if not names:
        return state
    fields, unknown = dict(state[_FIELDS]), dict(state[_UNKNOWN] or {})
    given = set(state[_GIVEN]).difference(names)
    for name in names:
        field, value = cls.model_fields[name], fields.pop(name, ABSENT)
        if value is not ABSENT and not (value is None and field.default is None):
            unknown[field.serialization_alias] = _without_classes(value)
            given.add(field.serialization_alias)
    return state | {_FIELDS: fields, _UNKNOWN: unknown, _GIVEN: given}


def as_declared(cls: type[BaseModel], names: Sequence[str], state: _State) -> _State:
    """Undo `as_unknown`. The SDK may have been given such a field by either name."""
    if not names:
        return state
    fields, unknown = dict(state[_FIELDS]), dict(state[_UNKNOWN] or {})
    given = set(state[_GIVEN])
    for name in names:
        field = cls.model_fields[name]
        key = name if name in unknown else field.serialization_alias
        if key in unknown:
            fields[name] = _restored(cls, name, unknown.pop(key))
            given = given - {key} | {name}
        elif not field.is_required():
            fields.setdefault(name, field.get_default(call_default_factory=True))
    # pydantic writes the fields in the order that it holds them in.
    fields = {
        name: fields[name] for name in cls.model_fields if name in fields
    } | fields
    return state | {_FIELDS: fields, _UNKNOWN: unknown, _GIVEN: given}


def _without_classes(value: object) -> object:
    """The SDK may not have the class of an object in a fork's field."""
    if isinstance(value, BaseModel) and hasattr(value, "_fork_fields"):
        return value.model_dump(by_alias=True)
    if isinstance(value, list):
        return list(map(_without_classes, cast("list[object]", value)))
    if isinstance(value, dict):
        members = cast("dict[object, object]", value)
        return {key: _without_classes(item) for key, item in members.items()}
    return value


def _restored(cls: type[BaseModel], name: str, stored: object) -> object:
    try:
        return _adapter(cls, name).validate_python(stored)
    except ValidationError:  # The SDK checked nothing, and the value must not be lost.
        return stored


@cache
def _adapter(cls: type[BaseModel], name: str) -> TypeAdapter[object]:
    annotation: Any = cls.model_fields[name].annotation
    return TypeAdapter(annotation)
