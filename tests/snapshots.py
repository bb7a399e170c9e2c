"""The committed output. `python -m tests.snapshots` refreshes it."""

import shutil
import tempfile
from pathlib import Path

import agui_codegen
from agui_codegen._config import Options, requirements
from agui_codegen._emit.project import optional_libraries, project_file
from tests.helpers import ROOT

DEFAULT = ROOT / "generated/agui"
PROJECT = ROOT / "generated/pyproject.toml"
OTHER_BACKENDS = ROOT / "generated/backends"
EXTRAS = ("client", "openai", "protobuf", "runs", "server")
REFRESH = "python -m tests.snapshots"


def files_in(folder):
    paths = [*folder.rglob("*.py"), *folder.rglob("py.typed")]
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8") for p in paths}


def differing_files(folder):
    default = files_in(DEFAULT)
    return {n: text for n, text in files_in(folder).items() if default.get(n) != text}


def project_text():
    """As `--project` writes it, but each feature's libraries are left to an extra."""
    always = requirements(Options())
    extras = optional_libraries(Options(extras=EXTRAS).features)
    for name in EXTRAS:
        needed = requirements(Options(extras=(name,)))
        extras[name] = [library for library in needed if library not in always]
    text = project_file("agui", DEFAULT.name, always, extras)
    # Not the generator's header, or `generate` would take the file for a stale one.
    return f"# `{REFRESH}` writes this file. Do not edit it.\n{text}"


def _store(files, target):
    shutil.rmtree(target, ignore_errors=True)
    for name, text in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(text.encode())


def refresh():
    for backend in "pydantic", "dataclasses", "msgspec":
        # Afresh, since `generate` leaves a file alone if only its layout differs.
        with tempfile.TemporaryDirectory() as fresh:
            agui_codegen.generate(out=fresh, backend=backend, extras=EXTRAS)
            if backend == "pydantic":
                _store(files_in(Path(fresh)), DEFAULT)
            else:
                _store(differing_files(Path(fresh)), OTHER_BACKENDS / backend)
    PROJECT.write_bytes(project_text().encode())


if __name__ == "__main__":
    refresh()
