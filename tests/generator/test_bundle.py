"""`bundle`, and what reads one: a validator, `generate`, `diff` and TypeScript's tools."""

import copy
import json
import os
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from agui_codegen._config import Options
from agui_codegen._diff.schemas import compare_schemas
from agui_codegen._emit.package import build_package, read_protocol
from tests.building import build, write_files
from tests.helpers import (
    REFERENCE,
    cli,
    event,
    needs_reference,
    python,
    quick_cli,
    run,
    save,
    sse,
    submodule,
)
from tests.released import LATEST, extract

STRING = {"type": "string"}


def having(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def tool(name, **fields):
    parameters = having(to={"$ref": "#/$defs/Address"})
    parameters["$defs"] = {"Address": having(**fields)}
    return {"name": name, "description": f"Does {name}.", "parameters": parameters}


PROGRESS = having(
    type={"const": "PROGRESS"}, cost={"$ref": "money.json", "description": "So far."}
)
FILES = {
    "fork.json": {"$ref": "1.0", "$defs": {"ProgressEvent": PROGRESS}},
    "money.json": {"$id": "urn:money", **having(cents={"type": "integer"})},
    "state.json": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "State",
        **having(
            day={**STRING, "format": "date", "title": "Event"},
            notes={"type": "array", "items": {"$ref": "#/definitions/Message"}},
        ),
        "definitions": {
            "Message": {
                "type": "object",
                "properties": {"reply": {"$ref": "#/definitions/Message"}},
            }
        },
    },
    "tags.json": {"type": "array", "items": STRING},
    "tools.json": [tool("mail", street=STRING), tool("ping", port={"type": "integer"})],
}
CONFIG = """
[tool.agui-codegen]
schema = "fork.json"
[tool.agui-codegen.payloads]
state = "state.json"
custom = {paid = "money.json", "app/tags" = "tags.json"}
activities.bill = "money.json"
tools = "tools.json"
"""


def bundled(folder, files=FILES, config=CONFIG):
    write_files(folder, {name: json.dumps(it) for name, it in files.items()})
    (folder / "pyproject.toml").write_text(config)
    done = quick_cli("bundle", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "bundle.json").write_text(done.stdout)
    return folder / "bundle.json"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """It is alone in its folder, so that it can refer to nothing."""
    alone = tmp_path_factory.mktemp("alone") / "bundle.json"
    return bundled(tmp_path_factory.mktemp("project")).rename(alone)


def test_it_holds_events_to_the_fork_and_the_payloads(bundle):
    schema = json.loads(bundle.read_text())
    Draft202012Validator.check_schema(schema)
    accepts = Draft202012Validator(schema).is_valid
    bill = {"messageId": "m", "activityType": "bill"}
    state = {"day": "2030-01-01", "notes": [{"reply": {}}]}
    for kind, fields, key, good, bad in [
        ("PROGRESS", {}, "cost", {"cents": 1}, {"cents": "1"}),
        ("CUSTOM", {"name": "app/tags"}, "value", ["a"], [1]),
        ("ACTIVITY_SNAPSHOT", bill, "content", {"cents": 1}, {}),
        ("STATE_SNAPSHOT", {}, "snapshot", state, {**state, "notes": [{"reply": 1}]}),
    ]:
        assert accepts(event(kind, **fields, **{key: good}))
        assert not accepts(event(kind, **fields, **{key: bad}))
    assert accepts(event("CUSTOM", name="other", value=1))
    assert not accepts({})


def test_names_do_not_clash(bundle):
    names = list(json.loads(bundle.read_text())["$defs"])
    assert names[names.index("ProgressEvent") + 1 :] == [
        *("Money", "AppState", "AppTagsValue", "PaidValue"),
        *("MailArguments", "PingArguments"),
        *("AppMessage", "MailAddress", "PingAddress", "Payloads", "PayloadEvent"),
    ]


def test_it_is_the_same_anywhere_and_in_any_order(bundle, tmp_path):
    bundled(tmp_path, FILES | {"tools.json": FILES["tools.json"][::-1]})
    config = tmp_path / "pyproject.toml"
    done = cli("bundle", "--config", config, PYTHONHASHSEED="7")
    assert done.stdout == bundle.read_text()


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_it_generates_what_its_protocol_does(tmp_path, version):
    path = bundled(tmp_path, config=CONFIG.replace("fork.json", version))
    direct, through = (
        build_package(read_protocol(schema), Options(), formatted=False)
        for schema in (version, path)
    )
    name = f"urn:agui-codegen:%s:{version}"
    assert direct == {
        file: text.replace(name % "bundle", name % "schema")
        for file, text in through.items()
    }


def test_diff_reports_the_protocol_and_the_payloads_together(bundle, tmp_path):
    files = copy.deepcopy(FILES)
    files["fork.json"]["$defs"]["ProgressEvent"]["properties"]["note"] = STRING
    files["state.json"]["properties"]["day"]["format"] = "uuid"
    files["tools.json"] = [tool("mail", street=STRING, town=STRING)]
    new = bundled(tmp_path, files, CONFIG.replace("app/tags", "labels"))
    done = quick_cli("diff", bundle, new, "--format", "json")
    changes = json.loads(done.stdout)["changes"]
    assert done.returncode == 1
    assert [(c["code"], c["place"], c["breaking"]) for c in changes] == [
        ("definition-renamed", "MailAddress", True),
        ("format-changed", "AppState.day", True),
        ("payload-removed", "AppTagsValue", True),
        ("required-field-added", "Address.town", True),
        ("tool-removed", "PingArguments", True),
        ("field-added", "ProgressEvent.note", False),
        ("payload-added", "LabelsValue", False),
    ]


def test_a_protocol_is_a_bundle_without_payloads(bundle):
    assert compare_schemas(str(bundle), str(bundle)) == []
    changes = compare_schemas("1.0", str(bundle))
    assert not any(change.breaks for change in changes)
    assert {"event-added", "payload-added", "tool-added"} <= {c.code for c in changes}


def test_a_bundle_of_the_last_release_opens(bundle, tmp_path):
    source = extract(
        tmp_path / "old", "agui_codegen", "templates", "schema", commit=LATEST
    )
    bundled(tmp_path)
    done = python("-m", "agui_codegen", "bundle", cwd=tmp_path, PYTHONPATH=str(source))
    (old := tmp_path / "old.json").write_text(done.stdout)
    assert "PingArgumentsAddress" in done.stdout  # Only that release called it so.
    assert {c.code for c in compare_schemas(str(old), str(bundle))} <= {
        "definition-renamed"
    }
    config = 'schema = "old.json"\npayloads.state = "old.json#/$defs/AppState"'
    (tmp_path / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{config}")
    agui = build(tmp_path, config=tmp_path / "pyproject.toml", only=["codec"])
    state = submodule(agui, "payloads").read_state({"day": "", "notes": [{}]})
    assert (len(state.notes), agui.EventType.PROGRESS) == (1, "PROGRESS")


def test_a_bundle_without_its_index_is_refused(bundle, tmp_path):
    broken = save(tmp_path / "b.json", json.loads(bundle.read_text()) | {"anyOf": []})
    done = quick_cli("diff", broken, bundle)
    assert (done.returncode, "make it again" in done.stderr) == (2, True)


def test_packages_that_differ_need_a_choice(tmp_path):
    package = '[[tool.agui-codegen.packages]]\nout = "{}"\nschema = "{}"\n'.format
    (tmp_path / "pyproject.toml").write_text(package("a", "1.0") + package("b", "1.1"))
    assert "pass --package with one of a, b" in quick_cli("bundle", cwd=tmp_path).stderr
    done = quick_cli("bundle", "--package", "b", cwd=tmp_path)
    assert json.loads(done.stdout)["$id"].endswith(":1.1")


FRONT_END = """
import type { Event, PayloadEvent, Payloads, AppState, RunAgentInput } from "./contract";

export function cents(event: Event): number {
  if (event.type === "PROGRESS") return event.cost.cents;
  // @ts-expect-error Only that event has a cost.
  return event.cost.cents;
}
export function read(event: PayloadEvent): AppState | string[] | number {
  if (event.type === "STATE_SNAPSHOT") return event.snapshot;
  if (event.type === "ACTIVITY_SNAPSHOT") return event.content.cents;
  return event.name === "paid" ? event.value.cents : event.value;
}
export const anything: Event = { type: "CUSTOM", name: "other", value: 1 };
export const request: RunAgentInput["messages"] = [{ id: "m", role: "user", content: "" }];
export const ping: Payloads["tools"]["ping"] = { to: { port: 1 } };
// @ts-expect-error That is the other tool's address.
export const mail: Payloads["tools"]["mail"] = { to: { port: 1 } };
"""


@needs_reference
@pytest.mark.parametrize("flags", [[], ["--no-additionalProperties"]])
def test_typescript_gets_named_types_that_narrow(bundle, tmp_path, flags):
    (tmp_path / "app.ts").write_text(FRONT_END)
    for program, *arguments in (
        ["json2ts", bundle, "contract.ts", *flags],
        ["tsc", "--strict", "--noEmit", "app.ts"],
    ):
        command = [REFERENCE / "node_modules/.bin" / program, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert "Metadata1" not in (tmp_path / "contract.ts").read_text()


OWN_CONFIG = """
[tool.agui-codegen]
backend = "{}"
[tool.agui-codegen.payloads]
state = "myapp.models:Trip"
custom.stop = "myapp.models:Stop"
tools = ["myapp.models:book"]
"""
MODELS = '''
import datetime, os, threading
from dataclasses import dataclass

print("{not JSON")
os.write(1, b"nor this")
threading.Thread(target=threading.Event().wait).start()

@dataclass
class Stop:
    day: datetime.date

@dataclass
class Trip:
    stops: list[Stop]
    next: "Trip | None" = None

def book(stop: Stop, seats: int = 1) -> None:
    """Book a seat."""
'''


def own_project(folder, models=MODELS, backend="pydantic"):
    files = {
        "pyproject.toml": OWN_CONFIG.format(backend),
        "src/myapp/models.py": models,
    }
    write_files(folder, files)
    return folder


@pytest.mark.parametrize("backend", ["pydantic", "msgspec"])
def test_own_types_are_described_by_the_project(tmp_path, backend):
    folder = own_project(tmp_path, backend=backend) / "src"
    done = quick_cli("bundle", "--python", sys.executable, cwd=folder)
    definitions = json.loads(done.stdout)["$defs"]
    assert list(definitions)[-5:-2] == ["Trip", "Stop", "BookArguments"]
    assert definitions["Stop"]["properties"]["day"]["format"] == "date"
    tools = definitions["Payloads"]["properties"]["tools"]["properties"]
    assert tools["book"]["description"] == "Book a seat."
    assert not list(tmp_path.rglob("*.pyc"))


COMPUTED = """
import pydantic

class Sum(pydantic.BaseModel):
    cents: int

class Stop(pydantic.BaseModel, extra="forbid"):
    @pydantic.computed_field
    def price(self) -> Sum: ...

class Trip(pydantic.BaseModel):
    stops: list[Stop]

def book(seats: int) -> None: ...
"""


def test_the_front_end_sees_computed_fields(tmp_path):
    folder = own_project(tmp_path, COMPUTED)
    done = quick_cli("bundle", "--python", sys.executable, cwd=folder)
    definitions = json.loads(done.stdout)["$defs"]
    assert list(definitions["Stop"]["properties"]) == ["price"]
    assert "required" not in definitions["Stop"]
    assert definitions["Sum"]["required"] == ["cents"]


@pytest.mark.parametrize(
    ("models", "said"),
    [
        ("import absent", ["No module named 'absent'", "--python"]),
        ("\n1 / 0", ["ZeroDivisionError", "models.py:2"]),
        ("class Trip: ...", ["cannot be the payload of state", "correct the name"]),
        ("import os; os._exit(0)", ["did not describe your own types"]),
    ],
)
def test_a_failure_says_what_to_do(tmp_path, models, said):
    folder = own_project(tmp_path, models)
    done = quick_cli("bundle", "--python", sys.executable, cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert [words for words in said if words not in done.stderr] == []


@pytest.mark.skipif(os.name == "nt", reason="the interpreters are shell scripts")
def test_which_interpreter_is_asked(tmp_path, monkeypatch):
    own_project(tmp_path)
    for name in ".venv", "active", "given":
        write_files(
            tmp_path, {f"{name}/bin/python": f"#!/bin/sh\necho I am {name} >&2"}
        )
        (tmp_path / name / "bin/python").chmod(0o755)

    def complaint(*flags):
        return quick_cli("bundle", *flags, cwd=tmp_path).stderr

    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert "I am .venv" in complaint()
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    assert "I am active" in complaint()
    assert "I am given" in complaint("--python", "given/bin/python")
    assert "no Python is there" in complaint("--python", "absent")


def test_a_workspace_member_uses_the_nearest_table(tmp_path):
    root = '[tool.agui-codegen]\nout = "agui"\nonly = ["models"]\n'
    member = '[project]\nname = "member"\n'
    write_files(tmp_path, {"pyproject.toml": root, "member/pyproject.toml": member})
    assert quick_cli("generate", cwd=tmp_path).returncode == 0
    assert quick_cli("generate", "--check", cwd=tmp_path / "member").returncode == 0


def test_two_modules_may_use_the_same_names(tmp_path):
    models = (
        "from pydantic import BaseModel\n"
        "class Item(BaseModel):\n    {}: int\n"
        "class Box(BaseModel):\n    item: Item\n"
    ).format
    config = '[tool.agui-codegen.payloads]\nstate = "a:Box"\ncustom.x = "b:Box"\n'
    files = {"a.py": models("a"), "b.py": models("b"), "pyproject.toml": config}
    write_files(tmp_path, files)
    box = {"item": {"a": 1}}
    events = event("STATE_SNAPSHOT", snapshot=box), event("CUSTOM", name="x", value=box)
    (tmp_path / "run.sse").write_bytes(sse(run(*events)))
    flags = "--python", sys.executable
    found = quick_cli("validate", "run.sse", *flags, cwd=tmp_path).stdout
    assert "/item/b" in found and "/item/a" not in found
    definitions = json.loads(quick_cli("bundle", *flags, cwd=tmp_path).stdout)["$defs"]
    assert list(definitions)[-6:-2] == ["Box", "AppBox", "Item", "AppBoxItem"]
