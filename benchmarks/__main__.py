"""Prints the table of docs/performance.md. Name measures to run only those."""

import importlib
import platform
import sys
import tempfile
from pathlib import Path

import agui_codegen

from . import measures

BACKENDS = ("pydantic", "dataclasses", "msgspec")
MEASURES = {
    measure.__name__: measure
    for measure in (
        measures.decoding,
        measures.encoding,
        measures.consuming,
        measures.scaling,
        measures.memory,
        measures.starting,
        measures.generating,
    )
}


def main(names: list[str]) -> None:
    if set(names) - MEASURES.keys():
        sys.exit(f"usage: python -m benchmarks [{' | '.join(MEASURES)}]...")
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        packages = {}
        for backend in BACKENDS:
            agui_codegen.generate(out=Path(folder, f"agui_{backend}"), backend=backend)
            importlib.invalidate_caches()
            packages[backend] = importlib.import_module(f"agui_{backend}")
        print(f"Python {platform.python_version()} on {platform.machine()}\n")
        print(f"| Work | Peer | {' | '.join(BACKENDS)} |\n|---|---|---|---|---|")
        for name in names or MEASURES:
            for row in MEASURES[name](packages):
                print(f"| {' | '.join(row)} |", flush=True)


main(sys.argv[1:])
