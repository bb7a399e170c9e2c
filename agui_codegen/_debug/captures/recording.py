"""Cuts a recorded stream into its events, each with the line that it starts on."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..findings import Finding
from ..package import Package

if TYPE_CHECKING:
    from ..package import Framer, agui

END_MARKER = "[DONE]"
REQUEST_COMMENT = ": agui-codegen request "
"""Starts the line that holds a request. To any other reader of SSE it is a comment."""

_PARSER = json.JSONDecoder()
_LINE = re.compile(r".*\n|.+")
_SSE_DATA = re.compile(r"^[ \t]*data:", re.MULTILINE)
# The bracket of a log line, such as "[INFO] starting", opens no array.
_JSON_OPENING = re.compile(r"^[ \t]*(\{|\[(?![^][{\n]*\][ \t]*\S))", re.MULTILINE)
_NEXT_EVENT = re.compile(r',\s*\{\s*"type"\s*:\s*"[A-Z_]+"')
_SECOND_ARRAY = re.compile(r"\]\s*\n\[")
_STRING_LINE = re.compile(r'\s*".*"[ \t]*$', re.MULTILINE)
_MOST_BROKEN_ITEMS = 1000
"""Python's parser goes over all the text before a syntax error, to number its line."""
_SEPARATORS = re.compile(r"[ \t\n]*,?[ \t\n]*")


@dataclass(frozen=True)
class Frame:
    line: int
    text: str
    is_cut: bool = False
    """Whether the file ends with nothing to close it, so that it may be incomplete."""

    @property
    def data(self) -> bytes:
        return self.text.encode(errors="surrogateescape")


@dataclass(frozen=True)
class Recording:
    name: str
    frames: list[Frame]
    faults: list[Finding] = field(default_factory=list)
    """Those of the framing, in order."""

    source: str = ""
    """Where in the file the events were, unless they were all of it."""

    request: agui.RunAgentInput | None = None
    """The request that was saved with them."""

    requests: dict[int, str] = field(default_factory=dict)
    """Those that `run` has recorded among them, by line."""

    @property
    def title(self) -> str:
        return f"{self.name} {self.source}".strip()

    def moved_down(self, lines: int) -> Recording:
        return replace(
            self,
            frames=[replace(f, line=f.line + lines) for f in self.frames],
            faults=[replace(f, line=f.line + lines) for f in self.faults],
            requests={n + lines: text for n, text in self.requests.items()},
        )

    def report(self, line: int, code: str, message: str) -> None:
        self.faults.append(Finding(self.name, line, code, message))


def is_sse(text: str) -> bool:
    return _SSE_DATA.search(text) is not None


def parse_recording(name: str, text: str, package: Package) -> Recording:
    """Cut up SSE, JSON Lines or a JSON array."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    recording = Recording(name, [])
    opening = None if is_sse(text) else _JSON_OPENING.search(text)
    if opening is None and _STRING_LINE.match(text) and not is_sse(text):
        recording.frames.extend(_lines(text))
    elif opening is None:
        lines = _LINE.findall(text)
        recording.frames.extend(sse_frames(lines, package.new_framer(), recording))
    elif is_json_lines(text):
        recording.frames.extend(_lines(text))
    else:
        recording.frames.extend(_lines(text[: opening.start(1)]))
        recording.frames.extend(_values(text, opening.start(1), recording))
    return recording


def is_json_lines(text: str) -> bool:
    found = _JSON_OPENING.search(text)
    return bool(found and found[1] == "{" and not _is_indented(text, found.start(1)))


def _is_indented(text: str, start: int) -> bool:
    """Tell whether the first object takes several lines, as in the output of `jq`."""
    try:
        return "\n" in text[start : _PARSER.raw_decode(text, start)[1]]
    except (ValueError, RecursionError):
        return text.startswith("{\n", start)


def _lines(text: str) -> Iterator[Frame]:
    return line_frames(_LINE.findall(text))


def line_frames(lines: Iterable[str]) -> Iterator[Frame]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield Frame(number, line.removesuffix("\n"), not line.endswith("\n"))


def _values(text: str, position: int, recording: Recording) -> Iterator[Frame]:
    """Yield the items of an array, or objects that follow one another."""
    is_array = text[position] == "[" and not _SECOND_ARRAY.search(text, position)
    start = position = position + is_array
    end_of_values = len(text.rstrip())
    is_closed = not is_array or text[end_of_values - 1] == "]"
    end_of_values -= is_array and is_closed
    line, counted, broken, expects_comma = 1, 0, 0, False
    while (gap := _SEPARATORS.match(text, position)) and gap.end() < end_of_values:
        position = gap.end()
        line += text.count("\n", counted, position)
        counted = position
        if expects_comma and "," not in gap[0]:
            recording.report(line, "invalid-json", "expected a comma before this event")
        elif is_array and "," in gap[0] and gap.start() == start:
            recording.report(line, "invalid-json", "expected an event before the comma")
        try:
            end, expects_comma = _PARSER.raw_decode(text, position)[1], is_array
        except (ValueError, RecursionError):
            end, expects_comma = _next_item(text, position, end_of_values), False
            if (broken := broken + 1) > _MOST_BROKEN_ITEMS:
                end = end_of_values
            if end == end_of_values and not (is_closed and text[end - 1] in "}\n\t "):
                yield Frame(line, text[position:], is_cut=True)
                return
        yield Frame(line, text[position:end])
        position = end
    if not is_closed:
        recording.report(
            line, "truncated", "expected the array's ], but the file ended"
        )
    elif is_array and gap and "," in gap[0]:
        line += text.count("\n", counted, position)
        recording.report(line, "invalid-json", "expected an event after the comma")


def _next_item(text: str, position: int, otherwise: int) -> int:
    """After a syntax error, find the next event: by its indentation, or its type."""
    indent = text[text.rfind("\n", 0, position) + 1 : position]
    if indent.strip():
        found = _NEXT_EVENT.search(text, position)
        return found.start() if found else otherwise
    start = text.find(f"\n{indent}{{", position)
    return otherwise if start < 0 else start


def sse_frames(
    lines: Iterable[str], framer: Framer, recording: Recording
) -> Iterator[Frame]:
    """Feed the framer a line at a time, noting the lines that each frame's data is on.

    A line that it would pass over for its indentation is reported, and then mended.
    """
    numbers: list[int] = []
    for number, line in enumerate(lines, 1):
        line = line.removesuffix("\n")
        mended = line.lstrip(" \t\ufeff") if line.strip() else ""
        name = mended.partition(":")[0]
        if name == "data":
            numbers.append(number)
        elif mended.startswith(REQUEST_COMMENT):
            recording.requests[number] = mended.removeprefix(REQUEST_COMMENT)
        is_indented = line[:1].isspace() and (name == "data" or (numbers and not name))
        if is_indented or name.startswith("{"):
            message = "a reader of server-sent events passes over this line"
            recording.report(number, "invalid-sse", message)
        for data in framer.feed(f"{mended}\n".encode(errors="surrogateescape")):
            yield from _sse_events(data, numbers, False, recording)
        if not mended:
            numbers = []
    if data := framer.finish():
        yield from _sse_events(data, numbers, True, recording)


def _sse_events(
    data: bytes, numbers: list[int], is_cut: bool, recording: Recording
) -> list[Frame]:
    """Return a frame's event, or several if only the blank lines between them lack."""
    text = data.decode(errors="surrogateescape")
    lines = text.split("\n")
    if "}\n{" not in text or not all(line.startswith("{") for line in lines):
        return [Frame(numbers[0], text, is_cut)]
    recording.report(
        numbers[1], "invalid-sse", "expected a blank line before this event"
    )
    return [
        Frame(number, line, is_cut and number == numbers[-1])
        for number, line in zip(numbers, lines, strict=True)
    ]
