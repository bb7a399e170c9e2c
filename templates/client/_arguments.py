"""Parses the arguments of tool calls while they stream."""

from typing import Any

from .. import models
from ..models import Event, ToolCall
from ._json import PartialJson


class ArgumentReaders:
    """Keeps its place in the arguments of each call that was asked for."""

    def __init__(self) -> None:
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

    def read(self, call: ToolCall) -> Any:
        reader, start = self._readers.get(call.id) or (PartialJson(), 0)
        piece = call.function.arguments[start:]
        if "\ud800" <= piece[-1:] < "\udc00":  # The next delta has its other half.
            piece = piece[:-1]
        reader.feed(piece.encode(errors="ignore").decode())
        self._readers[call.id] = reader, start + len(piece)
        return reader.value()
