"""How the stages that check order report what they find."""

from collections.abc import Callable, Hashable

from .._errors import SequenceError, show

FaultHandler = Callable[[SequenceError], object]


class Faults:
    """Raises each fault or, given a handler, reports it and lets checking go on."""

    def __init__(self, handler: FaultHandler | None = None) -> None:
        self._handler = handler
        self.subjects: set[Hashable] = set()
        """What the run's faults have been about."""

    def report(self, code: str, message: str, subject: Hashable = None) -> None:
        """Report a fault. Later ones about the same subject only follow from it."""
        if self._handler is None:
            raise SequenceError(message, code=code)
        if subject is None or subject not in self.subjects:
            self.subjects.add(subject)
            self._handler(SequenceError(message, code=code))


def name_owner(tag: str | None) -> str:
    return "the parent agent" if tag is None else f"subagent {show(tag)}"
