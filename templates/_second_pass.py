"""The second pass, which has the last word: it walks data by its shape.

The first pass either gives the exact result or gives up without saying why. This one
then says what is wrong, or removes what is unknown, or finds the data valid after all.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

from ._backend import ABSENT
from ._errors import DecodeError, EncodeError, ProtocolWarning, WarningHandler, escape
from ._json import Json, NotJson, copy_json, load_json, too_deep
from ._limits import DEFAULT_LIMITS, Limits
from ._shapes import (
    MISMATCHES,
    Array,
    Findings,
    Mismatch,
    Object,
    Shape,
    TextOr,
    Unknown,
    class_shape,
    pointer,
)
from ._undeclared import OwnFindings, members_to_read, members_to_send, not_finite
from ._values import is_foreign, simplify


def read(
    shape: Shape,
    data: Json,
    label: str = "",
    on_unknown: WarningHandler | None = None,
    translate: Callable[[Json], None] | None = None,
    findings: Findings | None = None,
) -> Any:
    """Build the value that JSON data stands for, or say what is wrong with it.

    Args:
        label: What messages call the value; by default, its class or its event type.
        on_unknown: With it, unknown material is removed and reported instead of
            refused. If nothing is left then, the result is None.
        translate: May mend the data in place, before the second pass.
        findings: Takes what is found, in place of a plain `Findings`.
    """
    if shape.compiled:
        try:
            return shape.compiled(data)
        except MISMATCHES:
            pass
    if translate:
        translate(data)
    findings, value = findings or Findings(removes=on_unknown is not None), None
    with suppress(Mismatch):
        try:
            value = shape.read(data, None, findings)
        except Unknown as unknown:
            findings.unknown(unknown.finding, None, None)
        except RecursionError:
            raise too_deep(DEFAULT_LIMITS.max_depth) from None
    label = label or shape.label(data)
    if findings.faults:
        # In a variable, the error and its traceback would make a cycle around the data.
        raise _error_of(findings, label)
    if on_unknown:
        _report_removals(findings, label, on_unknown)
    return value


def _error_of(findings: Findings, label: str) -> DecodeError:
    first, *others = (
        DecodeError(fault.describe(label), code=fault.code, path=pointer(fault.place))
        for fault in findings.faults
    )
    first.others = tuple(others)
    return first


def _report_removals(findings: Findings, label: str, warn: WarningHandler) -> None:
    unreported = findings.removed - len(findings.removals)
    for finding, place in findings.removals:
        path = pointer(place)
        removed = f"removed {escape(path)}" if path else "dropped"
        if unreported and finding is findings.removals[-1][0]:
            removed += f", and {unreported} more"
        warn(
            ProtocolWarning(finding.code, f"{finding.describe(label)}; {removed}", path)
        )


def read_own(shape: Shape, data: Json, label: str = "") -> Any:
    """Do what `read` does, for data that was made from this package's objects."""
    return read(shape, data, label, findings=OwnFindings())


def check_encodable(
    shape: Shape,
    data: Json,
    label: str = "",
    reader: Callable[[Shape, Json, str], object] = read,
) -> None:
    """Refuse to write JSON data that could not be read back."""
    try:
        reader(shape, data, label)
    except DecodeError as error:
        raise EncodeError(error.message, path=error.path) from None


def as_json(
    value: object,
    max_depth: int = DEFAULT_LIMITS.max_depth,
    convert: Callable[[object], object] | None = None,
) -> Json:
    """Copy a value as JSON data, without checking it against the schema."""
    try:
        return copy_json(value, max_depth, convert or members_of)
    except NotJson as error:
        raise EncodeError(str(error), path=error.path) from None
    except RecursionError:
        raise too_deep(max_depth) from None


def members_of(value: object) -> object:
    """Bring any value that is not JSON one step nearer to it."""
    if shape := class_shape(type(value)):
        return members_to_send(shape, value)
    if isinstance(value, float):
        return not_finite(value)
    if value is ABSENT:
        raise NotJson("expected a JSON value; only a field of a class can be ABSENT")
    try:
        return simplify(value)
    except UnicodeDecodeError:
        raise NotJson("expected bytes in UTF-8; write others in base64") from None
    except (TypeError, ValueError):
        name = type(value).__name__
        raise NotJson(f"expected a JSON value, got a Python {name}") from None


def members_as_read(value: object) -> object:
    """Do what `members_of` does, for a value that is received rather than sent."""
    shape = class_shape(type(value))
    return members_to_read(shape, value) if shape else members_of(value)


def convert_dicts(instance: object, *attributes: str) -> None:
    """Replace wire-shaped dicts that a constructor was given by objects."""
    for attribute in attributes:
        value: Any = getattr(instance, attribute)
        kind = cast(Any, type(value))
        if kind is dict or (kind in (list, tuple) and dict in map(type, value)):
            setattr(instance, attribute, _converted(type(instance), attribute, value))


def _converted(cls: type, attribute: str, value: Any) -> object:
    shape = _field_shape(cls, attribute)
    array = shape.array if type(shape) is TextOr else shape
    with suppress(*MISMATCHES):
        if type(array) is Array and array.items.compiled and type(value) is list:
            return list(map(array.items.compiled, cast("list[object]", value)))
        if shape.compiled:
            return shape.compiled(cast(object, value))
    return read(shape, as_json(cast(object, value)), f"{cls.__name__}.{attribute}")


@cache
def _field_shape(cls: type, attribute: str) -> Shape:
    owner = cast(Object, class_shape(cls))
    return owner.fields[owner.keys_by_attribute[attribute]].shape


def load(data: object, limits: Limits) -> Json:
    """Do what `load_json` does, also for an object of this package or of another."""
    if type(data) not in (bytes, str, dict) and (
        class_shape(type(data)) or is_foreign(data)
    ):
        try:
            data = as_json(data, limits.max_depth, members_as_read)
        except EncodeError as error:
            raise DecodeError(error.message, path=error.path) from None
    return load_json(data, limits)
