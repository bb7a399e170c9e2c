"""Shapes: objects that say what each definition of a schema accepts.

`_schema` has one for each class and alias. A shape reads JSON data into a value, and puts
whatever is wrong or unknown among its `Findings`.
"""

import copy
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from math import inf
from types import ModuleType, NoneType
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from ._backend import ABSENT, REFUSALS, builder
from ._errors import escape, show
from ._json import Json, JsonObject, child_path, fingerprint

Place: TypeAlias = "tuple[Place, str | int] | None"
"""A path as its parent and its last step: cheap to extend, and seldom spelt out."""

MOST_FINDINGS = 100


class Mismatch(Exception):
    """The data does not have the shape, and it is no use to look further."""


MISMATCHES: tuple[type[Exception], ...] = (
    Mismatch,
    AttributeError,
    LookupError,
    OverflowError,
    *REFUSALS,
)
"""The ways in which compiled code gives up."""


def pointer(place: Place) -> str:
    return child_path(pointer(place[0]), place[1]) if place else ""


@dataclass(slots=True)
class Finding:
    code: str
    place: Place
    problem: str
    found: tuple[Json] | None = None
    hint: str = ""

    def describe(self, label: str) -> str:
        where = f"{label} {escape(pointer(self.place))}" if self.place else label
        got = f", got {show(self.found[0])}" if self.found else ""
        return f"{where}: {self.problem}{got}{self.hint}"


class Unknown(Exception):
    """A value may be from a newer protocol. It goes, with whatever requires it."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Findings:
    """The faults of one document or, for a receiver, also what was removed from it."""

    def __init__(self, *, removes: bool = False, is_trial: bool = False) -> None:
        self.is_trial = is_trial
        self.faults: list[Finding] = []
        self.removals: list[tuple[Finding, Place]] = []
        self.removed = 0
        """How many values were removed, those past the bound included."""
        self.trials: dict[tuple[int, int], list[object]] = {}
        """What unions made of values. Trying afresh would take exponential time."""
        self._removes = removes

    def fault(self, finding: Finding) -> None:
        self.faults.append(finding)
        if self.is_trial or len(self.faults) == MOST_FINDINGS:
            raise Mismatch

    def unknown(self, finding: Finding, removed: Place, holder: Json) -> None:
        """Refuse an unknown value, or remove it from the array or object that holds it."""
        if not self._removes:
            self.fault(finding)
            return
        self.removed += 1
        if self.removed <= MOST_FINDINGS:
            self.removals.append((finding, removed))

    def built(
        self,
        shape: Any,
        values: dict[str, Any],
        data: JsonObject,
        place: Place,
        start: tuple[int, int],
    ) -> object:
        """Make an object that was read without fault. Subclasses add to it."""
        return shape.build(**values)

    def mark(self) -> tuple[int, int]:
        return len(self.faults), self.removed

    def forget_since(self, mark: tuple[int, int]) -> None:
        faults, self.removed = mark
        del self.faults[faults:], self.removals[self.removed :]

    def new_trial(self) -> "Findings":
        return Findings(is_trial=True)


Rule = Callable[[Json, Place, Findings], None]
"""Reports what a value that has the right type still falls short of."""


# The base of all shapes, and the shapes of single values.


ALL_KINDS: frozenset[type] = frozenset({NoneType, bool, int, float, str, list, dict})
_LISTED_CHOICES = 8


class Shape:
    """What one part of a schema accepts."""

    kinds = ALL_KINDS
    """The Python types of the JSON values that can have this shape."""

    expected = "any JSON value"

    compiled: Callable[[Any], object] | None = None
    """The quick reader, if there is one. It gives up with one of `MISMATCHES`."""

    def target(self) -> "Shape":
        """Return the shape itself, unless it only refers to another."""
        return self

    def label(self, data: Json) -> str:
        """Return what messages call a document of this shape."""
        return "value"

    def unmet(self, data: Any) -> str | None:
        """Say what was expected of a value of the right kind, if it falls short."""
        return None

    def check(self, data: Json, place: Place, findings: Findings) -> bool:
        """Report data that falls short at its top level. Tell if its kind is right."""
        is_of_kind = type(data) in self.kinds
        if expected := self.unmet(data) if is_of_kind else self.expected:
            problem = f"expected {expected}"
            findings.fault(Finding("invalid-value", place, problem, (data,)))
        return is_of_kind

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        """Build the value, which means nothing once there is a fault. Raises Unknown."""
        self.check(data, place, findings)
        return data


class _Kinds(Shape):
    def __init__(self, expected: str, kinds: frozenset[type]) -> None:
        self.expected = expected
        self.kinds = kinds


class Pattern(Shape):
    kinds = frozenset({str})
    expected = "a string"

    def __init__(self, stated: str, in_python: str, compiler: Any = re.compile) -> None:
        self.search = compiler(in_python).search
        self._stated = stated

    def unmet(self, data: str) -> str | None:
        if self.search(data):
            return None
        return f"a string that matches {show(self._stated)}"


class Number(Shape):
    kinds = frozenset({int, float})
    expected = "a number"

    def __init__(self, minimum: float = -inf, maximum: float = inf) -> None:
        self.minimum = minimum
        self.maximum = maximum

    def unmet(self, data: float) -> str | None:
        if data < self.minimum:
            return f"at least {self.minimum}"
        return f"at most {self.maximum}" if data > self.maximum else None


class Integer(Number):
    """A number without a fraction. `1.0` is one, and is read as `1`."""

    expected = "an integer"

    def unmet(self, data: float) -> str | None:
        return self.expected if data % 1 else super().unmet(data)

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        self.check(data, place, findings)
        return int(data) if type(data) is float else data


class Constant(Shape):
    """One of a fixed set of values."""

    def __init__(self, *values: Json) -> None:
        self.values = values
        self._by_fingerprint = {fingerprint(value): value for value in values}
        shown = ", ".join(map(show, values[:_LISTED_CHOICES]))
        more = ", ..." if len(values) > _LISTED_CHOICES else ""
        self.expected = f"one of {shown}{more}" if len(values) > 1 else shown
        kinds = {str if isinstance(value, str) else type(value) for value in values}
        self.kinds = frozenset(kinds | Number.kinds if kinds & Number.kinds else kinds)

    def unmet(self, data: Json) -> str | None:
        return None if fingerprint(data) in self._by_fingerprint else self.expected

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if not self.check(data, place, findings) or isinstance(data, (dict, list)):
            return data
        return self._by_fingerprint.get(fingerprint(data))


class Choice(Constant):
    """An enum, to which a newer protocol version may add strings."""

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if type(data) is str and str in self.kinds and self.unmet(data):
            problem = f"expected {self.expected}"
            raise Unknown(Finding("unknown-value", place, problem, (data,)))
        return super().read(data, place, findings)


ANY = Shape()
NOT_NULL = _Kinds("any JSON value but null", ALL_KINDS - {NoneType})
NOTHING = _Kinds("no value here", frozenset())
NULL = _Kinds("null", frozenset({NoneType}))
ANY_OBJECT = _Kinds("an object", frozenset({dict}))
BOOLEAN = _Kinds("true or false", frozenset({bool}))
STRING = _Kinds("a string", frozenset({str}))


# The shapes of arrays and objects.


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


# The unions whose member is plain to see.


class Tagged(Shape):
    """Objects that one member, the tag, tells apart."""

    kinds = frozenset({dict})
    expected = "an object"

    _unknown_code = "unknown-value"

    def __init__(self, tag: str, members: dict[str, Shape]) -> None:
        self.tag = tag
        self.members = members
        self._tags = Choice(*members)

    def objects(self) -> dict[str, Object]:
        """Return the members by tag, once all are defined."""
        targets = {tag: member.target() for tag, member in self.members.items()}
        return {tag: s for tag, s in targets.items() if isinstance(s, Object)}

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if not isinstance(data, dict):
            return super().read(data, place, findings)
        tag, inner = data.get(self.tag), (place, self.tag)
        if isinstance(tag, str):
            if member := self.members.get(tag):
                return member.read(data, place, findings)
            problem = f"expected {self._tags.expected}"
            raise Unknown(Finding(self._unknown_code, inner, problem, (tag,)))
        if self.tag in data:
            self._tags.check(tag, inner, findings)
        else:
            findings.fault(missing(self._tags, inner))
        return data


class Events(Tagged):
    """The union of all events."""

    _unknown_code = "unknown-event"

    def __init__(self, types: Callable[[str], str], members: dict[str, Shape]) -> None:
        """Each member has BaseEvent's `type`, which its place here narrows."""
        super().__init__("type", members)
        for tag, member in members.items():
            if isinstance(member, Object):
                member.fields["type"] = required("type", Constant(types(tag)))

    def label(self, data: Json) -> str:
        tag = data.get(self.tag) if isinstance(data, dict) else None
        return tag if isinstance(tag, str) and tag in self.members else "Event"


class TextOr(Shape):
    """A string, or an array."""

    kinds = frozenset({str, list})
    expected = "a string or an array"

    def __init__(self, array: Array) -> None:
        self.array = array

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        if isinstance(data, list):
            return self.array.read(data, place, findings)
        return super().read(data, place, findings)


# The shape of each generated class.


_T = TypeVar("_T")
_SHAPES: dict[object, Shape] = {}


def register(models: ModuleType, shapes: Mapping[str, object]) -> None:
    """Pair each definition of a module with the shape of the same name."""
    for name, shape in shapes.items():
        if isinstance(shape, Shape):
            _SHAPES[getattr(models, name)] = shape


def shape_of(definition: object) -> Shape:
    """Return the shape of a generated class or alias, or of a subclass."""
    if shape := _SHAPES.get(definition):
        return shape
    if isinstance(definition, type) and (inherited := class_shape(definition)):
        return inherited.for_subclass(definition)
    raise TypeError(f"expected a class or alias of this package, got {definition!r}")


def _class_shape(cls: type) -> Object | None:
    for ancestor in cls.__mro__:
        if isinstance(shape := _SHAPES.get(ancestor), Object):
            return shape
    return None


class_shape: Callable[[type], Object | None] = lru_cache(1024)(_class_shape)


def make(cls: type[_T], **values: object) -> _T:
    """Make an instance unchecked: a growing message may not meet its bounds yet."""
    return cast(_T, cast(Object, shape_of(cls)).build(**values))
