"""What reading removed from an object and filled in, so that writing can undo it."""

import copy
from dataclasses import dataclass
from typing import Any, Self

from .._json import Json
from .findings import Place


@dataclass(eq=False)
class Differences:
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

    def put_back(self, data: Json) -> Json:
        """Add each unknown value, unless its place is gone or has been taken."""
        for (*steps, last), before in self.dropped:
            now: Any = data
            try:
                for step in steps:
                    now = now[step]
            except (LookupError, TypeError):
                continue
            if isinstance(before, dict) and type(now) is dict:
                now.setdefault(last, copy.deepcopy(before[str(last)]))
            elif isinstance(before, list) and type(now) is list:
                item = copy.deepcopy(before[int(last)])
                now.insert(_position(before, int(last), now), item)
        return data


class RememberingDict(dict[str, Any]):
    """A payload that is a map, and so has no object above it to remember for it."""

    _differences: Differences


class RememberingList(list[Any]):
    """The same, for a payload that is an array."""

    _differences: Differences


def remembering(value: Any, dropped: list[tuple[Place, Json]]) -> object:
    """Return a whole payload that knows what was removed outside its objects."""
    cls = RememberingDict if type(value) is dict else RememberingList
    whole = cls(value)
    whole._differences = Differences.of(None, dropped, {})
    return whole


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
