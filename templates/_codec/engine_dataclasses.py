"""The first pass of decoding: the standard parser, then the readers."""

from typing import Any

from .._backend import parse
from ..models import Event
from .readers import EVENT_READERS


def read_event_text(text: Any) -> Event:
    """Read JSON text that is within the limits, or give up."""
    data = parse(text)
    return EVENT_READERS[data["type"]](data)
