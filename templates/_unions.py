"""The shapes that choose between other shapes."""

from contextvars import ContextVar
from typing import Any

from ._containers import Object
from ._errors import show
from ._json import child_path
from ._shapes import (
    ALL_KINDS,
    UNKNOWN,
    Choice,
    Constant,
    Finding,
    Later,
    Mismatch,
    Shape,
)

_NO_MATCH = object()

# Trying each member of a recursive union afresh would take exponential time.
_results: ContextVar[dict[tuple[int, int], Any] | None] = ContextVar(
    "results", default=None
)


class Tagged(Shape):
    """Objects that one member, the tag, tells apart."""

    kinds = frozenset({dict})
    expected = "an object"

    def __init__(
        self, tag: str, members: dict[str, Shape], unknown_code: str = "unknown-value"
    ) -> None:
        self._unknown_code = unknown_code
        self.tag = tag
        self.members = members
        self._tags = Choice(*members)

    def objects(self) -> dict[str, Object]:
        """Return the members by tag, once all are defined."""
        targets = {tag: _target(member) for tag, member in self.members.items()}
        return {
            tag: shape for tag, shape in targets.items() if isinstance(shape, Object)
        }

    def read(self, data: Any) -> Any:
        try:
            member = self.members[data[self.tag]]
        except (KeyError, TypeError):
            raise Mismatch from None
        return member.read(data)

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        if type(data) is not dict:
            return super().review(data, path, findings)
        place = child_path(path, self.tag)
        if self.tag not in data:
            problem = f"expected {self._tags.expected}, but the field is missing"
            findings.append(Finding("missing-field", place, problem))
            return data
        tag = data[self.tag]
        if type(tag) is str and tag in self.members:
            return self.members[tag].review(data, path, findings)
        if self._tags.review(tag, place, findings) is not UNKNOWN:
            return data
        findings[-1].removed = path
        findings[-1].code = self._unknown_code
        return UNKNOWN


class AnyOf(Shape):
    """The first member that fits."""

    _exclusive = False

    def __init__(self, *members: Shape) -> None:
        self.kinds = frozenset[type]().union(*(member.kinds for member in members))
        self.expected = " or ".join(dict.fromkeys(m.expected for m in members))
        self.candidates = {
            kind: [member for member in members if kind in member.kinds]
            for kind in ALL_KINDS
        }

    def read(self, data: Any) -> Any:
        candidates = self.candidates[type(data)]
        if len(candidates) == 1:
            return candidates[0].read(data)
        results = _results.get()
        if results is None:
            token = _results.set({})
            try:
                return self.read(data)
            finally:
                _results.reset(token)
        key = id(self), id(data)
        if key not in results:
            matches = self._matches(data)
            results[key] = matches[0] if len(matches) == 1 else _NO_MATCH
        if results[key] is _NO_MATCH:
            raise Mismatch
        return results[key]

    def review(self, data: Any, path: str, findings: list[Finding]) -> Any:
        candidates = self.candidates[type(data)]
        if not candidates:
            return super().review(data, path, findings)
        if len(candidates) > 1 and (matches := self._matches(data)):
            if len(matches) > 1:
                problem = (
                    f"{show(data)} fits several alternatives, and may fit only one"
                )
                findings.append(Finding("invalid-value", path, problem))
            return data
        closest = min(candidates, key=lambda member: _distance(member, data))
        return closest.review(data, path, findings)

    def _matches(self, data: Any) -> list[Any]:
        matches = []
        for member in self.candidates[type(data)]:
            try:
                matches.append(member.read(data))
            except Mismatch:
                continue
            if not self._exclusive:
                break
        return matches


class OneOf(AnyOf):
    """The only member that fits."""

    _exclusive = True


def _target(shape: Shape) -> Shape:
    while isinstance(shape, Later):
        shape = shape.target()
    return shape


def _distance(shape: Shape, data: Any) -> tuple[int, int]:
    """Judge from its top level alone how badly data fits: fatal faults, then others."""
    shape = _target(shape)
    if type(data) not in shape.kinds:
        return 1 << 30, 0
    if not isinstance(shape, Object):
        return (0 if isinstance(shape, Choice) else 1), 0
    fatal = len(shape.required - data.keys())
    for key, field in shape.fields.items():
        if key in data:
            if type(data[key]) not in field.shape.kinds:
                fatal += 1
            elif type(field.shape) is Constant:
                fatal += field.shape.unmet(data[key]) is not None
    return fatal, len(data.keys() - shape.fields.keys())
