"""Objects of the official SDK go in, and ours come out as theirs."""

from typing import get_args

import pytest
from ag_ui import core, encoder
from pydantic import TypeAdapter
from starlette.testclient import TestClient

from tests.building import build
from tests.helpers import (
    START,
    Consumed,
    bundled_schema,
    call,
    consume,
    event,
    message,
    patch,
    python,
    run,
    snapshot,
    submodule,
    text,
)

pytestmark = pytest.mark.every_backend

EVENTS = run(
    snapshot(message("u")),
    *text("m", "Hi"),
    *call("c", "{}"),
    patch("add", "/a", value=None),
    event("CUSTOM", name="n", value=None),
)
OFFICIAL = TypeAdapter(list[core.Event]).validate_python(EVENTS)
REQUEST = {"threadId": "t", "runId": "r", "messages": [message("u")]}


def test_only_the_retired_name_is_missing(agui):
    theirs = {*core.__all__, *encoder.__all__}
    assert theirs - set(agui.__all__) == {"BinaryInputContent"}
    assert agui.AGUI_MEDIA_TYPE == encoder.AGUI_MEDIA_TYPE
    assert agui.AGUI_METADATA_KEY == core.AGUI_METADATA_KEY
    for name in "ResumeStatus", "ReasoningMessageRole":
        assert get_args(getattr(agui, name)) == get_args(getattr(core, name))


def test_the_sdk_is_not_imported():
    code = (
        "import sys, generated.agui.openai; print({'ag_ui', 'openai'} & {*sys.modules})"
    )
    assert python("-c", code).stdout == "set()\n"


def test_events_go_both_ways(agui):
    for wire, theirs in zip(EVENTS, OFFICIAL, strict=True):
        ours = agui.decode_event(wire)
        assert agui.decode_event(theirs) == agui.decode_event(ours) == ours
        assert agui.decode(type(ours), theirs) == ours
        assert agui.decode_event(agui.encode_sse(theirs)[6:]) == ours
        assert agui.to_official([ours, theirs]) == [theirs, theirs]
    with pytest.raises(TypeError, match="got a dict"):
        agui.to_official(START)


def test_requests_go_both_ways(agui, api):
    ours, theirs = agui.decode_input(REQUEST), core.RunAgentInput(**REQUEST)
    assert agui.decode_input(theirs) == agui.decode_input(ours) == ours
    assert agui.to_official(ours) == theirs
    assert api.Client("http://127.0.0.1", messages=theirs.messages).messages == (
        ours.messages
    )


@pytest.mark.parametrize("is_official", [True, False])
def test_each_stage_takes_objects(agui, is_official):
    stages = agui.Consumer(), agui.Reducer()
    verifier = agui.Verifier(producer=True)
    for item in OFFICIAL if is_official else map(agui.decode_event, EVENTS):
        stages[0].push(item)
        stages[1].apply(item)
        verifier.check(item)
    verifier.close()
    for stage in stages:
        assert agui.to_wire(stage.messages) == consume(agui, EVENTS).messages
        assert stage.state == {"a": None}
    with pytest.raises(agui.SequenceError):
        verifier.check(OFFICIAL[2])


def test_the_server_takes_official_events(agui):
    async def agent(request):
        for item in OFFICIAL:
            yield item

    app = submodule(agui, "server").agent_app(agent)
    seen = Consumed(agui, [TestClient(app).post("/", json=REQUEST).content])
    assert seen.events[1:] == EVENTS[1:]


def test_objects_are_checked_like_their_wire_form(agui):
    extended, warnings = core.StepStartedEvent(step_name="s", mood="calm"), []
    with pytest.raises(agui.DecodeError, match="mood"):
        agui.decode_event(extended)
    agui.decode_event(extended, strict=False, on_warning=warnings.append)
    assert [warning.path for warning in warnings] == ["/mood"]
    with pytest.raises(agui.DecodeError):
        agui.decode_event(core.CustomEvent(name="n", value=object()))


@pytest.mark.parametrize("count", [0, 7, 7.0, 1.5, -1, True, "7", 2**53, float("nan")])
def test_usage_helpers_agree_with_the_sdk(agui, count):
    details = {"input_token_details": {"cache_read": 1, "cache_creation": count}}
    reports = [None, {"input_tokens": count}, {"output_tokens": 2, **details}]

    def totals(sdk):
        entries = [
            sdk.token_usage_from_langchain_metadata(report, model=model)
            for model in ("b", None, "b")
            for report in reports
        ]
        return [entries, sdk.aggregate_token_usage([e for e in entries if e])]

    assert agui.to_wire(totals(agui)) == agui.to_wire(totals(core))


def test_a_fork_keeps_its_own_names(tmp_path):
    schema = bundled_schema()
    schema["$defs"]["ResumeStatus"] = {"enum": ["later"]}
    del schema["$defs"]["TokenUsage"]["properties"]["totalTokens"]
    fork = build(tmp_path, schema, backend="dataclasses", extras=["openai"])
    assert get_args(fork.ResumeStatus) == ("later",)
    counts = {"input_tokens": 1, "total_tokens": 1}
    assert fork.token_usage_from_langchain_metadata(counts).input_tokens == 1
    assert submodule(fork, "openai").Reply().usage == []
