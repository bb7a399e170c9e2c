"""JSON Patch (RFC 6902), applied in place and within a budget of size and depth.

Every change is logged with its inverse, so a patch that fails is undone, and no patch
costs more than the values that it touches.
"""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

from ._errors import LimitError, show
from ._json import MEMBER_BYTES, Json, copy_json, dump_json, fingerprint, overhead_of
from ._limits import Limits
from ._second_pass import as_json

# How many levels enclose a value when RUN_STARTED echoes the request that has it.
AROUND_STATE = 2
AROUND_MESSAGE_FIELD = 4
AROUND_CALL_FIELD = 6

_LEAST_ENVELOPE_BYTES = 1024


def sendable(value: object, limits: Limits, around: int) -> Json:
    """Copy a value as JSON data that will be sent inside `around` levels."""
    try:
        return as_json(value, limits.max_depth - around)
    except LimitError:
        raise too_deep_to_send(limits, around) from None


def too_deep_to_send(limits: Limits, around: int) -> LimitError:
    return LimitError(
        f"expected a value nested at most {max(limits.max_depth - around, 0)} deep, got"
        f" deeper: it is sent inside {around} of the {limits.max_depth} levels allowed"
        " (Limits.max_depth)"
    )


class Size:
    """A running total of JSON data: its encoded bytes, and its overhead in memory."""

    __slots__ = ("encoded", "overhead")

    def __init__(self) -> None:
        self.encoded = self.overhead = 0

    def count(self, value: Json, sign: int = 1) -> None:
        """Add a value, or with a `sign` of -1 take it away."""
        text = dump_json(value)
        self.encoded += sign * len(text)
        if isinstance(value, (dict, list)):
            self.overhead += sign * overhead_of(text, MEMBER_BYTES)

    def count_place(self, key: str | int, has_others: bool, sign: int = 1) -> None:
        """Count what a member takes besides its value: a key, a colon and a comma."""
        label = len(dump_json(key)) + 1 if type(key) is str else 0
        self.encoded += sign * (label + has_others)
        self.overhead += sign * MEMBER_BYTES * has_others


def levels(value: Json) -> Iterator[list[Any]]:
    """Yield the arrays and objects at each level of nesting."""
    level: list[Any] = [value] if isinstance(value, (dict, list)) else []
    while level:
        yield level
        level = [
            child
            for parent in level
            for child in (parent.values() if parent.__class__ is dict else parent)
            if child.__class__ is dict or child.__class__ is list
        ]


class Budget:
    """The room for the state, or for all activities, and how much of it is taken."""

    def __init__(self, subject: str, limits: Limits, around: int) -> None:
        self.limits = limits
        self.around = around
        self._subject = subject
        self._encoded = self._overhead = 0
        # The rest of a frame is for the messages and the envelope.
        frame = limits.max_frame_bytes
        self._room = frame - max(frame // 4, min(frame // 2, _LEAST_ENVELOPE_BYTES))

    def reset(self, value: Json) -> None:
        """Hold just this value, or raise `LimitError` and change nothing."""
        size = Size()
        size.count(value)
        self.check(size.encoded, size.overhead)
        self._encoded, self._overhead = size.encoded, size.overhead

    def exchange(self, old: Iterable[Json], new: Iterable[Json]) -> None:
        """Hold some values in place of others, or raise and change nothing."""
        change = Size()
        for value in new:
            change.count(value)
            self.check(change.encoded, change.overhead)
        self.commit(change, old)

    def commit(self, change: Size, dropped: Iterable[Json]) -> None:
        """Take a change, less the values that it dropped, or raise and change nothing."""
        for value in dropped:
            change.count(value, -1)
        encoded = self._encoded + change.encoded
        overhead = self._overhead + change.overhead
        self.check(encoded, overhead)
        self._encoded, self._overhead = encoded, overhead

    def check(self, encoded: int, overhead: int) -> None:
        if encoded + overhead > self.limits.max_state_bytes:
            raise LimitError(
                f"expected {self._subject} to take at most"
                f" {self.limits.max_state_bytes} bytes (Limits.max_state_bytes), got more"
            )
        if encoded > self._room:
            raise LimitError(
                f"expected {self._subject} to take at most {self._room} bytes as JSON,"
                " got more: it must fit a frame with room to spare"
                " (Limits.max_frame_bytes)"
            )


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
        budget.commit(patcher.growth, patcher.dropped)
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
