"""Keeps the matches of a pattern out of a stream."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException

from ... import _schema as schema
from ..._codec import to_wire
from ..._errors import show
from ..._values import member
from ..._wire.forwarding import event_from, restated, whole_event
from ...models import Event
from .._failures import sole_cause
from ._masks import JsonMask, Rule, TextMask
from ._stage import DELTAS, Middleware, Stage, middleware, without_raw
from ._undeclared import with_undeclared_masked
from ._values import masked, masked_payload, masked_unknown

_RELEASING = ("RUN_FINISHED", "RUN_ERROR", "SUBAGENT_FINISHED", "SUBAGENT_ERROR")
_FAMILIES = ("TEXT_MESSAGE", "REASONING_MESSAGE", "TOOL_CALL")


def redact(
    pattern: str | re.Pattern[str], replacement: str = "[redacted]"
) -> Middleware:
    """Replace each match of a pattern, however deltas cut it. Needs `regex` installed."""
    rule = Rule(re.compile(pattern), replacement)
    return middleware(lambda request: _Redactor(rule, to_wire(request.messages)))


@dataclass
class _Item:
    """A message or call of this run."""

    mask: TextMask | JsonMask
    delta: dict[str, Any]
    """The fields for a delta of our own."""
    is_open: bool = True
    """Whether the client has yet to get its end."""
    end: Event | None = None
    """An end that waits with the held text, since the item may be reopened."""


class _Redactor(Stage):
    def __init__(self, rule: Rule, history: list[Any]) -> None:
        self._rule = rule
        self._earlier = {key: holder[name] for key, holder, name in _texts(history)}
        self._items: dict[tuple[str, str], _Item] = {}
        self._arguments: dict[str, list[str]] = defaultdict(list)
        """By call: its arguments as the agent gave them, in pieces."""

    def take(self, event: Any) -> Iterator[Event]:
        if (event := without_raw(event)) is None:
            return
        self._guard_approvals(event)
        wire = whole_event(event)
        family, _, phase = event.type.rpartition("_")
        key = family, wire.get("toolCallId" if family == "TOOL_CALL" else "messageId")
        text = wire.pop("delta") if event.type in DELTAS else None
        clean = (masked_unknown if event.type == "RAW" else masked)(self._rule, wire)
        clean = with_undeclared_masked(self._rule, schema.Event, wire, clean)
        if family in _FAMILIES and phase != "RESULT":
            if key not in self._items:
                kind = DELTAS[_FAMILIES.index(family)]
                names = ("toolCallId", "messageId", "subagentRunId")
                delta = {name: wire[name] for name in names if name in wire}
                if isinstance(mask := self._mask(family), TextMask):
                    mask.follow(self._earlier.pop(key, ""))
                self._items[key] = _Item(mask, {"type": kind, **delta})
            item = self._items[key]
            if item.end:
                yield item.end
            item.end, item.is_open = None, phase != "END" or item.mask.is_holding()
            if text is not None:
                item.delta |= {k: v for k, v in clean.items() if k != "metadata"}
                if (safe := item.mask.feed(text)) or not text or "metadata" in wire:
                    yield event_from({**clean, "delta": safe})
                return
            if phase == "END" and item.is_open:
                item.end = event_from(clean)
                return
        elif event.type == "TOOL_CALL_RESULT":
            yield from self._release([key, *((f, event.message_id) for f in _FAMILIES)])
        elif event.type == "MESSAGES_SNAPSHOT":
            yield from self._restate(wire["messages"], clean["messages"])
        elif event.type in _RELEASING:
            owner = wire.get("subagentRunId") if family == "SUBAGENT" else None
            yield from self._release(
                key
                for key, item in self._items.items()
                if owner in (None, item.delta.get("subagentRunId"))
            )
        yield event if clean == wire else event_from(clean)

    def flush(self) -> Iterable[Event]:
        return self._release(self._items)

    def fail(self, error: BaseException) -> None:
        cause: Any = sole_cause(error)
        if isinstance(cause, HTTPException):
            cause.detail = masked_payload(self._rule, cause.detail)
        elif restated(cause):
            cause.body = masked(self._rule, cause.body)
        # The server applies these to what `on_error` makes of the error.
        vars(cause).setdefault("agui_masks", []).append(self._mask_alone)

    def _guard_approvals(self, event: Any) -> None:
        """An approved call comes back as the client saw it, and would run with the mask."""
        if event.type == "TOOL_CALL_ARGS":
            self._arguments[event.tool_call_id].append(event.delta)
        elif event.type == "MESSAGES_SNAPSHOT":
            for message in event.messages:
                for call in member(message, "tool_calls") or ():
                    self._arguments[call.id] = [call.function.arguments]
        elif event.type == "RUN_FINISHED":
            for interrupt in member(event, "outcome", "interrupts") or ():
                text = "".join(self._arguments.get(interrupt.tool_call_id, ()))
                if JsonMask(self._rule).apply(text) != text:
                    raise ValueError(
                        f"the run asks about call {show(interrupt.tool_call_id)}, whose"
                        " arguments redact has masked, so it would run with the mask;"
                        " have the tool look the secret up, or narrow the pattern"
                    )

    def _mask_alone(self, event: Event) -> Event:
        return next(_Redactor(self._rule, []).take(event))

    def _mask(self, family: str) -> TextMask | JsonMask:
        return (JsonMask if family == "TOOL_CALL" else TextMask)(self._rule)

    def _release(self, keys: Iterable[tuple[str, str]]) -> Iterator[Event]:
        for key in list(keys):
            if item := self._items.pop(key, None):
                if rest := item.mask.flush():
                    yield event_from({**item.delta, "delta": rest})
                if item.end:
                    yield item.end

    def _restate(self, messages: list[Any], cleaned: list[Any]) -> Iterator[Event]:
        """Go on from a snapshot's text, which replaces what the client has."""
        unlisted = dict(self._items)
        if all(message.get("role") != "reasoning" for message in messages):
            unlisted = {k: v for k, v in unlisted.items() if k[0] != _FAMILIES[1]}
        for (key, holder, name), (_, clean, _) in zip(
            _texts(messages), _texts(cleaned), strict=True
        ):
            if (item := self._items.get(key)) and item.is_open:
                unlisted.pop(key, None)
                item.mask = self._mask(key[0])
                clean[name] = item.mask.feed(holder[name])
            else:
                self._earlier[key] = holder[name]
        return self._release(unlisted)


def _texts(messages: list[Any]) -> Iterator[tuple[tuple[str, str], Any, str]]:
    """Yield each item that deltas could add to, and where its text is."""
    for message in messages:
        if type(message.get("content")) is str:
            family = _FAMILIES[1 if message.get("role") == "reasoning" else 0]
            yield (family, message["id"]), message, "content"
        for call in message.get("toolCalls", ()):
            if "function" in call:
                yield ("TOOL_CALL", call["id"]), call["function"], "arguments"
