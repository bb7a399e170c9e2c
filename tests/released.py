"""The real output of the first release, made by its own generator."""

import shutil
import subprocess
import tarfile
from io import BytesIO

import pytest

import agui_codegen
from tests.building import BACKENDS
from tests.helpers import PAYLOADS_CONFIG, ROOT, python

COMMIT = "9cb02c8"
OPTIONS = {"extras": ["client", "server"], "config": str(PAYLOADS_CONFIG)}
GENERATE = f"""
import agui_codegen, os
assert agui_codegen.__file__.startswith(os.getcwd())
for backend in {BACKENDS}:
    agui_codegen.generate(out=f"../released/{{backend}}/agui", backend=backend, **{OPTIONS})
"""


def extract(source, *folders):
    if not shutil.which("git"):
        pytest.skip("git is not installed, so the released generator cannot be had")
    command = ["git", "archive", COMMIT, *folders]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this copy of the repository lacks the released commit {COMMIT}")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as tar:
        tar.extractall(source, filter="data")
    return source


def generate_both(folder):
    """Write `released/BACKEND/agui` and `current/BACKEND/agui`."""
    source = extract(folder / "source", "agui_codegen", "templates", "schema")
    done = python("-c", GENERATE, cwd=source, PYTHONPATH=str(source))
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
