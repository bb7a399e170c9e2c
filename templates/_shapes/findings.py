"""The ways in which a document departs from its shape, up to a bound."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._engine import REFUSALS
from .._errors import escape, show
from .._json import Json, JsonObject, child_path

Place: TypeAlias = "tuple[Place, str | int] | None"
"""A path as its parent and its last step: cheap to extend, and seldom spelt out."""

MOST_FINDINGS = 100


class Mismatch(Exception):
    """The data does not have the shape, and it is no use to look further."""


MISMATCHES: tuple[type[Exception], ...] = (
    Mismatch,
    AttributeError,
    LookupError,
    OverflowError,
    *REFUSALS,
)
"""The ways in which compiled code gives up."""


def pointer(place: Place) -> str:
    return child_path(pointer(place[0]), place[1]) if place else ""


@dataclass(slots=True)
class Finding:
    code: str
    place: Place
    problem: str
    found: tuple[Json] | None = None
    hint: str = ""

    def describe(self, label: str) -> str:
        where = f"{label} {escape(pointer(self.place))}" if self.place else label
        got = f", got {show(self.found[0])}" if self.found else ""
        return f"{where}: {self.problem}{got}{self.hint}"


class Unknown(Exception):
    """A value may be from a newer protocol. It goes, with whatever requires it."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Findings:
    """The faults of one document or, for a receiver, also what was removed from it."""

    def __init__(self, *, removes: bool = False, is_trial: bool = False) -> None:
        self.is_trial = is_trial
        self.faults: list[Finding] = []
        self.removals: list[tuple[Finding, Place]] = []
        self.removed = 0
        """How many values were removed, those past the bound included."""
        self.trials: dict[tuple[int, int], list[object]] = {}
        """What unions made of values. Trying afresh would take exponential time."""
        self._removes = removes

    def fault(self, finding: Finding) -> None:
        self.faults.append(finding)
        if self.is_trial or len(self.faults) == MOST_FINDINGS:
            raise Mismatch

    def unknown(self, finding: Finding, removed: Place, holder: Json) -> None:
        """Refuse an unknown value, or remove it from the array or object that holds it."""
        if not self._removes:
            self.fault(finding)
            return
        self.removed += 1
        if self.removed <= MOST_FINDINGS:
            self.removals.append((finding, removed))

    def built(
        self,
        shape: Any,
        values: dict[str, Any],
        data: JsonObject,
        place: Place,
        start: tuple[int, int],
    ) -> object:
        """Make an object that was read without fault. Payloads have more to do here."""
        return shape.build(**values)

    def mark(self) -> tuple[int, int]:
        return len(self.faults), self.removed

    def forget_since(self, mark: tuple[int, int]) -> None:
        faults, self.removed = mark
        del self.faults[faults:], self.removals[self.removed :]

    def new_trial(self) -> "Findings":
        return Findings(is_trial=True)


Rule = Callable[[Json, Place, Findings], None]
"""Reports what a value that has the right type still falls short of."""
