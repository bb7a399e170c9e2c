"""The shapes of arrays and objects."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from .._backend import ABSENT
from .._engine import builder
from .._errors import show
from .._json import Json, JsonObject
from .findings import MISMATCHES, Finding, Findings, Place, Rule, Unknown
from .scalars import NOTHING, Shape


class Array(Shape):
    kinds = frozenset({list})
    expected = "an array"

    def __init__(self, items: Shape, min_items: int = 0) -> None:
        self.items = items
        self.min_items = min_items

    def unmet(self, data: list[Json]) -> str | None:
        plural = "" if self.min_items == 1 else "s"
        is_short = len(data) < self.min_items
        return f"at least {self.min_items} item{plural}" if is_short else None

    def read(self, data: Json, place: Place, findings: Findings) -> Any:
        if not isinstance(data, list):
            return super().read(data, place, findings)
        values: list[object] = []
        for index, (shape, item) in enumerate(zip(self._shapes(), data, strict=False)):
            if shape.compiled:  # So that one faulty item does not slow all the others.
                try:
                    values.append(shape.compiled(item))
                    continue
                except MISMATCHES:
                    pass
            try:
                values.append(shape.read(item, (place, index), findings))
            except Unknown as unknown:
                if not self._can_remove(index):
                    raise
                findings.unknown(unknown.finding, (place, index), data)
        # What is left after a removal must still be enough.
        self.check(data if findings.faults else data[: len(values)], place, findings)
        return values

    def _shapes(self) -> Iterable[Shape]:
        return repeat(self.items)

    def _can_remove(self, index: int) -> bool:
        return True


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


class Object(Shape):
    """An object with declared members, which is read into an instance of a class.

    `extra` is the shape of any other members. They are kept in `extra_members`.
    `presets` are the optional attributes that a constructor would fill in.
    """

    kinds = frozenset({dict})
    expected = "an object"

    def __init__(
        self,
        cls: type[Any],
        *fields: Field,
        bases: Sequence["Object"] = (),
        extra: Shape = NOTHING,
        presets: Sequence[str] = (),
        defaults: JsonObject | None = None,
        rule: Rule | None = None,
    ) -> None:
        self.cls = cls
        self.extra = extra
        self.is_open = extra is not NOTHING
        inherited = (field for base in bases for field in base.fields.values())
        self.fields: dict[str, Field] = {f.key: f for f in (*inherited, *fields)}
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
            # `model_construct` may have left one out.
            value = getattr(instance, field.attribute, ABSENT)
            if value is not field.absent and value is not ABSENT:
                members[key] = value
        if self.is_open:
            extras: dict[str, object] = getattr(instance, "extra_members", None) or {}
            for key, value in extras.items():
                members.setdefault(key, value)
        return members

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        start = findings.mark()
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
                elif self.is_open:
                    extra = self.extra.read(item, inner, findings)
                    values.setdefault("extra_members", {})[key] = extra
                else:
                    self._report_undeclared(key, data, inner, findings)
            except Unknown as unknown:
                if field and field.required:  # Without it, the object means nothing.
                    findings.forget_since(start)
                    raise
                findings.unknown(unknown.finding, inner, data)
        for key in self.required:
            if key not in data:
                findings.fault(self._missing(self.fields[key], data, (place, key)))
        if self.rule and len(findings.faults) == start[0]:
            self.rule(data, place, findings)
        return (
            None
            if findings.faults
            else findings.built(self, values, data, place, start)
        )

    def _report_undeclared(
        self, key: str, data: JsonObject, place: Place, findings: Findings
    ) -> None:
        meant = self.keys_by_attribute.get(key)
        if meant not in self.required or meant in data:  # Or it is reported as missing.
            hint = "" if meant is None else _wire_name_hint(key, meant)
            problem = "the schema has no such field"
            finding = Finding("unknown-field", place, problem, hint=hint)
            findings.unknown(finding, place, data)

    def _missing(self, field: Field, data: JsonObject, place: Place) -> Finding:
        is_misspelt = field.attribute in data
        hint = _wire_name_hint(field.attribute, field.key) if is_misspelt else ""
        return missing(field.shape, place, hint)


def missing(shape: Shape, place: Place, hint: str = "") -> Finding:
    problem = f"expected {shape.expected}, but the field is missing"
    return Finding("missing-field", place, problem, hint=hint)


def _wire_name_hint(attribute: str, key: str) -> str:
    return f" (write {show(key)}, not {show(attribute)}: the wire uses camelCase)"
