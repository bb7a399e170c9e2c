"""`--project`: the package installs, with its dependencies declared."""

import os
import shutil
import subprocess
import tomllib
from importlib.metadata import Distribution

import pytest

from agui_codegen import CodegenError, generate
from agui_codegen._features import BACKEND_REQUIREMENTS, FEATURES
from tests import snapshots
from tests.helpers import python, quick_cli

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


def test_a_project_installs_whole(tmp_path):
    (tmp_path / ".gitignore").write_text("protocol/\n*.py\n")
    arguments = "--out", "libs/protocol", "--only", "codec", "--with", "server"
    done = quick_cli("generate", *arguments, "--project", "our-agui", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    package, distribution = installed(tmp_path, "./libs", "protocol")
    assert snapshots.files_in(package) == snapshots.files_in(tmp_path / "libs/protocol")
    assert not list(package.glob(".*"))
    assert distribution.name == "our-agui"
    needed = *BACKEND_REQUIREMENTS["pydantic"], *FEATURES["server"].requires
    assert required(distribution) == set(map(name_of, needed))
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
    ],
)
def test_a_project_that_could_not_install_is_refused(tmp_path, table, expected):
    (tmp_path / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{table}\n")
    with pytest.raises(CodegenError, match=expected):
        generate()
