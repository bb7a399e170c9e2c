"""Tools as people write them, with the real frameworks."""

import json
import sys

import pytest
from jsonschema import Draft202012Validator

from tests.helpers import python, quick_cli
from tests.package.payloads.applications import application

MODELS = '''
from __future__ import annotations
import functools
from datetime import date
from typing import TYPE_CHECKING, Annotated
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, tool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from msgspec import Meta
from pydantic import AliasPath, BaseModel, Field
import pydantic_ai
if TYPE_CHECKING:
    from elsewhere import Deps, Receipt

GOOGLE = """Book a room.

Args:
    ctx: Not for the model.
    day: The first night.
    nights (int): How many.

Returns:
    The booking's number.
"""

def documented(docstring=GOOGLE):
    def document(function):
        function.__doc__ = docstring
        return function
    return document

def logged(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

agent = pydantic_ai.Agent()

@agent.tool
@documented()
def context(ctx: pydantic_ai.RunContext[None], day: date, nights: int = 1) -> str: ...

tool_object = pydantic_ai.Tool(context, name="tool_object")

@documented()
def unimported(ctx: RunContext[Deps], day: date, nights: int = 1) -> Receipt: ...

@documented()
def injected(
    day: date,
    state: Annotated[dict, InjectedState],
    user: Annotated[str, InjectedState("user")],
    store: Annotated[Deps, InjectedStore()],
    call: Annotated[str, InjectedToolCallId],
    runtime: ToolRuntime[Deps],
    config: RunnableConfig | None = None,
    nights: int = 1,
): ...

@tool
@documented()
async def decorated(
    day: date, config: RunnableConfig, key: Annotated[str, InjectedToolArg], nights: int = 1
): ...

@tool(parse_docstring=True)
@documented(GOOGLE.replace("    ctx: Not for the model.\\n", ""))
def parsed(day: date, state: Annotated[dict, InjectedState], nights: int = 1): ...

class Booking(BaseModel):
    day: date = Field(description="The first night.")
    nights: int = Field(1, description="How many.")

@tool(args_schema=Booking, description="Book a room.")
def with_schema(**arguments): ...

class Book(BaseTool):
    name: str = "subclassed"
    description: str = GOOGLE

    def _run(self, day: date, nights: int = 1): ...

subclassed = Book()

@logged
@functools.cache
@documented("Book a room.\\n\\n:param day: The first night.\\n:param nights: How many.")
def wrapped(day: date, nights: int = 1): ...

@documented("""Book a room.

Parameters
----------
day : date
    The first night.
nights : int
    How many.
""")
def with_client(client: Deps, day: date, key, nights: int = 1): ...

bound = functools.partial(with_client, object(), key="secret")

class Desk:
    @documented("Book a room.\\nArgs:\\n\\n    day: The first night.\\n    nights: How many.")
    def __call__(self, day: date, nights: int = 1): ...

called = Desk()
method = called.__call__

def noted(day: Annotated[date, "In ISO form."]):
    """Book a room.

    Args:
        day: The first night.

    Warning:
        It costs money.
    """

@tool("book_room", description="Book a room.")
def renamed(day: date): ...

def optional(city: str = None, note: Annotated[str, Meta(max_length=9), "Any."] = None): ...

def hidden(day: Deps): ...

class Nested(BaseModel):
    city: str = Field(validation_alias=AliasPath("cities", 0))

def careless(*args, **kwargs): ...
'''
ALIKE = (
    *("context", "tool_object", "unimported", "injected", "decorated", "parsed"),
    *("with_schema", "subclassed", "wrapped", "bound", "called", "method"),
)
REFUSED = {
    "renamed": r'write tools\."book_room"',
    "hidden": "parameter day needs Deps",
    "careless": r"functools\.wraps",
}


def config_for(*names):
    tools = [f"APP.models:{name}" for name in names]
    return f"[tool.agui-codegen.payloads]\ntools = {tools}"


@pytest.fixture(scope="module", params=["pydantic", "msgspec"])
def app(request, tmp_path_factory):
    config = config_for(*ALIKE, *REFUSED, "noted", "optional", "Nested")
    return application(tmp_path_factory.mktemp("tools"), config, MODELS, request.param)


@pytest.mark.parametrize("name", ALIKE)
def test_a_tool_has_only_the_models_parameters(app, name):
    agui, payloads = app.agui, app.agui.payloads
    tool = getattr(payloads, f"make_tool_{name}")()
    notes = {
        key: it["description"] for key, it in tool.parameters["properties"].items()
    }
    assert (tool.description, tool.parameters["required"]) == ("Book a room.", ["day"])
    assert notes == {"day": "The first night.", "nights": "How many."}
    arguments = {"day": app.models.date(2030, 1, 2)}
    text = getattr(payloads, f"make_arguments_{name}")(arguments)
    call = agui.ToolCall(id="c", function={"name": name, "arguments": text})
    assert getattr(payloads, f"read_arguments_{name}")(call) == arguments | {
        "nights": 1
    }


def test_an_annotation_outranks_the_docstring_and_a_warning_stays(app):
    tool = app.agui.payloads.make_tool_noted()
    assert tool.description == "Book a room.\n\nWarning: It costs money."
    assert tool.parameters["properties"]["day"]["description"] == "In ISO form."


def test_a_parameter_that_defaults_to_none_takes_none(app):
    payloads = app.agui.payloads
    call = app.agui.ToolCall(id="c", function={"name": "optional", "arguments": "{}"})
    text = payloads.make_arguments_optional(payloads.read_arguments_optional(call))
    assert json.loads(text) == {"city": None, "note": None}
    schema = payloads._table.PAYLOADS["tool", "optional"].json_schema()
    assert Draft202012Validator(schema).is_valid(json.loads(text))
    assert schema["properties"]["note"]["description"] == "Any."


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_a_field_that_only_a_path_reads_is_refused(app):
    with pytest.raises(TypeError, match="Nested reads city only by an AliasPath"):
        app.agui.payloads.make_tool_nested()


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(app, name):
    with pytest.raises(TypeError, match=REFUSED[name]):
        getattr(app.agui.payloads, f"make_tool_{name}")()


PLAIN = '''
import dataclasses, sys

@dataclasses.dataclass
class RunContext:
    """Not a framework's.

    Args:
        user: Who asks.
    """
    user: str

def book(context: RunContext):
    """Book a room.

    :param context: For whom.
    """
'''


def test_no_framework_is_imported_or_guessed_by_name(tmp_path):
    app = application(tmp_path, config_for("book", "RunContext"), PLAIN, "pydantic")
    program = (
        f"import sys; from {app.__name__}.agui import payloads; payloads.make_tool_book();"
        "print([m for m in sys.modules if m.startswith(('lang', 'pydantic_ai'))])"
    )
    assert python("-c", program, cwd=tmp_path).stdout == "[]\n"
    done = quick_cli("bundle", "--python", sys.executable, cwd=tmp_path)
    context = json.loads(done.stdout)["$defs"]["BookArguments"]["properties"]["context"]
    assert context["description"] == "For whom."
    tool = app.agui.payloads.make_tool_run_context()
    assert tool.description == "Not a framework's."
    assert tool.parameters["properties"]["user"]["description"] == "Who asks."
