"""Writes events as server-sent events."""

from collections.abc import Mapping
from typing import Any

from .._codec import encode_event
from .._limits import DEFAULT_LIMITS, Limits
from ..models import BaseEvent


def encode_sse(
    event: BaseEvent | Mapping[str, Any], limits: Limits = DEFAULT_LIMITS
) -> bytes:
    """Return an event, or its wire form, as one frame of server-sent events."""
    return b"data: %b\n\n" % encode_event(event, limits)


class EventEncoder:
    """Encodes events for a response body, with the official Python SDK's methods."""

    def __init__(self, accept: str | None = None) -> None:
        """Take the request's Accept header. Every client must handle SSE anyway."""
        self.accept = accept

    def get_content_type(self) -> str:
        """Return the media type of what `encode` writes."""
        return "text/event-stream"

    def encode(self, event: BaseEvent) -> str:
        """Return an event as one frame of server-sent events."""
        return encode_sse(event).decode()
