"""What our client and our servers agree on, where the protocol says nothing."""

from datetime import UTC, datetime
from enum import StrEnum

from ..models import Interrupt

EVENTS_HEADER = "agui-events-location"
"""In a response: where the rest of the run can be read, should the connection break."""
REPLACE_KEY = "agui-codegen/replace"
"""In `forwardedProps`: the request's messages and state replace the stored ones."""


class RefusalCode(StrEnum):
    """The code of a lone RUN_ERROR. No agent ran, and the thread is as it was."""

    CALL_APPROVED = "CALL_APPROVED"
    INTERRUPT_NOT_OPEN = "INTERRUPT_NOT_OPEN"
    INVALID_ANSWER = "INVALID_ANSWER"
    INVALID_STATE = "INVALID_STATE"
    RUN_ID_REUSED = "RUN_ID_REUSED"
    THREAD_ALREADY_RUNNING = "THREAD_ALREADY_RUNNING"
    THREAD_CHANGED = "THREAD_CHANGED"
    UNTRUSTED = "UNTRUSTED"


def has_expired(interrupt: Interrupt) -> bool:
    """A time with no zone is UTC. One that cannot be read never comes."""
    try:
        # RFC 3339 allows a small "z", and Python does not.
        expiry = datetime.fromisoformat((interrupt.expires_at or "").upper())
    except ValueError:
        return False
    return expiry.replace(tzinfo=expiry.tzinfo or UTC) <= datetime.now(UTC)
