"""The package says which libraries it needs. `.ci/versions` tries both ends of each."""

import json
import re
from pathlib import Path

import pytest

from agui_codegen._features import BACKEND_REQUIREMENTS, FEATURES
from tests.helpers import message, python

pytestmark = pytest.mark.every_backend


def test_each_library_has_one_range_with_both_ends():
    groups = [*BACKEND_REQUIREMENTS.values(), *(f.requires for f in FEATURES.values())]
    ranges = {requirement for group in groups for requirement in group}
    assert all(re.fullmatch(r"[\w\[\]-]+>=[\d.]+,<[\d.]+", r) for r in ranges), ranges
    assert len({r.partition(">")[0] for r in ranges}) == len(ranges)


def test_the_docstring_has_the_ranges(agui, backend):
    of_features = [*FEATURES["client"].requires, *FEATURES["server"].requires]
    stated = {word for word in agui.__doc__.split() if ">=" in word}
    assert stated == {*BACKEND_REQUIREMENTS[backend], *of_features}


@pytest.mark.parametrize(
    ("library", "version"),
    [("pydantic", "2.10.6"), ("pydantic", "1.10.22"), ("msgspec", "0.9.1")],
)
def test_a_library_that_is_too_old_is_named_at_import(
    packages, tmp_path, library, version
):
    (tmp_path / f"{library}.py").write_text(f"__version__ = {version!r}")
    folder = Path(packages[library].__file__).parent.parent
    done = python("-c", "import protocol", cwd=folder, PYTHONPATH=str(tmp_path))
    said = done.stderr.splitlines()[-1]
    assert said.startswith(f"ImportError: protocol needs {library} ")
    assert version in said and BACKEND_REQUIREMENTS[library][0] in said


def test_an_attributes_name_is_no_member(agui):
    with pytest.raises(agui.DecodeError, match="raw_event"):
        agui.decode_event(b'{"type":"STEP_STARTED","stepName":"s","raw_event":1}')


@pytest.mark.filterwarnings("error")
def test_pydantic_dumps_leave_out_absent_fields_alone(packages):
    agui = packages["pydantic"]
    parts = [{"type": "text", "text": "hi"}]
    wire = {
        "type": "MESSAGES_SNAPSHOT",
        "messages": [message("1"), message("2", content=parts)],
        "rawEvent": {"kept": None},
    }
    for event in agui.decode_event(json.dumps(wire)), agui.MessagesSnapshotEvent(
        **wire
    ):
        assert event.model_dump() == json.loads(event.model_dump_json()) == wire
        assert set(event.model_dump(by_alias=False)) == {
            "type",
            "messages",
            "raw_event",
        }
        assert event.model_dump(include={"type", "timestamp"}) == {"type": wire["type"]}
    null = {"op": "add", "path": "", "value": None, "note": None}
    assert agui.StateDeltaEvent(delta=[null]).model_dump()["delta"] == [null]
    schema = agui.UserMessage.model_json_schema(mode="serialization")
    assert "content" in schema["properties"]


def test_an_object_of_an_unused_class_is_dumped_inside_any_value(packages):
    request = {"threadId": "t", "runId": "r", "messages": [message("u")]}
    code = f"""
import protocol
class Later(protocol.UserMessage): ...
held = [*protocol.decode_input({request}).messages, Later.model_construct(id="v", content="")]
print(protocol.StateSnapshotEvent(snapshot=held).model_dump_json())
"""
    done = python("-c", code, cwd=Path(packages["pydantic"].__file__).parent.parent)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["snapshot"] == [
        message("u"),
        message("v", content=""),
    ]


@pytest.mark.parametrize(
    ("feature", "library"),
    [
        ("client", "httpx"),
        ("client", "jiter"),
        ("server", "starlette"),
        ("runs", "starlette"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(packages, feature, library):
    code = f"import sys; sys.modules[{library!r}] = None; import protocol.{feature}"
    done = python("-c", code, cwd=Path(packages["pydantic"].__file__).parent.parent)
    said = done.stderr.splitlines()[-1]
    assert said.startswith("ModuleNotFoundError: ")
    assert library in said and f"protocol[{feature}]" in said
