"""Reads a file of protobuf field numbers: lines of `Message.field = number`."""

import re
from pathlib import Path

from .._files import read_text
from .._problems import CodegenError, Problem
from .._resources import BUNDLED_NUMBERS, DEFAULT_SCHEMA

_MAX_BYTES = 4 * 1024 * 1024
_GREATEST = 2**29 - 1
_LINE = re.compile(r"([\w.]+\.\w+)\s*=\s*([0-9]{1,10})")
_ENUMS = ("EventType", "JsonPatchOperationType")


class FieldNumbers:
    def __init__(self, bundled: Path, own: Path | None) -> None:
        """A fork's file adds to the bundled one, and may repeat it."""
        self.problems: list[Problem] = []
        self._own = own
        self._numbers: dict[str, int] = {}
        for path in filter(None, [bundled, own]):
            for index, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), 1):
                if text := line.partition("#")[0].strip():
                    self._add(text, f"{path}:{index}")
        if self.problems:
            raise CodegenError(*self.problems)

    def of(self, slot: str) -> int:
        """Return a slot's number. If it has none, note the line that would give it one."""
        if slot not in self._numbers:
            self._numbers[slot] = number = (
                max(self._siblings(slot).values(), default=0) + 1
            )
            file = (
                self._own
                or "a file, and name it as field-numbers in [tool.agui-codegen]"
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
        rivals = [
            s for s, n in self._siblings(slot).items() if n == number and s != slot
        ]
        if self._numbers.setdefault(slot, number) != number:
            message = f"{slot} has the number {self._numbers[slot]} already"
        elif rivals:
            message = f"{rivals[0]} has the number {number} already"
        elif not (slot.partition(".")[0] not in _ENUMS) <= number <= _GREATEST:
            message = f"{number} is out of range"
        else:
            return
        self.problems.append(
            Problem(place, message, "use the message's next free number")
        )

    def _siblings(self, slot: str) -> dict[str, int]:
        holder = slot.rpartition(".")[0]
        return {
            s: n for s, n in self._numbers.items() if s.rpartition(".")[0] == holder
        }


def numbers_of(version: str, own: Path | None) -> FieldNumbers:
    """Return the bundled numbers of a version of the protocol, with a fork's own."""
    bundled = BUNDLED_NUMBERS.get(version, BUNDLED_NUMBERS[DEFAULT_SCHEMA])
    return FieldNumbers(bundled, own)
