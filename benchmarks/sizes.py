"""How many lines of Python each choice of parts has."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import agui_codegen

from .report import BACKENDS, Packages, Row

_FEATURES = ["client", "openai", "protobuf", "runs", "server"]
_CHOICES: dict[str, tuple[list[str] | None, list[str]]] = {
    "`--only models`": (["models"], []),
    "`--only codec`": (["codec"], []),
    "the default": (None, []),
    "`--only codec --with server`": (["codec"], ["server"]),
    "all features": (None, _FEATURES),
}


def sizes(packages: Packages) -> Iterator[Row]:
    for label, choice in _CHOICES.items():
        counts = (f"{_lines(backend, *choice):,}" for backend in BACKENDS)
        yield [f"Lines of Python, {label}", "", *counts]


def _lines(backend: str, only: list[str] | None, extras: list[str]) -> int:
    with tempfile.TemporaryDirectory() as out:
        agui_codegen.generate(out=out, backend=backend, only=only, extras=extras)
        return sum(path.read_bytes().count(b"\n") for path in Path(out).rglob("*.py"))
