"""Shows a run while it streams, laid out as `replay` does."""

import codecs
import json
from collections import defaultdict
from typing import Any

from .._terminal import one_line

_Item = tuple[str, str]
"""A kind, such as TEXT_MESSAGE, and an id."""


def show(label: str, text: str) -> None:
    print(f"{one_line(label)}: {_indented(text)}", flush=True)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _indented(text: str) -> str:
    """Indent the further lines of a text, so that none can pass for an entry."""
    return "\n    ".join(map(one_line, text.split("\n")))


class Display:
    """Shows one run of a client."""

    def __init__(self, agui: Any, client: Any) -> None:
        self._agui = agui
        self._client = client
        self._shown = {message.id for message in client.messages}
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
            self._shown.add(event.message_id)
            self._stream((kind, event.message_id), phase, event)
        elif event.type == "TOOL_CALL_RESULT":
            call = self._client.find_tool_call(event.tool_call_id)
            name = call.function.name if call else event.tool_call_id
            self._entry(f"result of {name}", event.content)
        elif kind == "TOOL_CALL":
            self._stream((kind, event.tool_call_id), phase, event)
        elif event.type == "MESSAGES_SNAPSHOT":
            self._add_unseen(event.messages)
        elif event.type == "ACTIVITY_SNAPSHOT":
            self._entry(f"activity {event.activity_type}", event.content)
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

    def _add_unseen(self, messages: list[Any]) -> None:
        for message in messages:
            is_reply = message.role == "assistant" and message.content
            if is_reply and message.id not in self._shown:
                self._shown.add(message.id)
                self._entry("assistant", message.content)

    def _entry(self, label: str, value: Any) -> None:
        self.end_line()
        show(label, as_text(self._agui.to_wire(value)))
