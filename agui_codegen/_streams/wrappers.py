"""Finds the events inside whatever JSON they were saved in.

There is one rule. An object whose `type` names an event is an event, and so is whatever
stands at the same keys in another item of a list. The rest is wrapping.
"""

import base64
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from .recording import Frame

_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\n]')
_DEEPEST = 50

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
class Place:
    """An event, or a text that may hold a whole stream."""

    pointer: Pointer
    frame: Frame
    is_body: bool = False
    request: str | None = None
    """The request that was saved beside it."""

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
    places = _places_of_objects(frame)

    def locate(pairs: list[tuple[str, Any]]) -> _Object:
        found = _Object(pairs)
        found.source = frame.text
        found.line, found.span = next(places)
        return found

    try:
        return json.loads(frame.text, object_pairs_hook=locate)
    except (ValueError, RecursionError):
        return None


def _places_of_objects(frame: Frame) -> Iterator[tuple[int, slice]]:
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


def is_event(value: Any, types: Collection[str]) -> bool:
    kind = value.get("type") if isinstance(value, dict) else None
    return isinstance(kind, str) and kind in types


def find_places(frames: list[Frame], types: Collection[str]) -> list[Place]:
    """Return what the frames wrap, in the order of the file."""
    values = [parse(frame) for frame in frames]
    first, second = _Search(types), _Search(types)
    for search in first, second:
        for index, (frame, value) in enumerate(zip(frames, values, strict=True)):
            if value is None and frame.text.lstrip()[:1] in "{[" and search.places:
                search.places.append(Place(search.places[-1].pointer, frame))
            search.visit(value, (index,), frame.line)
        # The second time, an event with a faulty type is known by its place.
        second.event_keys = first.event_keys
    return second.places


@dataclass
class _Search:
    types: Collection[str]
    event_keys: set[Pointer] = field(default_factory=set)
    places: list[Place] = field(default_factory=list)

    def visit(self, value: Any, pointer: Pointer, line: int) -> str | None:
        """Note the places in a value. Return a request in it that has found no events."""
        if len(pointer) > _DEEPEST:
            return None
        if isinstance(value, _Object):
            return self._visit_object(value, pointer)
        if isinstance(value, list):
            for index, item in enumerate(value):
                self.visit(item, (*pointer, index), line)
        elif isinstance(value, str) and '"' in value:
            frame = Frame(line, value)
            parsed = parse(frame) if value.lstrip().startswith("{") else None
            if parsed is not None:
                return self.visit(parsed, pointer, line)
            self.places.append(Place(pointer, frame, is_body=True))
        return None

    def _visit_object(self, value: _Object, pointer: Pointer) -> str | None:
        keys = tuple(0 if isinstance(step, int) else step for step in pointer)
        if is_event(value, self.types) or keys in self.event_keys:
            self.event_keys.add(keys)
            self.places.append(Place(pointer, value.frame))
            return None
        start, request = len(self.places), None
        for key, member in value.items():
            if value.get("encoding") == "base64" and isinstance(member, str):
                member = _from_base64(member)
            request = self.visit(member, (*pointer, key), value.line) or request
        is_request = value.keys() >= {"threadId", "runId", "messages"}
        if is_request and all(place.is_body for place in self.places[start:]):
            del self.places[start:]  # A user may have pasted a stream into the chat.
            return value.frame.text
        for place in self.places[start:] if request else ():
            place.request = place.request or request
        return request if start == len(self.places) else None


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="surrogateescape")
    except ValueError:
        return text
