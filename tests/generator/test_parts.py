"""`--only`: a package has what was chosen, what that needs, and nothing else."""

import json
import tomllib

import pytest

from agui_codegen import CodegenError, generate
from agui_codegen._features import EXTRA_NAMES, PART_NAMES
from tests.building import BACKENDS, once, package_files, write_files
from tests.helpers import PAYLOADS_CONFIG, bundled_schema, python, quick_cli, save

NAME_OF = {
    "models": "UserMessage",
    "codec": "decode_event",
    "dispatcher": "Dispatcher",
    "verifier": "Verifier",
    "consumer": "Reducer",
}
# Any other choice is a union of these. Each has the parts that it adds to the models.
CHOICES = {
    "models": set(),
    "codec": {"codec"},
    "dispatcher": {"dispatcher"},
    "verifier": {"codec", "verifier"},
    "consumer": {"codec", "consumer"},
    "client": {"codec", "consumer"},
    "middleware": {"codec", "verifier"},
    "openai": {"codec"},
    "payloads": {"codec", "dispatcher"},
    "protobuf": {"codec"},
    "runs": {"codec", "consumer", "verifier"},
    "server": {"codec", "verifier"},
}
IMPORT_ALL = """
import importlib, json, pathlib, sys
found = {}
for name in sys.argv[1:]:
    files = [p.with_suffix("").parts for p in pathlib.Path(name).rglob("*.py")]
    modules = {".".join(parts).removesuffix(".__init__") for parts in files}
    exported = importlib.import_module(name).__all__
    for module in modules:
        if "._" not in module:
            importlib.import_module(module)
    found[name] = exported, sorted(modules - sys.modules.keys())
print(json.dumps(found))
"""


def files_of(choice, schema=None, backend="pydantic"):
    return package_files(
        schema,
        PAYLOADS_CONFIG if choice == "payloads" else None,
        backend=backend,
        only=[choice if choice in PART_NAMES else "models"],
        extras=[choice] if choice in EXTRA_NAMES else [],
    )


def packages_to_check():
    """The backends take turns. All have the choices that differ most among them."""
    for index, choice in enumerate(CHOICES):
        turn = [BACKENDS[index % len(BACKENDS)]]
        for backend in BACKENDS if choice in ("models", "codec") else turn:
            yield f"{choice}_{backend}", choice, backend


PACKAGES = [name for name, _, _ in packages_to_check()]


@pytest.fixture(scope="module")
def folder(common_folder):
    def fill(target):
        for name, choice, backend in packages_to_check():
            write_files(target / name, files_of(choice, backend=backend))

    return once(common_folder, "parts", fill)


def test_each_choice_imports_and_has_its_own_names_and_no_idle_file(folder):
    assert CHOICES.keys() == {*PART_NAMES, *EXTRA_NAMES, "payloads"}
    done = python("-c", IMPORT_ALL, *PACKAGES, cwd=folder)
    assert done.returncode == 0, done.stderr
    for name, (exported, never_imported) in json.loads(done.stdout).items():
        parts = {part for part, sign in NAME_OF.items() if sign in exported}
        assert parts == {"models", *CHOICES[name.partition("_")[0]]}, name
        assert never_imported == [], name


def test_a_bare_server_has_middleware_only_if_asked():
    assert "server/middleware/__init__.py" not in files_of("server")
    assert "server/middleware/__init__.py" in files_of("middleware")
    assert "server/middleware/__init__.py" in package_files(extras=["server"])


def test_each_choice_passes_mypy(folder):
    done = python("-m", "mypy", "--strict", *PACKAGES, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_models_hold_no_codec(folder, backend):
    modules = {path.stem for path in (folder / f"models_{backend}").rglob("*.py")}
    assert modules - {"_library_check"} == {"__init__", "_backend", "models"}


def test_only_a_feature_that_brings_the_consumer_has_its_files(folder):
    for name, choice, _ in packages_to_check():
        has_it = "consumer" in CHOICES[choice]
        assert (folder / name / "_consumer.py").exists() == has_it, name
        has_testing = (folder / name / "server/testing.py").exists()
        assert has_testing == (choice == "runs"), name


@pytest.mark.parametrize(
    ("definition", "field", "accepted", "refused"),
    [
        ("TextMessageContentEvent", "delta", ["codec", "dispatcher"], "verifier"),
        ("StateSnapshotEvent", "snapshot", ["verifier"], "consumer"),
        ("BaseEvent", "timestamp", ["models", "consumer"], None),
    ],
)
def test_a_part_demands_only_what_it_uses(
    tmp_path, definition, field, accepted, refused
):
    schema = bundled_schema()
    changed = schema["$defs"][definition]
    del changed["properties"][field]
    changed["required"] = [key for key in changed["required"] if key != field]
    path = save(tmp_path / "fork.json", schema)
    assert "models.py" in package_files(path, only=accepted)
    if refused:
        with pytest.raises(CodegenError, match=f"{definition}.{field}, which is gone"):
            files_of(refused, path)


@pytest.mark.every_backend
def test_a_codec_needs_few_definitions(tmp_path, built, backend):
    event = {
        "type": "object",
        "properties": {"type": {"const": "PING"}},
        "required": ["type"],
        "allOf": [{"$ref": "#/$defs/BaseEvent"}],
    }
    schema = bundled_schema()
    schema["$defs"] |= {
        "PingEvent": event,
        "Event": {"oneOf": [{"$ref": f"#/$defs/{n}Event"} for n in ("Ping", "Raw")]},
        "EventType": {"type": "string", "enum": ["PING", "RAW"]},
    }
    kept = ("BaseEvent", "PingEvent", "RawEvent", "Event")
    for name in [n for n in schema["$defs"] if n.endswith("Event") and n not in kept]:
        del schema["$defs"][name]
    agui = built(schema, backend=backend, only=["codec", "dispatcher"])
    assert agui.to_wire(agui.decode_event(b'{"type":"PING"}')) == {"type": "PING"}


def test_a_description_that_reads_like_an_import_brings_nothing(tmp_path):
    schema = bundled_schema()
    schema["$defs"]["RawEvent"]["description"] = "As in:\nfrom . import _consumer\n"
    assert "_consumer.py" not in files_of("models", save(tmp_path / "s.json", schema))


def test_a_schema_change_touches_only_the_files_whose_code_changes():
    old, new = (package_files(v, extras=["runs", "client"]) for v in ("1.0", "1.1"))
    changed = {name for name in new if new[name] != old.get(name)}
    assert changed <= {"__init__.py", "models.py", "_schema.py", "_dispatcher.py"}


def test_narrowing_the_choice_removes_the_rest(tmp_path):
    config = tmp_path / "pyproject.toml"
    config.write_text(
        '[tool.agui-codegen]\nonly = ["dispatcher"]\n'
        'packages = [{out = "a"}, {out = "b", only = ["models"]}]'
    )
    generate(config=config)
    assert [path.parent.name for path in tmp_path.glob("*/_dispatcher.py")] == ["a"]
    assert not generate(config=config, check=True)
    assert quick_cli("generate", "--only", "models", cwd=tmp_path).returncode == 0
    assert not list(tmp_path.glob("*/_dispatcher.py"))
    assert generate(config=config, check=True)
    assert not generate(config=config, only="models", check=True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [('["codecs"]', 'did you mean "codec"?'), ("[]", "it is empty")],
)
def test_a_bad_choice_is_refused(tmp_path, given, expected):
    config = tmp_path / "pyproject.toml"
    config.write_text(f'[tool.agui-codegen]\nout = "a"\nonly = {given}')
    only = tomllib.loads(f"only = {given}")["only"]
    for options in {"config": config}, {"out": tmp_path / "a", "only": only}:
        with pytest.raises(CodegenError) as refusal:
            generate(**options)
        assert expected in str(refusal.value)
