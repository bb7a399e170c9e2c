"""The exceptions and warnings of this package, and how they are reported."""

import json
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

_SHOWN_CHARACTERS = 80
_LOGGED_REPEATS = 3
_LOGGED_OF_A_CODE = 20
_LOG_PERIOD_SECONDS = 60


class AguiError(Exception):
    """Base of every error that this package raises about its input."""

    code = "error"
    """A stable name for the kind of error."""

    position: int | None = None
    """The number of the event in its stream, from 1, if a consumer met it."""

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code

    def __str__(self) -> str:
        if self.position is None:
            return self.message
        return f"event {self.position}: {self.message}"


class DecodeError(AguiError, ValueError):
    """The input is not JSON, or is not what the schema describes."""

    code = "invalid-value"

    others: tuple["DecodeError", ...] = ()
    """The further faults of the same document."""

    def __init__(
        self, message: str, *, code: str | None = None, path: str = ""
    ) -> None:
        super().__init__(message, code=code)
        self.path = path
        """A JSON Pointer to the value at fault."""


class EncodeError(AguiError, ValueError):
    """An object holds something that the wire cannot carry."""

    code = "unencodable"

    def __init__(self, message: str, *, path: str = "") -> None:
        super().__init__(message)
        self.path = path
        """A JSON Pointer to the value at fault."""


class SequenceError(AguiError):
    """An event is not allowed at this point of the stream."""


class TruncatedStreamError(AguiError):
    """The stream ended before its run did."""

    code = "truncated"


class LimitError(AguiError):
    """The input is larger or deeper than `Limits` allows."""

    code = "limit-exceeded"


class EncodeLimitError(LimitError, EncodeError):
    """The output is larger than a receiver with the same `Limits` accepts."""


@dataclass(frozen=True, slots=True)
class ProtocolWarning:
    """Something that was removed, translated or skipped without ending the stream."""

    code: str
    message: str
    path: str = ""

    def __str__(self) -> str:
        return self.message


WarningHandler = Callable[[ProtocolWarning], object]


class WarningLog:
    """The default `on_warning`: logs, but pauses rather than flood the log."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._period_end = 0.0

    def __call__(self, warning: ProtocolWarning) -> None:
        counts = self._counts
        if (now := time.monotonic()) >= self._period_end:
            counts.clear()
            self._period_end = now + _LOG_PERIOD_SECONDS
        code, message = warning.code, warning.message
        if counts[code] >= _LOGGED_OF_A_CODE or counts[message] >= _LOGGED_REPEATS:
            return
        counts.update((code, message))
        if counts[code] == _LOGGED_OF_A_CODE:
            message += f" (further {code} warnings are not logged for now)"
        elif counts[message] == _LOGGED_REPEATS:
            message += " (further repeats are not logged for now)"
        logging.getLogger(__package__).warning("%s", message)


def show(value: object) -> str:
    """Describe a value from the wire in a way that is short and safe to print."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "an array"
    if isinstance(value, str):
        return escape(json.dumps(value[:_SHOWN_CHARACTERS], ensure_ascii=False))
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    return f"a Python {type(value).__name__}"


def name_type(event: Any) -> str:
    """Return an event's type as the wire has it. A drop-in's prints as `EventType.RAW`."""
    return str.__str__(event.type)


def escape(text: str) -> str:
    """Shorten text from the wire, and spell out what a terminal would act on."""
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "..."
    return re.sub(r"[^ -~]", _spell_out, text)


def _spell_out(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() else ascii(character)[1:-1]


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
