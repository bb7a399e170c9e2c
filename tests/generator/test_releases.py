"""A generator leaves alone a folder that a newer one wrote."""

import pytest

import agui_codegen
from tests.building import package_files, write_files
from tests.helpers import python
from tests.released import extract


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("check", [False, True])
def test_a_newer_folder_is_refused(tmp_path, check):
    files = package_files(backend="dataclasses")
    newer = {n: t.replace(agui_codegen.__version__, "0.10.0") for n, t in files.items()}
    write_files(tmp_path, newer)
    before = contents(tmp_path)
    with pytest.raises(agui_codegen.CodegenError, match=r"use 0\.10\.0 or later"):
        agui_codegen.generate(out=tmp_path, backend="dataclasses", check=check)
    assert contents(tmp_path) == before


def test_the_first_release_refuses_our_folder(tmp_path):
    write_files(out := tmp_path / "agui", package_files(backend="dataclasses"))
    before = contents(out)
    source = extract(tmp_path / "source", "agui_codegen", "templates", "schema")
    command = "-m", "agui_codegen", "generate", "--out", out
    assert python(*command, cwd=source, PYTHONPATH=str(source)).returncode == 2
    assert contents(out) == before


def test_a_new_schema_touches_only_the_code_that_changes():
    old, new = package_files("1.0"), package_files("1.1")
    changed = {name for name in old if old[name] != new[name]}
    assert "models.py" in changed
    assert all("encryptedValueType" in new[n] for n in changed - {"models.py"})
