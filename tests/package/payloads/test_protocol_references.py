"""Payloads whose schemas refer to AG-UI by its official URL."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from agui_codegen import CodegenError
from tests.building import build, package_files
from tests.helpers import message, quick_cli, save, submodule

URL = "https://ag-ui.com/spec/1.0/schema.json"
STRING = {"type": "string"}
RAW = {"type": "RAW", "event": 1}
TRACE = {
    "title": "Trace",
    "type": "object",
    "properties": {
        "events": {"type": "array", "items": {"$ref": f"{URL}#Event"}},
        "said": {"$ref": f"{URL}#/$defs/Message"},
        "own": {"$ref": "#/$defs/Message"},
        "either": {
            "oneOf": [{"$ref": f"{URL}#UserMessage"}, {"$ref": "#/$defs/Message"}]
        },
        "kind": {"$ref": f"{URL}#EventType"},
        "dated": {
            "allOf": [{"$ref": f"{URL}#BaseMessage"}],
            "properties": {"day": STRING},
        },
    },
    "$defs": {
        "Message": {
            "type": "object",
            "properties": {"role": {"const": "note"}},
            "required": ["role"],
        }
    },
}
STATE = {
    "events": [RAW],
    "said": message("m", mood="glad"),
    "own": {"role": "note"},
    "either": message("n"),
    "kind": "RAW",
    "dated": {"id": "d", "role": "user", "day": "Monday", "metadata": {"a": 1}},
}


def project(folder, schema="fork.json", state="trace.json", last="last.json"):
    mood = {"UserMessage": {"properties": {"mood": STRING}}}
    save(folder / "fork.json", {"$ref": "1.0", "$defs": mood})
    save(folder / "trace.json", TRACE)
    save(folder / "last.json", {"$ref": f"{URL}#Message"})
    (folder / "pyproject.toml").write_text(
        f'[tool.agui-codegen]\nschema = "{schema}"\nonly = ["codec"]\n'
        f'[tool.agui-codegen.payloads]\nstate = "{state}"\n'
        f'custom.last = "{last}"\ntools.look = "{state}"'
    )
    return folder / "pyproject.toml"


def classes_in(config):
    source = package_files(config=config)["_payload_models.py"]
    return set(re.findall(r"^class (\w+)", source, re.MULTILINE))


@pytest.mark.every_backend
def test_they_hold_the_packages_own_classes(tmp_path, backend):
    agui = build(tmp_path, config=project(tmp_path), backend=backend)
    payloads = submodule(agui, "payloads")
    classes = {name for name in payloads.__all__ if name[0].isupper()}
    assert {name for name in classes if "Dispatcher" not in name} == {
        "Trace",
        "TraceDated",
        "Message",
        "LastValue",
    }
    state = payloads.read_state(STATE)
    assert state.events == [agui.RawEvent(event=1)]
    assert state.said == agui.UserMessage(id="m", content="hi", mood="glad")
    assert (type(state.own), type(state.either)) == (payloads.Message, agui.UserMessage)
    assert payloads.make_state_snapshot(state).snapshot == STATE
    made = payloads.Trace(said=state.said, events=state.events)
    assert payloads.make_state_snapshot(made).snapshot["events"] == [RAW]
    assert (
        payloads.read_custom_last(payloads.make_custom_last(state.said)) == state.said
    )

    newer = {"said": message("m", colour="red"), "events": [{"type": "LATER"}]}
    with pytest.raises(agui.DecodeError):
        payloads.read_state(newer)
    warnings = []
    lenient = payloads.read_state(newer, strict=False, on_warning=warnings.append)
    assert (lenient.said.id, lenient.events, len(warnings)) == ("m", [], 2)
    assert payloads.make_state_snapshot(lenient).snapshot == {
        "said": message("m"),
        "events": [{"type": "LATER"}],
    }

    offered = Draft202012Validator(payloads.make_tool_look().parameters)
    assert offered.is_valid(STATE) and not offered.is_valid(newer)


def test_a_bundle_has_the_protocol_once_and_so_has_a_package_made_from_it(tmp_path):
    project(tmp_path)
    text = quick_cli("bundle", cwd=tmp_path).stdout
    definitions = json.loads(text)["$defs"]
    assert definitions["Trace"]["properties"]["said"] == {"$ref": "#/$defs/Message"}
    assert [name for name in definitions if name.endswith("UserMessage")] == [
        "UserMessage"
    ]
    (tmp_path / "all.json").write_text(text)
    inside = "all.json#/$defs/"
    config = project(tmp_path, "all.json", f"{inside}Trace", f"{inside}LastValue")
    assert classes_in(config) == {"Trace", "TraceDated", "AppMessage"}


def test_diff_follows_the_url(tmp_path):
    project(tmp_path)
    (tmp_path / "new.json").write_text(json.dumps(TRACE).replace("/1.0/", "/1.1/"))
    assert quick_cli("diff", "trace.json", "new.json", cwd=tmp_path).returncode == 0
    save(tmp_path / "new.json", {"$ref": f"{URL}#UserMessage"})
    result = quick_cli("diff", "last.json", "new.json", cwd=tmp_path)
    assert "variant-removed" in result.stdout and "ToolMessage" in result.stdout
    assert "renamed" not in result.stdout


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        (f"{URL}#Mesage", 'did you mean "Message"'),
        (URL.replace("1.0", "1.1"), "AG-UI 1.1, and the protocol is 1.0"),
    ],
)
def test_what_the_package_lacks_is_refused(tmp_path, reference, said):
    config = project(tmp_path)
    save(tmp_path / "last.json", {"$ref": reference})
    with pytest.raises(CodegenError, match=said):
        package_files(config=config)
