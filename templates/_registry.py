"""Finds the shape of a class or an alias, and takes instances apart with it."""

from contextlib import suppress
from typing import Any, TypeVar

from ._containers import Object
from ._errors import DecodeError, EncodeError, ProtocolWarning, WarningHandler, escape
from ._json import NotJson, copy_json, too_deep
from ._limits import DEFAULT_LIMITS
from ._shapes import UNKNOWN, Finding, Mismatch, Shape
from ._values import simplify

_T = TypeVar("_T")

_MOST_FAULTS = 100

SHAPES: dict[object, Shape] = {}

_LISTS_OF_OBJECTS = {
    "STATE_DELTA": "delta",
    "ACTIVITY_DELTA": "patch",
    "MESSAGES_SNAPSHOT": "messages",
}


def shape_of(definition: object) -> Shape:
    """Return the shape of a generated class or alias, or of a subclass."""
    if shape := SHAPES.get(definition):
        return shape
    if isinstance(definition, type) and (inherited := class_shape(definition)):
        return inherited.for_subclass(definition)
    raise TypeError(f"expected a class or alias of this package, got {definition!r}")


def class_shape(cls: type) -> Object | None:
    for ancestor in cls.__mro__:
        shape = SHAPES.get(ancestor)
        if isinstance(shape, Object):
            return shape
    return None


def make(cls: type[_T], **values: Any) -> _T:
    """Make an instance unchecked: a growing message may not meet its bounds yet."""
    shape = SHAPES[cls]
    assert isinstance(shape, Object)
    instance: _T = shape.build(values)
    return instance


def as_json(value: Any, max_depth: int = DEFAULT_LIMITS.max_depth) -> Any:
    """Copy a value as JSON data, without checking it against the schema."""
    try:
        return copy_json(value, max_depth, _simplify)
    except NotJson as error:
        raise EncodeError(str(error), path=error.path) from None
    except RecursionError:
        raise too_deep(max_depth) from None


def _simplify(value: Any) -> Any:
    if shape := class_shape(type(value)):
        return shape.members(value)
    try:
        return simplify(value)
    except UnicodeDecodeError:
        raise NotJson("expected bytes in UTF-8; write others in base64") from None
    except (TypeError, ValueError):
        name = type(value).__name__
        raise NotJson(f"expected a JSON value, got a Python {name}") from None


def read(
    shape: Shape, data: Any, label: str, on_unknown: WarningHandler | None = None
) -> Any:
    """Build the value that JSON data stands for, or say what is wrong with it.

    With `on_unknown`, unknown material is removed and reported instead of refused.
    If nothing is left then, the result is None.
    """
    try:
        try:
            return shape.read(data)
        except Mismatch:
            pass
        return _read_faulty(shape, data, label, on_unknown)
    except RecursionError:
        raise too_deep(DEFAULT_LIMITS.max_depth) from None


def check_encodable(shape: Shape, data: Any, label: str) -> None:
    """Refuse to write JSON data that could not be read back."""
    try:
        read(shape, data, label)
    except DecodeError as error:
        raise EncodeError(error.message, path=error.path) from None


class _Enough(Exception):
    """More faults would cost more than they tell."""


class _Findings(list[Finding]):
    def __init__(self, is_strict: bool) -> None:
        self._is_strict = is_strict
        self._faults = 0

    def append(self, finding: Finding) -> None:
        super().append(finding)
        self._faults += self._is_strict or finding.removed is None
        if self._faults == _MOST_FAULTS:
            raise _Enough


def _read_faulty(
    shape: Shape, data: Any, label: str, on_unknown: WarningHandler | None
) -> Any:
    findings, kept = _Findings(is_strict=on_unknown is None), None
    with suppress(_Enough):
        kept = shape.review(data, "", findings)
    fatal = [f for f in findings if on_unknown is None or f.removed is None]
    if fatal or on_unknown is None:
        first, *others = (
            DecodeError(_describe(label, f), code=f.code, path=f.path) for f in fatal
        )
        first.others = tuple(others)
        raise first
    for finding in findings:
        removed = f"removed {escape(finding.removed)}" if finding.removed else "dropped"
        message = f"{_describe(label, finding)}; {removed}"
        on_unknown(ProtocolWarning(finding.code, message, finding.removed or ""))
    return None if kept is UNKNOWN else read(shape, kept, label)


def _describe(label: str, finding: Finding) -> str:
    place = f"{label} {escape(finding.path)}" if finding.path else label
    return f"{place}: {finding.problem}"


def without_dicts(event: Any) -> Any:
    """Return an event, or a copy in which the dicts added to its list are objects."""
    attribute = _LISTS_OF_OBJECTS.get(event.type)
    if attribute and dict in map(type, getattr(event, attribute)):
        event = read(shape_of(type(event)), as_json(event), event.type)
    return event


def convert_dicts(instance: Any, *attributes: str) -> None:
    """Replace wire-shaped dicts that a constructor was given by objects."""
    for attribute in attributes:
        value = getattr(instance, attribute)
        kind = type(value)
        if kind is dict or (
            (kind is list or kind is tuple) and dict in map(type, value)
        ):
            owner = class_shape(type(instance))
            assert owner is not None
            shape = owner.fields[owner.keys_by_attribute[attribute]].shape
            label = f"{type(instance).__name__}.{attribute}"
            setattr(instance, attribute, read(shape, as_json(value), label))
