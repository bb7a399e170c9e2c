"""What the typed accessors in `payloads` have in common."""

from typing import Any, Protocol

from .._errors import DecodeError, show
from .._json import load_json
from .._limits import DEFAULT_LIMITS
from .._shapes import Shape, as_json, check_encodable, read
from ..models import ActivityDeltaEvent, ActivityMessage, ActivitySnapshotEvent, Message


class Conversation(Protocol):
    """A `Reducer`, a `Consumer` or a client."""

    def find_message(self, message_id: str) -> Message | None: ...


def typed(shape: Shape, data: Any, label: str) -> Any:
    """Read a copy of a payload, so that the result shares nothing with its source."""
    return read(shape, as_json(data), label)


def typed_text(shape: Shape, text: str, label: str) -> Any:
    """Read a call's arguments. A call without any may have no text at all."""
    try:
        data = load_json(text or "{}", DEFAULT_LIMITS)
    except DecodeError as error:
        raise DecodeError(
            f"{label}: {error}", code=error.code, path=error.path
        ) from None
    return read(shape, data, label)


def plain(shape: Shape, payload: Any, label: str) -> Any:
    """Return a payload as JSON data that its schema accepts."""
    data = as_json(payload)
    check_encodable(shape, data, label)
    return data


def expect_name(expected: str, found: str) -> None:
    if found != expected:
        message = f"expected a payload of {show(expected)}, got one of {show(found)}"
        raise DecodeError(message, code="wrong-payload")


def current_activity(
    conversation: Conversation, event: ActivitySnapshotEvent | ActivityDeltaEvent
) -> ActivityMessage | None:
    message = conversation.find_message(event.message_id)
    return message if isinstance(message, ActivityMessage) else None
