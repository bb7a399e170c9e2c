"""Parses the arguments of tool calls while they stream."""

from typing import Any

from .. import models
from ..models import Event
from ._json import PartialJson
from ._view import View


class ArgumentReaders:
    """Keeps its place in the arguments of each call that was asked for."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._readers: dict[str, tuple[PartialJson, int]] = {}
        self._just_started: set[str] = set()

    def observe(self, event: Event) -> None:
        if isinstance(event, models.ToolCallArgsEvent):
            # The first delta replaces what an earlier run sent.
            if event.tool_call_id in self._just_started:
                self._just_started.remove(event.tool_call_id)
                self._readers.pop(event.tool_call_id, None)
        elif isinstance(event, models.ToolCallStartEvent):
            self._just_started.add(event.tool_call_id)
            self._readers.pop(event.tool_call_id, None)
        elif isinstance(event, models.MessagesSnapshotEvent):
            self.forget()

    def forget(self) -> None:
        self._readers.clear()

    def read(self, call_id: str) -> Any:
        reader, start = self._readers.get(call_id) or (PartialJson(), 0)
        piece = self._view.arguments_from(call_id, start)
        if piece is None:
            return None
        if "\ud800" <= piece[-1:] < "\udc00":  # The next delta has its other half.
            piece = piece[:-1]
        reader.feed(piece.encode(errors="ignore").decode())
        self._readers[call_id] = reader, start + len(piece)
        return reader.value()
