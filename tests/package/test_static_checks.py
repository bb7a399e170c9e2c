"""Generated code passes its users' linters and type checkers, as they come."""

import re
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import get_args

import pytest

import agui_codegen
from agui_codegen._features import EXTRA_NAMES
from tests.building import BACKENDS
from tests.helpers import (
    PAYLOADS_CONFIG,
    ROOT,
    add_event,
    bundled_schema,
    needs_node,
    python,
    save,
)


@pytest.fixture(scope="module", params=BACKENDS)
def project(request, tmp_path_factory, packages):
    """The package with a program that uses it, and one from a harder schema."""
    folder = tmp_path_factory.mktemp("project")
    agui = packages[request.param]
    shutil.copytree(Path(agui.__file__).parent, folder / "agui")
    names = [cls.__name__ for cls in get_args(packages["dataclasses"].Event)]
    sample = (ROOT / "tests/typing_sample.py.txt").read_text()
    for marker, cases in ("CLASS", [f"agui.{n}()" for n in names]), (
        "TYPE",
        [f"EventType.{t.name}" for t in agui.EventType],
    ):
        lines = "".join(f"        case {case}:\n            pass\n" for case in cases)
        sample = sample.replace(f"# EVERY {marker}\n", lines)
    (folder / "sample.py").write_text(sample)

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
    generate = partial(
        agui_codegen.generate,
        save(folder / "s.json", schema),
        out=folder / "harder",
        backend=request.param,
        extras=EXTRA_NAMES,
        config=PAYLOADS_CONFIG,
    )
    with pytest.raises(agui_codegen.CodegenError) as unnumbered:
        generate()
    numbers = re.findall(r'add the line "(.+?)"', str(unnumbered.value))
    (folder / "numbers.txt").write_text("\n".join(numbers))
    generate(field_numbers=folder / "numbers.txt")
    assert (folder / "harder/_shapes/rules.py").exists()
    return folder


def assert_passes(folder, *command):
    done = python("-m", *command, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr


def test_mypy(project):
    assert_passes(project, "mypy", "--strict", "agui", "harder", "sample.py")


@needs_node
def test_pyright(project):
    save(project / "pyrightconfig.json", {"strict": ["agui", "harder"]})
    assert_passes(project, "pyright", "--pythonpath", sys.executable, ".")


def test_ruff_and_black(project):
    assert_passes(project, "ruff", "check", "--isolated", "agui", "harder")
    assert_passes(project, "black", "--check", "--diff", "agui", "harder")


def test_nothing_is_ignored(agui):
    for path in Path(agui.__file__).parent.rglob("*.py"):
        assert not re.search(
            r"# *(type|pyright|mypy|ruff): |noqa", path.read_text("utf-8")
        )
