"""Keeps the matches of a pattern out of a stream."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..._json import Json
from ..._wire.forwarding import event_from, whole_event
from ...models import Event
from ._masks import JsonMask, Rule, TextMask
from ._stage import DELTAS, Middleware, Stage, middleware

_ENDS = ("TEXT_MESSAGE_END", "REASONING_MESSAGE_END", "TOOL_CALL_END")
# What ties a stream together, or means nothing once it is changed.
_STRUCTURE = re.compile(
    r"id|type|name|role|subtype|op|path|from|source|status|reason|code|parameters"
    r"|encryptedValue|protocolVersion|expiresAt|responseSchema|.*(Ids?|Name|Type)"
)
# The application's own JSON, in which no key has a meaning to the protocol.
_PAYLOADS = {
    *("snapshot", "state", "value", "result", "event", "rawEvent"),
    *("metadata", "forwardedProps", "payload"),
}


def redact(
    pattern: str | re.Pattern[str],
    replacement: str = "[redacted]",
    *,
    max_length: int = 128,
) -> Middleware:
    """Replace each match of a regular expression, even one that deltas cut in pieces.

    Args:
        pattern: What to hide. Join several with `|`, and `re.escape` a literal.
        replacement: The text that stands in its place.
        max_length: The characters that it may take to recognise a match. That many
            are held back until more come, or their message or call ends.
    """
    if max_length < 1:
        raise ValueError(f"expected a max_length of at least 1, got {max_length}")
    rule = Rule(re.compile(pattern), replacement, max_length)
    return middleware(lambda request: _Redactor(rule))


class _Redactor(Stage):
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._masks: dict[tuple[str, str], TextMask | JsonMask] = {}
        self._last_deltas: dict[tuple[str, str], dict[str, Any]] = {}

    def take(self, event: Any) -> Iterable[Event]:
        wire = whole_event(event)
        if event.type in DELTAS:
            return self._take_delta(wire)
        held: Iterable[Event] = ()
        if event.type in _ENDS:
            held = self._release([_item(wire)])
            self._masks.pop(_item(wire), None)
        elif event.type in ("RUN_ERROR", "MESSAGES_SNAPSHOT"):
            held = self.flush()
        elif event.type == "RUN_STARTED":
            self._masks.clear()
        elif event.type in ("SUBAGENT_FINISHED", "SUBAGENT_ERROR"):
            held = self._release_sharing("subagentRunId", wire)
        elif event.type == "TOOL_CALL_RESULT":
            held = self._release_sharing("messageId", wire)
        clean = self._clean(wire)
        return *held, event if clean == wire else event_from(clean)

    def flush(self) -> Iterable[Event]:
        return self._release(list(self._last_deltas))

    def _take_delta(self, wire: dict[str, Any]) -> Iterable[Event]:
        item, text = _item(wire), wire.pop("delta")
        wire.pop("rawEvent", None)  # It repeats the piece, in which nothing matches.
        if item not in self._masks:
            kind = JsonMask if wire["type"] == "TOOL_CALL_ARGS" else TextMask
            self._masks[item] = kind(self._rule)
        self._last_deltas[item] = wire = self._clean(wire)
        safe = self._masks[item].feed(text)
        is_needed = safe or not text or "metadata" in wire
        return [event_from({**wire, "delta": safe})] if is_needed else []

    def _release(self, items: list[tuple[str, str]]) -> list[Event]:
        events: list[Event] = []
        for item in items:
            wire = self._last_deltas.pop(item, None)
            if wire and (rest := self._masks[item].flush()):
                wire.pop("metadata", None)
                events.append(event_from({**wire, "delta": rest}))
        return events

    def _release_sharing(self, key: str, wire: dict[str, Any]) -> list[Event]:
        """Release the items whose deltas may not follow this event."""
        deltas = self._last_deltas.items()
        return self._release([i for i, last in deltas if last.get(key) == wire[key]])

    def _clean(self, value: Json, key: str = "") -> Any:
        if key in _PAYLOADS or (key == "content" and type(value) is dict):
            return _with_strings(value, self._text)
        if _STRUCTURE.fullmatch(key):
            return value
        if type(value) is dict:
            return {name: self._clean(item, name) for name, item in value.items()}
        if type(value) is list:
            return [self._clean(item) for item in value]
        return self._text(value) if type(value) is str else value

    def _text(self, text: str) -> str:
        """Mask a whole text. Arguments and results that were JSON stay so."""
        if not _is_json(text):
            return self._rule.apply(text)
        mask = JsonMask(self._rule)
        return mask.feed(text) + mask.flush()


def _item(wire: dict[str, Any]) -> tuple[str, str]:
    family = wire["type"].rpartition("_")[0]
    return family, wire["toolCallId" if family == "TOOL_CALL" else "messageId"]


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[", '"')) and json.loads(text) != ""
    except (ValueError, RecursionError):
        return False


def _with_strings(value: Json, change: Callable[[str], str]) -> Json:
    if type(value) is dict:
        return {key: _with_strings(item, change) for key, item in value.items()}
    if type(value) is list:
        return [_with_strings(item, change) for item in value]
    return change(value) if type(value) is str else value
