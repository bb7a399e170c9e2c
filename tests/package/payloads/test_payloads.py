import asyncio
import datetime
import enum
import json
import shutil
from typing import Annotated, Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator

from agui_codegen import CodegenError
from tests.building import BACKENDS, build
from tests.helpers import PAYLOADS_CONFIG, event, run, save, sse, submodule


@pytest.fixture(scope="module", params=BACKENDS)
def typed(request, tmp_path_factory):
    agui = build(
        tmp_path_factory.mktemp("typed"), backend=request.param, config=PAYLOADS_CONFIG
    )
    return agui, submodule(agui, "payloads")


def test_the_wire_stays_plain(typed):
    agui, payloads = typed
    trip = payloads.Trip(city="Porto", stays=[payloads.Stay(hotel="H", nights=1)])
    wire = agui.to_wire(payloads.make_state_snapshot(trip))
    assert wire == event(
        "STATE_SNAPSHOT",
        snapshot={"city": "Porto", "stays": [{"hotel": "H", "nights": 1}]},
    )
    assert (
        payloads.read_state(wire["snapshot"])
        == trip
        == agui.decode(payloads.Trip, wire["snapshot"])
    )
    trip.stays[0].nights = 0
    with pytest.raises(agui.EncodeError, match="/stays/0/nights"):
        payloads.make_state_snapshot(trip)


def test_tools(typed):
    agui, payloads = typed
    booking = payloads.Booking(stay=payloads.Stay(hotel="H", nights=1))
    arguments = payloads.make_arguments_book_hotel(booking)
    call = agui.ToolCall(
        id="c", function=agui.FunctionCall(name="book_hotel", arguments=arguments)
    )
    assert payloads.read_arguments_book_hotel(call) == booking
    offered = Draft202012Validator(payloads.make_tool_book_hotel().parameters)
    assert offered.is_valid(json.loads(arguments)) and not offered.is_valid(
        {"stay": {}}
    )
    for attribute, value in ("arguments", '{"stay'), ("name", "other"):
        setattr(call.function, attribute, value)
        with pytest.raises(agui.DecodeError):
            payloads.read_arguments_book_hotel(call)


def test_handlers(typed):
    agui, payloads = typed
    surface = {"messageId": "a", "activityType": "a2ui-surface"}
    events = run(
        event("CUSTOM", name="trip.progress", value={"percent": 1}),
        event("CUSTOM", name="other", value=2),
        event(
            "ACTIVITY_SNAPSHOT", content={"surfaceId": "s", "components": []}, **surface
        ),
        event(
            "ACTIVITY_DELTA",
            patch=[{"op": "add", "path": "/components/0", "value": 5}],
            **surface,
        ),
    )
    seen = []

    class Handlers(payloads.PayloadDispatcher):
        def on_custom_trip_progress(self, value, event):
            seen.append(value.percent)

        def on_custom(self, event):
            seen.append(event.value)

        def on_activity_snapshot(self, event):
            seen.append("passed on")

    consumer = agui.Consumer()
    for applied in consumer.stream([sse(events)]):
        try:
            Handlers(consumer).dispatch(applied)
        except agui.DecodeError as error:
            seen.append(error.path)
            with pytest.raises(agui.DecodeError):
                asyncio.run(payloads.AsyncPayloadDispatcher(consumer).dispatch(applied))
    assert seen == [1, 2, "passed on", "/components/0"]
    assert (consumer.run.status, consumer.messages[0].content["components"]) == (
        "succeeded",
        [5],
    )


class Colour(enum.Enum):
    RED = "red"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Message(pydantic.BaseModel):
    kind: Literal["message"]
    replies: list["Message"] = []


class Model(pydantic.BaseModel):
    colour: Colour
    pet: Annotated[Cat | Message, pydantic.Field(discriminator="kind")]
    when: datetime.date | None = None
    point: tuple[int, str]
    tags: set[str]
    scores: dict[Colour, Annotated[float, pydantic.Field(gt=0, multiple_of=0.1)]]


def test_what_pydantic_writes_is_understood(tmp_path, backend):
    save(tmp_path / "model.json", Model.model_json_schema())
    save(tmp_path / "message.json", Message.model_json_schema())
    config = tmp_path / "pyproject.toml"
    config.write_text(
        '[tool.agui-codegen.payloads]\nstate = "model.json"\ncustom = {"a-b" = "message.json", "a.b" = "model.json#/$defs/Cat"}'
    )
    agui = build(tmp_path, backend=backend, config=config)
    payloads = submodule(agui, "payloads")
    pet = {"kind": "message", "replies": [{"kind": "message"}]}
    state = {
        "colour": "red",
        "pet": pet,
        "point": [1, ""],
        "tags": ["a"],
        "scores": {"red": 0.3},
        "more": 1,
    }
    assert agui.to_wire(payloads.read_state(state)) == state
    assert payloads.make_custom_a_b_2(payloads.Cat()).value == {"kind": "cat"}
    assert agui.decode(payloads.Cat, {}).kind is None
    assert not hasattr(payloads, "Message2")
    for key, value in (
        ("point", [1, 1]),
        ("tags", ["a", "a"]),
        ("scores", {"blue": 1}),
        ("scores", {"red": 0.25}),
    ):
        with pytest.raises(agui.DecodeError, match=key):
            payloads.read_state({**state, key: value})


def test_different_schemas_of_one_name_get_their_payloads_names(tmp_path):
    for name, kind in ("a", "string"), ("b", "integer"):
        save(
            tmp_path / f"{name}.json",
            {"items": {"$ref": "#/$defs/Id"}, "$defs": {"Id": {"type": kind}}},
        )
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen.payloads]\ncustom = {a = "a.json", b = "b.json"}'
    )
    agui = build(tmp_path, config=tmp_path / "pyproject.toml")
    names = submodule(agui, "payloads").__all__
    assert {name for name in names if "Id" in name} == {"AId", "BId"}


def test_the_projects_folder_may_have_a_hash_in_its_name(tmp_path):
    folder = shutil.copytree(PAYLOADS_CONFIG.parent, tmp_path / "C#")
    agui = build(tmp_path, config=folder / "pyproject.toml")
    assert submodule(agui, "payloads").Progress(percent=1).percent == 1


def test_an_activity_must_be_an_object(tmp_path):
    save(tmp_path / "a.json", {"type": "string"})
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen.payloads]\nactivities.a = "a.json"'
    )
    with pytest.raises(CodegenError, match="not an object"):
        build(tmp_path, config=tmp_path / "pyproject.toml")
