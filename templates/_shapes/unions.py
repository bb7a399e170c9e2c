"""The shapes that choose between other shapes."""

from collections.abc import Callable

from .._errors import show
from .._json import Json
from .containers import Object, missing
from .findings import Finding, Findings, Mismatch, Place, Unknown
from .scalars import ALL_KINDS, Choice, Constant, Shape


class Later(Shape):
    """A shape that is defined further down, as in a recursive schema."""

    def __init__(self, target: Callable[[], Shape]) -> None:
        self.target = target

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        return self.target().read(data, place, findings)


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
        targets = {tag: _target(member) for tag, member in self.members.items()}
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

    def label(self, data: Json) -> str:
        tag = data.get(self.tag) if isinstance(data, dict) else None
        return tag if isinstance(tag, str) and tag in self.members else "Event"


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
                    matches += findings.try_out(member.read, data)
        if not matches:
            if findings.is_trial:  # Nobody asks why.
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


def _target(shape: Shape) -> Shape:
    while isinstance(shape, Later):
        shape = shape.target()
    return shape


def _distance(shape: Shape, data: Json) -> tuple[int, int]:
    """Judge from its top level alone how badly data fits: fatal faults, then others."""
    shape = _target(shape)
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
