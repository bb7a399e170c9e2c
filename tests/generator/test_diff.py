import json

import pytest

from agui_codegen._diff.changes import BREAKS
from agui_codegen._diff.schemas import compare_schemas
from tests.helpers import (
    SHARED,
    add_event,
    bundled_schema,
    needs_shared,
    quick_cli,
    save,
)

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def changes(tmp_path, old, new):
    found = compare_schemas(
        str(save(tmp_path / "old.json", old)), str(save(tmp_path / "new.json", new))
    )
    return [(change.code, change.place) for change in found]


def minimal(**definitions):
    schema = {
        "$defs": {
            "EventType": {"enum": []},
            "Event": {"oneOf": []},
            "BaseEvent": {"type": "object", "properties": {"type": STRING}},
            **definitions,
        }
    }
    return add_event(schema, "OneEvent", "ONE")


def thing(required=(), is_open=False, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": is_open,
    }


def tagged(*tags):
    return {"oneOf": [thing(["kind"], kind={"const": tag}) for tag in tags]}


def listing(items):
    return {"type": "array", "items": items}


CASES = [
    (thing(), thing(a=STRING), "field-added"),
    (thing(), thing(["a"], a=STRING), "required-field-added"),
    (thing(a=STRING), thing(), "field-removed"),
    (thing(a=STRING), thing(["a"], a=STRING), "field-made-required"),
    (thing(["a"], a=STRING), thing(a=STRING), "field-made-optional"),
    (thing(a=STRING, is_open=True), thing(a=STRING), "object-closed"),
    (thing(a=STRING), thing(a=STRING, is_open=True), "object-opened"),
    (thing(a=thing(b=STRING)), thing(a=thing(b=INTEGER)), "type-changed"),
    ({"const": "a"}, {"const": "b"}, "type-changed"),
    (STRING, {"type": ["string", "null"]}, "type-widened"),
    (INTEGER, {"type": "number"}, "type-widened"),
    (STRING, {}, "type-widened"),
    ({}, {"not": {"type": "null"}}, "type-narrowed"),
    ({"type": "array"}, {"type": "array", "items": STRING}, "type-narrowed"),
    ({"enum": ["a"]}, {"enum": ["b", "a"]}, "enum-value-added"),
    ({"enum": ["a", "b"]}, {"enum": ["a"]}, "enum-value-removed"),
    (tagged("a", "b"), tagged("a", "b", "c"), "variant-added"),
    (tagged("a", "b"), tagged("a"), "variant-removed"),
    (STRING, {"enum": ["a"]}, "constraint-tightened"),
    (STRING, {**STRING, "pattern": "a"}, "constraint-tightened"),
    (
        {**INTEGER, "minimum": 0},
        {**INTEGER, "exclusiveMinimum": 0},
        "constraint-tightened",
    ),
    ({**STRING, "maxLength": 1}, {**STRING, "maxLength": 2}, "constraint-loosened"),
    ({**INTEGER, "multipleOf": 4}, {**INTEGER, "multipleOf": 2}, "constraint-loosened"),
    ({**STRING, "default": "a"}, {**STRING, "default": "b"}, "default-changed"),
    (STRING, {**STRING, "default": "a"}, "default-added"),
    ({**STRING, "default": "a"}, STRING, "default-removed"),
    (STRING, {**STRING, "not": {"const": "a"}}, "rule-added"),
    (STRING, {**STRING, "deprecated": True}, "deprecated"),
    ({**INTEGER, "minimum": 1}, {**INTEGER, "exclusiveMinimum": 0}, None),
    ({"type": ["string", "null"]}, {"anyOf": [{"type": "null"}, STRING]}, None),
    ({"enum": ["a", "b"]}, {"oneOf": [{"const": "b"}, {"const": "a"}]}, None),
    (
        {"anyOf": [thing(["a"], a=STRING), thing(["b"], b=STRING)]},
        {"anyOf": [thing(["b"], b=STRING), thing(["a"], a=STRING)]},
        None,
    ),
    (
        {"anyOf": [listing(thing(a=STRING)), listing(thing(b=STRING))]},
        {"anyOf": [listing(thing(b=STRING)), listing(thing(a=STRING))]},
        None,
    ),
    (
        {"oneOf": [thing("kv", k={"const": "x"}, v={"const": "y"}), STRING]},
        {"oneOf": [thing("kv", v={"const": "y"}, k={"const": "x"}), STRING]},
        None,
    ),
    (STRING, {"anyOf": [{"enum": ["a"]}, STRING]}, None),
    ({"type": "boolean"}, {"enum": [False, True]}, None),
    (tagged("a", "b"), {**tagged("a", "b"), "description": "new"}, None),
]


@pytest.mark.parametrize(("old", "new", "code"), CASES)
def test_each_kind_of_change(tmp_path, old, new, code):
    found = changes(tmp_path, minimal(Thing=old), minimal(Thing=new))
    assert [found_code for found_code, _ in found] == [code] * (code is not None)
    assert all(place.startswith("Thing") for _, place in found)


def test_events_and_names(tmp_path):
    grown = add_event(minimal(), "PingEvent", "PING")
    assert changes(tmp_path, minimal(), grown) == [("event-added", "PingEvent")]
    assert changes(tmp_path, grown, minimal()) == [("event-removed", "PingEvent")]
    renamed = add_event(minimal(), "PongEvent", "PING")
    assert changes(tmp_path, grown, renamed) == [("definition-renamed", "PingEvent")]
    assert changes(tmp_path, minimal(A=STRING), minimal(B=STRING)) == [
        ("definition-removed", "A"),
        ("definition-added", "B"),
    ]
    nested = thing(a=thing())
    assert changes(tmp_path, minimal(A=nested), minimal(A=nested, AA=STRING)) == [
        ("definition-renamed", "AA")
    ]
    assert not BREAKS["event-added"] and not BREAKS["field-added"]


def test_a_map_that_becomes_a_class_breaks_python(tmp_path):
    old, new = minimal(A={"type": "object"}), minimal(A=thing(a={}, is_open=True))
    assert changes(tmp_path, old, new) == [
        ("map-became-class", "A"),
        ("field-added", "A.a"),
    ]


def test_a_variant_that_gains_a_tag_is_still_there(tmp_path):
    new = bundled_schema()
    new["$defs"]["TextPart"]["properties"]["type"] = {"enum": ["text", "markdown"]}
    assert changes(tmp_path, bundled_schema(), new) == [
        ("type-widened", "TextPart.type")
    ]


def test_recursive_aliases_under_other_names(tmp_path):
    def schema(target):
        trees = {n: {"type": "array", "items": {"$ref": f"#/$defs/{n}"}} for n in "AB"}
        return minimal(Thing=thing(a={"$ref": f"#/$defs/{target}"}), **trees)

    assert changes(tmp_path, schema("A"), schema("B")) == []


def test_order_and_mixins_are_no_change(tmp_path):
    schema = json.loads(json.dumps(bundled_schema(), sort_keys=True))
    definitions = schema["$defs"]
    mixin = definitions.pop("Attributable")
    for definition in definitions.values():
        for keyword in "oneOf", "enum", "required":
            definition.get(keyword, []).reverse()
        if {"$ref": "#/$defs/Attributable"} in definition.get("allOf", ()):
            definition["allOf"][-1] = {}
            definition["properties"].update(mixin["properties"])
    assert changes(tmp_path, bundled_schema(), schema) == []


def test_1_1_adds_one_field_and_going_back_breaks():
    forward = quick_cli("diff", "1.0", "1.1", "--format", "json")
    found = json.loads(forward.stdout)["changes"]
    assert forward.returncode == 0
    assert {(c["code"], c["place"].split(".")[1]) for c in found} == {
        ("field-added", "encryptedValueType")
    }
    back = quick_cli("diff", "1.1", "1.0")
    assert (
        back.returncode == 1
        and "breaks producers, consumers, Python code" in back.stdout
    )
    assert quick_cli("diff", "1.0", "1.0").stdout == "No changes.\n"
    assert quick_cli("diff", "1.0", "none.json").returncode == 2


def test_markdown_quotes_the_schemas_text(tmp_path):
    old = save(tmp_path / "old.json", minimal(Thing=thing()))
    new = save(tmp_path / "new.json", minimal(Thing=thing(**{"a|`<b>\n": STRING})))
    row = quick_cli("diff", old, new, "--format", "markdown").stdout.splitlines()[-1]
    assert (
        row
        == "| nothing | `field-added` | `` Thing.a\\|`<b>\\n `` | `optional field added` |"
    )


@needs_shared
def test_the_august_draft_reads_as_a_migration_list():
    found = {
        (c.code, c.place, c.message)
        for c in compare_schemas(str(SHARED / "spec/schemas/draft-2026-08.json"), "1.0")
    }
    assert ("definition-renamed", "TextInputContent", "renamed to TextPart") in found
    assert (
        "type-widened",
        "ToolMessage.content",
        "string became array or string",
    ) in found
    assert not [change for change in found if change[0].endswith("removed")]
    assert compare_schemas(str(SHARED / "spec/schemas/1.0.json"), "1.0") == []
