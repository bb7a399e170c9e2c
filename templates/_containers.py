"""The shapes of arrays and objects."""

import copy
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

from ._backend import builder
from ._errors import show
from ._json import child_path, fingerprint
from ._shapes import ANY, NOTHING, STRING, UNKNOWN, Finding, Mismatch, Shape, Size


class Array(Shape):
    kinds = frozenset({list})
    expected = "an array"

    def __init__(
        self,
        items: Shape,
        *,
        prefix: Sequence[Shape] = (),
        min_items: int = 0,
        max_items: int | None = None,
        unique_items: bool = False,
    ) -> None:
        self.items = items
        self.prefix = prefix
        self._size = Size("item", min_items, max_items)
        self._unique = unique_items
        self.constrained = self._size.bounded or unique_items

    def unmet(self, data: Any) -> str | None:
        if self._unique and len(set(map(fingerprint, data))) < len(data):
            return "items that all differ"
        return self._size.unmet(data)

    def read(self, data: Any) -> Any:
        if type(data) is not list or (self.constrained and self.unmet(data)):
            raise Mismatch
        if self.prefix:
            return [shape.read(item) for shape, item in self._paired(data)]
        return list(map(self.items.read, data))

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        if type(data) is not list:
            return super().review(data, path, findings)
        kept = []
        for index, (shape, item) in enumerate(self._paired(data)):
            item = shape.review(item, f"{path}/{index}", findings)
            if item is not UNKNOWN:
                kept.append(item)
            elif index < len(self.prefix):
                # Removing it would shift the other items to the wrong positions.
                findings[-1].removed = path
                return UNKNOWN
        super().review(data, path, findings)
        return kept

    def _paired(self, data: list[Any]) -> "zip[tuple[Shape, Any]]":
        return zip(chain(self.prefix, repeat(self.items)), data, strict=False)


class Map(Shape):
    """An object whose keys are data."""

    kinds = frozenset({dict})
    expected = "an object"

    def __init__(
        self,
        values: Shape,
        *,
        keys: Shape = STRING,
        min_properties: int = 0,
        max_properties: int | None = None,
    ) -> None:
        self.values = values
        self._keys = keys
        self._size = Size("member", min_properties, max_properties)
        self.constrained = self._size.bounded or keys is not STRING

    def unmet(self, data: Any) -> str | None:
        if self._keys is not STRING:
            for key in data:
                try:
                    self._keys.read(key)
                except Mismatch:
                    return f"only keys that the schema allows, unlike {show(key)}"
        return self._size.unmet(data)

    def read(self, data: Any) -> Any:
        if type(data) is not dict or (self.constrained and self.unmet(data)):
            raise Mismatch
        if self.values is ANY:
            return data
        return dict(zip(data, map(self.values.read, data.values()), strict=True))

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        super().review(data, path, findings)
        if type(data) is not dict:
            return data
        kept = {}
        for key, item in data.items():
            item = self._review_member(key, item, child_path(path, key), findings)
            if item is not UNKNOWN:
                kept[key] = item
        return kept

    def _review_member(
        self, key: str, item: Any, path: str, findings: list[Finding]
    ) -> Any:
        return self.values.review(item, path, findings)


class Field:
    """A declared member of an object: its wire name, its attribute and its shape."""

    __slots__ = ("attribute", "key", "plain", "required", "shape")

    def __init__(self, key: str, attribute: str, shape: Shape, required: bool) -> None:
        self.key = key
        self.attribute = attribute
        self.shape = shape
        self.plain = shape.plain
        self.required = required


def required(key: str, attribute: str, shape: Shape) -> Field:
    return Field(key, attribute, shape, required=True)


def optional(key: str, attribute: str, shape: Shape) -> Field:
    return Field(key, attribute, shape, required=False)


class Object(Map):
    """An object with declared members, which is read into an instance of a class.

    `extra` is the shape of any other members. They are kept in `extra_members`.
    `presets` are the optional attributes that a constructor would fill in.
    """

    def __init__(
        self,
        cls: type,
        *fields: Field,
        base: "Object | None" = None,
        extra: Shape = NOTHING,
        presets: Sequence[str] = (),
        **constraints: Any,
    ) -> None:
        super().__init__(extra, **constraints)
        self.cls = cls
        inherited: dict[str, Field] = base.fields if base else {}
        self.fields: dict[str, Field] = inherited | {
            field.key: field for field in fields
        }
        self.required = {key for key, field in self.fields.items() if field.required}
        self.keys_by_attribute = {f.attribute: f.key for f in self.fields.values()}
        self._absent = dict.fromkeys(presets)
        self.build = builder(cls)

    def for_subclass(self, cls: type) -> "Object":
        """Return the same shape, read into a subclass that a user wrote."""
        shape = copy.copy(self)
        shape.build = lambda values: cls(**values)
        return shape

    def read(self, data: Any) -> Any:
        if (
            type(data) is not dict
            or not data.keys() >= self.required
            or (self.constrained and self.unmet(data))
        ):
            raise Mismatch
        fields = self.fields
        values: dict[str, Any] = self._absent.copy()
        for key, item in data.items():
            field = fields.get(key)
            if field is None:
                values.setdefault("extra_members", {})[key] = self.values.read(item)
            elif type(item) is field.plain:
                values[field.attribute] = item
            else:
                values[field.attribute] = field.shape.read(item)
        return self.build(values)

    def members(self, instance: Any) -> dict[str, Any]:
        """Return what an instance holds, under the wire names."""
        members = {}
        for key, field in self.fields.items():
            value = getattr(instance, field.attribute)
            if value is not None or field.required:
                members[key] = value
        if self.values is not NOTHING:
            for key, value in (getattr(instance, "extra_members", None) or {}).items():
                members.setdefault(key, value)
        return members

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        start = len(findings)
        kept = super().review(data, path, findings)
        if type(data) is not dict:
            return kept
        for key, field in self.fields.items():
            if not field.required or key in kept:
                continue
            place = child_path(path, key)
            if key in data:
                # Without this member the object means nothing, so it goes whole.
                cause = next(f for f in findings[start:] if f.removed == place)
                cause.removed = path
                findings[start:] = [cause]
                return UNKNOWN
            findings.append(self._missing(field, data, place))
            if field.attribute in data:
                misspelt = child_path(path, field.attribute)
                findings[start:] = [f for f in findings[start:] if f.path != misspelt]
        return kept

    def _missing(self, field: Field, data: dict[str, Any], path: str) -> Finding:
        problem = f"expected {field.shape.expected}, but the field is missing"
        if field.attribute in data:
            problem += _wire_name_hint(field.attribute, field.key)
        return Finding("missing-field", path, problem)

    def _review_member(
        self, key: str, item: Any, path: str, findings: list[Finding]
    ) -> Any:
        if field := self.fields.get(key):
            start = len(findings)
            kept = field.shape.review(item, path, findings)
            if item is None and not field.required and len(findings) > start:
                findings[-1].problem += " (leave an optional field out instead)"
            return kept
        if self.values is not NOTHING:
            return self.values.review(item, path, findings)
        problem = "the schema has no such field"
        if key in self.keys_by_attribute:
            problem += _wire_name_hint(key, self.keys_by_attribute[key])
        findings.append(Finding("unknown-field", path, problem, path))
        return UNKNOWN


def _wire_name_hint(attribute: str, key: str) -> str:
    return f" (write {show(key)}, not {show(attribute)}: the wire uses camelCase)"
