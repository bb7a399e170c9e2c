"""A field that the schema lacks is refused, and never lost in silence."""

import dataclasses
from functools import cached_property

import pytest
from pydantic import ConfigDict, Field, computed_field

from tests.helpers import START, event, message

pytestmark = pytest.mark.every_backend

STEP = event("STEP_STARTED", stepName="s")


def with_field(base, name):
    """Return a subclass with one more field, as each backend spells that."""
    body = {"__annotations__": {name: str | None}, name: None, "__module__": __name__}
    cls = type(base)("Mine", (base,), body)
    is_dataclass = dataclasses.is_dataclass(base)
    return dataclasses.dataclass(kw_only=True)(cls) if is_dataclass else cls


def test_a_subclasss_field_is_refused_with_the_remedies(agui):
    mine = with_field(agui.StepStartedEvent, "tenant")(step_name="s", tenant="t")
    for write in agui.encode, agui.to_wire, agui.encode_sse:
        with pytest.raises(agui.EncodeError) as refusal:
            write(mine)
        for word in "Mine", '"tenant"', "overlay", "--drop-in", '"_tenant"':
            assert word in str(refusal.value)


def test_a_nested_one_has_its_path(agui):
    mine = with_field(agui.UserMessage, "tenant")(id="u", content="", tenant="t")
    with pytest.raises(agui.EncodeError, match="tenant") as refusal:
        agui.encode(agui.MessagesSnapshotEvent(messages=[mine]))
    assert refusal.value.path == "/messages/0"


def test_a_private_or_absent_one_loses_nothing(agui):
    private = with_field(agui.StepStartedEvent, "_tenant")(step_name="s")
    private._tenant = "t"
    absent = with_field(agui.StepStartedEvent, "tenant")(step_name="s")
    assert agui.to_wire([private, absent]) == [STEP, STEP]


def test_a_receiver_takes_the_declared_fields(agui):
    step = with_field(agui.StepStartedEvent, "tenant")(step_name="s", tenant="t")
    assert agui.decode_event(step) == agui.StepStartedEvent(step_name="s")
    mine = with_field(agui.UserMessage, "tenant")(id="u", content="hi", tenant="t")
    consumer = agui.Consumer()
    for each in START, step, agui.MessagesSnapshotEvent(messages=[mine]):
        consumer.push(each)
    assert agui.to_wire(consumer.messages) == [message("u")]


def test_a_history_would_lose_it_too(agui):
    mine = with_field(agui.UserMessage, "tenant")(id="u", content="hi", tenant="t")
    with pytest.raises(agui.EncodeError, match="tenant"):
        agui.Consumer([mine])


def test_pydantics_other_ways_to_add_one(packages):
    agui = packages["pydantic"]

    class Open(agui.StepStartedEvent):
        model_config = ConfigDict(extra="allow")

    class Computing(agui.StepStartedEvent):
        @computed_field
        def tenant(self) -> str:
            return "t"

    copied = agui.StepStartedEvent(step_name="s").model_copy(update={"tenant": "t"})
    for mine in copied, Open(step_name="s", tenant="t"), Computing(step_name="s"):
        with pytest.raises(agui.EncodeError, match="tenant"):
            agui.encode(mine)


def test_pydantics_ways_to_keep_one_private(packages):
    agui = packages["pydantic"]

    class Mine(agui.StepStartedEvent):
        tenant: str = Field(exclude=True)

        @cached_property
        def size(self):
            return 1

    mine = Mine(step_name="s", tenant="t")
    assert mine.size
    assert agui.to_wire(mine) == STEP


def test_a_field_that_model_construct_left_out_is_named(packages):
    agui = packages["pydantic"]
    with pytest.raises(agui.EncodeError) as refusal:
        agui.encode(agui.StepStartedEvent.model_construct())
    assert refusal.value.path == "/stepName"
