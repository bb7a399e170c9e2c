"""Reads the files that a user names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._problems import failure

STDIN = Path("-")


def display_name(path: Path) -> str:
    return "<stdin>" if path == STDIN else str(path)


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path == STDIN:
            yield sys.stdin.buffer
        else:
            with path.open("rb") as file:
                yield file
    except OSError as error:
        raise failure(
            path, f"cannot read it: {error.strerror}", "check the path"
        ) from None


def read_text(path: Path, max_bytes: int, errors: str = "strict") -> str:
    with opened(path) as file:
        content = file.read(max_bytes + 1)
    name = display_name(path)
    if len(content) > max_bytes:
        raise failure(name, f"it is over {max_bytes >> 20} MiB", "use a smaller file")
    try:
        return content.decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        raise failure(
            name, f"it is not UTF-8 (byte {error.start})", "save it as UTF-8"
        ) from None
