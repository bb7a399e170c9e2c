"""What the typed accessors in `payloads` have in common."""

from typing import Any, Protocol, TypedDict, Unpack

from .._errors import DecodeError, WarningHandler, WarningLog, show
from .._json import load_json
from .._limits import DEFAULT_LIMITS
from .._shapes import Shape, as_json, check_encodable, read
from .._shapes.written_back import as_written_back
from ..models import ActivityDeltaEvent, ActivityMessage, ActivitySnapshotEvent, Message
from ._differences import PayloadFindings


class Conversation(Protocol):
    """A `Reducer`, a `Consumer` or a client."""

    def find_message(self, message_id: str) -> Message | None: ...


class ReadOptions(TypedDict, total=False):
    strict: bool
    """False hides what the schema lacks, such as a field that a newer frontend added."""

    on_warning: WarningHandler | None
    """Hears of what was removed. The default logs it."""

    defaults: bool
    """True gives each absent field the `default` that its schema states."""


def typed(
    shape: Shape,
    data: object,
    label: str,
    is_written_back: bool = False,
    /,
    **options: Unpack[ReadOptions],
) -> Any:
    """Read a copy of a payload, so that the result shares nothing with its source."""
    if unknown := options.keys() - ReadOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)!r}")
    is_strict, defaults = options.get("strict", True), options.get("defaults", False)
    warn = None if is_strict else options.get("on_warning") or WarningLog()
    findings = PayloadFindings(
        defaults=defaults, remembers=is_written_back, removes=not is_strict
    )
    value = findings.whole(read(shape, as_json(data), label, warn, findings=findings))
    # If nothing is left, a strict reading says why.
    return read(shape, as_json(data), label) if warn and value is None else value


def typed_text(
    shape: Shape, text: str, label: str, **options: Unpack[ReadOptions]
) -> Any:
    """Read a call's arguments. A call without any may have no text at all."""
    try:
        data = load_json(text or "{}", DEFAULT_LIMITS)
    except DecodeError as error:
        raise DecodeError(
            f"{label}: {error}", code=error.code, path=error.path
        ) from None
    return typed(shape, data, label, **options)


def plain(shape: Shape, payload: Any, label: str) -> Any:
    """Return a payload as JSON data that its schema accepts."""
    data = as_json(payload)
    check_encodable(shape, data, label)
    return data


def written_back(shape: Shape, payload: Any, label: str) -> Any:
    """Check a state or an activity, and return it with only the caller's changes."""
    plain(shape, payload, label)
    return as_written_back(payload)


def expect_name(expected: str, found: str) -> None:
    if found != expected:
        message = f"expected a payload of {show(expected)}, got one of {show(found)}"
        raise DecodeError(message, code="wrong-payload")


def current_activity(
    conversation: Conversation, event: ActivitySnapshotEvent | ActivityDeltaEvent
) -> ActivityMessage | None:
    message = conversation.find_message(event.message_id)
    return message if isinstance(message, ActivityMessage) else None
