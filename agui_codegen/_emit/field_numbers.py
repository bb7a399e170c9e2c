"""Reads a file of protobuf field numbers: lines of `Message.field = number`."""

import re
from collections import defaultdict
from itertools import count
from pathlib import Path

from .._files import read_text
from .._problems import CodegenError, Problem
from .._resources import BUNDLED_NUMBERS, DEFAULT_SCHEMA

_MAX_BYTES = 4 * 1024 * 1024
_GREATEST = 2**29 - 1
_RESERVED = range(19000, 20000)
_LINE = re.compile(r"([\w.]+\.\w+)\s*=\s*([0-9]{1,10})")
_ENUMS = ("EventType", "JsonPatchOperationType")


class FieldNumbers:
    def __init__(self, bundled: Path, own: Path | None) -> None:
        """A fork's file adds to the bundled one, and may repeat it."""
        self.problems: list[Problem] = []
        self._own = own
        self._numbers: dict[str, int] = {}
        self._slots: defaultdict[str, dict[int, str]] = defaultdict(dict)
        """For each message or enum, what has each of its numbers."""
        for path in filter(None, [bundled, own]):
            for index, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), 1):
                if text := line.partition("#")[0].strip():
                    self._add(text, f"{path}:{index}")
        if self.problems:
            raise CodegenError(*self.problems)

    def of(self, slot: str) -> int:
        """Return a slot's number. If it has none, note the line that would give it one."""
        if slot not in self._numbers:
            taken = self._slots[_holder(slot)]
            number = max(taken, default=0) + 1
            if not _is_allowed(slot, number):
                number = next(n for n in count(1) if n not in taken)
            self._numbers[slot], taken[number] = number, slot
            file = self._own or (
                "a file, and name it with --field-numbers"
                " or, for generate, as field-numbers in [tool.agui-codegen]"
            )
            remedy = f'add the line "{slot} = {number}" to {file}'
            self.problems.append(Problem("protobuf", f"{slot} has no number", remedy))
        return self._numbers[slot]

    def _add(self, text: str, place: str) -> None:
        if not (line := _LINE.fullmatch(text)):
            self.problems.append(
                Problem(place, "expected Message.field = number", "correct it")
            )
            return
        slot, number = line[1], int(line[2])
        taken, remedy = self._slots[_holder(slot)], "use the message's next free number"
        if self._numbers.get(slot, number) != number:
            message = f"{slot} has the number {self._numbers[slot]} already"
            remedy = "remove this line, as a number is never changed"
        elif taken.get(number, slot) != slot:
            message = f"{taken[number]} has the number {number} already"
        elif not _is_allowed(slot, number):
            message = f"{number} is out of range, or reserved by protobuf"
        else:
            self._numbers[slot], taken[number] = number, slot
            return
        self.problems.append(Problem(place, message, remedy))


def _holder(slot: str) -> str:
    return slot.rpartition(".")[0]


def _is_allowed(slot: str, number: int) -> bool:
    if _holder(slot) in _ENUMS:
        return number <= _GREATEST
    return 1 <= number <= _GREATEST and number not in _RESERVED


def numbers_of(version: str, own: Path | None) -> FieldNumbers:
    """Return the bundled numbers of a version of the protocol, with a fork's own."""
    bundled = BUNDLED_NUMBERS.get(version, BUNDLED_NUMBERS[DEFAULT_SCHEMA])
    return FieldNumbers(bundled, own)
