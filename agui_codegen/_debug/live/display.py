"""Shows a run while it streams, laid out as `replay` does."""

from __future__ import annotations

import codecs
import json
from collections import defaultdict
from itertools import count
from typing import TYPE_CHECKING, Any

from ..._terminal import one_line
from ..listing import event_line
from ..package import Package

if TYPE_CHECKING:
    from ..package import AsyncClient, agui

_Item = tuple[str, str]
"""A kind, such as TEXT_MESSAGE, and an id."""


def show(label: str, text: str) -> None:
    print(f"{one_line(label)}: {_indented(text)}", flush=True)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _indented(text: str) -> str:
    """Indent the further lines of a text, so that none can pass for an entry."""
    return "\n    ".join(map(one_line, text.split("\n")))


def _items_of(message: agui.Message) -> list[_Item]:
    if message.role == "tool":
        return [("result", message.tool_call_id)]
    calls = getattr(message, "tool_calls", None) or ()
    return [("text", message.id), *(("call", call.id) for call in calls)]


class Display:
    """Shows one run of a client."""

    def __init__(self, package: Package, client: AsyncClient) -> None:
        self._package = package
        self._client = client
        # A snapshot may give a message a new id, but a call keeps its own.
        self._shown = {item for m in client.messages for item in _items_of(m)}
        self._patched: dict[str, None] = {}
        """The ids of activities that have changed since they were shown."""
        self._state_before = as_text(client.state)
        self._labels: dict[_Item, str] = {}
        self._on_this_line: _Item | None = None
        # They hold back half an emoji, which a JavaScript agent may end a delta with.
        self._joiners: defaultdict[_Item, codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-16-le")(errors="replace")
        )

    def add(self, event: Any) -> None:
        kind, _, phase = event.type.rpartition("_")
        if kind in ("TEXT_MESSAGE", "REASONING_MESSAGE"):
            self._shown.add(("text", event.message_id))
            self._stream((kind, event.message_id), phase, event)
        elif event.type == "TOOL_CALL_RESULT":
            self._add_result(event)
        elif kind == "TOOL_CALL":
            self._shown.add(("call", event.tool_call_id))
            self._stream((kind, event.tool_call_id), phase, event)
        elif event.type == "MESSAGES_SNAPSHOT":
            self._add_unseen(event.messages)
        elif event.type == "ACTIVITY_SNAPSHOT":
            self._patched.pop(event.message_id, None)
            self._entry(f"activity {event.activity_type}", event.content)
        elif event.type == "ACTIVITY_DELTA":
            self._patched[event.message_id] = None
        elif event.type == "CUSTOM":
            self._entry(
                f"custom {event.name}", json.dumps(event.value, ensure_ascii=False)
            )
        elif event.type == "SUBAGENT_STARTED":
            self._entry("subagent", event.name)
        elif event.type == "SUBAGENT_ERROR":
            self._entry("subagent failed", event.message)

    def end_line(self) -> None:
        if self._on_this_line is not None:
            self._on_this_line = None
            print(flush=True)

    def finish(self) -> None:
        """Show what a run that has ended leaves."""
        run = self._client.last_run
        for message in map(self._client.find_message, self._patched):
            if message is not None and message.role == "activity":
                self._entry(f"activity {message.activity_type}", message.content)
        if as_text(self._client.state) != self._state_before:
            self._entry("state", self._client.state)
        if run.result is not None:
            self._entry("result", run.result)
        if run.error is not None:
            code = f" ({run.error.code})" if run.error.code else ""
            self._entry("outcome", f"{run.status}: {run.error.message}{code}")
        elif run.status != "succeeded":
            self._entry("outcome", run.status)

    def _stream(self, item: _Item, phase: str, event: Any) -> None:
        if phase == "START":
            self._labels[item] = getattr(event, "role", None) or "assistant"
            if item[0] == "TOOL_CALL":
                self._labels[item] += f" calls {event.tool_call_name}"
                self._move_to(item)
            return
        units = (
            b"" if phase == "END" else event.delta.encode("utf-16-le", "surrogatepass")
        )
        if text := self._joiners[item].decode(units, final=phase == "END"):
            self._move_to(item)
            print(_indented(text), end="", flush=True)
        if phase == "END" and self._on_this_line == item:
            self.end_line()

    def _move_to(self, item: _Item) -> None:
        if self._on_this_line != item:
            self.end_line()
            self._on_this_line = item
            print(f"{one_line(self._labels[item])}: ", end="", flush=True)

    def _add_unseen(self, messages: list[agui.Message]) -> None:
        """Show what an agent has sent only in a snapshot."""
        for message in messages:
            if message.role == "tool":
                if ("result", message.tool_call_id) not in self._shown:
                    self._add_result(message)
            elif message.role == "assistant":
                if message.content and self._is_new(("text", message.id)):
                    self._entry("assistant", message.content)
                for call in message.tool_calls or ():
                    if self._is_new(("call", call.id)):
                        label = f"assistant calls {call.function.name}"
                        self._entry(label, call.function.arguments)

    def _is_new(self, item: _Item) -> bool:
        is_new = item not in self._shown
        self._shown.add(item)
        return is_new

    def _add_result(self, result: agui.ToolMessage | agui.ToolCallResultEvent) -> None:
        self._shown.add(("result", result.tool_call_id))
        call = self._client.find_tool_call(result.tool_call_id)
        name = call.function.name if call else result.tool_call_id
        self._entry(f"result of {name}", result.content)

    def _entry(self, label: str, value: Any) -> None:
        self.end_line()
        show(label, as_text(self._package.to_wire(value)))


class Listing:
    """Shows one run event by event."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._numbers = count(1)

    def add(self, event: Any) -> None:
        print(event_line(next(self._numbers), self._package.to_wire(event)), flush=True)

    def end_line(self) -> None:
        """Every line is whole."""

    def finish(self) -> None:
        """The last event has said how the run ended."""
