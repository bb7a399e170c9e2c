"""Reads a file of protobuf field numbers: lines of `Message.field = number`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from .._files import read_text
from .._problems import CodegenError, Problem
from .._resources import BUNDLED_NUMBERS, DEFAULT_SCHEMA

_MAX_BYTES = 4 * 1024 * 1024
_GREATEST = 2**29 - 1
_FIRST_OWN = 1000
"""Far from the numbers that later versions of the protocol will take."""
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
        for line in _lines(bundled):
            self._add(*line)
        # Every version's numbers are taken, or values would cross between versions.
        for path in BUNDLED_NUMBERS.values():
            for text, _ in _lines(path):
                slot, _, number = text.partition(" = ")
                self._slots[_holder(slot)].setdefault(int(number), slot)
        for line in _lines(own) if own else ():
            self._add(*line)
        if self.problems:
            raise CodegenError(*self.problems)

    def of(self, slot: str) -> int:
        """Return a slot's number. If it has none, note the line that would give it one."""
        if slot not in self._numbers:
            taken = self._slots[_holder(slot)]
            number = next(
                n
                for n in chain(taken, count(_FIRST_OWN))
                if taken.get(n, slot) == slot and _is_allowed(slot, n)
            )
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
        taken, remedy = (
            self._slots[_holder(slot)],
            f"use a free number from {_FIRST_OWN} on",
        )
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


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the text and the place of each line that says something."""
    for index, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), 1):
        if text := line.partition("#")[0].strip():
            yield text, f"{path}:{index}"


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
