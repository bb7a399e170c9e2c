"""Remembers where a patch failed, so that failures which follow from it are known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .package import agui

_Path = tuple[str, ...]

# Adding or removing an item moves its neighbours, so the whole array is concerned.
_ITEM = re.compile(r"/(\d+|-)\Z")
_DEEPEST = 200


class DriftedPlaces:
    """The places of one document that may differ from what its producer holds."""

    def __init__(self) -> None:
        self._places: set[_Path] = set()
        self._ancestors: set[_Path] = set()

    def add_everything(self) -> None:
        self._places.add(())

    def add(self, operations: Iterable[agui.JsonPatchOperation]) -> None:
        for path in _paths(operations):
            self._places.add(path)
            self._ancestors.update(_ancestors(path))

    def are_touched_by(self, operations: Iterable[agui.JsonPatchOperation]) -> bool:
        """Tell whether a patch touches such a place, or what is around or inside one."""
        return () in self._places or any(
            path in self._ancestors
            or not self._places.isdisjoint([path, *_ancestors(path)])
            for path in _paths(operations)
        )


def _paths(operations: Iterable[agui.JsonPatchOperation]) -> Iterator[_Path]:
    for operation in operations:
        for pointer in operation.path, getattr(operation, "from_", operation.path):
            yield tuple(_ITEM.sub("", pointer).split("/")[1:_DEEPEST])


def _ancestors(path: _Path) -> list[_Path]:
    return [path[:length] for length in range(len(path))]
