"""Each test does one thing with the official SDK and with a drop-in, and compares."""

import copy
import datetime
import inspect
import json
import pkgutil
import random
import warnings
from enum import Enum
from functools import cached_property
from typing import ClassVar, Literal, get_args
from unittest.mock import Mock

import ag_ui
import pytest
from fastapi import FastAPI
from pydantic import (
    BaseModel,
    Field,
    TypeAdapter,
    ValidationError,
    computed_field,
    field_serializer,
)
from starlette.testclient import TestClient

from tests.documents import instance, mutated
from tests.helpers import bundled_schema, message, submodule

MODULES = [m.name[6:] for m in pkgutil.walk_packages(ag_ui.__path__, "ag_ui.")]
CLASSES = [
    name
    for name, value in vars(submodule(ag_ui, "_generated.models")).items()
    if isinstance(value, type) and BaseModel in value.__mro__[2:]
]
DUMPS = [
    {},
    {"by_alias": True},
    {"by_alias": False},
    {"mode": "json", "exclude_unset": True},
    {"exclude_none": True},
    {"exclude_defaults": True},
]


@pytest.fixture
def alike(agui):
    """`alike(job)` runs `job(module)` on a module of both, and returns the one result."""

    def compare(job, module="core"):
        theirs, ours = (job(submodule(package, module)) for package in (ag_ui, agui))
        assert ours == theirs
        return ours

    return compare


def seen(value):
    """Return what a program can tell of an object."""
    dumps = [value.model_dump(**options) for options in DUMPS]
    texts = [value.model_dump_json(), value.model_dump_json(by_alias=True)]
    return [repr(value), repr(dumps), texts, value.model_fields_set, value.model_extra]


def outcome(make):
    try:
        return seen(make())
    except ValidationError as error:
        return [(each["type"], each["loc"]) for each in error.errors()]


@pytest.mark.parametrize("module", MODULES)
def test_each_module_has_the_same_names(alike, module):
    names = getattr(submodule(ag_ui, module), "__all__", None)
    if names:
        alike(lambda m: sorted(m.__all__), module)
    else:
        defined = vars(submodule(ag_ui, module))
        names = [n for n in defined if n in CLASSES or (n.isupper() and n[0] != "_")]

    def kinds(m):
        values = {name: getattr(m, name) for name in names}
        return {
            name: value if isinstance(value, str) else value.__name__
            for name, value in values.items()
            if isinstance(value, str)
            or inspect.isfunction(value)
            or BaseModel in getattr(value, "__mro__", ())
        }

    alike(kinds, module)


def test_submodules_need_no_import(alike):
    names = "capabilities", "deprecated", "events", "token_usage", "types", "version"
    assert alike(lambda core: all(hasattr(core, name) for name in names))


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, repr(p.default)) for p in listed]


def test_functions_have_the_same_parameters(alike):
    alike(lambda core: parameters(core.aggregate_token_usage))
    alike(lambda core: parameters(core.token_usage_from_langchain_metadata))
    for name in "__init__", "encode", "get_content_type", "_encode_sse":
        alike(lambda m, n=name: parameters(getattr(m.EventEncoder, n)), "encoder")


def test_unions_and_literals_have_the_same_members(alike):
    for name in "Event", "Message", "ContentPart", "PartSource", "RunFinishedOutcome":

        def members(core, name=name):
            union, field = get_args(getattr(core, name))
            return [cls.__name__ for cls in get_args(union)], field.discriminator

        alike(members)
    for name in "Role", "ResumeStatus", "ReasoningMessageRole", "TextMessageRole":
        in_events = name != "ResumeStatus"
        module = "core.events" if in_events else "core.types"
        alike(lambda m, name=name: get_args(getattr(m, name)), module)
    alike(lambda core: sorted(c.__name__ for c in core.BaseMessage.__subclasses__()))


def test_event_types(alike):
    def looks(core):
        assert core.EventType.__bases__ == (str, Enum)
        return [
            (str(t), f"{t}", repr(t), t.value, json.dumps(t)) for t in core.EventType
        ]

    alike(looks)


def without_prose(schema):
    """Descriptions are our own, and a pattern is rewritten for Python's engine."""
    if isinstance(schema, list):
        return list(map(without_prose, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_prose(value)
        for key, value in schema.items()
        if not (key in ("description", "pattern") and isinstance(value, str))
        if value != [{}, {"type": "null"}]  # It says nothing.
    }


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_is_declared_alike(alike, name):
    def declaration(models):
        cls = getattr(models, name)
        config = {k: v for k, v in cls.model_config.items() if k != "regex_engine"}
        return {
            "bases": [base.__name__ for base in cls.__mro__],
            "config": config,
            "fields": [
                (name, f.alias, f.serialization_alias, f.is_required(), repr(f.default))
                for name, f in cls.model_fields.items()
            ],
            "signature": parameters(cls),
            "accepted": without_prose(cls.model_json_schema()),
            "written": without_prose(cls.model_json_schema(mode="serialization")),
        }

    alike(declaration, "_generated.models")


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_takes_and_gives_the_same(alike, name):
    rng, schema = random.Random(name), bundled_schema()
    for _ in range(12):
        data = instance(rng, schema["$defs"][name], schema)
        data = mutated(rng, data) if rng.random() < 0.5 else data
        text = json.dumps(data, ensure_ascii=False).encode(errors="ignore")

        def outcomes(models, text=text):
            cls = getattr(models, name)
            return [
                outcome(lambda: cls.model_validate(json.loads(text))),
                outcome(lambda: cls.model_validate_json(text)),
            ]

        alike(outcomes, "_generated.models")


class Trip(BaseModel):
    start_city: str = Field("Oslo", alias="startCity")
    note: str | None = None


def extended(core):
    class Step(core.StepStartedEvent):
        KIND: ClassVar[None] = None
        tenant_id: str
        plain: str | None = None
        declared: int | None = Field(default=None, alias="n")
        chosen: str | None = "x"
        secret: str = Field(default="s", exclude=True)
        raw_event: object = Field(default=None, exclude=True)
        _private: int = 1

        @computed_field
        def size(self) -> int:
            return len(self.step_name)

        @cached_property
        def cached(self):
            return 1

    step = Step(step_name="s", tenant_id="t", chosen=None, raw_event="hidden")
    assert step.cached
    return step


def referring_forward(core):
    class Early(core.CustomEvent):
        later: "Later | None" = Field(default=None)

    class Later(BaseModel):
        pass

    Early.model_rebuild()
    return Early(name="n", value=None)


def serialising(core):
    class Dated(core.CustomEvent):
        name: Literal["day"] = "day"
        value: datetime.date

        @field_serializer("value")
        def _as_year(self, value):
            return value.year

    return Dated(value=datetime.date(2030, 1, 2))


def nested(core):
    class Mine(core.UserMessage):
        tenant: str = "t"

    mine = Mine(id="u", content="hi", unknown=1)
    return core.MessagesSnapshotEvent(messages=[mine], raw_event={"whole": mine})


def assigned(core):
    event = core.TextMessageContentEvent(message_id="m", delta="")
    event.delta, event.mood = "later", "calm"
    return event.model_copy(update={"timestamp": 1, "more": [None]})


def with_dicts_put_in(core):
    event = core.MessagesSnapshotEvent(messages=[])
    event.messages.append(message("u"))
    return event


EVENTS = [
    extended,
    referring_forward,
    serialising,
    nested,
    assigned,
    lambda core: core.StepStartedEvent(stepName="s", timestamp="7", metadata=None),
    lambda core: core.RawEvent(event=None, unknown=None, snake_case={"a": None}),
    lambda core: core.CustomEvent(name="n", value=[float("nan"), float("inf"), (1,)]),
    lambda core: core.StateSnapshotEvent(snapshot={1: Trip(), "d": datetime.date.min}),
    lambda core: core.StateDeltaEvent(
        delta=[{"op": "move", "from": "/a", "path": "/b", "why": 1}]
    ),
    lambda core: core.StepStartedEvent.model_construct(step_name="s", mood="calm"),
    lambda core: core.RunFinishedEvent(
        thread_id="t", run_id="r", usage=[core.TokenUsage(input_tokens=1, cost=0.5)]
    ),
]


@pytest.mark.parametrize("make", EVENTS)
def test_both_doors_send_what_the_sdk_sends(agui, alike, make):
    alike(lambda core: seen(make(core)))
    alike(lambda core: seen(copy.deepcopy(make(core))))
    theirs = submodule(ag_ui, "encoder").EventEncoder().encode(make(ag_ui.core))
    event = make(submodule(agui, "core"))
    assert agui.EventEncoder is submodule(agui, "encoder").EventEncoder
    assert agui.EventEncoder().encode(event) == theirs
    wire = json.loads(theirs.removeprefix("data: "))
    assert agui.to_wire(event) == json.loads(agui.encode_sse(event)[6:]) == wire


def test_the_encoder_uses_an_objects_own_dump(agui, alike):
    class Mine(agui.RawEvent):
        def model_dump_json(self, **options):
            return repr(options)

    for event in Mine(event=1), Mock(model_dump_json=lambda by_alias: "{}"):
        alike(lambda m, event=event: m.EventEncoder().encode(event), "encoder")


def test_dicts_that_were_put_in_are_written(alike):
    with warnings.catch_warnings(action="ignore"):
        alike(lambda core: with_dicts_put_in(core).model_dump_json(by_alias=True))


def test_usage_is_added_up_without_unknown_fields(alike):
    def total(core):
        entries = [core.TokenUsage(input_tokens=1, cost=cost) for cost in ("?", 1)]
        return [usage.model_dump() for usage in core.aggregate_token_usage(entries)]

    assert alike(total) == [{"input_tokens": 2}]


def test_the_retired_part(alike):
    for given in {}, {"url": "u"}, {"id": "", "filename": "f"}:
        alike(
            lambda c, g=given: outcome(lambda: c.BinaryInputContent(mime_type="m", **g))
        )


def test_decoded_objects_are_like_validated_ones(agui):
    request = {"threadId": "t", "runId": "r", "messages": [message("u")]}
    wire = {"type": "RUN_STARTED", "threadId": "t", "runId": "r", "input": request}
    validated = TypeAdapter(agui.Event).validate_python(wire)
    for decoded in agui.decode_event(json.dumps(wire)), agui.decode_event(wire):
        assert decoded == validated
        assert seen(decoded) == seen(validated)
        decoded.input.messages[0].mood = "calm"
        assert agui.to_wire(decoded)["input"]["messages"][0]["mood"] == "calm"


def test_a_fastapi_body(alike):
    body = {"threadId": "t", "run_id": "r", "messages": [], "tools": None, "more": 1}

    def answers(core):
        app = FastAPI()

        @app.post("/")
        def echo(request: core.RunAgentInput) -> core.RunAgentInput:
            return request

        client = TestClient(app)
        sent = [client.post("/", json=each).json() for each in (body, {"runId": 1})]
        return sent, without_prose(app.openapi())

    alike(answers)
