"""The official SDK's way to write an event. Unlike `encode_sse`, it checks nothing."""

from .._official import AGUI_MEDIA_TYPE
from ..models import BaseEvent

__all__ = ["AGUI_MEDIA_TYPE", "EventEncoder"]


class EventEncoder:
    """Encodes events for a response body."""

    def __init__(self, accept: str | None = None) -> None:
        """Take the request's Accept header. Every client must handle SSE anyway."""

    def get_content_type(self) -> str:
        """Return the media type of what `encode` writes."""
        return "text/event-stream"

    def encode(self, event: BaseEvent) -> str:
        """Return an event as one frame of server-sent events."""
        return self._encode_sse(event)

    def _encode_sse(self, event: BaseEvent) -> str:
        """Subclasses of the SDK's encoder call and override this."""
        return f"data: {event.model_dump_json(by_alias=True)}\n\n"
