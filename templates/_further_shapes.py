"""The shapes that AG-UI itself does without: recursion, maps, tuples, and other unions."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from ._errors import show
from ._json import Json
from ._shapes import (
    ALL_KINDS,
    Array,
    Choice,
    Constant,
    Field,
    Finding,
    Findings,
    Mismatch,
    Object,
    Place,
    Shape,
    Unknown,
    required,
)


class Later(Shape):
    """A shape that is defined further down, as in a recursive schema."""

    def __init__(self, find: Callable[[], Shape]) -> None:
        self._find = find

    def target(self) -> Shape:
        return self._find().target()

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        return self._find().read(data, place, findings)


def nullable(key: str, shape: Shape, attribute: str = "") -> Field:
    """Declare an optional field in which None means null."""
    return required(key, shape, attribute)._replace(required=False)


class Map(Shape):
    """An object whose keys are data."""

    kinds = frozenset({dict})
    expected = "an object"

    def __init__(self, values: Shape) -> None:
        self.values = values

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        self.check(data, place, findings)
        if not isinstance(data, dict):
            return data
        values: dict[str, object] = {}
        for key, item in data.items():
            try:
                values[key] = self.values.read(item, (place, key), findings)
            except Unknown as unknown:
                findings.unknown(unknown.finding, (place, key), data)
        return values


class Positions(Array):
    """An array whose first items each have a shape of their own."""

    def __init__(
        self,
        prefix: Sequence[Shape],
        items: Shape,
        min_items: int = 0,
        is_tuple: bool = False,
    ) -> None:
        super().__init__(items, min_items)
        self._prefix = prefix
        self._is_tuple = is_tuple

    def read(self, data: Json, place: Place, findings: Findings) -> Any:
        values = super().read(data, place, findings)
        return tuple(values) if self._is_tuple and isinstance(data, list) else values

    def _shapes(self) -> Iterable[Shape]:
        return chain(self._prefix, super()._shapes())

    def _can_remove(self, index: int) -> bool:
        return index >= len(self._prefix)  # Or the others would shift.


class AnyOf(Shape):
    """The first member that fits."""

    _is_exclusive = False

    def __init__(self, *members: Shape) -> None:
        self.members = members
        self.kinds = frozenset[type]().union(*(member.kinds for member in members))
        self.expected = " or ".join(dict.fromkeys(m.expected for m in members))
        self._candidates = {
            kind: [member for member in members if kind in member.kinds]
            for kind in ALL_KINDS
        }

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        candidates = self._candidates[type(data)]
        if not candidates:
            return super().read(data, place, findings)
        if len(candidates) == 1:
            return candidates[0].read(data, place, findings)
        matches = findings.trials.get(key := (id(self), id(data)))
        if matches is None:
            matches = findings.trials[key] = []
            for member in candidates:
                if self._is_exclusive or not matches:
                    matches += try_out(member, data, findings)
        if not matches:
            if findings.is_trial:  # A trial needs no message.
                raise Mismatch
            closest = min(candidates, key=lambda member: _distance(member, data))
            return closest.read(data, place, findings)
        if len(matches) > 1:
            problem = f"{show(data)} fits several alternatives, and may fit only one"
            findings.fault(Finding("invalid-value", place, problem))
        return matches[0]


class OneOf(AnyOf):
    """The only member that fits."""

    _is_exclusive = True


def _distance(shape: Shape, data: Json) -> tuple[int, int]:
    """Judge from its top level alone how badly data fits: fatal faults, then others."""
    shape = shape.target()
    if type(data) not in shape.kinds:
        return 1 << 30, 0
    if not (isinstance(shape, Object) and isinstance(data, dict)):
        return (0 if isinstance(shape, Choice) else 1), 0
    fatal = sum(key not in data for key in shape.required)
    for key, field in shape.fields.items():
        if key in data:
            if type(data[key]) not in field.shape.kinds:
                fatal += 1
            elif type(field.shape) is Constant:
                fatal += field.shape.unmet(data[key]) is not None
    return fatal, len(data.keys() - shape.fields.keys())


def try_out(shape: Shape, data: Json, findings: Findings) -> list[object]:
    """Return a list of the value if data has a shape as it is, or else an empty one."""
    trial = findings.new_trial()
    trial.trials = findings.trials
    try:
        return [shape.read(data, None, trial)]
    except (Mismatch, Unknown):
        return []
