"""What becomes of the parts of an object that the schema has no place for.

A drop-in sends them as the official SDK does.
"""

from typing import Any, cast

from ._json import Json, JsonObject, NotJson
from ._sdk_model import GeneratedBaseModel
from ._shapes import Array, Finding, Findings, Object, Place, Shape, Tagged, TextOr
from ._values import simplify


class OwnFindings(Findings):
    """For JSON data that was made from this package's objects. Unknown fields stay."""

    def unknown(self, finding: Finding, removed: Place, holder: Json) -> None:
        if finding.code != "unknown-field":
            super().unknown(finding, removed, holder)

    def built(
        self,
        shape: Any,
        values: dict[str, Any],
        data: JsonObject,
        place: Place,
        start: tuple[int, int],
    ) -> object:
        instance = super().built(shape, values, data, place, start)
        if isinstance(instance, GeneratedBaseModel) and not shape.is_open:
            unknown = {k: item for k, item in data.items() if k not in shape.fields}
            instance.extra_members = unknown
        return instance


def members_to_send(shape: Object, instance: Any) -> dict[str, object]:
    """Return what an object holds. A subclass says that itself, as it may add or hide."""
    if instance.__class__ is shape.cls:
        return _members(shape, instance)
    try:
        dumped: dict[str, object] = instance.model_dump(
            mode="json", by_alias=True, warnings=False, fallback=_simplified
        )
    except (TypeError, ValueError) as error:
        name = type(instance).__name__
        raise NotJson(f"{name} cannot be dumped: {error}") from None
    return dumped


members_to_read = members_to_send


def _simplified(value: object) -> object:
    try:
        return simplify(value)
    except TypeError:
        name = type(value).__name__
        raise TypeError(f"expected a JSON value, got a Python {name}") from None


def _members(shape: Object, instance: Any) -> dict[str, object]:
    members = shape.members(instance)
    for key, value in members.items():
        if key in shape.fields:
            members[key] = as_declared(shape.fields[key].shape, value)
    unknown: dict[str, object] = instance.model_extra or {}
    return members | {k: item for k, item in unknown.items() if k not in shape.fields}


def as_declared(shape: Shape, value: object) -> object:
    """In a field of a declared class, an object goes without its subclass's fields."""
    match shape := shape.target():
        case Object() if isinstance(value, shape.cls):
            return _members(shape, value)
        case Tagged():
            for member in shape.objects().values():
                if member.cls in type(value).__mro__:
                    return _members(member, value)
        case TextOr():
            return as_declared(shape.array, value)
        case Array() if isinstance(value, list):
            items = cast("list[object]", value)
            return [as_declared(shape.items, item) for item in items]
        case _:
            pass
    return value


def not_finite(number: float) -> object:
    """NaN and infinity are written as null."""
    return None
