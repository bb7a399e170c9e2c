"""Makes instances of the generated classes, and takes them apart."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._backend import ABSENT
from .._errors import DecodeError, EncodeError, WarningLog
from .._json import (
    Json,
    NotJson,
    copy_json,
    fingerprint,
    is_official,
    load_json,
    simplify,
    too_deep,
)
from .._limits import DEFAULT_LIMITS, Limits
from .containers import Object
from .differences import Differences, RememberingDict, RememberingList
from .reading import read
from .registry import class_shape, shape_of
from .scalars import NOTHING, Shape
from .unions import Tagged

_T = TypeVar("_T")

CONTAINERS: frozenset[type] = frozenset({dict, list, tuple})
"""What an attribute must be for `convert_dicts` to look into it."""

_PLAIN = bytes, str, dict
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
    return _copy(value, max_depth, _simplify)


def as_written_back(value: object) -> Json:
    """Do what `as_json` does, but undo what reading removed and filled in."""
    data = _copy(value, DEFAULT_LIMITS.max_depth, _undo_reading)
    if isinstance(value, (RememberingDict, RememberingList)):
        return value._differences.put_back(data)
    return data


def _undo_reading(value: object) -> object:
    simple = _simplify(value)
    differences = getattr(value, "_differences", None)
    if not isinstance(differences, Differences):
        return simple
    members = cast("dict[str, object]", simple)
    for key, default in differences.filled.items():
        if key in members and fingerprint(as_json(members[key])) == fingerprint(
            as_json(default)
        ):
            del members[key]
    return differences.put_back(as_written_back(members))


def _copy(value: object, max_depth: int, convert: Callable[[object], object]) -> Json:
    try:
        return copy_json(value, max_depth, convert)
    except NotJson as error:
        raise EncodeError(str(error), path=error.path) from None
    except RecursionError:
        raise too_deep(max_depth) from None


def _simplify(value: object) -> object:
    if shape := class_shape(type(value)):
        return shape.members(value)
    if value is ABSENT:
        raise NotJson("expected a JSON value; only a field of a class can be ABSENT")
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


def load(data: object, limits: Limits) -> Json:
    """Do what `load_json` does, also for an object of ours or of the official SDK."""
    if type(data) not in _PLAIN and (class_shape(type(data)) or is_official(data)):
        try:
            data = as_json(data, limits.max_depth)
        except EncodeError as error:
            raise DecodeError(error.message, path=error.path) from None
    return load_json(data, limits)


class _Events:
    """What `without_dicts` must know of the schema, which is a layer above."""

    def __init__(self) -> None:
        self.lists: dict[type, str] = {}
        self._union: Shape = NOTHING
        self._warn = WarningLog()

    def register(self, union: Tagged) -> None:
        self._union = union
        for kind, shape in union.objects().items():
            self.lists[shape.cls] = _LISTS_OF_OBJECTS.get(kind, "")

    def adopt(self, event: object) -> Any:
        """Read an event of the official SDK, which may carry fields of its own."""
        data = load(event, DEFAULT_LIMITS)
        return read(self._union, data, "", self._warn) or read(self._union, data)


EVENTS = _Events()


def without_dicts(event: Any) -> Any:
    """Return an event, or a copy that is made of this package's objects alone."""
    attribute = EVENTS.lists.get(event.__class__)
    if attribute is None:
        if not class_shape(event.__class__) and is_official(event):
            return EVENTS.adopt(event)
        attribute = _LISTS_OF_OBJECTS.get(event.type)
    if attribute and dict in map(type, getattr(event, attribute)):
        event = read(shape_of(event.__class__), as_json(event), event.type)
    return event
