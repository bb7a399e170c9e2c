"""The real output of each release, made by its own generator."""

import shutil
import subprocess
import tarfile
from io import BytesIO

import pytest

import agui_codegen
from tests.building import BACKENDS
from tests.helpers import PAYLOADS_CONFIG, ROOT, python

FIRST, SECOND, LATEST = RELEASES = "9cb02c8", "3dfde8b", "49a53c1"
EXTRAS = {
    FIRST: ["client", "server"],
    SECOND: ["client", "server", "runs", "openai", "protobuf"],
    LATEST: ["client", "server", "runs", "openai", "protobuf"],
}
OPTIONS = {"extras": EXTRAS[LATEST], "config": str(PAYLOADS_CONFIG)}
GENERATE = f"""
import agui_codegen, os, sys
assert agui_codegen.__file__.startswith(os.getcwd())
for backend in {BACKENDS}:
    options = {OPTIONS} | {{"extras": sys.argv[1:], "backend": backend}}
    agui_codegen.generate(out=f"../{{backend}}/agui", **options)
"""


def extract(source, *folders, commit=FIRST):
    if not shutil.which("git"):
        pytest.skip("git is not installed, so the released generator cannot be had")
    command = ["git", "archive", commit, *folders]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this copy of the repository lacks the released commit {commit}")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as tar:
        tar.extractall(source, filter="data")
    return source


def generate_both(folder):
    """Write `COMMIT/BACKEND/agui` for each release, and `current/BACKEND/agui`."""
    for commit, extras in EXTRAS.items():
        wanted = "agui_codegen", "templates", "schema", "docs", "README.md"
        source = extract(folder / commit / "source", *wanted, commit=commit)
        done = python("-c", GENERATE, *extras, cwd=source, PYTHONPATH=str(source))
        assert done.returncode == 0, done.stderr
    for backend in BACKENDS:
        out = folder / "current" / backend / "agui"
        agui_codegen.generate(out=out, backend=backend, **OPTIONS)
    return folder


def run_program(folder, name, *arguments):
    """Run one of `tests/programs` on the package in a folder, and return its output."""
    program = ROOT / f"tests/programs/{name}.py"
    done = python(program, *arguments, cwd=folder, PYTHONPATH=str(folder))
    assert done.returncode == 0, done.stderr
    return done.stdout
