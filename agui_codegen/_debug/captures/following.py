"""Shows a stream that is still arriving."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from ..._problems import CodegenError, failure
from ..._terminal import one_line
from ..package import MAX_BYTES

_PAUSE_SECONDS = 0.1
_PAUSE_PER_RENDERING = 4
"""Each rendering starts over, so a long stream is rendered less often."""


class GrowingText:
    """Prints what is new in a text. A line that has changed is printed again."""

    def __init__(self) -> None:
        self._shown: Counter[str] = Counter()
        self._open_line: str | None = None

    def show(self, text: str) -> None:
        lines = list(map(one_line, text.split("\n"))) if text else []
        unmatched, self._shown = self._shown, Counter(lines)
        for line in lines:
            last = self._open_line
            if unmatched[line]:
                unmatched[line] -= 1
                continue
            if last and not self._shown[last] and line.startswith(last):
                print(end=line[len(last) :])
            else:
                print(end=line if last is None else f"\n{line}")
            self._open_line = line
        sys.stdout.flush()

    def finish(self, text: str) -> None:
        self.show(text)
        print(flush=True)


def follow_stdin(preview: Callable[[str], object]) -> str:
    """Return all of stdin. Until it ends, give `preview` what has come so far."""
    chunks: SimpleQueue[bytes] = SimpleQueue()

    def read() -> None:
        # Not sys.stdin.buffer, whose lock would be held when Ctrl-C ends the program.
        with suppress(OSError):
            while chunk := os.read(sys.stdin.fileno(), 1 << 20):
                chunks.put(chunk)
        chunks.put(b"")

    Thread(target=read, daemon=True).start()
    content, previewed = bytearray(), 0
    due = time.monotonic() + _PAUSE_SECONDS
    while True:
        with suppress(Empty):
            if not (chunk := chunks.get(timeout=_PAUSE_SECONDS)):
                return _text(content)
            content += chunk
        if len(content) > MAX_BYTES:
            size = MAX_BYTES >> 20
            raise failure("<stdin>", f"it is over {size} MiB", "use a smaller file")
        if (
            (start := time.monotonic()) >= due
            and chunks.empty()
            and len(content) > previewed
        ):
            previewed = len(content)
            with suppress(CodegenError):  # No event may have come yet.
                preview(_text(content))
            end = time.monotonic()
            due = end + (end - start) * _PAUSE_PER_RENDERING


def _text(content: bytearray) -> str:
    return content.decode("utf-8-sig", "surrogateescape")
