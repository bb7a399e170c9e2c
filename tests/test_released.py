"""Programs, folders and threads of the releases keep working."""

import json
import re
import shutil

import pytest

import agui_codegen
from tests.helpers import (
    PAYLOADS_CONFIG,
    caller,
    consume,
    message,
    python,
    quick_cli,
    run,
)
from tests.released import FIRST, LATEST, OPTIONS, RELEASES, SECOND, run_program

pytestmark = pytest.mark.every_backend

IMPORT_ALL = "import agui.client, agui.server, agui.payloads"
OWN_FILES = {
    "mine.py": "from . import Reducer\n",
    "notes.txt": "keep\n",
    "tools/__init__.py": "from ..client import Client\n",
}


def accepts_the_same_calls(old, new):
    """Each parameter is a name, a kind, and whether it is required."""
    positional = [p for p in old if p[1].startswith("POSITIONAL")]
    kinds = {name: kind for name, kind, _ in new}
    return (
        [p[:2] for p in new[: len(positional)]] == [p[:2] for p in positional]
        and all(kinds.get(n) in (kind, "POSITIONAL_OR_KEYWORD") for n, kind, _ in old)
        and all(p in old for p in new if p[2] and not p[1].startswith("VAR"))
    )


def documented(interface, source):
    """Keep the names and the keyword parameters that a release's user docs show."""
    pages = {source / "README.md", *source.glob("docs/*.md")}
    pages -= {source / "docs/development.md"}
    text = "\n".join(page.read_text("utf-8") for page in sorted(pages))
    code = re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)
    words = {*re.findall(r"\w+", " ".join(code)), "is", "a"}
    return {
        name: [p for p in parameters if p[0] in words or p[1] != "KEYWORD_ONLY" or p[2]]
        for name, parameters in interface.items()
        if name.startswith("agui.models.") or words >= set(re.findall(r"\w+", name))
    }


def test_every_documented_name_and_signature_stays(releases, backend):
    old, new = (
        json.loads(run_program(releases / version / backend, "interface"))
        for version in (LATEST, "current")
    )
    old = documented(old, releases / LATEST / "source")
    assert {
        "agui.models.Tool",
        "agui.runs.runs_app",
        "agui.client.Client.run",
    } <= old.keys()
    assert old.keys() - new.keys() == set()
    # The docs give these by keyword only.
    for parameter in old["agui.decode_event"][1:]:
        parameter[1] = "KEYWORD_ONLY"
    # Any value for it was an error already.
    assert old["agui.server.middleware.redact"].pop()[0] == "max_length"
    # The schema gives a model its parameters, and its library shows them in its own way.
    models = {n for n in old if f"agui.models.{n.rpartition('.')[2]}" in old}
    models |= {n for n in old if re.fullmatch(r"agui\.payloads\.[A-Z]\w*", n)}
    old = {n: parameters for n, parameters in old.items() if n not in models}
    # The docs show how to make a store, and none of its methods.
    old = {n: parameters for n, parameters in old.items() if "Store." not in n}
    changed = {n for n in old if not accepts_the_same_calls(old[n], new[n])}
    assert {name: (old[name], new[name]) for name in changed} == {}


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def folder(releases, release, backend, tmp_path):
    """A released package that has been imported, with files of the user's in it."""
    folder = shutil.copytree(releases / release / backend / "agui", tmp_path / "agui")
    for name, text in OWN_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    imports = f"{IMPORT_ALL}, agui.mine, agui.tools"
    python("-c", imports, cwd=tmp_path, PYTHONDONTWRITEBYTECODE="").check_returncode()
    return folder


def contents(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc")
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8") for p in paths}


def test_generating_over_a_released_folder(releases, release, backend, folder):
    before = contents(folder)
    options = ["--backend", backend, "--config", PAYLOADS_CONFIG, "--out", folder]
    options += [f"--with={extra}" for extra in OPTIONS["extras"]]
    checked = quick_cli("generate", "--check", *options)
    assert checked.returncode == 1
    if gone := {SECOND: "_pickles.py", LATEST: "_engine.py"}.get(release):
        assert f"--- {folder.as_posix()}/{gone}\n+++ /dev/null" in checked.stdout
    assert f"+++ {folder.as_posix()}/_framing.py" in checked.stdout
    assert "mine.py" not in checked.stdout + checked.stderr
    assert contents(folder) == before

    agui_codegen.generate(out=folder, backend=backend, **OPTIONS)
    fresh = contents(releases / "current" / backend / "agui")
    assert contents(folder) == fresh | OWN_FILES
    cached = {p.name.partition(".")[0] for p in folder.glob("__pycache__/*")}
    assert "mine" in cached
    assert all((folder / f"{name}.py").exists() for name in cached)
    done = python("-c", f"{IMPORT_ALL}, agui.mine, agui.tools", cwd=folder.parent)
    assert done.returncode == 0, done.stderr
    assert not agui_codegen.generate(out=folder, backend=backend, check=True, **OPTIONS)


def test_a_new_folder_does_not_hide_a_module_of_the_user(releases, tmp_path):
    folder = shutil.copytree(releases / FIRST / "dataclasses/agui", tmp_path / "agui")
    (folder / "_wire.py").write_text("mine = 1\n")
    before = contents(folder)
    with pytest.raises(agui_codegen.CodegenError, match=r"_wire\.py"):
        agui_codegen.generate(out=folder, backend="dataclasses", extras=["server"])
    assert contents(folder) == before


def test_stored_snapshot_events_open(releases, release, backend, agui):
    messages = [
        message("u"),
        caller("c", "k", arguments="{}"),
        message("a", "activity", {"n": 1}, activityType="kind"),
        message("r", "tool", "ok", toolCallId="k", metadata={"a": None}),
        message("u", content="the same id"),
    ]
    store = f"""
import agui
for event in agui.Reducer({messages}, {{"n": [1, None]}}).snapshot_events():
    print(agui.encode(event).decode())
"""
    stored = python("-c", store, cwd=releases / release / backend).stdout
    opened = consume(agui, run(*map(json.loads, stored.splitlines())))
    assert (opened.messages, opened.state) == (messages, {"n": [1, None]})
    assert (opened.error, opened.warnings) == (None, [])


def test_msgspec_itself_still_takes_the_classes(releases):
    program = """
import agui, json, msgspec
from msgspec import structs
class Mine(agui.CustomEvent, kw_only=True):
    extra: int = 0
call = agui.ToolCall(id="c", function=agui.FunctionCall(name="f", arguments=""))
said = agui.AssistantMessage(id="a", tool_calls=[call])
assert msgspec.convert(msgspec.to_builtins(said), type(said)) == said
values = [said, structs.replace(said, content="x"), Mine(name="n", value=1, extra=2)]
values += [type(v)(**structs.asdict(v)) for v in values] + [structs.asdict(call)]
print(json.dumps([json.loads(msgspec.json.encode(values)), msgspec.to_builtins(values)]))
"""
    old, new = (
        json.loads(python("-c", program, cwd=releases / version / "msgspec").stdout)
        for version in (LATEST, "current")
    )
    assert new == old
