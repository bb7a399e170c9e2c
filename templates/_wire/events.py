"""Reads the events of a stream as a receiver must: tolerantly."""

from typing import Any

from .. import _schema as schema
from .._errors import DecodeError, ProtocolWarning, WarningHandler
from .._fast import read_event
from .._json import Json, load_json, short_length, suits_first_pass
from .._limits import Limits
from .._shapes import MISMATCHES, load, read
from ..models import Event, RunStartedEvent
from .bindings import Parsed
from .versions import Translator, check_version

_END_MARKERS = (b"[DONE]", "[DONE]")


class EndMarker(Exception):
    """The frame is the `[DONE]` with which some producers end a stream."""


class EventReader:
    """Translates retired shapes, and removes what a newer protocol version added."""

    def __init__(self, warn: WarningHandler, limits: Limits) -> None:
        self._translator = Translator(warn)
        self._warn = warn
        self._limits = limits
        self._short = short_length(limits)

    def read(self, frame: Any) -> Event | None:
        """Return a frame's event, or None if its type is unknown."""
        try:
            if len(frame) <= self._short or suits_first_pass(frame, self._limits):
                return read_event(frame)
        except MISMATCHES:
            pass
        translate = self._translator.translate_event
        event: Event | None = read(
            schema.Event, self._load(frame), "", self._warn, translate
        )
        return event

    def start_run(self, event: RunStartedEvent, known_ids: int) -> None:
        """Begin a run in a thread that holds this many messages."""
        self._translator.start_run(event.thread_id, event.run_id, known_ids)
        check_version(event.protocol_version, self._warn)

    def _load(self, frame: object) -> Json:
        if isinstance(frame, Parsed):
            return frame.data
        try:
            return load(frame, self._limits)
        except DecodeError:
            if isinstance(frame, (bytes, str)) and frame.strip() in _END_MARKERS:
                raise EndMarker from None
            if not isinstance(frame, bytes) or frame.isascii():
                raise
        data = load_json(frame.decode(errors="replace"), self._limits)
        message = "bytes that are not UTF-8 were replaced with U+FFFD"
        self._warn(ProtocolWarning("invalid-utf-8", message))
        return data
