"""Collects the tokens that an agent reports as it goes, so that no ending loses them."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, cast

from .._codec import decode, to_wire
from .._sdk import aggregate_token_usage
from .._values import member
from ..models import Event, TokenUsage

AnyUsage = TokenUsage | Iterable[TokenUsage] | None


class ReportedUsage:
    """What one run has reported."""

    def __init__(self) -> None:
        self._added: list[TokenUsage] = []
        self._at_end: list[TokenUsage] = []
        """What the event that ended the run gave as the run's total."""

    def add(self, usage: AnyUsage) -> None:
        """Keep checked copies, so that a fault is raised where it is made."""
        wire: Any = [] if usage is None else to_wire(usage)
        entries = cast(list[object], wire if isinstance(wire, list) else [wire])
        self._added += [decode(TokenUsage, entry) for entry in entries]

    def note_ending(self, ending: Event) -> None:
        """An error may follow a run's finish, and need not repeat its total."""
        if usage := member(ending, "usage"):
            # A copy, without the undeclared fields that a gateway or a drop-in sends.
            known = (
                decode(TokenUsage, entry, strict=False, on_warning=lambda _: None)
                for entry in to_wire(usage)
            )
            self._at_end = [entry for entry in known if entry is not None]

    def clear(self) -> None:
        self._added, self._at_end = [], []

    def total(self) -> list[TokenUsage]:
        """The ending repeats what was added, so each model has the larger of the two."""
        if not self._added:
            return self._at_end
        models: dict[object, dict[str, Any]] = {}
        for report in self._added, self._at_end:
            for entry in map(to_wire, aggregate_token_usage(report)):
                known = models.setdefault(
                    (entry.get("provider"), entry.get("model")), {}
                )
                for key, value in entry.items():
                    is_count = type(value) is int
                    known[key] = max(known.get(key, 0), value) if is_count else value
        return [decode(TokenUsage, entry) for entry in models.values()]


REPORTED = ContextVar[ReportedUsage]("reported_usage")


def add_usage(usage: AnyUsage) -> None:
    """Do what `current_run().add_usage` does. Outside `runs_app` it does nothing."""
    if reported := REPORTED.get(None):
        reported.add(usage)
