"""The unions whose member is plain to see."""

from collections.abc import Callable

from .._json import Json
from .containers import Array, Object, missing, required
from .findings import Finding, Findings, Place, Unknown
from .scalars import Choice, Constant, Shape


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
