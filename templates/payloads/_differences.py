"""What reading removed from an object and filled in, so that writing can undo it."""

import copy
from dataclasses import dataclass
from typing import Any, Self, cast

from .._further_shapes import try_out
from .._json import Json, JsonObject, fingerprint
from .._second_pass import as_json, members_of
from .._shapes import Finding, Findings, Object, Place
from .._written_back import Remembered, as_written_back


class PayloadFindings(Findings):
    """Can fill in defaults, and tell each object how it differs from its JSON."""

    def __init__(self, *, defaults: bool, remembers: bool, **options: bool) -> None:
        super().__init__(**options)
        self._defaults = defaults
        self._remembers = remembers
        self._dropped: dict[int, tuple[Place, Json]] = {}
        """By its number: where a value was removed, until its object is told."""

    def new_trial(self) -> Findings:
        return PayloadFindings(
            defaults=self._defaults, remembers=self._remembers, is_trial=True
        )

    def unknown(self, finding: Finding, removed: Place, holder: Json) -> None:
        super().unknown(finding, removed, holder)
        if removed and not self.faults:
            self._dropped[self.removed] = removed, holder

    def forget_since(self, mark: tuple[int, int]) -> None:
        super().forget_since(mark)
        self._take_dropped(self.removed)

    def built(
        self,
        shape: Object,
        values: dict[str, Any],
        data: JsonObject,
        place: Place,
        start: tuple[int, int],
    ) -> object:
        filled = _defaults_for(shape, data) if self._defaults else {}
        values |= {shape.fields[key].attribute: value for key, value in filled.items()}
        instance: Any = shape.build(**values)
        dropped = self._take_dropped(start[1])
        # The protocol's classes remember nothing: a receiver drops what it does not know.
        if (
            (filled or dropped)
            and self._remembers
            and hasattr(instance, "_differences")
        ):
            instance._differences = Differences.of(place, dropped, filled)
        return instance

    def whole(self, value: Any) -> object:
        """Return a payload that knows what was removed outside its objects."""
        if not (self._remembers and self._dropped and type(value) in (dict, list)):
            return value
        kind: Any = _Dict if value.__class__ is dict else _List
        whole = kind(value)
        whole._differences = Differences.of(None, self._take_dropped(0), {})
        return whole

    def _take_dropped(self, after: int) -> list[tuple[Place, Json]]:
        taken: list[tuple[Place, Json]] = []
        while next(reversed(self._dropped), 0) > after:
            taken.append(self._dropped.popitem()[1])
        return taken[::-1]


def _defaults_for(shape: Object, data: JsonObject) -> dict[str, object]:
    trial = PayloadFindings(defaults=True, remembers=False)
    return {
        key: value
        for key, default in shape.defaults.items()
        if key not in data
        # A default need not fit its own schema, and is then left out.
        for value in try_out(shape.fields[key].shape, copy.deepcopy(default), trial)
    }


@dataclass(eq=False)
class Differences(Remembered):
    """Each object has its own, so that they follow it when it is moved or copied."""

    dropped: list[tuple[list[str | int], Json]]
    """The path of each unknown value, and the array or object that held it."""

    filled: dict[str, object]
    """The defaults that absent fields were given."""

    @classmethod
    def of(
        cls, owner: Place, dropped: list[tuple[Place, Json]], filled: dict[str, object]
    ) -> Self:
        paths = [(_path(owner, place), container) for place, container in dropped]
        return cls(*copy.deepcopy((paths, filled)))

    def __eq__(self, other: object) -> bool:
        """Objects are compared by their fields alone."""
        return other is None or isinstance(other, Differences)

    def undo(self, value: object) -> Json:
        if isinstance(value, (_Dict, _List)):
            return self._put_back(as_written_back(value.copy()))
        members = cast("dict[str, object]", members_of(value))
        for key, default in self.filled.items():
            if key in members and _is_same(members[key], default):
                del members[key]
        return self._put_back(as_written_back(members))

    def _put_back(self, data: Json) -> Json:
        """Add each unknown value, unless its place is gone or has been taken."""
        for (*steps, last), before in self.dropped:
            now: Any = data
            try:
                for step in steps:
                    now = now[step]
            except (LookupError, TypeError):
                continue
            if isinstance(before, dict) and now.__class__ is dict:
                now.setdefault(last, copy.deepcopy(before[str(last)]))
            elif isinstance(before, list) and now.__class__ is list:
                item = copy.deepcopy(before[int(last)])
                now.insert(_position(before, int(last), now), item)
        return data


class _Dict(dict[str, Any]):
    """A payload that is a map, and so has no object above it to remember for it."""

    _differences: Differences


class _List(list[Any]):
    """The same, for a payload that is an array."""

    _differences: Differences


def _is_same(one: object, other: object) -> bool:
    return fingerprint(as_json(one)) == fingerprint(as_json(other))


def _path(owner: Place, place: Place) -> list[str | int]:
    return [*_path(owner, place[0]), place[1]] if place and place is not owner else []


def _position(before: list[Json], index: int, now: list[Json]) -> int:
    """Keep an item beside a neighbour that it had, or else at its index."""
    if index == 0 or now[index - 1 : index] == [before[index - 1]]:
        return index
    if before[index - 1] in now:
        return now.index(before[index - 1]) + 1
    if index + 1 < len(before) and before[index + 1] in now:
        return now.index(before[index + 1])
    return index
