"""Schemas that we have not seen: supported exactly, or refused clearly."""

import ast
import json
import random
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from agui_codegen import CodegenError, generate
from agui_codegen._emit.rendering import format_source
from tests import documents
from tests.building import EXTRAS, build
from tests.helpers import (
    SHARED,
    add_event,
    bundled_schema,
    consume,
    event,
    needs_shared,
    run,
    save,
    submodule,
    without_raw_and_custom,
)
from tests.random_schemas import random_definitions


def with_definitions(**definitions):
    schema = bundled_schema()
    schema["$defs"].update(definitions)
    return schema


def closed(properties, required=()):
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def accepts(agui, name, document):
    try:
        agui.decode(getattr(agui, name), json.dumps(document))
    except agui.DecodeError:
        return False
    return True


def without_nulls(value):
    if isinstance(value, dict):
        return {
            key: without_nulls(item) for key, item in value.items() if item is not None
        }
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(4))
def test_random_schemas_give_the_verdicts_of_jsonschema(tmp_path, backend, seed):
    rng = random.Random(f"{backend}{seed}")
    definitions = random_definitions(rng, 80)
    schema = with_definitions(**definitions)
    agui, verdicts = build(tmp_path, schema, backend=backend), []
    for name, definition in definitions.items():
        oracle = Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"})
        for attempt in range(60):
            document = documents.instance(rng, definition, schema)
            document = documents.mutated(rng, document) if attempt % 2 else document
            verdicts.append(oracle.is_valid(document))
            assert accepts(agui, name, document) == verdicts[-1], (
                name,
                definition,
                document,
            )
            text, shape = json.dumps(document), getattr(agui, name)
            if verdicts[-1]:
                # Only in an optional field that allows it may a null come back absent.
                try:
                    returned = agui.to_wire(agui.decode(shape, text))
                except agui.EncodeError:  # Another keyword required that null.
                    assert without_nulls(document) != document
                    continue
                assert without_nulls(returned) == without_nulls(document)
            else:
                try:
                    warnings = []
                    agui.decode(shape, text, strict=False, on_warning=warnings.append)
                except agui.DecodeError:
                    continue
                assert warnings
    assert 0.25 < sum(verdicts) / len(verdicts) < 0.75


def test_a_new_event_needs_no_change_to_the_generator(tmp_path, backend):
    schema = add_event(
        bundled_schema(), "PingEvent", "PING", {"seq": {"type": "integer"}}, ["seq"]
    )
    add_event(schema, "OddEvent", "unhandled")
    del (
        schema["$defs"]["OddEvent"]["allOf"],
        schema["$defs"]["OddEvent"]["unevaluatedProperties"],
    )
    schema["$id"] = "https://example.com/spec/1.12/schema.json"
    agui, seen = build(tmp_path, schema, backend=backend), []

    class Handlers(agui.Dispatcher):
        def on_ping(self, event):
            seen.append(event)

        def on_unhandled_1(self, event):
            seen.append(agui.to_wire(event))

    events = [event("PING", seq=1), event("unhandled", timestamp="open")]
    for wire in events:
        decoded = agui.decode_event(json.dumps(wire))
        assert isinstance(decoded, agui.BaseEvent)
        Handlers().dispatch(decoded)
    assert (seen, agui.PROTOCOL_VERSION) == ([agui.PingEvent(seq=1), events[1]], "1.12")
    done = consume(agui, run(*events))
    assert (done.error, done.messages, done.state, done.codes) == (None, [], {}, [])


def test_a_later_schema_changes_what_the_fixed_code_builds(tmp_path, backend):
    schema = add_event(bundled_schema(), "OtherStepEvent", "step_started")
    definitions = schema["$defs"]
    field_of(definitions, "AssistantMessage")["content"]["minLength"] = 1
    field_of(definitions, "TextMessageContentEvent")["delta"]["minLength"] = 1
    for name in "TextMessageChunkEvent", "TextMessageStartEvent":
        field_of(definitions, name)["lang"] = {"type": "string"}
    agui, warnings = build(tmp_path, schema, backend=backend), []
    assert agui.EventType.STEP_STARTED == "STEP_STARTED"
    assert {"on_step_started", "on_step_started_1"} <= set(dir(agui.Dispatcher))
    chunks = [
        event("TEXT_MESSAGE_CHUNK", messageId="m", lang="nb", delta=d)
        for d in ("", "x")
    ]
    *events, finish = run(*chunks)
    consumer = agui.Consumer(on_warning=warnings.append)
    given = [
        e
        for wire in [*events, {**finish, "outcome": {"type": "new"}}]
        for e in consumer.push(wire)
    ]
    assert (given[1].lang, consumer.messages[0].content) == ("nb", "x")
    assert [warning.path for warning in warnings] == ["/outcome"]


NAMES = {
    "class": "class_",
    "None": "none",
    "str": "str_",
    "type": "type",
    "id": "id",
    "_id": "field_id",
    "__init__": "field_init",
    "copy": "copy_",
    "model_config": "model_config_",
    "self": "self_",
    "field": "field",
    "2fa": "field_2fa",
    "with-hyphen": "with_hyphen",
    "it's \"\\\n": "it_s",
    "HTTPServer": "http_server",
    "名前": "名前",
    "\ufb01le": "file",
    "": "field_empty",
    "$": "field_u0024",
    "extra_members": "extra_members_",
    "register": "register_",
    "fooBar": "foo_bar_1",
    "foo_bar": "foo_bar_2",
}


def test_any_name_works(tmp_path, backend):
    awkward = closed({key: {"type": "string"} for key in NAMES}, list(NAMES)[::2])
    classes = {
        name: closed({"n": {"const": name}}, ["n"])
        for name in (
            "Any",
            "Reducer",
            "my-type",
            "MyType",
            "1",
            "名前",
            "String",
            "Object",
            "Type",
            "List",
            "Exception",
            "My_Type",
            "Enum",
            "BaseModel",
            "Struct",
            "Dict",
            "ValueError",
        )
    }
    union = {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in classes]}
    schema = with_definitions(Awkward=awkward, Each=union, **classes)
    agui = build(tmp_path, schema, backend=backend)
    wire = {key: f"value of {key}" for key in NAMES}
    made = agui.Awkward(**{NAMES[key]: value for key, value in wire.items()})
    assert agui.decode(agui.Awkward, wire) == made and agui.to_wire(made) == wire
    if backend == "pydantic":
        assert json.loads(made.model_dump_json()) == wire
    python_names = [
        "Any_",
        "Reducer_",
        "MyType2",
        "MyType",
        "Type1",
        "Type名前",
        "String",
        "Object",
        "Type",
        "List",
        "Exception",
        "My_Type",
        "Enum",
        "BaseModel",
        "Struct",
        "Dict",
        "ValueError",
    ]
    assert [getattr(agui, name)().n for name in python_names] == list(classes)


def test_an_open_object_may_declare_extra_members(tmp_path, backend):
    team = {"type": "object", "properties": {"extraMembers": {"type": "integer"}}}
    agui = build(tmp_path, with_definitions(Team=team), backend=backend)
    decoded = agui.decode(agui.Team, {"extraMembers": 1, "x": 2})
    assert (decoded.extra_members_, decoded.extra_members) == (1, {"x": 2})


TEXTS = [
    '"""; raise SystemExit; """',
    "ends in \\",
    'ends in "',
    '"starts',
    "{{ 7 * 7 }} {% raw %} {#",
    "\\N{x} \\u12 \x00\r\u2028",
    "a\n'''\n  # fmt: off",
    '"' * 7,
    "a_Later0_b",
]


def test_text_stays_text(tmp_path, backend):
    definitions = {}
    for index, text in enumerate(TEXTS):
        field = {"const": text, "description": text, "default": text}
        definitions[f"Text{index}"] = {
            **closed({"a": field, "b": field}, ["a"]),
            "description": text,
        }
        definitions[f"Alias{index}"] = {"enum": [text, "x"], "title": text + "\ud800"}
    schema = add_event(with_definitions(**definitions), "QuoteEvent", TEXTS[0])
    schema["$id"] = "urn:coding:utf-7\nraise SystemExit"
    agui = build(tmp_path, schema, backend=backend)
    for index, text in enumerate(TEXTS):
        cls = getattr(agui, f"Text{index}")
        assert cls().a == text and cls.__doc__.split() == text.split()
        assert accepts(agui, f"Alias{index}", text) and cls(a=text) == cls()
    assert agui.to_wire(agui.QuoteEvent()) == event(TEXTS[0])
    for name in "models.py", "_schema.py", "_dispatcher.py":
        text = Path(agui.__file__).with_name(name).read_text("utf-8")
        assert ast.parse(format_source(text)).body


def test_references_and_intersections(tmp_path, backend):
    (tmp_path / "more").mkdir()
    save(
        tmp_path / "more/other file.json",
        {"$defs": {"Short": {"$anchor": "short", "$ref": "last.json"}}},
    )
    save(tmp_path / "more/last.json", {"type": "string", "maxLength": 3})
    parent = {
        "type": "object",
        "properties": {"a": {"$ref": "more/other%20file.json#short"}},
    }
    child = {
        "allOf": [{"$ref": "#/$defs/Parent"}],
        "properties": {"a": {"minLength": 2, "format": "email", "deprecated": True}},
    }
    tree = {
        "anyOf": [closed({"next": {"$ref": "#/$defs/Tree"}, key: {}}) for key in "ab"]
    }
    patterns = {
        "Line": {"pattern": "^\\d.$"},
        "Name": {"pattern": "^(?<x>[\\s&&a])\\k<x>\\u{1F642}"},
    }
    agui = build(
        tmp_path,
        with_definitions(Parent=parent, Child=child, Tree=tree, **patterns),
        backend=backend,
    )
    assert [accepts(agui, "Child", {"a": "x" * n}) for n in range(1, 5)] == [
        False,
        True,
        True,
        False,
    ]
    assert [accepts(agui, "Line", s) for s in ("1a", "1a\n", "\u0661a", "1\r")] == [
        True,
        False,
        False,
        False,
    ]
    assert accepts(agui, "Name", "\xa0\xa0\U0001f642")
    deep = {"wrong": 1}
    for _ in range(100):
        deep = {"next": deep}
    assert not accepts(agui, "Tree", deep)  # Not in 2**100 steps.


def test_a_long_chain_of_definitions(tmp_path):
    chain = {
        f"Link{n}": closed({"next": {"$ref": f"#/$defs/Link{n + 1}"}})
        for n in range(1200)
    }
    agui = build(
        tmp_path, with_definitions(**chain, Link1200={}), backend="dataclasses"
    )
    assert agui.decode(agui.Link0, {"next": {}}) == agui.Link0(next=agui.Link1())


def refusal(tmp_path, schema, **options):
    with pytest.raises(CodegenError) as error:
        generate(save(tmp_path / "s.json", schema), out=tmp_path / "out", **options)
    return str(error.value)


def test_every_keyword_that_cannot_be_honoured_is_listed(tmp_path):
    cases = {
        "A/$dynamicRef": {"$dynamicRef": "#a"},
        "B/patternProperties/(": {"patternProperties": {"(": {}}},
        "C/not/pattern": {"not": {"pattern": "("}},
        "E/pattern": {"pattern": "\\p{Letters}"},
        "F": {"$ref": "https://example.invalid/schema.json"},
        "G": {"anyOf": [{"$ref": "#/$defs/G"}, {"type": "null"}]},
        "H": {"allOf": [{"$ref": "#/$defs/H"}]},
        "K": {"$ref": "absent.json"},
    }
    schema = with_definitions(
        Fine={"x-note": 1}, **{pointer[0]: case for pointer, case in cases.items()}
    )
    assert set(
        re.findall(r"s\.json#/\$defs/(\S+): ", refusal(tmp_path, schema))
    ) == set(cases)


def field_of(definitions, name):
    return definitions[name]["properties"]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (
            lambda d: d["EventType"]["enum"].append("PING"),
            'lists "PING", but Event has no such event',
        ),
        (
            lambda d: d["EventType"]["enum"].remove("RAW"),
            "unlike RawEvent",
        ),
        (
            lambda d: (d["EventType"]["enum"].pop(1), d["Event"]["oneOf"].pop(1)),
            "relies on TEXT_MESSAGE_CONTENT",
        ),
        (
            lambda d: field_of(d, "RawEvent").update(type={"const": "CUSTOM"}),
            "unlike CustomEvent",
        ),
        (
            lambda d: field_of(d, "AssistantMessage").pop("toolCalls"),
            "AssistantMessage.toolCalls, which is gone",
        ),
        (
            lambda d: field_of(d, "ToolCallArgsEvent").update(
                delta={"type": "integer"}
            ),
            "delta being of type string",
        ),
        (
            lambda d: field_of(d, "SystemMessage").update(content={"type": "array"}),
            "SystemMessage.content being of type text",
        ),
        (
            lambda d: d["UserMessage"]["required"].append("name"),
            'UserMessage, and has no value for "name"',
        ),
        (
            lambda d: field_of(d, "ToolCall").pop("encryptedValue"),
            "ToolCall.encryptedValue, which is gone",
        ),
        (
            lambda d: field_of(d, "AssistantMessage")["toolCalls"].update(items={}),
            "toolCalls being of type ToolCall[]",
        ),
        (
            lambda d: field_of(d, "ActivitySnapshotEvent")["replace"].update(
                default=False
            ),
            "replace meaning true",
        ),
        (lambda d: d["ToolCallArgsEvent"]["required"].pop(), "delta being required"),
        (
            lambda d: d["ToolMessage"]["required"].append("error"),
            'has no value for "error"',
        ),
        (
            lambda d: field_of(d, "ToolCallEndEvent").update(tool_call_id={}),
            '"toolCallId" and "tool_call_id"',
        ),
        (
            lambda d: field_of(d, "RawEvent").update(raw_event={}),
            '"raw_event" and the inherited "rawEvent"',
        ),
    ],
)
def test_a_schema_that_the_fixed_code_cannot_serve(tmp_path, edit, expected):
    schema = bundled_schema()
    edit(schema["$defs"])
    assert expected in refusal(tmp_path, schema)


def test_what_nothing_relies_on_may_go(tmp_path, backend):
    schema = without_raw_and_custom()
    definitions = schema["$defs"]
    del (
        definitions["AgentCapabilities"],
        field_of(definitions, "BaseEvent")["timestamp"],
    )
    agui = build(tmp_path, schema, backend=backend, extras=EXTRAS)
    for name in *EXTRAS, "server.middleware", "server.testing":
        submodule(agui, name)
    chunk = event("TEXT_MESSAGE_CHUNK", messageId="m", delta="x")
    assert (
        consume(agui, run(chunk, event("RAW", event=1))).messages[0]["content"] == "x"
    )


@needs_shared
def test_the_august_draft_is_refused_for_what_it_lacks(tmp_path):
    with pytest.raises(CodegenError, match="RunFinishedCancelledOutcome"):
        generate(SHARED / "spec/schemas/draft-2026-08.json", out=tmp_path)


def test_a_schema_keeps_names_that_the_classes_import_too(tmp_path, backend):
    classes = ["Tagged", "Unread", "Omissible", "ExactModel", "TAGS", "CONTAINERS"]
    schema = with_definitions(
        NotNull={"type": "string"},
        **{name: closed({"tag": {"type": "string"}}) for name in classes},
    )
    fields = {n.lower(): {"$ref": f"#/$defs/{n}"} for n in [*classes, "NotNull"]}
    add_event(schema, "LabelEvent", "LABEL", fields)
    label = schema["$defs"]["LabelEvent"]
    label["properties"] = {"tag": {"type": "string"}, **label["properties"]}
    agui = build(tmp_path, schema, backend=backend)

    held = {name.lower(): {"tag": name} for name in classes}
    wire = event("LABEL", tag="a", notnull="b", rawEvent=[1], **held)
    decoded = agui.decode_event(json.dumps(wire))
    assert decoded == agui.LabelEvent(tag="a", notnull="b", raw_event=[1], **held)
    assert agui.to_wire(decoded) == wire
    for name in classes:
        assert getattr(decoded, name.lower()) == getattr(agui, name)(tag=name)
    assert not accepts(agui, "Event", {**wire, "tag": None})


def test_a_chunk_expands_to_an_event_with_tighter_bounds(tmp_path, backend):
    schema = bundled_schema()
    schema["$defs"]["TextMessageContentEvent"]["properties"]["delta"]["minLength"] = 2
    agui = build(tmp_path, schema, backend=backend)
    reducer = agui.Reducer()
    reducer.apply(agui.TextMessageChunkEvent(message_id="m", delta="x"))
    assert reducer.messages[0].content == "x"
