"""The shapes of arrays and objects."""

import copy
import re
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

from .._backend import ABSENT, builder
from .._errors import show
from .._json import Json, JsonObject, fingerprint
from .differences import Differences
from .findings import MISMATCHES, Finding, Findings, Place, Rule, Unknown
from .scalars import ANY, NOTHING, STRING, Shape, Size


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
        is_tuple: bool = False,
    ) -> None:
        self.items = items
        self.prefix = prefix
        self.size = Size("item", min_items, max_items)
        self.is_unique = unique_items
        self._is_tuple = is_tuple

    def unmet(self, data: list[Json]) -> str | None:
        if self.is_unique and len(set(map(fingerprint, data))) < len(data):
            return "items that all differ"
        return self.size.unmet(data)

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if not isinstance(data, list):
            return super().read(data, place, findings)
        values: list[object] = []
        shapes = chain(self.prefix, repeat(self.items))
        for index, (shape, item) in enumerate(zip(shapes, data, strict=False)):
            if shape.compiled:  # So that one faulty item does not slow all the others.
                try:
                    values.append(shape.compiled(item))
                    continue
                except MISMATCHES:
                    pass
            try:
                values.append(shape.read(item, (place, index), findings))
            except Unknown as unknown:
                if index < len(self.prefix):
                    raise  # Removing it would shift the others to the wrong positions.
                findings.drop(unknown.finding, (place, index), data)
        # What is left after a removal must still be enough.
        left = data if findings.faults else data[: len(values)]
        self.check(left, place, findings)
        return tuple(values) if self._is_tuple else values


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
        self.keys = keys
        self.size = Size("member", min_properties, max_properties)

    def unmet(self, data: JsonObject) -> str | None:
        for key in () if self.keys is STRING else data:
            if not Findings().try_out(self.keys.read, key):
                return f"only keys that the schema allows, unlike {show(key)}"
        return self.size.unmet(data)

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        self.check(data, place, findings)
        if not isinstance(data, dict) or self.values is ANY:
            return data
        values: dict[str, object] = {}
        for key, item in data.items():
            try:
                values[key] = self.values.read(item, (place, key), findings)
            except Unknown as unknown:
                findings.drop(unknown.finding, (place, key), data)
        return values


class Field(NamedTuple):
    """A declared member of an object."""

    key: str
    attribute: str
    shape: Shape
    required: bool
    absent: object = ABSENT
    """What the attribute holds when the member is left out."""


def required(key: str, shape: Shape, attribute: str = "") -> Field:
    """Declare a field. Its attribute is by default its key in snake_case."""
    return Field(key, attribute or re.sub("(?=[A-Z])", "_", key).lower(), shape, True)


def optional(key: str, shape: Shape, attribute: str = "") -> Field:
    return required(key, shape, attribute)._replace(required=False, absent=None)


def nullable(key: str, shape: Shape, attribute: str = "") -> Field:
    """Declare an optional field in which None means null."""
    return required(key, shape, attribute)._replace(required=False)


class Object(Map):
    """An object with declared members, which is read into an instance of a class.

    `extra` is the shape of any other members. They are kept in `extra_members`.
    `presets` are the optional attributes that a constructor would fill in.
    """

    def __init__(
        self,
        cls: type[Any],
        *fields: Field,
        base: "Object | None" = None,
        extra: Shape = NOTHING,
        presets: Sequence[str] = (),
        defaults: JsonObject | None = None,
        rule: Rule | None = None,
        **constraints: Any,
    ) -> None:
        super().__init__(extra, **constraints)
        self.cls = cls
        self.fields: dict[str, Field] = dict(base.fields if base else {})
        self.fields.update((field.key, field) for field in fields)
        self.declares = frozenset(self.fields).issuperset
        self.required = [key for key, field in self.fields.items() if field.required]
        self.keys_by_attribute = {f.attribute: f.key for f in self.fields.values()}
        self.presets = presets
        self.defaults = defaults or {}
        self.rule = rule
        self.build: Callable[..., object] = builder(cls)

    def for_subclass(self, cls: type) -> "Object":
        """Return the same shape, read into a subclass that a user wrote."""
        shape = copy.copy(self)
        shape.build, shape.compiled = cls, None
        return shape

    def label(self, data: Json) -> str:
        return self.cls.__name__.lstrip("_")

    def members(self, instance: object) -> dict[str, object]:
        """Return what an instance holds, under the wire names."""
        members: dict[str, object] = {}
        for key, field in self.fields.items():
            value = getattr(instance, field.attribute)
            if value is not field.absent and value is not ABSENT:
                members[key] = value
        if self.values is not NOTHING:
            extras: dict[str, object] = getattr(instance, "extra_members", None) or {}
            for key, value in extras.items():
                members.setdefault(key, value)
        return members

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        start, dropped = findings.mark(), len(findings.dropped)
        self.check(data, place, findings)
        if not isinstance(data, dict):
            return data
        values: dict[str, Any] = dict.fromkeys(self.presets)
        for key, item in data.items():
            field, inner = self.fields.get(key), (place, key)
            try:
                if field:
                    before = len(findings.faults)
                    values[field.attribute] = field.shape.read(item, inner, findings)
                    if item is None and not field.required and findings.faults[before:]:
                        findings.faults[-1].hint = (
                            " (leave an optional field out instead)"
                        )
                elif self.values is not NOTHING:
                    extra = self.values.read(item, inner, findings)
                    values.setdefault("extra_members", {})[key] = extra
                else:
                    self._report_undeclared(key, data, inner, findings)
            except Unknown as unknown:
                if field and field.required:  # Without it, the object means nothing.
                    findings.forget_since(start)
                    del findings.dropped[dropped:]
                    raise
                findings.drop(unknown.finding, inner, data)
        for key in self.required:
            if key not in data:
                findings.fault(self._missing(self.fields[key], data, (place, key)))
        if self.rule and len(findings.faults) == start[0]:
            self.rule(data, place, findings)
        if findings.faults:
            return None
        filled = self._defaults_for(data) if findings.defaults else {}
        for key, value in filled.items():
            values[self.fields[key].attribute] = value
        instance: Any = self.build(**values)
        if findings.remembers and (filled or findings.dropped[dropped:]):
            instance._differences = Differences.of(
                place, findings.dropped[dropped:], filled
            )
            del findings.dropped[dropped:]
        return instance

    def _defaults_for(self, data: JsonObject) -> dict[str, object]:
        filled: dict[str, object] = {}
        for key in self.defaults.keys() - data.keys():
            field, default = self.fields[key], copy.deepcopy(self.defaults[key])
            # A default need not fit its own schema, and is then left out.
            for value in Findings(defaults=True).try_out(field.shape.read, default):
                filled[key] = value
        return filled

    def _report_undeclared(
        self, key: str, data: JsonObject, place: Place, findings: Findings
    ) -> None:
        meant = self.keys_by_attribute.get(key)
        if meant not in self.required or meant in data:  # Or it is reported as missing.
            hint = "" if meant is None else _wire_name_hint(key, meant)
            problem = "the schema has no such field"
            finding = Finding("unknown-field", place, problem, hint=hint)
            findings.drop(finding, place, data)

    def _missing(self, field: Field, data: JsonObject, place: Place) -> Finding:
        is_misspelt = field.attribute in data
        hint = _wire_name_hint(field.attribute, field.key) if is_misspelt else ""
        return missing(field.shape, place, hint)


def missing(shape: Shape, place: Place, hint: str = "") -> Finding:
    problem = f"expected {shape.expected}, but the field is missing"
    return Finding("missing-field", place, problem, hint=hint)


def _wire_name_hint(attribute: str, key: str) -> str:
    return f" (write {show(key)}, not {show(attribute)}: the wire uses camelCase)"
