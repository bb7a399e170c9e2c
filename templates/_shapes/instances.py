"""Makes instances of the generated classes, and takes them apart."""

from typing import Any, TypeVar, cast

from .._errors import EncodeError
from .._json import Json, NotJson, copy_json, simplify, too_deep
from .._limits import DEFAULT_LIMITS
from .containers import Object
from .reading import read
from .registry import class_shape, shape_of

_T = TypeVar("_T")

CONTAINERS: frozenset[type] = frozenset({dict, list, tuple})
"""What an attribute must be for `convert_dicts` to look into it."""

_LISTS_OF_OBJECTS = {
    "STATE_DELTA": "delta",
    "ACTIVITY_DELTA": "patch",
    "MESSAGES_SNAPSHOT": "messages",
}


def make(cls: type[_T], **values: object) -> _T:
    """Make an instance unchecked: a growing message may not meet its bounds yet."""
    return cast(_T, cast(Object, shape_of(cls)).build(**values))


def as_json(value: object, max_depth: int = DEFAULT_LIMITS.max_depth) -> Json:
    """Copy a value as JSON data, without checking it against the schema."""
    try:
        return copy_json(value, max_depth, _simplify)
    except NotJson as error:
        raise EncodeError(str(error), path=error.path) from None
    except RecursionError:
        raise too_deep(max_depth) from None


def _simplify(value: object) -> object:
    if shape := class_shape(type(value)):
        return shape.members(value)
    try:
        return simplify(value)
    except UnicodeDecodeError:
        raise NotJson("expected bytes in UTF-8; write others in base64") from None
    except (TypeError, ValueError):
        name = type(value).__name__
        raise NotJson(f"expected a JSON value, got a Python {name}") from None


def convert_dicts(instance: object, attribute: str) -> None:
    """Replace wire-shaped dicts that a constructor was given by objects."""
    value = getattr(instance, attribute)
    if type(value) is dict or dict in map(type, value):
        owner = cast(Object, class_shape(type(instance)))
        shape = owner.fields[owner.keys_by_attribute[attribute]].shape
        label = f"{type(instance).__name__}.{attribute}"
        setattr(instance, attribute, read(shape, as_json(cast(object, value)), label))


def without_dicts(event: Any) -> Any:
    """Return an event, or a copy in which the dicts added to its list are objects."""
    attribute = _LISTS_OF_OBJECTS.get(event.type)
    if attribute and dict in map(type, getattr(event, attribute)):
        event = read(shape_of(event.__class__), as_json(event), event.type)
    return event
