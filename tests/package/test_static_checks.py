"""Generated code passes its users' linters and type checkers, as they come."""

import re
import sys
from functools import partial
from pathlib import Path
from typing import get_args

import pytest

import agui_codegen
from agui_codegen._features import EXTRA_NAMES
from tests.building import BACKENDS, once
from tests.helpers import (
    PAYLOADS_CONFIG,
    ROOT,
    add_event,
    bundled_schema,
    needs_node,
    python,
    save,
)
from tests.snapshots import files_in

PACKAGES = [f"{kind}_{backend}" for kind in ("agui", "harder") for backend in BACKENDS]
PACKAGES += ["ag_ui"]
SAMPLES = [f"sample_{backend}.py" for backend in BACKENDS]


def sample_for(agui):
    sample = (ROOT / "tests/typing_sample.py.txt").read_text()
    for marker, cases in (
        ("CLASS", [f"agui.{cls.__name__}()" for cls in get_args(agui.Event)]),
        ("TYPE", [f"EventType.{t.name}" for t in agui.EventType]),
    ):
        lines = "".join(f"        case {case}:\n            pass\n" for case in cases)
        sample = sample.replace(f"# EVERY {marker}\n", lines)
    return sample


def harder_schema():
    tree = {
        "anyOf": [
            {"type": "number"},
            {"type": "array", "items": {"$ref": "#/$defs/Tree"}},
        ]
    }
    fields = {
        "timestamp": {"minimum": 0},
        "list": {"$ref": "#/$defs/Tree"},
        "type-of": {"enum": ["a", 1, None]},
        "ruled": {"if": {"type": "string"}, "then": {"minLength": 1}},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": False},
        "next": {"$ref": "#/$defs/PingEvent"},
        "inline": {
            "type": ["object", "null"],
            "properties": {"copy": {"type": "string"}},
        },
    }
    schema = add_event(
        bundled_schema("1.1"), "PingEvent", "PING", fields, ["timestamp"]
    )
    schema["$defs"]["Tree"] = tree
    return schema


def fill(folder, sample):
    # Of the features, only protobuf has code that depends on the schema.
    harder = partial(
        agui_codegen.generate,
        save(folder / "s.json", harder_schema()),
        extras=["protobuf"],
        config=PAYLOADS_CONFIG,
    )
    with pytest.raises(agui_codegen.CodegenError) as unnumbered:
        harder(out=folder / "unnumbered")
    numbers = folder / "numbers.txt"
    lines = re.findall(r'add the line "(.+?)"', str(unnumbered.value))
    numbers.write_text("\n".join(lines))
    for backend in BACKENDS:
        name, out = f"agui_{backend}", folder / f"harder_{backend}"
        agui_codegen.generate(out=folder / name, backend=backend, extras=EXTRA_NAMES)
        program = sample.replace("import agui\n", f"import {name} as agui\n")
        program = program.replace("from agui", f"from {name}")
        (folder / f"sample_{backend}.py").write_text(program)
        harder(out=out, backend=backend, field_numbers=numbers)
        assert (out / "_keyword_rules.py").exists()
    harder(
        out=folder / "ag_ui", backend="pydantic", drop_in=True, field_numbers=numbers
    )
    agui_codegen.generate(out=folder / "only_models", only=["models"])


@pytest.fixture(scope="module")
def project(common_folder, packages):
    """For each backend: the package, a program that uses it, and a harder schema's."""
    sample = sample_for(packages["dataclasses"])
    return once(common_folder, "static", partial(fill, sample=sample))


def distinct_files(project):
    """Return each module once, however many of the packages have a copy."""
    found = {}
    for package in PACKAGES:
        for name, text in files_in(project / package).items():
            if name.endswith(".py"):
                code = re.sub(r"\A(#.*\n)+", "", text)
                found.setdefault((name, code), f"{package}/{name}")
    return list(found.values())


def assert_passes(folder, *command):
    done = python("-m", *command, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr


def test_mypy(project):
    assert_passes(project, "mypy", "--strict", *PACKAGES, *SAMPLES)


def test_mypy_with_pydantics_plugin(project):
    (project / "plugin.ini").write_text("[mypy]\nplugins = pydantic.mypy\n")
    options = "--strict", "--config-file", "plugin.ini", "--cache-dir", "with_plugin"
    packages = "only_models", "agui_pydantic", "ag_ui"
    assert_passes(project, "mypy", *options, *packages)


@needs_node
def test_pyright(project):
    files = [*distinct_files(project), *SAMPLES]
    save(project / "pyrightconfig.json", {"include": files, "strict": PACKAGES})
    assert_passes(project, "pyright", "--pythonpath", sys.executable)


def test_ruff_and_black(project):
    assert_passes(project, "ruff", "check", "--isolated", *PACKAGES)
    assert_passes(project, "black", "--check", "--diff", *distinct_files(project))


@pytest.mark.every_backend
def test_nothing_is_ignored(agui):
    for path in Path(agui.__file__).parent.rglob("*.py"):
        # The first pass compiles its functions, as `dataclasses` does.
        text = path.read_text("utf-8").replace("# noqa: S102", "")
        assert not re.search(r"# *(type|pyright|mypy|ruff): |noqa", text)
