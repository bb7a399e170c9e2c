"""Finds the events inside whatever JSON they were saved in.

There is one rule. An object whose `type` names an event is an event, and so is whatever
stands at the same keys in another item of a list. The rest is wrapping.
"""

import base64
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .binary import is_binary
from .recording import Frame, is_sse

_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\n]')
_SSE_EVENT = re.compile(r"(?:(?:event|id):.*+\n)*+data:(.*+)\s*")
_DEEPEST = 50
# An event may hold a copy of itself in these.
_MAY_HOLD_A_COPY = ("rawEvent", "value")
# A user may have pasted a stream into these.
_OF_A_REQUEST = ("messages", "state", "tools", "context", "forwardedProps", "resume")

Pointer = tuple[str | int, ...]


class _Object(dict[str, Any]):
    """A JSON object that knows where it stood, so that it is judged as it was written."""

    source: str
    line: int
    span: slice

    @property
    def frame(self) -> Frame:
        return Frame(self.line, self.source[self.span])


@dataclass
class Hit:
    """What the search has found: an event, or a text that may hold a whole stream."""

    pointer: Pointer
    frame: Frame
    kind: str = ""
    """Its `type`, if that names an event."""

    is_body: bool = False
    request: str | None = None
    """The request that was saved beside it, or just before it."""

    labels: dict[str, str | int] = field(default_factory=dict)
    """The names and numbers of its item, one of which may tell streams apart."""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(step for step in self.pointer if isinstance(step, str))

    @property
    def list_pointer(self) -> Pointer:
        """Where the nearest list around it is."""
        indexes = [i for i, step in enumerate(self.pointer) if isinstance(step, int)]
        return self.pointer[: indexes[-1]]


def parse(frame: Frame) -> Any:
    """Return a frame's value, or None if it is not JSON."""
    spans = _spans_of_objects(frame)

    def locate(pairs: list[tuple[str, Any]]) -> _Object:
        found = _Object(pairs)
        found.source = frame.text
        found.line, found.span = next(spans)
        return found

    try:
        return json.loads(frame.text, object_pairs_hook=locate)
    except (ValueError, RecursionError):
        return None


def _spans_of_objects(frame: Frame) -> Iterator[tuple[int, slice]]:
    """Yield them as each one closes, which is the order in which the parser builds them."""
    line, opened = frame.line, []
    for token in _STRING_OR_BRACE.finditer(frame.text):
        if token[0] == "\n":
            line += 1
        elif token[0] == "{":
            opened.append((line, token.start()))
        elif token[0] == "}":
            first_line, start = opened.pop()
            yield first_line, slice(start, token.end())


def kind_of(value: Any, types: Collection[str]) -> str:
    """Return the event that a value is, if any. An envelope may repeat its event's type."""
    kind = value.get("type") if isinstance(value, dict) else None
    if not isinstance(kind, str):
        return ""
    members = (member for key, member in value.items() if key not in _MAY_HOLD_A_COPY)
    if any(isinstance(m, dict) and m.get("type") == kind for m in members):
        return ""
    name = kind.upper() if "_" in kind else kind  # The wrong case is a fault to report.
    return name if name in types else ""


def is_request(value: Any) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    return keys >= {"threadId", "runId", "messages"} and "type" not in keys


def find_in_frames(frames: list[Frame], types: Collection[str]) -> list[Hit]:
    """Return what the frames wrap, in the order of the file."""
    items = [(parse(frame), frame.line) for frame in frames]
    search = _Search(types)
    search.visit_items(items, ())
    # The second time, an event with a faulty type is known by its place.
    search = _Search(types, search.event_keys)
    search.visit_items(items, ())
    broken = [
        Hit((index,), frame)
        for index, (frame, (value, _)) in enumerate(zip(frames, items, strict=True))
        if value is None and frame.text.lstrip().startswith(("{", "["))
    ]
    return _with_broken(search.hits, broken)


def _with_broken(hits: list[Hit], broken: list[Hit]) -> list[Hit]:
    """Count an item that is not JSON among the events before it, or else after it."""
    neighbour = next((hit for hit in hits if not hit.is_body), None)
    if neighbour is None:
        return hits
    merged = sorted([*hits, *broken], key=lambda hit: hit.pointer[0])
    lost = set(map(id, broken))
    for hit in merged:
        if id(hit) in lost:
            hit.pointer, hit.labels = neighbour.pointer, neighbour.labels
        elif not hit.is_body:
            neighbour = hit
    return merged


@dataclass
class _Search:
    types: Collection[str]
    event_keys: set[Pointer] = field(default_factory=set)
    hits: list[Hit] = field(default_factory=list)

    def visit_items(self, items: Iterable[tuple[Any, int]], pointer: Pointer) -> None:
        waiting = None
        has_events = bool(pointer) and _keys((*pointer, 0)) in self.event_keys
        for index, (item, line) in enumerate(items):
            start, where = len(self.hits), (*pointer, index)
            request = self._visit(item, where, line)
            if has_events and not request and start == len(self.hits):
                text = item if isinstance(item, str) else json.dumps(item)
                if text.strip() and not isinstance(item, list):
                    self.hits.append(Hit(where, Frame(line, text)))
            if start < len(self.hits):
                if not (first := self.hits[start]).is_body:
                    first.request = first.request or waiting
                waiting = None
            waiting = request or waiting

    def _visit(self, value: Any, pointer: Pointer, line: int) -> str | None:
        """Note the events and bodies in a value. Return a request in it that has found no events."""
        if len(pointer) > _DEEPEST:
            return None
        if isinstance(value, _Object):
            return self._visit_object(value, pointer)
        if isinstance(value, list) and (body := _of_chunks(value)):
            self.hits.append(Hit(pointer, Frame(line, body), is_body=True))
        elif isinstance(value, list):
            self.visit_items(((item, line) for item in value), pointer)
        elif isinstance(value, str) and ('"' in value or is_binary(value)):
            return self._visit_text(Frame(line, value), pointer)
        return None

    def _visit_text(self, frame: Frame, pointer: Pointer) -> str | None:
        if frame.text.lstrip().startswith("{") and (value := parse(frame)) is not None:
            return self._visit(value, pointer, frame.line)
        if sse := _SSE_EVENT.fullmatch(frame.text):
            data, where = Frame(frame.line, sse[1]), (*pointer, "data")
            if kind := kind_of(parse(data), self.types):
                self.event_keys.add(_keys(where))
            if _keys(where) in self.event_keys:
                self.hits.append(Hit(where, data, kind))
                return None
        self.hits.append(Hit(pointer, frame, is_body=True))
        return None

    def _visit_object(self, value: _Object, pointer: Pointer) -> str | None:
        keys, kind = _keys(pointer), kind_of(value, self.types)
        if kind or (keys in self.event_keys and not is_request(value)):
            self.event_keys.add(keys)
            self.hits.append(Hit(pointer, value.frame, kind))
            return None
        start, request = len(self.hits), None
        skipped = _OF_A_REQUEST if is_request(value) else ()
        for key, member in value.items():
            if value.get("encoding") == "base64" and isinstance(member, str):
                member = _from_base64(member)
            if key not in skipped:
                request = self._visit(member, (*pointer, key), value.line) or request
        found = self.hits[start:]
        # With events in it, it is a record of a run, whose messages may be later ones.
        if skipped and not any(p.kind or "RUN_" in p.frame.text for p in found):
            del self.hits[start:]
            return value.frame.text
        labels = {k: v for k, v in value.items() if isinstance(v, str | int)}
        for hit in found:
            hit.request = hit.request or request
            if hit.list_pointer == pointer[:-1]:
                hit.labels = labels
        return None if found else request


def _keys(pointer: Pointer) -> Pointer:
    return tuple(0 if isinstance(step, int) else step for step in pointer)


def _of_chunks(items: list[Any]) -> str:
    """Return the server-sent events that a list holds as they were received, if it does."""
    text = "".join(items) if all(isinstance(item, str) for item in items) else ""
    return text if is_sse(text) and ("\n\n" in text or "\n\r\n" in text) else ""


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="surrogateescape")
    except ValueError:
        return text
