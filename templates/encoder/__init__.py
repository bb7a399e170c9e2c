"""Writes events for a response body, as the official SDK does."""

from .encoder import AGUI_MEDIA_TYPE, EventEncoder

__all__ = ["AGUI_MEDIA_TYPE", "EventEncoder"]
