import copy
import inspect
import json
import pickle
import re
from pathlib import Path
from typing import ClassVar

import msgspec
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.building import BACKENDS
from tests.helpers import bundled_schema, message, python

pytestmark = pytest.mark.every_backend

MISTAKES = (TypeError, ValueError)


def test_every_definition_is_exported_with_its_description(agui):
    for name, definition in bundled_schema()["$defs"].items():
        assert name in agui.__all__
        if "properties" in definition:
            assert (
                getattr(agui, name).__doc__.split() == definition["description"].split()
            )


def test_backends_have_the_same_names(agui, packages):
    assert agui.__all__ == packages["pydantic"].__all__


def test_constants_are_filled_in_and_may_be_given(agui):
    event = agui.TextMessageStartEvent(message_id="m")
    assert event.type is agui.EventType.TEXT_MESSAGE_START == "TEXT_MESSAGE_START"
    assert event.role is None and isinstance(event, agui.BaseEvent)
    assert event == agui.TextMessageStartEvent(
        type=agui.EventType.TEXT_MESSAGE_START, message_id="m"
    )
    assert agui.UserMessage(id="1", content="").role == "user"
    assert (
        agui.ToolCallResultEvent(message_id="m", tool_call_id="c", content="").role
        is None
    )


@pytest.mark.parametrize(
    ("name", "fields"),
    [("TextMessageEndEvent", {"message_id": "m"}), ("RemoveOperation", {"path": ""})],
)
def test_a_misspelt_or_missing_keyword_is_an_error(agui, name, fields):
    with pytest.raises(MISTAKES, match="metdata"):
        getattr(agui, name)(**fields, metdata={})
    with pytest.raises(MISTAKES):
        getattr(agui, name)()


def test_nested_objects_may_be_dicts(agui):
    operations = [{"op": "move", "from": "/a", "path": "/b", "note": None}]
    event = agui.StateDeltaEvent(delta=[*operations, agui.RemoveOperation(path="/c")])
    assert event.delta[0] == agui.MoveOperation(
        from_="/a", path="/b", extra_members={"note": None}
    )
    assert agui.to_wire(event)["delta"] == [*operations, {"op": "remove", "path": "/c"}]
    request = agui.RunAgentInput(thread_id="t", run_id="r", messages=[message("1")])
    assert request.messages == [agui.UserMessage(id="1", content="hi")]
    with pytest.raises(ValueError):
        agui.StateDeltaEvent(delta=[{"op": "add", "path": "/a"}])


@pytest.mark.parametrize(
    "wire",
    [
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "x"},
        {"type": "RAW", "event": [1]},
    ],
)
def test_decoded_instances_can_be_changed_and_copied(agui, wire):
    event = agui.decode_event(json.dumps(wire))
    for duplicate in (
        copy.copy(event),
        copy.deepcopy(event),
        pickle.loads(pickle.dumps(event)),
    ):
        assert duplicate == event
        duplicate.timestamp = 5
        assert agui.to_wire(duplicate) == {**wire, "timestamp": 5}
    assert (
        agui.to_wire(event) == wire == agui.to_wire(agui.decode_event(json.dumps(wire)))
    )


def test_dicts_may_be_added_to_an_event_later(agui):
    delta, snapshot = agui.StateDeltaEvent(delta=[]), agui.MessagesSnapshotEvent(
        messages=[]
    )
    delta.delta.append(operation := {"op": "remove", "path": "/a"})
    snapshot.messages = [{"id": "1", "role": "user", "content": "hi"}]
    reducer, verifier = agui.Reducer(state={"a": 1}), agui.Verifier(producer=True)
    for changed in agui.RunStartedEvent(thread_id="t", run_id="r"), delta, snapshot:
        verifier.check(changed)
        reducer.apply(changed)
    assert (reducer.state, reducer.messages[0].content, delta.delta) == (
        {},
        "hi",
        [operation],
    )


def test_subclasses_encode_decode_and_reduce(agui):
    class Loud(agui.TextMessageChunkEvent):
        volume: ClassVar[int | None] = None

        def shout(self):
            return self.delta.upper()

    event = Loud(message_id="m", delta="x")
    assert agui.decode(Loud, agui.encode(event)).shout() == "X"
    assert Loud.volume is None
    reducer = agui.Reducer()
    reducer.apply(event)
    assert reducer.messages[0].content == "x"


def test_the_librarys_own_dump_is_wire_json(packages):
    dumps = {
        "pydantic": lambda event: event.model_dump_json(),
        "msgspec": msgspec.json.encode,
    }
    for backend, dump in dumps.items():
        agui = packages[backend]
        for event in (
            agui.CustomEvent(name="n", value=None, metadata={"a": None}),
            agui.StateDeltaEvent(delta=[{"op": "copy", "from": "/a", "path": "/b"}]),
            agui.decode_event(b'{"type":"TOOL_CALL_ARGS","toolCallId":"c","delta":""}'),
        ):
            assert json.loads(dump(event)) == agui.to_wire(event)


@pytest.mark.filterwarnings("error")
def test_run_input_is_a_fastapi_body(packages):
    agui, app = packages["pydantic"], FastAPI()

    @app.post("/")
    def echo(body: agui.RunAgentInput) -> agui.RunAgentInput:
        return body

    client = TestClient(app)
    body = {"threadId": "t", "runId": "r", "messages": [message("1")]}
    assert client.post("/", json=body).json() == body
    assert (
        client.post(
            "/", json={**body, "messages": [{"id": "1", "content": ""}]}
        ).status_code
        == 422
    )
    assert "threadId" in client.get("/openapi.json").text


def test_the_root_needs_only_its_backend(agui, backend):
    folder = Path(agui.__file__).parent
    script = "import sys; before = set(sys.modules); import protocol; print(*set(sys.modules) - before)"
    modules = python("-c", script, cwd=folder.parent).stdout
    found = set(
        re.findall(
            r"\b(pydantic|msgspec|httpx|starlette|websockets|jiter|agui_codegen)\b",
            modules,
        )
    )
    assert "protocol.models" in modules
    assert found == {backend} - {"dataclasses"}


def test_a_class_has_its_signature_before_first_use(agui):
    program = f"""
import inspect, {agui.__name__} as agui
print(*inspect.signature(agui.ToolMessage).parameters)
"""
    names = python("-c", program, cwd=Path(agui.__file__).parents[3]).stdout.split()
    assert {"id", "content", "tool_call_id"} <= set(names)


@pytest.mark.every_backend
def test_a_constant_that_is_filled_in_shows_its_default(agui):
    parameters = inspect.signature(agui.ReasoningMessageStartEvent).parameters
    assert parameters["role"].default == "reasoning"
    assert parameters["message_id"].default is inspect.Parameter.empty


@pytest.mark.parametrize("other", BACKENDS)
def test_an_event_of_another_package_is_read_as_its_wire_form(agui, packages, other):
    patch = [{"op": "add", "path": "/a", "value": None}]
    theirs = packages[other].StateDeltaEvent(delta=patch)
    ours = agui.StateDeltaEvent(delta=patch)
    assert agui.decode_event(theirs) == ours
    assert json.loads(agui.encode_sse(theirs)[len("data:") :]) == agui.to_wire(ours)
    reducer = agui.Reducer()
    reducer.apply(theirs)
    assert reducer.state == {"a": None}
