"""A fork's drop-in under the SDK's own name. `.ci/drop-in` also installs it."""

import json
import pickle

import pytest

from agui_codegen._emit.drop_in import new_required_fields
from agui_codegen._emit.package import read_protocol
from tests.building import once, package_files, write_files
from tests.helpers import ROOT, python, save, submodule

PROGRAMS = ROOT / "tests/programs"
FORK = PROGRAMS / "fork.json"


@pytest.fixture(scope="module")
def fork(common_folder):
    """A folder that comes before the real SDK, if it is on the path."""

    def make(folder):
        write_files(folder / "ag_ui", package_files(FORK, drop_in=True))

    return str(once(common_folder, "drop_in_fork", make))


def run_program(name, *arguments, **environment):
    done = python(PROGRAMS / name, *arguments, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_fork_goes_through_frameworks(fork):
    run_program("fork_in_frameworks.py", PYTHONPATH=fork)


@pytest.mark.parametrize("form", ["pickle", "checkpoint"])
def test_what_is_stored_opens_both_ways(fork, tmp_path, form):
    def step(command, path):
        arguments = command, form, tmp_path / "stored"
        return json.loads(run_program("handing_over.py", *arguments, PYTHONPATH=path))

    saved = step("save", "")
    assert step("open", fork) == saved
    back = step("open", "")
    if form == "checkpoint":  # It has Python's names, and the SDK knows no other.
        first = back[0]["input"]["messages"][0]
        first["a2uiId"] = first.pop("a2ui_id")
    assert back == saved


def test_our_door_does_not_take_its_own_events_for_the_sdks(fork):
    program = (
        "import ag_ui; event = ag_ui.StateDeltaEvent(delta=[]);"
        "event.delta.append({'op': 'remove', 'path': '/a'}); ag_ui.encode_sse(event)"
    )
    done = python("-c", program, PYTHONPATH=fork)
    assert (done.returncode, done.stderr) == (0, "")  # pydantic's dump would warn.


def test_a_forks_field_survives_a_pickle(built):
    core = submodule(built(FORK, drop_in=True), "core")
    message = core.UserMessage(id="u", content="", a2ui_id="card")
    request = core.RunAgentInput(
        thread_id="t", run_id="r", messages=[message], tenant=core.Tenant(name="a")
    )
    again = pickle.loads(pickle.dumps(request))
    assert (again, repr(again)) == (request, repr(request))
    assert again.model_fields_set == request.model_fields_set
    assert '"a2uiId":"card"' in again.model_dump_json(by_alias=True)


def test_a_forks_names_are_where_their_kin_are(built):
    core = submodule(built(FORK, drop_in=True), "core")
    assert {"ProgressEvent", "Tenant"} <= {*core.__all__}
    assert "ProgressEvent" in core.events.__all__
    assert "Tenant" in core.types.__all__


def test_new_required_fields_are_found(tmp_path):
    text, tag = {"type": "string"}, {"const": "v"}
    definitions = {
        "Tool": {"properties": {"a": text, "b": text}, "required": ["a", "metadata"]},
        "Context": {"properties": {"tag": tag}, "required": ["tag"]},
        "Own": {"properties": {"c": text}, "required": ["c"]},
    }
    overlay = save(tmp_path / "fork.json", {"$ref": "1.0", "$defs": definitions})
    assert new_required_fields(read_protocol(overlay)) == ["Tool.metadata", "Tool.a"]
    assert new_required_fields(read_protocol("1.1")) == []


def test_nobody_else_vendors_it():
    files = package_files(extras=["runs", "client"])
    assert not [name for name in files if name.startswith(("core", "encoder", "_gen"))]
    assert "GeneratedBaseModel" not in "".join(files.values())
