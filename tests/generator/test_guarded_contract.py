"""The key `bundle`: `generate` keeps the contract, and `--check` holds it to the models."""

import json
import shutil
import sys

import pytest

from agui_codegen import CodegenError, generate
from tests.helpers import load, quick_cli, save

CONFIG = """[tool.agui-codegen]
out = "agui"
only = ["codec"]
bundle = "web/contract.json"
payloads.state = "trips:Trip"
"""
MODELS = """import agui
from pydantic import BaseModel

class Trip(BaseModel):
    city: str
"""
SMALL = {"out": "agui", "only": "models", "backend": "dataclasses"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its models import the package, which the first run has yet to write."""
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "pyproject.toml").write_text(CONFIG)
    (folder / "trips.py").write_text(MODELS)
    done = quick_cli("generate", "--python", sys.executable, cwd=folder)
    assert "Wrote the contract to web/contract.json." in done.stderr
    return folder


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)


@pytest.fixture
def clone(original, tmp_path):
    return shutil.copytree(original, tmp_path, dirs_exist_ok=True)


def test_a_changed_model_fails_the_check_until_it_is_generated(clone):
    contract = clone / "web/contract.json"
    before = contract.read_text()
    (clone / "trips.py").write_text(f"{MODELS}    days: int\n")
    done = quick_cli("generate", "--check", cwd=clone)
    assert (done.returncode, contract.read_text()) == (1, before)
    assert '"days"' in done.stdout
    assert done.stdout.endswith("changed: web/contract.json\n")
    assert generate().changed == ("web/contract.json",)
    assert contract.read_text() == quick_cli("bundle", cwd=clone).stdout


def test_a_check_with_no_package_for_the_models_to_import_is_drift(clone):
    shutil.rmtree(clone / "agui")
    assert "models.py" in generate(check=True).missing


def test_a_model_that_does_not_import_is_an_error_and_the_contract_stays(clone):
    before = load(clone / "web/contract.json")
    (clone / "trips.py").write_text("import nowhere\n")
    for check in True, False:
        with pytest.raises(CodegenError, match="nowhere"):
            generate(check=check)
    assert load(clone / "web/contract.json") == before


def test_under_pre_commit_the_projects_environment_imports_the_models(
    clone, monkeypatch
):
    (clone / ".venv").mkdir()
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PRE_COMMIT", "1")
    with pytest.raises(CodegenError, match=r"\.venv: no Python is there"):
        generate(check=True)


def test_layout_is_no_drift_and_a_merge_conflict_is_repaired(tmp_path):
    contract = tmp_path / "contract.json"
    assert "contract.json" in generate(bundle="contract.json", **SMALL).missing
    written = contract.read_bytes()
    text = json.dumps(load(contract), indent="\t", sort_keys=True, ensure_ascii=False)
    contract.write_bytes(saved := text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert not generate(bundle=contract, **SMALL)
    assert contract.read_bytes() == saved
    contract.write_bytes(b"<<<<<<< HEAD\n" + written)
    assert generate(bundle=contract, **SMALL)
    assert contract.read_bytes() == written


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('out = "a"\nbundle = "mine.json"', "is not a bundle"),
        ('out = "a"\nbundle = "mine.json"\nschema = "mine.json"', "made from this"),
        ('out = "a"\nbundle = "a/models.py"', "end its name in .json"),
        ('out = "a"\nbundle = "."', "kept in a file"),
        ('out = "a"\nbundle = "c.json"\nschema = "-"', "reads it again"),
        (
            'bundle = "c.json"\npackages = [{out = "a"}, {out = "b", schema = "1.1"}]',
            "a and b have different contracts",
        ),
    ],
)
def test_a_bundle_that_cannot_be_kept_is_refused_first(tmp_path, table, expected):
    mine = save(tmp_path / "mine.json", {"$ref": "1.0"})
    (tmp_path / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{table}\n")
    with pytest.raises(CodegenError, match=expected):
        generate()
    assert load(mine) == {"$ref": "1.0"} and not (tmp_path / "a").exists()


def test_bundle_warns_of_a_field_that_it_leaves_out(tmp_path):
    stray = {"tenant": {"type": "string"}}
    save(tmp_path / "fork.json", {"$ref": "1.0", "$defs": {"RunStartedEvent": stray}})
    done = quick_cli("bundle", "fork.json", cwd=tmp_path)
    assert done.returncode == 0 and "tenant" not in done.stdout
    assert done.stderr.endswith('if it is a field, move it into "properties"\n')
