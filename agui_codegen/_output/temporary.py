"""Puts a built package on disk, for as long as a command needs it there."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def temporary_package(files: Mapping[str, str]) -> Iterator[Path]:
    """Give the package's folder. The folder above it is temporary too."""
    with tempfile.TemporaryDirectory() as temporary:
        package = Path(temporary, "_agui_temporary")
        for name, text in files.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_bytes(text.encode())
        yield package
