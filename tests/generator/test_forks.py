import json
import re
import warnings

import pytest

from agui_codegen import CodegenError
from agui_codegen._diff.schemas import compare_schemas
from agui_codegen._schema.protocol import load_protocol
from tests.building import build
from tests.helpers import (
    PAYLOADS_CONFIG,
    ROOT,
    add_event,
    bundled_schema,
    call,
    consume,
    event,
    quick_cli,
    result,
    run,
    save,
    sse,
    submodule,
    text,
)

STRING = {"type": "string"}
URL = "https://ag-ui.com/spec/1.0/schema.json"
PING = {"properties": {"type": {"const": "PING"}}}


def overlay(base="1.0", **definitions):
    return {"$ref": base, "$defs": definitions}


def test_the_manuals_overlay_works_in_every_command(tmp_path):
    page = (ROOT / "docs/schemas.md").read_text("utf-8")
    fork = tmp_path / "fork.json"
    fork.write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    stream = tmp_path / "run.sse"
    stream.write_bytes(
        sse(run(event("PROGRESS", percent=5), *text("m", "hej", language="sv")))
    )
    assert quick_cli("generate", fork, "--out", tmp_path / "agui").returncode == 0
    assert "3 changes, none breaking" in quick_cli("diff", "1.0", fork).stdout
    checked = quick_cli("validate", stream, "--schema", fork)
    assert checked.returncode == 0 and "PROGRESS" not in checked.stdout
    replayed = quick_cli("replay", stream, "--schema", fork, "--format", "json")
    assert json.loads(replayed.stdout)["messages"][0]["language"] == "sv"


@pytest.mark.parametrize(
    "fork",
    [
        overlay(PingEvent=PING),
        overlay("urn:agui-codegen:schema:1.0", PingEvent=PING),
        {"$ref": "1.0", "definitions": {"PingEvent": PING}},
        overlay(
            f"{URL}#/$defs/Event",
            PingEvent={
                "allOf": [{"$ref": f"{URL}#BaseEvent"}, PING],
                "unevaluatedProperties": False,
            },
            Event={
                "anyOf": [
                    {"$ref": f"{URL}#/$defs/Event"},
                    {"$ref": "#/$defs/PingEvent"},
                ]
            },
            EventType={
                "anyOf": [{"$ref": f"{URL}#/$defs/EventType"}, {"const": "PING"}]
            },
            ToolCall={"$ref": f"{URL}#/$defs/ToolCall", "additionalProperties": False},
        ),
    ],
)
def test_an_overlay_means_what_the_whole_fork_does(tmp_path, fork):
    whole = save(
        tmp_path / "whole.json", add_event(bundled_schema(), "PingEvent", "PING")
    )
    assert compare_schemas(str(whole), str(save(tmp_path / "fork.json", fork))) == []


def test_an_overlay_keeps_its_bases_version_and_a_fields_type_is_no_event(tmp_path):
    holder = {"properties": {"entry": {"$ref": "#/$defs/DiaryEvent"}}}
    fork = {
        **overlay("1.1", DiaryEvent=PING, CustomEvent=holder),
        "$id": "urn:acme:2.3",
    }
    protocol = load_protocol(save(tmp_path / "fork.json", fork))
    assert protocol.version == "1.1" and "PING" not in protocol.events


@pytest.mark.parametrize(
    ("fork", "said"),
    [
        (overlay("7.0"), "is not bundled"),
        (overlay(ToolCall={"properties": 3}), "valid JSON Schema"),
        (overlay(ToolCall=False), "expected an object"),
        (
            overlay(TextMessageStartEvent={"properties": {"role": {"enum": ["x"]}}}),
            "TextMessageRole instead",
        ),
        (overlay(TextInputContent={"properties": {"x": STRING}}), "extend TextPart,"),
        (overlay(InputContentSource={"oneOf": [STRING]}), "extend PartSource,"),
        (overlay(ResumeStatus={"enum": ["x"]}), "extend ResumeEntry.status,"),
    ],
)
def test_a_faulty_overlay_is_refused(tmp_path, fork, said):
    with pytest.raises(CodegenError, match=said):
        load_protocol(save(tmp_path / "fork.json", fork))


@pytest.mark.parametrize(
    ("fork", "home"),
    [
        (overlay(UserMessage={"language": STRING}), "properties"),
        (overlay(UserMessage={"minimumAge": "integer"}), "properties"),
        (
            overlay(ToolCall={"properties": {}, "meta": {"$ref": "#Metadata"}}),
            "properties",
        ),
        (overlay() | {"UserMessage": {"properties": {"language": STRING}}}, "$defs"),
    ],
)
def test_a_warning_says_where_a_stray_field_belongs(tmp_path, fork, home):
    [warning] = load_protocol(save(tmp_path / "fork.json", fork)).model.warnings
    assert f'move it into "{home}"' in warning.remedy


@pytest.mark.every_backend
def test_added_fields_reach_their_messages(tmp_path, backend, caplog):
    source = {"type": "object", "properties": {"url": STRING}}
    added = {"properties": {"source": source, "note": {"type": ["string", "integer"]}}}
    events = "TextMessageStart TextMessageChunk ReasoningMessageStart ReasoningMessageChunk ToolCallStart ToolCallChunk ToolCallResult ActivitySnapshot"
    names = [f"{name}Event" for name in events.split()]
    names += ["BaseMessage", "ReasoningMessage", "ToolCall", "ToolMessage"]
    fork = overlay(
        **dict.fromkeys(names, added),
        ActivityMessage={"properties": {"source": source, "note": STRING}},
        CriticMessage={"properties": {"role": {"const": "critic"}, "content": STRING}},
        TextMessageRole={"enum": ["critic"]},
    )
    agui = build(tmp_path, fork, backend=backend)
    assert not caplog.records
    given = {"source": {"url": "u"}, "note": 0}
    done = consume(
        agui,
        run(
            *text("a", "hi", role="critic", **given),
            *text("b", "hm", family="REASONING_MESSAGE", **given),
            *call("c", "{}", **given),
            result("d", "c", **given),
            event("TEXT_MESSAGE_CHUNK", messageId="e", delta="x", **given),
            event("REASONING_MESSAGE_CHUNK", messageId="f", delta="x", **given),
            event("TOOL_CALL_CHUNK", toolCallId="g", toolCallName="t", **given),
            *text("plain", "hi"),
            event(
                "ACTIVITY_SNAPSHOT",
                messageId="h",
                activityType="t",
                content={},
                **given,
            ),
        ),
    )
    *carriers, plain, activity = (m.get("toolCalls", [m])[0] for m in done.messages)
    assert [c["id"] for c in carriers if given.items() <= c.items()] == list("abcdefg")
    assert plain.keys().isdisjoint(given)
    assert activity["source"] == given["source"] and "note" not in activity
    assert (done.error, done.codes) == (None, ["unknown-value"])
    assert isinstance(done.consumer.messages[0].source, agui.BaseMessageSource)


def test_a_half_made_fork_gets_no_consumer(tmp_path, caplog):
    paused = {
        "type": "object",
        "properties": {"type": {"const": "paused"}},
        "required": ["type"],
    }
    field = {"properties": {"cost": STRING}}
    fork = overlay(
        TextMessageRole={"enum": ["critic"]},
        Paused=paused,
        RunFinishedOutcome={"oneOf": [{"$ref": "#/$defs/Paused"}]},
        ToolCallChunkEvent=field,
        ToolCall=field,
        AsistantMessage=field,
    )
    build(tmp_path, fork, backend="dataclasses", only=["codec"])
    assert len(caplog.records) == 1
    assert 'did you mean "AssistantMessage"' in caplog.text
    with pytest.raises(CodegenError) as refusal:
        build(tmp_path, fork, backend="dataclasses")
    assert len(refusal.value.problems) == 3
    for said in (
        '"critic" has no message class',
        "no status for Paused",
        "add it to ToolCallStartEvent",
    ):
        assert said in str(refusal.value)


def test_a_field_that_a_part_reads_cannot_be_made_nullable(tmp_path):
    schema = bundled_schema()
    schema["$defs"]["RunErrorEvent"]["properties"]["code"]["type"] = ["string", "null"]
    with pytest.raises(CodegenError, match=r"RunErrorEvent\.code never being null"):
        build(tmp_path, schema)
    agui = build(tmp_path, schema, only=["codec"])
    wire = event("RUN_ERROR", message="m", code=None)
    assert agui.to_wire(agui.decode_event(json.dumps(wire))) == wire


def complaints(base, **methods):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        type("Mine", (base,), methods)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message).split()[-1].rstrip("?") for warning in caught]


def handler(self, event):
    pass


@pytest.fixture(scope="module")
def package(built):
    return built(backend="dataclasses", config=PAYLOADS_CONFIG)


@pytest.mark.parametrize("base", ["Dispatcher", "AsyncDispatcher"])
def test_a_handler_for_no_event_gets_a_warning(package, base):
    base = getattr(package, base)
    for name, meant in {
        "on_text_mesage_content": "on_text_message_content",
        "onRunStarted": "on_run_started",
        "on_custom_event": "on_custom",
        "on_thinking_start": "on_reasoning_start",
        "on_thinking_text_message_content": "on_reasoning_message_content",
    }.items():
        assert complaints(base, **{name: handler}) == [meant]
    own = "click draw customer event error message state_changed drag_start tool_selected run_error"
    assert complaints(base, **{f"on_{name}": handler for name in own.split()}) == []
    assert not complaints(
        base,
        on_tool_call=handler,
        on_tool_call_end=lambda self, e: self.on_tool_call(e),
    )


def test_a_handler_for_no_payload_gets_a_warning(package):
    base = submodule(package, "payloads").PayloadDispatcher
    known = next(name for name in vars(base) if name.startswith("on_custom_"))
    assert complaints(base, **{known: handler}, on_invalid_payload=handler) == []
    assert complaints(base, **{f"{known}_of_old": handler}) == [known]
