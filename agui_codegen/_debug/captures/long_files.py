"""Reads a long file of SSE or JSON Lines a line at a time, so that memory stays small."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import TextIOWrapper
from pathlib import Path
from typing import cast

from ..._files import STDIN, display_name, opened
from ..package import MAX_BYTES, Package
from .prose import is_prose
from .recording import Frame, Recording, is_sse, line_frames, sse_frames
from .wrappers import is_request, parse

HEAD_SIZE = 1 << 20


def head_of(path: Path) -> str:
    """Return the first lines of a long file, or nothing for any other."""
    with suppress(OSError):
        if path != STDIN and HEAD_SIZE < path.stat().st_size <= MAX_BYTES:
            with _lines(path) as lines:
                return lines.read(HEAD_SIZE).rpartition("\n")[0]
    return ""


def left_in_file(path: Path, head: str, package: Package) -> Recording | None:
    """Return a recording whose frames are read when they are wanted.

    A file that turns out to hold more than events gives None, and is judged as a whole.
    """
    frames = _FileFrames(path, package, is_sse(head))
    with _lines(path) as lines:
        if any(
            is_prose(line) or (not frames.is_sse and is_sse(line)) for line in lines
        ):
            return None
    recording = Recording(display_name(path), [])
    for frame in frames.read(recording):
        if '"messages"' in frame.text and is_request(parse(frame)):
            return None
        frames.count += 1
    return replace(recording, frames=cast("list[Frame]", frames))


@dataclass
class _FileFrames:
    """Stands in for a list of frames that is only counted and gone through."""

    path: Path
    package: Package
    is_sse: bool
    count: int = 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Frame]:
        return self.read(Recording("", []))

    def read(self, recording: Recording) -> Iterator[Frame]:
        """Yield the frames, and note in a recording the requests and faults among them."""
        with _lines(self.path) as lines:
            if self.is_sse:
                yield from sse_frames(lines, self.package.new_framer(), recording)
            else:
                yield from line_frames(lines)


@contextmanager
def _lines(path: Path) -> Iterator[TextIOWrapper]:
    with opened(path) as file:
        yield TextIOWrapper(file, "utf-8-sig", "surrogateescape")
