"""How the stages that check order report what they find."""

from collections.abc import Callable, Hashable

from .._errors import SequenceError

FaultHandler = Callable[[SequenceError], object]


class Faults:
    """Raises each fault or, given a handler, reports it and lets checking go on."""

    def __init__(self, handler: FaultHandler | None = None) -> None:
        self._handler = handler
        self._subjects: set[Hashable] = set()

    def report(self, code: str, message: str, subject: Hashable = None) -> None:
        """Report a fault. Later ones about the same subject only follow from it."""
        if self._handler is None:
            raise SequenceError(message, code=code)
        if subject is None or subject not in self._subjects:
            self._subjects.add(subject)
            self._handler(SequenceError(message, code=code))

    def is_known(self, subject: Hashable) -> bool:
        return subject in self._subjects

    def excuse(self, subject: Hashable) -> None:
        self._subjects.add(subject)

    def forget(self, subject: Hashable) -> None:
        self._subjects.discard(subject)

    def start_run(self) -> None:
        self._subjects.clear()
