"""Reads the streams out of a file as it was saved: bare, wrapped, or among other text."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..._files import display_name, read_text
from ..._problems import CodegenError, failure
from ..._terminal import counted, one_line, print_status
from ..package import MAX_BYTES, Package
from .binary import is_binary, parse_binary
from .grouping import Joiner, pieces_of
from .long_files import head_of, left_in_file
from .prose import code_blocks, is_table, objects_in_lines
from .recording import (
    END_MARKER,
    Frame,
    Recording,
    is_json_lines,
    is_sse,
    parse_recording,
)
from .wrappers import Hit, Pointer, find_in_frames, is_request, kind_of, parse

if TYPE_CHECKING:
    from ..package import agui

_LIKE_AN_EVENT = re.compile(r'"type"\s*:\s*"[A-Z]++_[A-Z_]*+("|\Z)')
_LIKE_A_TYPE = re.compile(r"[A-Z]++_[A-Z_]*")
_JSON = re.compile(r'\s*(\{|"|\[\s*["{[])')
_WRAPPER = re.compile(r"""\s*(\[\s*\[|(\[\s*)?\{(?![^{[]*["']type["']))""")
_MOST_WRAPPINGS = 3
_IN_A_BODY = "in that body"


def read_capture(path: Path, package: Package) -> list[Recording]:
    name, head = display_name(path), head_of(path)
    if _is_bare(name, head, package) and (left := left_in_file(path, head, package)):
        return [left]
    # A byte that is not UTF-8 is a fault of its event, as in a stream that was cut.
    text = read_text(path, MAX_BYTES, errors="surrogateescape")
    return parse_capture(name, text, package)


def _is_bare(name: str, text: str, package: Package) -> bool:
    """Tell whether a text is one stream of SSE or JSON Lines, and nothing else."""
    with suppress(CodegenError):
        if is_sse(text) or is_json_lines(text):
            first, *others = parse_capture(name, text, package)
            return not (others or first.source)
    return False


def parse_capture(name: str, text: str, package: Package) -> list[Recording]:
    if is_binary(text):
        return [parse_binary(name, text, package)]
    if "\0" in text[:4]:
        raise failure(name, "it is not UTF-8", "save it as UTF-8")
    capture = _Capture(package)
    if recordings := capture.streams(name, text, _MOST_WRAPPINGS):
        return recordings
    if _WRAPPER.match(text) and capture.names_an_event.search(text):
        _check_syntax(name, text)
    recording = parse_recording(name, text, package)
    is_framed = is_sse(text)
    if any(capture.is_faulty_event(frame, is_framed) for frame in recording.frames):
        return [recording]
    start = one_line(" ".join(text[:1000].split())[:200])
    raise failure(
        name,
        f"it holds no AG-UI events ({f'it begins {start}' if start else 'it is empty'})",
        "give the body of a run's response, or a capture that has it",
    )


def _check_syntax(name: str, text: str) -> None:
    """A wrapper that is cut or broken is no fault of the producer."""
    try:
        json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    except (ValueError, RecursionError) as error:
        problem = f"the JSON around its events is broken ({error})"
        raise failure(name, problem, "mend it, or save it again") from None


class _Capture:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._types = package.event_types
        names = "|".join(map(re.escape, self._types))
        self.names_an_event = re.compile(rf"\b({names})\b")

    def streams(self, name: str, text: str, depth: int) -> list[Recording]:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return self._in_markdown(name, text, depth) or self._in_data(name, text, depth)

    def is_faulty_event(self, frame: Frame, is_framed: bool) -> bool:
        """Tell whether a frame that names no event was still meant for one."""
        value, text = parse(frame), frame.text
        if isinstance(value, dict):
            words = [each for each in value.values() if isinstance(each, str)]
            return bool(
                _LIKE_A_TYPE.fullmatch(str(value.get("type")))
                or self._types.intersection(map(str.upper, words))
                or (is_framed and "choices" not in value)  # That is a model's stream.
            )
        if is_framed:
            return text.strip() != END_MARKER
        is_named = _LIKE_AN_EVENT.search(text) or self.names_an_event.search(text)
        return value is None and bool(is_named)

    def _in_markdown(self, name: str, text: str, depth: int) -> list[Recording]:
        joiner, request = Joiner(), None
        for block in code_blocks(text):
            if is_request(parse(block)):
                request = self._request(block.text)
            elif _JSON.match(block.text) or is_sse(block.text) or is_table(block.text):
                for stream in self._in_block(name, block, depth):
                    source = stream.source or "in Markdown"
                    request = stream.request or request
                    piece = replace(stream, source=source, request=request)
                    joiner.add(piece, (stream.name, source))
                    request = None
        return joiner.streams

    def _in_block(self, name: str, block: Frame, depth: int) -> list[Recording]:
        streams = self._in_data(name, block.text, depth)
        is_named = self.names_an_event.search(block.text)
        if not streams and is_named and not _WRAPPER.match(block.text):
            streams = [parse_recording(name, block.text, self._package)]
        return [s.moved_down(block.line - 1) if s.name == name else s for s in streams]

    def _in_data(self, name: str, text: str, depth: int) -> list[Recording]:
        if not is_table(text):
            recording = parse_recording(name, text, self._package)
            # In SSE, an event in a string is one that its producer has encoded twice.
            if is_sse(text) and all(f.text[:1] == '"' for f in recording.frames[:1]):
                depth = 0
            found = self._in_frames(recording, depth)
            if found or is_sse(text) or _JSON.match(text):
                return found
        frames, source = list(objects_in_lines(text)), "among other text on their lines"
        return self._in_frames(Recording(name, frames, source=source), depth)

    def _in_frames(self, recording: Recording, depth: int) -> list[Recording]:
        frames = recording.frames
        is_bare = any(kind_of(parse(frame), self._types) for frame in frames)
        has_request = any(
            is_request(parse(frame)) for frame in frames if '"messages"' in frame.text
        )
        if depth and (has_request or not is_bare):
            return self._unwrapped(recording, depth - 1)
        return [recording] if is_bare else []

    def _in_body(self, name: str, text: str, depth: int) -> list[Recording]:
        """A capture has icons and scripts too, so a body must look like a stream."""
        if is_binary(text):
            recording = parse_binary(name, text, self._package)
            frames = recording.frames[:1]
            return [recording for f in frames if kind_of(parse(f), self._types)]
        streams = self.streams(name, text, depth)
        if is_sse(text) and not streams and self.names_an_event.search(text):
            return [parse_recording(name, text, self._package)]
        is_data = is_sse(text) or _JSON.match(text.removeprefix("\ufeff"))
        return streams if is_data else []

    def _unwrapped(self, outer: Recording, depth: int) -> list[Recording]:
        is_alone = len(outer.frames) == 1
        joiner = Joiner()
        strays = Recording(outer.name, [], source="from its members")
        for piece in pieces_of(find_in_frames(outer.frames, self._types)):
            first, frames = piece[0], [hit.frame for hit in piece]
            if first.is_body:
                name = f"{outer.name}#{_spelt(first.pointer[is_alone:])}"
                for stream in self._in_body(name, first.frame.text, depth):
                    request = stream.request or self._request(first.request)
                    joiner.add(replace(stream, source=_IN_A_BODY, request=request))
            elif is_alone and not first.list_pointer:
                strays.frames.extend(frames)  # Such as a "lastEvent" beside the list.
            else:
                source, request = _source(first, is_alone), self._request(first.request)
                joiner.add(
                    Recording(outer.name, frames, [], source, request), first.keys
                )
        streams = list(filter(self._is_surely_a_stream, [*joiner.streams, strays]))
        streams = [s for s in streams if s is not strays] or streams
        if streams and streams[-1].name == outer.name:
            streams[-1].faults.extend(outer.faults)
        return streams

    def _is_surely_a_stream(self, stream: Recording) -> bool:
        """Unrelated JSON may have a one-word type such as CUSTOM, so that proves nothing."""
        kinds = (kind_of(parse(frame), self._types) for frame in stream.frames)
        return stream.source == _IN_A_BODY or any("_" in kind for kind in kinds)

    def _request(self, text: str | None) -> agui.RunAgentInput | None:
        with suppress(self._package.AguiError):
            if text:
                return self._package.read_request(text, lambda _: None)
        return None


def _source(hit: Hit, is_alone: bool) -> str:
    outer = _spelt(hit.list_pointer[is_alone:])
    inner = _spelt(hit.pointer[len(hit.list_pointer) + 1 :])
    if inner:
        return f"at {inner} of each item" + (f" of {outer}" if outer else "")
    return f"at {outer}" if outer else "from its items"


def _spelt(pointer: Pointer) -> str:
    steps = (str(step).replace("~", "~0").replace("/", "~1") for step in pointer)
    return "".join(f"/{step}" for step in steps)


def say_what_was_read(recordings: list[Recording], has_input: bool) -> None:
    for recording in recordings:
        is_used = recording.request is not None and not has_input
        request = ", and the request beside them" if is_used else ""
        events = counted(len(recording.frames), "event")
        if recording.source:
            print_status(
                f"{recording.name}: read {events} {recording.source}{request}."
            )
