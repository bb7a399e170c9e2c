"""Own types as applications really write them."""

import asyncio
import json
import sys

import pytest

from tests.helpers import patch
from tests.package.payloads.applications import application, writer

PYDANTIC = """
from __future__ import annotations
import enum, typing, uuid
from datetime import date, datetime
from typing import Annotated, Generic, Literal, TypeVar
import msgspec, pydantic
from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict
T = TypeVar("T")

class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")

class Mood(enum.Enum):
    GOOD = "good"
    BAD = "bad"

class Text(Camel):
    type: Literal["text"]
    text: str

class Image(Camel):
    type: Literal["image"]
    image_url: str

class Node(Camel):
    node_name: str
    children: list[Node] = []

class State(Camel):
    last_seen: datetime
    mood: Mood = Mood.GOOD
    parts: list[Annotated[Text | Image, Field(discriminator="type")]] = []
    cover: Text | Image | None = None
    tree: Node | None = None
    by_day: dict[date, int] = {}
    notes: str = ""

    @field_validator("notes")
    @classmethod
    def polite(cls, notes: str) -> str:
        if "!" in notes:
            raise ValueError("no shouting")
        return notes

class Cart(BaseModel):
    prices: list[int] = []
    is_open: bool = Field(False, alias="isOpen")

    @pydantic.computed_field
    def total(self) -> int:
        return sum(self.prices)

class Closed(Camel):
    prices: list[int] = []

    @pydantic.computed_field
    def mood(self) -> Mood:
        return Mood.GOOD

class TwoNames(BaseModel):
    is_open: bool = Field(False, serialization_alias="isOpen")

class Untyped(BaseModel):
    at: datetime
    text: str = ""

    @pydantic.field_serializer("at")
    def write(self, at):
        return round(at.timestamp())

class Page(BaseModel, Generic[T]):
    items: list[T]

Days = Page[date]

class Tags(RootModel[list[date]]):
    pass

@pydantic.dataclasses.dataclass
class Point:
    on: date

class Plain(TypedDict):
    on: date
    text: str

class Standard(typing.TypedDict):
    on: date

class Foreign(msgspec.Struct):
    on: date

async def find(
    query: Annotated[str, "What to find."],
    near: Annotated[Node, Field(description="Where.")] = Node(node_name="here"),
    limit: int = Field(3, description="How many.", gt=0),
) -> str:
    return f"{query} {near.node_name} {limit}"
"""
MSGSPEC = """
from __future__ import annotations
import dataclasses, enum
from datetime import date, datetime
from typing import Annotated, Generic, TypedDict, TypeVar
import pydantic
from msgspec import UNSET, Meta, Struct, UnsetType
T = TypeVar("T")

class Camel(Struct, rename="camel", forbid_unknown_fields=True):
    pass

class Mood(enum.Enum):
    GOOD = "good"
    BAD = "bad"

class Text(Camel, tag="text"):
    text: str

class Image(Camel, tag="image"):
    image_url: str

class Node(Camel):
    node_name: str
    children: list[Node] = []

class State(Camel):
    last_seen: datetime
    mood: Mood = Mood.GOOD
    parts: list[Text | Image] = []
    cover: Text | Image | None = None
    tree: Node | UnsetType = UNSET
    by_day: dict[date, int] = {}
    notes: str = ""

    def __post_init__(self) -> None:
        if "!" in self.notes:
            raise ValueError("no shouting")

class Page(Struct, Generic[T]):
    items: list[T]

Days = Page[date]
Tags = list[date]

@dataclasses.dataclass
class Point:
    on: date

class Plain(TypedDict):
    on: date
    text: str

class Standard(TypedDict):
    on: date

class Foreign(pydantic.BaseModel):
    on: date

async def find(
    query: Annotated[str, "What to find."],
    near: Annotated[Node, Meta(description="Where.")] = Node("here"),
    limit: Annotated[int, Meta(description="How many.", gt=0)] = 3,
) -> str:
    return f"{query} {near.node_name} {limit}"
"""
CONFIG = """
[tool.agui-codegen.payloads]
state = "APP.models:State"
activities.plain = "APP.models:Plain"
activities.untyped = "APP.models:Untyped"
activities.cart = "APP.models:Cart"
tools = ["APP.models:find", "APP.models:Node", "APP.absent:lost"]
[tool.agui-codegen.payloads.custom]
closed = "APP.models:Closed"
two_names = "APP.models:TwoNames"
days = "APP.models:Days"
tags = "APP.models:Tags"
point = "APP.models:Point"
standard = "APP.models:Standard"
foreign = "APP.models:Foreign"
misspelt = "APP.models:Misspelt"
"""
DAY = "2030-01-02"
HELD = {
    "lastSeen": "2030-01-02T03:04:05.000Z",
    "parts": [{"type": "text", "text": "a", "bold": True}],
    "cover": {"type": "image", "imageUrl": "u", "width": 1},
    "tree": {"nodeName": "a", "children": [{"nodeName": "b", "open": True}]},
    "byDay": {DAY: 1},
    "notes": "long enough for a patch to be the smaller " * 9,
}


@pytest.fixture(scope="module", params=["pydantic", "msgspec"])
def app(request, tmp_path_factory):
    models = PYDANTIC if request.param == "pydantic" else MSGSPEC
    return application(tmp_path_factory.mktemp("real"), CONFIG, models, request.param)


def leniently(app, state):
    return app.agui.payloads.read_state(state, strict=False, on_warning=lambda _: None)


def test_a_run_sends_only_what_was_changed(app):
    async def agent(request):
        run, state = app.agui.server.RunWriter(request), leniently(app, request.state)
        yield run.start()
        state.mood = app.models.Mood.BAD
        yield run.state(state)
        state.tree.children[0].node_name = "c"
        yield run.payload(app.agui.payloads.make_state_snapshot(state))
        yield run.finish()

    result = asyncio.run(app.agui.server.testing.run_agent(agent, state=HELD))
    assert [app.agui.to_wire(event.delta) for event in result.events[1:3]] == [
        [{"op": "add", "path": "/mood", "value": "bad"}],
        [{"op": "replace", "path": "/tree/children/0/nodeName", "value": "c"}],
    ]


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_a_field_that_is_never_read_is_not_left_stale(app):
    run, reducer = writer(app), app.agui.Reducer()
    reducer.apply(
        run.activity("cart", {"prices": [1], "total": 9, "isOpen": True, "x": 1})
    )
    reducer.apply(run.activity("cart", app.models.Cart(prices=[1])))
    assert reducer.messages[0].content == {
        "prices": [1],
        "total": 1,
        "isOpen": False,
        "x": 1,
    }


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_a_closed_model_reads_its_own_computed_field(app):
    event = writer(app).custom("closed", app.models.Closed(prices=[1]))
    assert event.value == {"prices": [1], "mood": "good"}
    assert app.agui.payloads.read_custom_closed(event).prices == [1]
    assert event.value == {"prices": [1], "mood": "good"}
    with pytest.raises(app.agui.EncodeError):
        writer(app).custom("closed", {"other": 1})


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_a_field_that_would_be_lost_on_reading_is_not_written(app):
    with pytest.raises(TypeError, match="reads is_open but writes isOpen"):
        writer(app).custom("two_names", app.models.TwoNames(is_open=True))


def test_an_object_of_another_class_is_refused(app):
    other = leniently(app, HELD)
    with pytest.raises(app.agui.EncodeError, match="Point, got State"):
        writer(app).custom("point", other)


def test_plain_data_is_sent_as_it_is(app):
    new = {key: HELD[key] for key in ("lastSeen", "notes")} | {"mood": "good"}
    reducer = app.agui.Reducer(state=HELD)
    reducer.apply(writer(app, HELD).state(new))
    assert reducer.state == new


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_plain_data_is_not_converted(app):
    for spelt, path in ({"prices": ["3"]}, "/prices/0"), ({"isOpen": 1}, "/isOpen"):
        with pytest.raises(app.agui.EncodeError) as raised:
            writer(app).activity("cart", spelt)
        assert raised.value.path == path
    with pytest.raises(app.agui.EncodeError, match="lastSeen"):
        app.agui._wire.checks.check_state({"last_seen": HELD["lastSeen"]}, {})


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_what_the_client_misspelt_is_mended_and_not_blamed_on_the_agent(app):
    held = HELD | {"byDay": {DAY: "1"}}
    for state in held | {"mood": "good"}, leniently(app, held):
        reducer = app.agui.Reducer(state=held)
        reducer.apply(writer(app, held).state(state))
        assert (reducer.state["byDay"], reducer.state["cover"]) == (
            {DAY: 1},
            HELD["cover"],
        )
    writer(app, held).track(patch("add", "/mood", value="bad"))


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_a_type_that_only_the_bundle_refuses_is_still_sent(app):
    run = writer(app)
    shown = run.activity("untyped", {"at": 10**9, "text": HELD["notes"], "newer": 1})
    content = app.agui.payloads.read_activity_untyped(shown)
    content.at = content.at.replace(second=41)
    assert app.agui.to_wire(run.activity("untyped", content).patch) == [
        {"op": "replace", "path": "/at", "value": 10**9 + 1}
    ]


def test_what_the_client_added_hides_no_fault(app):
    with pytest.raises(app.agui.EncodeError) as raised:
        writer(app, HELD).state(HELD | {"byDay": []})
    assert raised.value.path == "/byDay"


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"mood": "odd"}, "/mood"),
        ({"parts": [{"type": "text", "text": 1}]}, "/parts/0/text"),
        ({"cover": {"type": "image", "imageUrl": 1}}, "/cover/imageUrl"),
        ({"tree": {"nodeName": "a", "children": [{}]}}, "/tree/children/0/nodeName"),
    ],
)
def test_a_fault_has_its_path_on_the_wire(app, change, path):
    with pytest.raises(app.agui.DecodeError) as raised:
        app.agui.payloads.read_state({"lastSeen": HELD["lastSeen"]} | change)
    assert raised.value.path == path


def test_a_validator_judges_what_is_written(app):
    state = leniently(app, HELD)
    state.notes = "hey!"
    with pytest.raises(app.agui.EncodeError, match="no shouting"):
        writer(app).state(state)


@pytest.mark.parametrize(
    ("name", "value"),
    [("days", {"items": [DAY]}), ("tags", [DAY]), ("point", {"on": DAY})],
)
def test_each_kind_of_type_goes_both_ways(app, name, value):
    event = app.agui.CustomEvent(name=name, value=value)
    typed = getattr(app.agui.payloads, f"read_custom_{name}")(event)
    assert "datetime.date(2030, 1, 2)" in repr(typed)
    assert getattr(app.agui.payloads, f"make_custom_{name}")(typed) == event
    assert writer(app).custom(name, typed) == event
    with pytest.raises(app.agui.EncodeError, match=name):
        writer(app).custom(name, leniently(app, HELD))


def test_a_typed_dict_keeps_what_it_does_not_know(app):
    run = writer(app)
    shown = run.activity("plain", {"on": DAY, "text": HELD["notes"], "newer": 1})
    content = app.agui.payloads.read_activity_plain(shown)
    content["on"] = content["on"].replace(year=2031)
    assert app.agui.to_wire(run.activity("plain", content).patch) == [
        {"op": "replace", "path": "/on", "value": "2031-01-02"}
    ]


def test_a_typed_dict_from_typing_works_or_says_what_to_import(app):
    if hasattr(app.models, "BaseModel") and sys.version_info < (3, 12):
        with pytest.raises(TypeError, match=r"typing_extensions\.TypedDict"):
            writer(app).custom("standard", {"on": DAY})
    else:
        assert writer(app).custom("standard", {"on": DAY}).value == {"on": DAY}


def test_a_functions_parameters_are_described(app):
    agui, payloads = app.agui, app.agui.payloads
    schema = payloads.make_tool_find().parameters
    notes = {name: it["description"] for name, it in schema["properties"].items()}
    assert notes == {"query": "What to find.", "near": "Where.", "limit": "How many."}
    assert (schema["required"], list(schema["$defs"])) == (["query"], ["Node"])
    text = payloads.make_arguments_find({"query": "q"})
    assert json.loads(text) == {"query": "q"}
    call = agui.ToolCall(id="c", function={"name": "find", "arguments": text})
    found = app.models.find(**payloads.read_arguments_find(call))
    assert asyncio.run(found) == "q here 3"
    for wrong in {}, {"query": "q", "limit": 0}, {"query": "q", "other": 1}:
        with pytest.raises(agui.EncodeError):
            payloads.make_arguments_find(wrong)
    assert "nodeName" in payloads.make_tool_node().parameters["properties"]


def test_what_cannot_be_used_is_named(app):
    for name, reason in ("foreign", "Foreign"), ("misspelt", "no attribute"):
        with pytest.raises(TypeError, match=f"payload of {name}, .*{reason}"):
            writer(app).custom(name, {"on": DAY})
    with pytest.raises(TypeError, match=r"absent:lost cannot .* No module named"):
        app.agui.payloads.make_tool_lost()
