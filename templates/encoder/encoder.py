"""The official SDK's way to write an event. Unlike `encode_sse`, it checks nothing."""

from pydantic import BaseModel

from .._sdk import AGUI_MEDIA_TYPE
from ..models import BaseEvent

__all__ = ["AGUI_MEDIA_TYPE", "EventEncoder"]

_PYDANTICS_DUMP = BaseModel.model_dump_json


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
        if getattr(type(event), "model_dump_json", None) is _PYDANTICS_DUMP:
            # All that it does, less the cost of passing on a dozen other keywords.
            data = event.__pydantic_serializer__.to_json(event, by_alias=True).decode()
        else:
            data = event.model_dump_json(by_alias=True)
        return f"data: {data}\n\n"
