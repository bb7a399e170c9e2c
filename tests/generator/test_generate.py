import json
import os
import shutil
import subprocess

import pytest

from agui_codegen import CodegenError, generate
from tests import snapshots
from tests.building import write_files
from tests.helpers import ROOT, bundled_schema, cli, python, quick_cli, save


@pytest.fixture
def out(tmp_path):
    """A folder that is up to date for every extra."""
    return shutil.copytree(
        snapshots.DEFAULT,
        tmp_path / "agui",
        ignore=shutil.ignore_patterns("__pycache__"),
    )


WITH_EXTRAS = [word for extra in snapshots.EXTRAS for word in ("--with", extra)]


def test_output_does_not_depend_on_its_surroundings(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.black]\nline-length = 40\n")
    text = json.dumps(bundled_schema(), indent="\t").replace("\n", "\r\n")
    (tmp_path / "saved.json").write_bytes(text.encode("utf-8-sig"))
    done = cli(
        "generate",
        "saved.json",
        "--out",
        "a/b",
        *WITH_EXTRAS,
        cwd=tmp_path,
        PYTHONHASHSEED="7",
        LC_ALL="C",
        PYTHONUTF8="0",
    )
    assert done.returncode == 0
    assert "pip install 'pydantic>=2.11,<3' 'httpx>=0.28,<1'" in done.stderr
    for name in snapshots.files_in(snapshots.DEFAULT):
        assert (tmp_path / "a/b" / name).read_bytes() == (
            snapshots.DEFAULT / name
        ).read_bytes()


def test_check_names_each_kind_of_drift_and_writes_nothing(out):
    (out / "_sdk.py").unlink()
    with (out / "_run.py").open("a") as file:
        file.write("edited = True\n")
    before = snapshots.files_in(out)
    done = quick_cli("generate", "--out", out, "--with", "client", "--check")
    assert done.returncode == 1
    for line in (
        "-edited = True",
        "changed: _run.py",
        "missing: _sdk.py",
        "stale: server/__init__.py",
    ):
        assert line in done.stdout.split("\n")
    assert snapshots.files_in(out) == before


def test_check_forgives_a_crlf_checkout(out):
    for path in out.rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert quick_cli("generate", "--out", out, *WITH_EXTRAS, "--check").returncode == 0


def test_stale_files_go_and_the_users_own_stay(out):
    shutil.copy(out / "server/__init__.py", out / "my_server.py")
    (out / "notes.py").write_text("mine = 1\n")
    changes = generate(out=out)
    assert {"client/__init__.py", "server/__init__.py"} <= set(changes.stale)
    names = {path.name for path in out.iterdir()}
    assert {name for name in names if "server" in name or "client" in name} == {
        "my_server.py"
    }
    assert "notes.py" in names
    assert not generate(out=out, check=True)


def test_a_file_of_the_users_is_never_overwritten(out):
    (out / "models.py").write_text("mine = 1\n")
    before = snapshots.files_in(out)
    done = quick_cli("generate", "--out", out)
    assert (done.returncode, "models.py: it is in the way" in done.stderr) == (2, True)
    assert snapshots.files_in(out) == before


def test_a_failure_while_writing_leaves_the_old_output(out, monkeypatch):
    paths = sorted(out.rglob("*"))
    before, replace, calls = snapshots.files_in(out), os.replace, []

    def fail_once(source, target):
        calls.append(source)
        if len(calls) == 14:
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", fail_once)
    with pytest.raises(CodegenError, match="No space left"):
        generate(out=out, backend="msgspec")
    assert sorted(out.rglob("*")) == paths
    assert snapshots.files_in(out) == before


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "no such file"),
        (b'{\n  "a": }', "s.json:2:8: not JSON"),
        (b"", "not JSON"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        (b'{"type": "string", "type": "null"}', '"type" stands twice'),
        (b'{"minimum": NaN}', "not a finite"),
        (b"[" * 100_000, "nests more than"),
        (b"[]", "valid JSON Schema"),
        (b'{"$defs": {"A": {"type": "text"}}}', "#/$defs/A/type"),
        (b"true", "not an AG-UI schema"),
        (b'{"type": "object"}', "not an AG-UI schema"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_schema_is_refused_with_its_cause(tmp_path, content, expected):
    if content is not None:
        (tmp_path / "s.json").write_bytes(content)
    with pytest.raises(CodegenError) as refusal:
        generate(tmp_path / "s.json", out=tmp_path / "out")
    assert expected in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_a_dangling_ref_gives_its_place_and_a_suggestion(tmp_path):
    schema = bundled_schema()
    schema["$defs"]["Tool"]["properties"]["metadata"] = {"$ref": "#/$defs/Metadat"}
    done = cli("generate", "-", "--out", tmp_path, stdin=json.dumps(schema))
    assert done.returncode == 2
    assert "<stdin>#/$defs/Tool/properties/metadata" in done.stderr
    assert 'did you mean "#/$defs/Metadata"?' in done.stderr


def test_config_is_found_from_below_and_flags_win(tmp_path, monkeypatch):
    save(tmp_path / "s.json", bundled_schema("1.1"))
    table = '[tool.agui-codegen]\r\nschema = "s.json"\r\nout = "src/agui"\r\nbackend = "msgspec"\r\nwith = ["server"]\r\n'
    (tmp_path / "pyproject.toml").write_bytes(table.encode("utf-8-sig"))
    (tmp_path / "deep").mkdir()
    assert quick_cli("generate", cwd=tmp_path / "deep").returncode == 0
    files = snapshots.files_in(tmp_path / "src/agui")
    assert "server/__init__.py" in files and "msgspec" in files["_backend.py"]
    assert 'PROTOCOL_VERSION = "1.1"' in files["models.py"]
    monkeypatch.chdir(tmp_path)
    assert not generate(check=True)
    assert "_backend.py" in generate(backend="dataclasses", check=True).changed


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('bakend = "x"', 'unknown key "bakend"; did you mean "backend"?'),
        ('backend = "dataclass"', 'did you mean "dataclasses"?'),
        ('with = "client"', "with: expected an array"),
        ("with = [[]]", "choose from client, openai, protobuf, runs"),
        ('payloads.custom.app.progress = "p.json"', "in quotes"),
        ("payloads.tool = {}", 'did you mean "tools"?'),
        ("out = ", "not TOML"),
        ('out = ""', "out: it is empty"),
        ("", "no output folder"),
    ],
)
def test_bad_config_is_refused(tmp_path, table, expected):
    (tmp_path / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{table}\n")
    with pytest.raises(CodegenError) as refusal:
        generate(config=tmp_path / "pyproject.toml")
    assert expected in str(refusal.value)


def test_an_empty_out_is_not_the_working_folder(tmp_path):
    assert quick_cli("generate", "--out", "", cwd=tmp_path).returncode == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("files", "out", "meant"),
    [
        (["src/myapp/__init__.py"], "src", "src/myapp/agui"),
        (["src/myapp/__init__.py"], "src/myapp", "src/myapp/agui"),
        (["src/myapp/__init__.py", "tests/__init__.py"], ".", "src/myapp/agui"),
        (["libs/a/main.py", "libs/b/main.py"], "libs", "libs/agui"),
        (["service/pyproject.toml"], "service", "service/agui"),
        ([], "src", "src/agui"),
        ([], ".", "agui"),
    ],
)
def test_a_first_package_is_not_scattered(tmp_path, monkeypatch, files, out, meant):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, dict.fromkeys(files, ""))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(CodegenError) as refusal:
        generate(out=out, only="models", backend="dataclasses")
    assert str(refusal.value).endswith(f"as in --out {meant}")
    assert sorted(tmp_path.rglob("*")) == before


def test_the_folder_above_a_package_of_ours_is_refused_with_that_package(out):
    with pytest.raises(CodegenError) as refusal:
        generate(out=out.parent, only="models", backend="dataclasses")
    assert str(refusal.value).endswith(f"as in --out {out}")


def test_help_loads_no_generator():
    done = python("-X", "importtime", "-m", "agui_codegen", "generate", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and "--check" in done.stdout
    assert not imported & {"black", "datamodel_code_generator", "jsonschema"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_reproduces_the_snapshot(tmp_path, origin):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "tests", "__pycache__"),
    )
    pip, offline = ("-m", "pip", "--quiet"), (
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    )
    if origin == "wheel":
        python(*pip, "wheel", *offline, source, cwd=tmp_path).check_returncode()
        [requirement] = tmp_path.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in ["init"], ["add", "."], ["commit", "-m", "Test"]:
            subprocess.run([*git, *step], cwd=source, check=True, capture_output=True)
        requirement = f"git+{source.as_uri()}"
    python(
        *pip, "install", *offline, "--target", "site", requirement, cwd=tmp_path
    ).check_returncode()
    shutil.rmtree(source)
    site = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    where = python(
        "-c", "from agui_codegen._resources import TEMPLATES; print(TEMPLATES)", **site
    )
    assert where.stdout.startswith(str(tmp_path / "site"))
    done = python(
        "site/bin/agui-codegen",
        "generate",
        "--out",
        snapshots.DEFAULT,
        *WITH_EXTRAS,
        "--check",
        **site,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    stream = ROOT / "examples/weather.sse"
    done = python(
        "-X", "importtime", "site/bin/agui-codegen", "validate", stream, **site
    )
    assert "no faults" in done.stdout and "jinja2" not in done.stderr
