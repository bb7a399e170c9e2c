"""The package in someone's repository: their tools, their signals, their monorepo."""

import shutil
import signal

import black
import pytest

from agui_codegen import CodegenError, generate
from agui_codegen._config import Options
from agui_codegen._debug.loading import load_package
from agui_codegen._output.normal_form import normal_form
from tests import snapshots
from tests.helpers import (
    PAYLOADS_CONFIG,
    ROOT,
    bundled_schema,
    cli,
    python,
    quick_cli,
    save,
)

CONFIG = """[tool.agui-codegen]
out = "agui"
backend = "dataclasses"
with = ["client"]
payloads.state = "state.json"
"""
STOPPED = """
import os, pathlib, signal, sys, agui_codegen
from tests.remembering import remember_slow_steps
remember_slow_steps(pathlib.Path(sys.argv[3]))
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
replace, calls = os.replace, []
def stopping(source, target):
    replace(source, target)
    calls.append(source)
    if len(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), int(sys.argv[1]))
os.replace = stopping
agui_codegen.generate("1.1", extras=[])
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "pyproject.toml").write_text(CONFIG)
    state = {"type": "object", "properties": {"n": {"$ref": "count.json"}}}
    save(folder / "state.json", state)
    save(folder / "count.json", {"type": "integer"})
    generate(config=folder / "pyproject.toml")
    (folder / "agui/mine.py").write_text("mine = 1\n")
    return folder


@pytest.fixture
def clone(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "clone"))
    return tmp_path / "clone"


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new, 1), "utf-8")


def contents(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def passes_without_generating(folder, *arguments):
    done = python("-X", "importtime", "-m", "agui_codegen", *arguments, cwd=folder)
    return done.returncode == 0 and "agui_codegen._emit" not in done.stderr


@pytest.mark.every_backend
def test_the_hosts_tools_leave_check_passing(tmp_path, backend):
    out = tmp_path / "agui"
    options = {"backend": backend, "extras": snapshots.EXTRAS}
    generate(out=out, config=PAYLOADS_CONFIG, **options)
    fix = "ruff check --isolated --fix --exit-zero --select"
    for command in (
        f"{fix} ALL --target-version py314 --line-length 60",
        f"{fix} I --config lint.isort.force-single-line=true",
        f"{fix} D --config lint.pydocstyle.convention='numpy'",
        "ruff format --isolated --line-length 120 --config format.quote-style='single'",
        "black --fast --line-length 50 --include /models.py|/_run.py",
    ):
        before = snapshots.files_in(out)
        python("-m", *command.split(), out, cwd=tmp_path).check_returncode()
        assert snapshots.files_in(out) != before, command
    before = snapshots.files_in(out)
    assert generate(out=out, config=PAYLOADS_CONFIG, **options).diff == ""
    assert snapshots.files_in(out) == before


def test_check_formats_nothing_even_in_a_reformatted_clone(clone, monkeypatch):
    python("-m", "ruff", "format", "--line-length", 100, cwd=clone).check_returncode()
    monkeypatch.delattr(black, "format_str")
    assert not generate(check=True)


def test_the_diff_of_a_check_shows_only_what_changed(clone):
    edit(clone / "agui/models.py", 'PROTOCOL_VERSION = "1.0"', 'PROTOCOL_VERSION = "0"')
    lines = generate(check=True).diff.splitlines()
    assert [line for line in lines[2:] if line[0] in "+-"] == [
        '-PROTOCOL_VERSION = "0"',
        '+PROTOCOL_VERSION = "1.0"',
    ]


@pytest.mark.parametrize("wrapped", ["del (a, b)", "del (\n    a,\n    b,\n)"])
def test_brackets_around_what_is_deleted_are_layout(wrapped):
    assert normal_form(wrapped) == normal_form("del a, b") != normal_form("del a, c")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("count.json", "integer", "string"),
        ("state.json", '"n"', '"m"'),
        ("pyproject.toml", '"client"', ""),
        ("pyproject.toml", "out =", 'license-header = "MIT"\nout ='),
        ("agui/_run.py", '"idle"', '"Idle"'),
        ("agui/_run.py", "frozen=True", "frozen=False"),
        ("agui/_run.py", "What is known", "What is said"),
        ("agui/_run.py", "import dataclass", "import asdict, dataclass"),
        ("agui/_run.py", "\nclass ", "\n# A note.\nclass "),
        ("agui/_run.py", "\nclass ", "\nclass class "),
    ],
)
def test_check_notices(clone, file, old, new):
    edit(clone / file, old, new)
    assert generate(check=True)


def test_check_notices_a_changed_template(clone):
    tool = clone.parent / "tool"
    for name in "agui_codegen", "templates", "schema":
        shutil.copytree(ROOT / name, tool / name)
    edit(tool / "templates/_run.py", "What is known", "What is said")
    for template in (tool / "templates/classes").rglob("*.jinja2"):
        template.write_text(f"# A remark.\n{template.read_text()}")
    done = cli("generate", "--check", cwd=clone, PYTHONPATH=str(tool))
    assert done.returncode == 1
    assert {"changed: _run.py", "changed: models.py"} <= {*done.stdout.splitlines()}


def test_an_old_fingerprint_is_no_drift_and_is_removed(clone, original):
    (clone / "agui/.codegen-fingerprint").write_text("<<<<<<< HEAD\n")
    assert not generate(check=True) and not generate()
    assert contents(clone) == contents(original)


def test_comments_added_on_top_stay(clone):
    top = "#!/usr/bin/env python\n# SPDX-License-Identifier: MIT\n\n" + "# ©\n" * 300
    for path in (clone / "agui").rglob("*.py"):
        path.write_text(top + path.read_text("utf-8"), "utf-8")
    assert not generate(check=True)
    assert "models.py" in generate("1.1", extras=[]).changed
    assert (clone / "agui/models.py").read_text("utf-8").startswith(f"{top}# models.py")
    assert not (clone / "agui/client").exists()


def test_the_licence_option_replaces_its_own_lines(clone, original):
    models = clone / "agui/models.py"
    quick_cli(
        "generate", "--license-header", "One\n\n# Two", cwd=clone
    ).check_returncode()
    assert models.read_text("utf-8").startswith("# One\n#\n# Two\n# models.py is")
    generate()
    assert contents(clone) == contents(original)
    with pytest.raises(CodegenError, match="coding"):
        generate(license_header="coding: utf-7")


@pytest.fixture(scope="module")
def renewed(original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("renewed") / "clone")
    generate("1.1", extras=[], config=folder / "pyproject.toml")
    return contents(folder)


@pytest.fixture
def stopped(clone, remembered):
    """Generate in a process that gets a signal after some moves. Return its status."""

    def stopped(stop, moves):
        arguments = "-c", STOPPED, int(stop), moves, remembered
        return python(*arguments, cwd=clone, PYTHONPATH=str(ROOT)).returncode

    return stopped


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_mid_write_waits_for_the_end(clone, renewed, stopped, stop):
    assert stopped(stop, 18) == -stop
    assert contents(clone) == renewed


@pytest.mark.parametrize("moves_left", [15, 2, 0])
def test_the_run_after_a_kill_repairs_the_folder(clone, renewed, stopped, moves_left):
    before = contents(clone)
    moves = sum(
        (before.get(path) or None) != (renewed.get(path) or None)
        for path in {*before, *renewed}
    )
    assert stopped(signal.SIGKILL, moves - moves_left) == -signal.SIGKILL
    generate("1.1", extras=[])
    assert contents(clone) == renewed


def test_several_packages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nbackend = "dataclasses"\n'
        'packages = [{out = "a"}, {out = "b", schema = "s.json", backend = "msgspec"}]'
    )
    assert quick_cli("generate", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "a").exists()
    save(tmp_path / "s.json", bundled_schema())
    assert {"a/_backend.py", "b/models.py"} <= set(generate().missing)
    assert "msgspec" in (tmp_path / "b/_backend.py").read_text("utf-8")
    assert not generate(check=True)
    (tmp_path / "a/_run.py").unlink()
    done = quick_cli("generate", "--check", cwd=tmp_path)
    assert (done.returncode, "b is up to date" in done.stderr) == (1, True)
    assert not generate(out="b", check=True)
    with pytest.raises(CodegenError, match="choose from a, b"):
        generate(out="c")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("packages = []", "expected an array of tables"),
        ('packages.a.out = "a"', "expected an array of tables"),
        ("packages = [{}]", "packages[0]: no output folder"),
        ('packages = [{ot = "a"}]', 'did you mean "out"?'),
        ('packages = [{out = "a"}, {out = "a/b"}]', "overlaps"),
        ('out = "a"\npackages = [{out = "b"}]', "cannot share"),
    ],
)
def test_bad_packages_are_refused(tmp_path, table, expected):
    (tmp_path / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{table}\n")
    with pytest.raises(CodegenError) as refusal:
        generate(config=tmp_path / "pyproject.toml")
    assert expected in str(refusal.value)


@pytest.mark.parametrize("command", ["validate", "replay"])
def test_the_default_schema_needs_no_generating(tmp_path, command):
    for name in "agui", "generated/agui":  # A user's own, which must not be imported.
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "__init__.py").write_text("raise SystemExit(3)")
    assert passes_without_generating(tmp_path, command, ROOT / "examples/weather.sse")


def test_another_bundled_schema_is_built_on_the_spot():
    assert load_package(Options("1.1")).version == "1.1"
