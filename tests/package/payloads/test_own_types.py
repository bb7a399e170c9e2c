"""An application's own types and functions as payloads."""

import importlib
import json
import re
import sys
from datetime import date
from pathlib import Path
from uuid import uuid4

import pytest

from agui_codegen import CodegenError
from tests.building import package_files, write_files
from tests.helpers import ROOT, call, cli, event, needs_node, patch, python, save

CONFIG = """
[tool.agui-codegen.payloads]
state = "myapp.models:Trip"
custom.progress = "myapp.models:Progress"
custom.odd = "myapp.models:Odd"
activities.stop = "myapp.models:Stop"
tools = ["myapp.models:book", "myapp.models:Search"]
"""
MODELS = '''
from dataclasses import dataclass
from datetime import date
from typing_extensions import TypedDict
{imports}
from .agui import payloads  # noqa: F401

class Stop({closed}):
    city: str
    nights: int = 1

class Trip({base}):
    start: date
    note: str | None = "none"
    stops: list[Stop] = []

    def year(self) -> int:
        return self.start.year

class Progress(TypedDict):
    percent: float

@dataclass
class Search:
    """Finds a place."""
    query: str

class Odd:
    pass

def book(hotel: str, day: date, guests: list[str] = []) -> str:
    """Books a hotel.

    It costs money.
    """
    return f"{{hotel}} {{day.year}} {{guests}}"
'''
LIBRARIES = {
    "pydantic": ("from pydantic import BaseModel", "BaseModel", 'extra="forbid"'),
    "msgspec": ("from msgspec import Struct", "Struct", "forbid_unknown_fields=True"),
}
USER_CODE = """
from datetime import date
from typing import Any

from myapp import agui, models
from myapp.agui import payloads


class Handlers(payloads.PayloadDispatcher):
    def on_state(self, state: models.Trip, event: agui.Event) -> None:
        print(state.year())

    def on_arguments_book(self, arguments: dict[str, Any], event: agui.Event) -> None:
        print(models.book(**arguments))


def use(state: object, call: agui.ToolCall) -> tuple[date, str]:
    payloads.make_custom_progress({"percent": 1})
    return payloads.read_state(state).start, payloads.read_arguments_search(call).query
"""
HELD = {"start": "2030-01-02", "newer": 1, "stops": [{"city": "Oslo", "x": 1}]}


@pytest.fixture(scope="module", params=LIBRARIES)
def app(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("own"), f"myapp_{uuid4().hex}"
    imports, base, closing = LIBRARIES[request.param]
    models = MODELS.format(imports=imports, base=base, closed=f"{base}, {closing}")
    config = folder / "pyproject.toml"
    config.write_text(CONFIG.replace("myapp", name))
    files = package_files(config=config, backend=request.param, extras=["server"])
    write_files(folder / name / "agui", files)
    write_files(folder / name, {"__init__.py": "", "models.py": models})
    sys.path.insert(0, str(folder))
    for module in "models", "agui.server.testing":
        importlib.import_module(f"{name}.{module}")
    sys.path.remove(str(folder))
    return sys.modules[name]


def writer(app, state):
    body = {"threadId": "t", "runId": "r", "messages": [], "state": state}
    return app.agui.server.RunWriter(app.agui.decode_input(body))


def test_a_payload_is_the_type_itself(app):
    payloads = app.agui.payloads
    trip = payloads.read_state({"start": "2030-01-02", "note": None})
    assert (type(trip), trip.year(), trip.note) == (app.models.Trip, 2030, None)
    sent = payloads.make_state_snapshot(trip).snapshot
    assert sent == {"start": "2030-01-02", "note": None, "stops": []}
    made = payloads.make_custom_progress({"percent": 5})
    assert payloads.read_custom_progress(made) == {"percent": 5}


@pytest.mark.parametrize(
    ("state", "path"),
    [
        ({}, "/start"),
        ({"start": "soon"}, "/start"),
        ({"start": "2030-01-02", "stops": [{"city": 1}]}, "/stops/0/city"),
        (HELD, "/stops/0/x"),
    ],
)
def test_a_fault_has_its_path(app, state, path):
    with pytest.raises(app.agui.DecodeError) as raised:
        app.agui.payloads.read_state(state)
    assert raised.value.path == path


def test_a_value_that_was_spoilt_is_not_written(app):
    trip = app.models.Trip(start=date(2030, 1, 2))
    trip.start = 5
    for write in app.agui.payloads.make_state_snapshot, writer(app, {}).state:
        with pytest.raises(app.agui.EncodeError):
            write(trip)


def test_only_the_change_is_sent(app):
    warnings, run = [], writer(app, HELD | {"padding": "x" * 200})
    trip = app.agui.payloads.read_state(HELD, strict=False, on_warning=warnings.append)
    trip.stops.insert(0, app.models.Stop(city="Bergen"))
    added = {"op": "add", "path": "/stops/0", "value": {"city": "Bergen", "nights": 1}}
    assert app.agui.to_wire(run.state(trip).delta) == [added]
    assert [warning.path for warning in warnings] == ["/stops/0/x"]


def test_what_was_hidden_stays_with_its_item(app):
    stops = [{"city": city, "x": city} for city in ("Oslo", "Bodø", "Alta")]
    held, reducer = HELD | {"stops": stops}, app.agui.Reducer()
    trip = app.agui.payloads.read_state(held, strict=False, on_warning=lambda _: None)
    trip.stops[1].nights = 2
    trip.stops = [trip.stops[1], trip.stops[2], app.models.Stop(city="Voss")]
    reducer.apply(app.agui.StateSnapshotEvent(snapshot=held))
    reducer.apply(writer(app, held).state(trip))
    new = {"city": "Voss", "nights": 1}
    assert reducer.state["stops"] == [stops[1] | {"nights": 2}, stops[2], new]


def test_a_function_is_a_tool(app):
    agui, payloads = app.agui, app.agui.payloads
    tool = payloads.make_tool_book()
    assert tool.description == "Books a hotel.\n\nIt costs money."
    assert (tool.name, tool.parameters["required"]) == ("book", ["hotel", "day"])
    text = payloads.make_arguments_book({"hotel": "Ritz", "day": date(2030, 1, 2)})
    assert json.loads(text) == {"hotel": "Ritz", "day": "2030-01-02"}
    made = agui.ToolCall(id="c", function={"name": "book", "arguments": text})
    assert app.models.book(**payloads.read_arguments_book(made)) == "Ritz 2030 []"
    assert payloads.make_tool_search().description == "Finds a place."


def test_a_type_that_cannot_be_handled_is_named(app):
    with pytest.raises(TypeError, match="models:Odd cannot be the payload of odd"):
        app.agui.payloads.read_custom_odd(app.agui.CustomEvent(name="odd", value={}))


def test_the_state_and_whole_arguments_have_handlers(app):
    heard, reducer = [], app.agui.Reducer()

    class Handlers(app.agui.payloads.PayloadDispatcher):
        def on_state(self, state, event):
            heard.append(state.year())

        def on_arguments_search(self, arguments, event):
            heard.append(arguments.query)

        def on_invalid_payload(self, error, event):
            heard.append(error.code)

    for data in [
        event("STATE_SNAPSHOT", snapshot={"start": "2030-01-02"}),
        patch("replace", "/start", value="2031-01-02"),
        *call("a", '{"query"', ': "fjords"}', name="Search"),
        *call("b", "{", name="Search"),
        *call("c", "{", name="book"),
    ]:
        reducer.apply(applied := app.agui.decode_event(data))
        Handlers(reducer).dispatch(applied)
    assert heard == [2030, 2031, "fjords", "invalid-json"]


def test_the_writer_refuses_what_breaks_a_payload(app):
    run = writer(app, {})
    for write, arguments in [
        (run.state, [{"start": 1.5}]),
        (run.custom, ["progress", {}]),
        (run.activity, ["stop", {"city": "Oslo", "x": 1}]),
    ]:
        with pytest.raises(app.agui.EncodeError):
            write(*arguments)
    assert run.custom("unmapped", {}).value == {}


@pytest.mark.parametrize("checker", ["mypy", pytest.param("pyright", marks=needs_node)])
def test_a_users_code_passes_the_checker(app, checker):
    folder = Path(app.__file__).parent.parent
    (folder / "user.py").write_text(USER_CODE.replace("myapp", app.__name__))
    modules = "payloads", "_wire/checks.py", "server/writer/_run.py"
    files = ["user.py", *(f"{app.__name__}/agui/{module}" for module in modules)]
    save(folder / "pyrightconfig.json", {"include": files, "strict": files})
    options = {
        "mypy": ["--strict", *files],
        "pyright": ["--pythonpath", sys.executable],
    }
    done = python("-m", checker, *options[checker], cwd=folder)
    assert done.returncode == 0, done.stdout


def test_the_manuals_example(tmp_path):
    page = (ROOT / "docs/payloads.md").read_text("utf-8")
    files = dict(re.findall(r'(?ms)^```\w+ title="(.+?)"\n(.*?)^```$', page))
    write_files(tmp_path, files)
    write_files(
        tmp_path / "agui",
        package_files(config=tmp_path / "pyproject.toml", extras=["server"]),
    )
    done = python("main.py", cwd=tmp_path)
    assert (done.stderr, done.stdout) == ("", files["output"])
    options = "--strict", "--follow-imports=silent"
    done = python("-m", "mypy", *options, "main.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_another_type_makes_the_folder_stale(tmp_path):
    config = tmp_path / "pyproject.toml"
    config.write_text(CONFIG)
    command = (
        "generate",
        "--config",
        config,
        "--out",
        tmp_path / "agui",
        "--only",
        "codec",
    )
    assert cli(*command).returncode == 0
    assert cli(*command, "--check", cwd=tmp_path).returncode == 0
    config.write_text(CONFIG.replace(":Trip", ":Journey"))
    assert cli(*command, "--check").returncode == 1


def test_a_generic_needs_an_alias(tmp_path):
    (tmp_path / "pyproject.toml").write_text(CONFIG.replace(":Trip", ":Page[Stop]"))
    with pytest.raises(CodegenError, match="has no name"):
        package_files(config=tmp_path / "pyproject.toml")


def test_dataclasses_have_no_validator_for_them(tmp_path):
    (tmp_path / "pyproject.toml").write_text(CONFIG)
    with pytest.raises(CodegenError, match="choose pydantic"):
        package_files(config=tmp_path / "pyproject.toml", backend="dataclasses")
