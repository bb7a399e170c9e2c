"""`--project`: the package installs, with its dependencies declared."""

import os
import shutil
import subprocess
import tomllib
from importlib.metadata import Distribution

import pytest

from agui_codegen import CodegenError, generate
from agui_codegen._config import Options
from agui_codegen._emit.project import project_files
from agui_codegen._features import BACKEND_REQUIREMENTS, FEATURES
from tests import snapshots
from tests.helpers import python, quick_cli, save

SMALL = {"only": "models", "backend": "dataclasses"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def installed(folder, requirement, package):
    """Install with no network. Return the package's folder, and what it requires."""
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    site = folder / "site"
    done = python("-m", "pip", "install", *offline, "-t", site, requirement, cwd=folder)
    assert done.returncode == 0, done.stderr
    (metadata,) = site.glob("*.dist-info")
    assert set(os.listdir(site)) == {package, metadata.name}
    code = f"import {package}.server.writer as m; print(m.__file__)"
    assert python("-c", code, cwd=site).stdout.startswith(str(site))
    return site / package, Distribution.at(metadata)


def required(distribution, extra=None):
    lines = (line.partition(";") for line in distribution.requires)
    marker = f"extra == '{extra}'" if extra else ""
    return {name_of(line) for line, _, stated in lines if stated.strip() == marker}


def name_of(requirement):
    return requirement.split("<")[0].split(">")[0]


@pytest.mark.parametrize("out", ["libs/protocol", "libs/src/protocol"])
def test_a_project_installs_whole(tmp_path, out):
    (tmp_path / ".gitignore").write_text("protocol/\n*.py\n")
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nproject-version = "2.1.0"\n'
        "project-dependencies = ['ours>=2', 'far @ file:///far ; os_name == \"nt\"']"
    )
    arguments = "--out", out, "--only", "codec", "--with", "server"
    done = quick_cli("generate", *arguments, "--project", "our-agui", cwd=tmp_path)
    assert "`pip install ./libs`" in done.stderr
    package, distribution = installed(tmp_path, "./libs", "protocol")
    assert snapshots.files_in(package) == snapshots.files_in(tmp_path / out)
    assert not list(package.glob(".*"))
    assert (distribution.name, distribution.version) == ("our-agui", "2.1.0")
    needed = *BACKEND_REQUIREMENTS["pydantic"], *FEATURES["server"].requires
    assert required(distribution) == {"ours", *map(name_of, needed)}
    assert required(distribution, "redact") == {"regex"}


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_committed_package_installs_from_a_repository(tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(snapshots.DEFAULT.parent, repository / "generated")
    for command in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test commit -m all",
    ):
        subprocess.run(["git", *command.split()], cwd=repository, check=True)
    # Older releases of pip refuse a URL with no host.
    url = f"git+file://localhost{repository}#subdirectory=generated"
    package, distribution = installed(tmp_path, f"agui[server] @ {url}", "agui")
    assert snapshots.files_in(package) == snapshots.files_in(snapshots.DEFAULT)
    assert required(distribution) == {"pydantic"}
    assert set(distribution.metadata.get_all("Provides-Extra")) > set(snapshots.EXTRAS)
    for extra in "server", "runs":
        assert required(distribution, extra) >= {"starlette", "uvicorn", "websockets"}
    assert required(distribution, "redis") == {"redis"}
    assert required(distribution, "postgres") == {"psycopg[binary]"}


def test_check_covers_the_project(tmp_path):
    options = {"out": "lib/agui", "project": "ours", **SMALL}
    assert "../pyproject.toml" in generate(check=True, **options).missing
    assert not (tmp_path / "lib").exists()
    generate(**options)
    file = tmp_path / "lib/pyproject.toml"
    text = file.read_text()
    assert tomllib.loads(text)["project"]["dependencies"] == []
    assert generate(check=True, **options | {"project": "theirs"})
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    assert not generate(check=True, **options)
    file.write_text(text.replace("3.11", "3.12"))
    assert generate(check=True, **options).changed == ("../pyproject.toml",)
    generate(**options)
    assert file.read_text() == text
    assert not generate(out="lib/neighbour", **SMALL).stale
    assert generate(out="lib/agui", **SMALL).stale == ("../pyproject.toml",)
    assert not file.exists()


def test_no_other_pyproject_is_overwritten(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    generate(out="lib/first", project="first", **SMALL)
    for out in "agui", "lib/second":
        with pytest.raises(CodegenError, match=r"pyproject\.toml: it is in the way"):
            generate(out=out, project="ours", **SMALL)
        assert not (tmp_path / out).exists()
    assert (tmp_path / "pyproject.toml").read_text() == "[project]\n"


def test_a_failed_write_leaves_no_project(tmp_path, monkeypatch):
    replace = os.replace

    def failing(source, target):
        replace(source, target)
        if (tmp_path / "lib/pyproject.toml").exists():
            monkeypatch.setattr(os, "replace", full_once)

    def full_once(source, target):
        monkeypatch.setattr(os, "replace", replace)
        raise OSError(28, "No space left on device")

    generate(out="lib/agui", only="dispatcher", backend="dataclasses")
    before = snapshots.files_in(tmp_path)
    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(CodegenError, match="No space"):
        generate(out="lib/agui", project="ours", **SMALL)
    assert not (tmp_path / "lib/pyproject.toml").exists()
    assert snapshots.files_in(tmp_path) == before


def test_the_configuration_is_found_from_inside_the_project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nonly = ["models"]\n'
        'packages = [{out = "lib/agui", project = "ours"}, {out = "lib/plain"}]'
    )
    assert "lib/pyproject.toml" in generate().missing
    monkeypatch.chdir(tmp_path / "lib")
    assert not generate(check=True)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('out = "lib/agui"\nproject = "our agui"', "cannot name a project"),
        ('out = "lib/ag-ui"\nproject = "ours"', "Python cannot import"),
        ('project = "ours"\npackages = [{out = "x/a"}, {out = "x/b"}]', "another"),
        ('project = "ours"\npackages = [{out = "x/a"}, {out = "x/src/b"}]', "another"),
        ('out = "x/a"\nproject = "ours"\nproject-version = "new"', "not a version"),
        ('out = "x/a"\nproject = "a"\nproject-dependencies = ["b c"]', "requirement"),
        ('out = "x/a"\nproject = "a"\nproject-dependencies = [1]', "a string"),
        ('out = "x/a"\nproject-version = "1"', "set project too"),
        ('out = "x/ag_ui"\nproject = "AG_UI.protocol"', "pass --drop-in"),
        ('out = "x/agui"\ndrop-in = true', "--out libs/ag-ui/ag_ui"),
        ('out = "myapp/ag_ui"\ndrop-in = true', "--out libs/ag-ui/ag_ui"),
        ('out = "x/ag_ui"\ndrop-in = true\nbackend = "msgspec"', "--backend pydantic"),
        ('out = "x/ag_ui"\ndrop-in = true\nproject = "a"', "--project ag-ui-protocol"),
    ],
)
def test_a_project_that_could_not_install_is_refused(tmp_path, table, expected):
    (tmp_path / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{table}\n")
    (tmp_path / "myapp").mkdir()
    (tmp_path / "myapp/__init__.py").touch()
    with pytest.raises(CodegenError, match=expected):
        generate()
    assert not list(tmp_path.rglob("models.py"))


def test_a_pyproject_that_was_written_in_src_moves_above_it(tmp_path):
    generate(out="lib/agui", project="ours", **SMALL)
    (tmp_path / "new").mkdir()
    (tmp_path / "lib").rename(tmp_path / "new/src")
    changes = generate(out="new/src/agui", project="ours", **SMALL)
    assert changes.missing == ("../../pyproject.toml",)
    assert list(tmp_path.rglob("*.toml")) == [tmp_path / "new/pyproject.toml"]
    assert not generate(out="new/src/agui", project="ours", check=True, **SMALL)


def test_types_from_a_package_that_is_not_required_are_warned_of(tmp_path, caplog):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nout = "lib/agui"\nproject = "ours"\nonly = ["codec"]\n'
        'payloads = {state = "acme.models:Trip", custom.mine = "agui.mine:Mine"}'
    )
    generate(check=True, project_dependencies=[])
    assert not caplog.text
    generate(check=True)
    assert "the payloads import acme, which the project does not" in caplog.text


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, "1.0.0+generated"),
        ("2.1", "1.0.0+2.1"),
        ("2.1+eu", "1.0.0+2.1.eu"),
        ("1.0.0+acme.3", "1.0.0+acme.3"),
    ],
)
def test_a_drop_in_has_the_version_of_the_sdk(given, expected):
    (options,) = Options().selected(out="x/ag_ui", drop_in=True, project_version=given)
    project = tomllib.loads(project_files(options)["../pyproject.toml"])["project"]
    assert (project["name"], project["version"]) == ("ag-ui-protocol", expected)


def test_a_drop_in_says_what_uv_and_frameworks_need(tmp_path, caplog):
    field = {"properties": {"tenant": {"type": "string"}}, "required": ["tenant"]}
    save(tmp_path / "fork.json", {"$ref": "1.0", "$defs": {"StepStartedEvent": field}})
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nschema = "fork.json"\nout = "libs/sdk/ag_ui"\n'
        'drop-in = true\nonly = ["models"]'
    )
    lock = '[[package]]\nname = "ag-ui-protocol"\nversion = "{}"'
    (tmp_path / "uv.lock").write_text(lock.format("1.0.0"))
    (tmp_path / "below").mkdir()
    said = quick_cli("generate", cwd=tmp_path / "below").stderr
    assert tomllib.loads(said[said.index("[project]") : said.index("With pip")]) == {
        "project": {"dependencies": ["ag-ui-protocol"]},
        "tool": {
            "uv": {
                "sources": {"ag-ui-protocol": {"path": "libs/sdk", "editable": True}}
            }
        },
    }
    assert "uv.lock: it has the official SDK" in said
    assert "StepStartedEvent.tenant: it is required" in caplog.text
    assert (tmp_path / "libs/sdk/ag_ui/encoder/__init__.py").exists()
    (tmp_path / "uv.lock").write_text(lock.format("1.0.0+generated"))
    assert quick_cli("generate", "--check", cwd=tmp_path).stderr == ""
