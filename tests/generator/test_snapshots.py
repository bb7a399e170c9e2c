import ast
import tomllib
from pathlib import Path

import pytest

from agui_codegen import generate
from agui_codegen._config import Options, requirements
from tests import snapshots
from tests.building import build
from tests.helpers import ROOT, SHARED, bundled_schema, load, needs_shared


@pytest.mark.every_backend
def test_committed_output_is_fresh(tmp_path, backend):
    fresh = tmp_path / "agui"
    generate(out=fresh, backend=backend, extras=snapshots.EXTRAS)
    if backend == "pydantic":
        expected, committed = snapshots.files_in(fresh), snapshots.DEFAULT
    else:
        expected = snapshots.differing_files(fresh)
        committed = snapshots.OTHER_BACKENDS / backend
        assert not [name for name in expected if name.split("/")[0] in snapshots.EXTRAS]
    assert snapshots.files_in(committed) == expected, f"run `{snapshots.REFRESH}`"


def test_the_committed_project_is_fresh():
    committed = snapshots.PROJECT.read_text("utf-8")
    assert committed == snapshots.project_text(), f"run `{snapshots.REFRESH}`"


def test_the_generator_requires_what_its_commands_import():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = requirements(Options(extras=("client", "protobuf")))
    assert set(needed) <= set(project["dependencies"])


def without_annotations(schema, names_only=False):
    if isinstance(schema, list):
        return [without_annotations(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_annotations(
            value, not names_only and key in ("properties", "$defs")
        )
        for key, value in schema.items()
        if names_only or key not in ("description", "title", "$comment", "$id")
    }


@needs_shared
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_bundled_schema_differs_from_the_official_one_only_in_wording(version):
    official = load(SHARED / f"spec/schemas/{version}.json")
    assert without_annotations(bundled_schema(version)) == without_annotations(official)


def code_of(path):
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        for block in "body", "orelse":
            if isinstance(statements := getattr(node, block, None), list):
                statements[:] = [
                    s
                    for s in statements
                    if not (
                        isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant)
                    )
                ]
    return ast.dump(tree)


@needs_shared
def test_official_schema_gives_the_same_code(tmp_path):
    official = build(
        tmp_path, SHARED / "spec/schemas/1.0.json", extras=snapshots.EXTRAS
    )
    assert official.PROTOCOL_VERSION == "1.0"
    folder = Path(official.__file__).parent
    for name in snapshots.files_in(folder):
        assert code_of(folder / name) == code_of(snapshots.DEFAULT / name), name
