"""The committed output. `python -m tests.snapshots` refreshes it."""

import shutil
import tempfile
from pathlib import Path

import agui_codegen
from tests.helpers import ROOT

DEFAULT = ROOT / "generated/agui"
OTHER_BACKENDS = ROOT / "generated/backends"
EXTRAS = ("client", "server")
REFRESH = "python -m tests.snapshots"


def files_in(folder):
    paths = [*folder.rglob("*.py"), *folder.rglob("py.typed")]
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8") for p in paths}


def differing_files(folder):
    default = files_in(DEFAULT)
    return {n: text for n, text in files_in(folder).items() if default.get(n) != text}


def refresh():
    agui_codegen.generate(out=DEFAULT, extras=EXTRAS)
    for backend in "dataclasses", "msgspec":
        target = OTHER_BACKENDS / backend
        with tempfile.TemporaryDirectory() as fresh:
            agui_codegen.generate(out=fresh, backend=backend, extras=EXTRAS)
            files = differing_files(Path(fresh))
        shutil.rmtree(target, ignore_errors=True)
        for name, text in files.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(text.encode())


if __name__ == "__main__":
    refresh()
