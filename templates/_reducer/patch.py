"""JSON Patch (RFC 6902), applied in place.

Every change is logged with its inverse, so a patch that fails is undone, and no patch
costs more than the values that it touches.
"""

import operator
from collections.abc import Iterable
from typing import Any

from .._errors import LimitError, show
from .._json import Json, copy_json, fingerprint
from .._shapes import as_json
from .budget import Budget, Size, levels, sendable, too_deep_to_send

_LONGEST_INDEX = 18


class PatchError(Exception):
    """A patch does not fit the document. The document is as it was."""

    index = 0
    """The position of the operation that failed."""


def apply_patch(
    document: Json, operations: Iterable[Any], budget: Budget, kind: type = object
) -> Json:
    """Apply all operations or none, and return the document, which must stay a `kind`."""
    patcher = _Patcher(document, budget)
    index = 0
    try:
        for operation in operations:
            patcher.apply(operation)
            index += 1
        if not isinstance(patcher.root[0], kind):
            index -= 1
            raise PatchError(
                f"expected an object to remain, got {show(patcher.root[0])}"
            )
        budget.settle(patcher.growth, patcher.dropped)
    except BaseException as error:
        for inverse, *arguments in reversed(patcher.undo):
            inverse(*arguments)
        if isinstance(error, PatchError):
            error.index = index
        raise
    return patcher.root[0]


class _Patcher:
    __slots__ = ("_budget", "_copied", "dropped", "growth", "root", "undo")

    def __init__(self, document: Json, budget: Budget) -> None:
        # Held in a list, the whole document has a parent like any other value.
        self.root = [document]
        self.undo: list[tuple[Any, ...]] = []
        self.growth = Size()
        # These are measured last, so that a patch that fails does not pay for them.
        self.dropped: list[Json] = []
        self._budget = budget
        self._copied = 0

    def apply(self, operation: Any) -> None:
        op, path = operation.op, operation.path
        if op == "replace":
            self._replace(path, self._admit(operation.value, path))
        elif op == "add":
            self._add(path, self._admit(operation.value, path))
        elif op == "remove":
            self.dropped.append(self._remove(path))
        elif op == "move":
            self._move(operation.from_, path)
        elif op == "copy":
            self._add(path, self._duplicate(self._get(operation.from_), path))
        elif op == "test":
            self._test(path, as_json(operation.value, self._budget.limits.max_depth))
        else:
            raise PatchError(f"{show(op)} is not an operation of RFC 6902")

    def _admit(self, given: object, path: str) -> Json:
        budget = self._budget
        value = sendable(given, budget.limits, budget.around + path.count("/"))
        self._grow(value)
        return value

    def _duplicate(self, value: Json, path: str) -> Json:
        """Refuse copies that would let a few bytes of patch fill the memory."""
        counts = [sum(map(len, level)) for level in levels(value)]
        self._copied += sum(counts)
        if self._copied > (most := self._budget.limits.max_copied_values):
            raise LimitError(
                f"expected a patch to copy at most {most} values"
                " (Limits.max_copied_values), got more"
            )
        self._check_depth(path, len(counts))
        self._grow(value)
        return copy_json(value, len(counts))

    def _grow(self, value: Json) -> None:
        """Count a new value. What one patch adds must fit even by itself."""
        self.growth.count(value)
        self._budget.check(self.growth.encoded, self.growth.overhead)

    def _check_depth(self, path: str, depth: int) -> None:
        limits, around = self._budget.limits, self._budget.around
        if around + path.count("/") + depth > limits.max_depth:
            raise too_deep_to_send(limits, around)

    def _get(self, path: str) -> Json:
        parent, key = self._locate(path)
        value: Json = parent[key]
        return value

    def _replace(self, path: str, value: Json) -> None:
        parent, key = self._locate(path)
        self.undo.append((operator.setitem, parent, key, parent[key]))
        self.dropped.append(parent[key])
        parent[key] = value

    def _add(self, path: str, value: Json) -> None:
        parent, key = self._locate(path, may_be_new=True)
        if parent is self.root or (parent.__class__ is dict and key in parent):
            self._replace(path, value)
            return
        self.growth.count_place(key, bool(parent))
        if parent.__class__ is list:
            parent.insert(key, value)
        else:
            parent[key] = value
        self.undo.append((operator.delitem, parent, key))

    def _remove(self, path: str) -> Json:
        """Take a value out, and return it. The whole document leaves null."""
        parent, key = self._locate(path)
        value: Json = parent.pop(key)
        if parent is self.root:
            parent.append(None)
            self.growth.count(None)
            self.undo.append((operator.setitem, parent, key, value))
        else:
            self.growth.count_place(key, bool(parent), -1)
            restore = (
                operator.setitem if parent.__class__ is dict else list[Json].insert
            )
            self.undo.append((restore, parent, key, value))
        return value

    def _move(self, source: str, path: str) -> None:
        value = self._get(source)
        if path.startswith(source + "/"):
            raise PatchError(f"cannot move {show(source)} into itself")
        if path.count("/") > source.count("/"):
            self._check_depth(path, sum(1 for _ in levels(value)))
        if path != source:
            self._remove(source)
            self._add(path, value)

    def _test(self, path: str, expected: Json) -> None:
        found = self._get(path)
        if found != expected or fingerprint(found) != fingerprint(expected):
            raise PatchError(
                f"test failed at {show(path)}: expected {show(expected)},"
                f" found {show(found)}"
            )

    def _locate(self, path: str, may_be_new: bool = False) -> tuple[Any, Any]:
        """Return the container and the key that a JSON Pointer names."""
        before_slash, *tokens = path.split("/")
        if before_slash:
            raise PatchError(f"{show(path)} is not a JSON Pointer")
        parent: Any = self.root
        key: Any = 0
        exists = True
        for token in tokens:
            parent = parent[key] if exists else None
            if parent.__class__ is dict:
                key = token.replace("~1", "/").replace("~0", "~")
                exists = key in parent
            elif parent.__class__ is list:
                key = _index(token, len(parent), path)
                exists = key < len(parent)
            else:
                raise PatchError(f"nothing holds {show(path)}")
        if not (exists or may_be_new):
            raise PatchError(f"nothing is at {show(path)}")
        return parent, key


def _index(token: str, length: int, path: str) -> int:
    if token == "-":
        return length
    is_index = token.isascii() and token.isdigit() and (token[0] != "0" or token == "0")
    if not is_index or len(token) > _LONGEST_INDEX or (index := int(token)) > length:
        raise PatchError(
            f"{show(path)}: expected an index into {length} items, got {show(token)}"
        )
    return index
