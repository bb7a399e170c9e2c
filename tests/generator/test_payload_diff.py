import json

import pytest

from agui_codegen._diff.schemas import compare_schemas
from tests.generator.test_diff import INTEGER, STRING, listing, tagged, thing
from tests.helpers import quick_cli, save


def verdicts(tmp_path, old, new, pointer=""):
    paths = save(tmp_path / "old.json", old), save(tmp_path / "new.json", new)
    found = compare_schemas(*(f"{path}{pointer}" for path in paths))
    return [f"{c.code} {' '.join(c.breaks)}".strip() for c in found]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (thing(), thing(a=STRING), "field-added readers"),
        (thing((), True, b={}), thing((), True, a=STRING, b={}), "field-added"),
        (thing(), thing("a", a=STRING), "required-field-added writers readers python"),
        (thing(a=STRING), thing(), "field-removed writers python"),
        (
            thing("a", True, a={}, b={}),
            thing((), True, b={}),
            "field-removed readers python",
        ),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, "enum-value-added readers"),
        (tagged("a", "b"), tagged("a", "b", "c"), "variant-added readers"),
        ({**STRING, "maxLength": 1}, STRING, "constraint-loosened readers"),
        (STRING, {**STRING, "pattern": "a"}, "constraint-tightened writers"),
        (
            {**STRING, "pattern": "a"},
            {**STRING, "pattern": "b"},
            "constraint-tightened writers readers",
        ),
        (thing(a=STRING), thing(a={**STRING, "default": ""}), "default-added"),
        (thing(a={"default": None}), thing(a={}), "default-removed readers"),
        (
            {**thing(), "title": "A"},
            {**thing(), "title": "B"},
            "definition-renamed python",
        ),
        (
            {"$defs": {"A": STRING}},
            {"$defs": {"A": INTEGER}},
            "type-changed writers readers python",
        ),
    ],
)
def test_whom_a_change_breaks(tmp_path, old, new, verdict):
    assert verdicts(tmp_path, old, new) == [verdict]


HOLDERS = [
    lambda r: {**STRING, "not": r},
    lambda r: {"not": r},
    lambda r: {"enum": ["a", "b", "c"], "not": r},
    lambda r: {**listing(STRING), "contains": r},
    lambda r: {
        **thing(a=STRING),
        "if": {"required": ["a"]},
        "then": {"properties": {"a": r}},
    },
    lambda r: {"type": "object", "patternProperties": {"^x": r}},
    lambda r: {"type": "object", "dependentSchemas": {"a": {"propertyNames": r}}},
    lambda r: {"type": "array", "unevaluatedItems": r},
    lambda r: {"anyOf": [INTEGER, {"enum": ["a", "b"], "not": r}]},
    lambda r: {"$ref": "#/$defs/Many", "not": {"properties": {"kind": r}}},
]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("is_referred", [False, True])
def test_a_changed_rule_is_a_change(tmp_path, holder, is_referred):
    def schema(*values):
        rule = {"enum": list(values)}
        held = holder({"$ref": "#/$defs/Rule"} if is_referred else rule)
        return {**thing(x=held), "$defs": {"Rule": rule, "Many": tagged(*"abcdefghij")}}

    assert "rule-changed writers readers" in verdicts(
        tmp_path, schema("a"), schema("b")
    )
    assert verdicts(tmp_path, schema("a", "z"), schema("z", "a")) == []


def test_a_payload_may_have_events_of_its_own(tmp_path):
    def schema(*kinds):
        definitions = {"Event": tagged(*kinds), "EventType": STRING}
        return {**thing(e={"$ref": "#/$defs/Event"}), "$defs": definitions}

    assert verdicts(tmp_path, schema("a", "b"), schema(*"abc")) == [
        "variant-added readers"
    ]


def test_tools_are_paired_by_name(tmp_path):
    def tools(**schemas):
        return [
            {"type": "function", "function": {"name": name, "parameters": schema}}
            for name, schema in schemas.items()
        ]

    old, new = tools(a=thing(), b=thing()), tools(a=thing(x=STRING), c=thing())
    assert verdicts(tmp_path, old, new) == [
        "field-added readers",
        "tool-removed writers python",
        "tool-added",
    ]
    assert verdicts(tmp_path, old, new, "#/0/function/parameters") == [
        "field-added readers"
    ]


def test_the_command_follows_the_configurations_refs(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen.refs]\n"urn:id" = "id.json"'
    )
    save(tmp_path / "id.json", STRING)
    save(tmp_path / "old.json", thing(a={"$ref": "urn:id"}))
    save(tmp_path / "new.json", thing(a={"$ref": "urn:id"}, b=STRING))
    done = quick_cli(
        "diff",
        "old.json",
        "new.json",
        "--format",
        "json",
        "--config",
        tmp_path / "pyproject.toml",
        cwd=tmp_path,
    )
    [change] = json.loads(done.stdout)["changes"]
    assert (done.returncode, change["place"]) == (1, "Payload.b")
    mixed = quick_cli("diff", "1.0", "new.json", cwd=tmp_path)
    assert mixed.returncode == 2 and "give two of a kind" in mixed.stderr


NULL = {"type": "null"}


def beside(schema):
    return {"$ref": "#/$defs/A", "format": schema["format"]}


@pytest.mark.parametrize(
    "around",
    [
        lambda it: it,
        lambda it: thing(a=it),
        lambda it: thing(a={"type": "array", "items": it}),
        lambda it: thing(a={"type": "object", "additionalProperties": it}),
        lambda it: thing(a={"type": "object", "propertyNames": it}),
        lambda it: thing(a={"anyOf": [it, {**STRING, "format": "time"}, NULL]}),
        lambda it: thing(a={**it, "type": ["string", "null"]}),
        lambda it: thing(a={"format": it["format"], "anyOf": [STRING, NULL]}),
        lambda it: thing(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": it}},
        lambda it: thing(a={"format": it["format"]}),
        lambda it: thing(a=beside(it)) | {"$defs": {"A": STRING}},
        lambda it: thing(a=beside(it)) | {"$defs": {"A": {"anyOf": [STRING, NULL]}}},
        lambda it: thing(a={"anyOf": [beside(it), NULL]}) | {"$defs": {"A": STRING}},
        lambda it: thing(a={"allOf": [beside(it)]}) | {"$defs": {"A": STRING}},
        lambda it: thing(a={"$ref": "#/$defs/B"})
        | {"$defs": {"A": STRING, "B": beside(it)}},
    ],
)
def test_a_format_is_compared_wherever_it_stands(tmp_path, around):
    date, uuid = (around({**STRING, "format": name}) for name in ("date", "uuid"))
    assert verdicts(tmp_path, date, uuid) == ["format-changed writers readers"]
    assert verdicts(tmp_path, date, date) == []


def test_a_format_that_comes_or_goes(tmp_path):
    date = {**STRING, "format": "date"}
    assert verdicts(tmp_path, STRING, date) == ["format-added writers"]
    assert verdicts(tmp_path, date, STRING) == ["format-removed readers"]


def test_an_accepted_break_is_listed_and_fails_nothing(tmp_path):
    old = thing(a=STRING, ab=STRING) | {"title": "Trip"}
    save(tmp_path / "old.json", old)
    save(tmp_path / "new.json", thing() | {"title": "Trip"})

    def diff(*places, output="text"):
        flags = [word for place in places for word in ("--accept", place)]
        command = "diff", "old.json", "new.json", "--format", output, *flags
        return quick_cli(*command, cwd=tmp_path)

    assert [diff(place).returncode for place in ("Trip", "Trip.a")] == [1, 1]
    both = diff("Trip.a", "Trip.ab")
    assert both.returncode == 0
    assert both.stdout.endswith("Trip.ab\n2 changes, 2 breaking, 2 accepted.\n")
    assert diff("Trip.a", output="markdown").stdout.count("; accepted") == 1
    report = json.loads(diff("Trip.a", output="json").stdout)
    assert [change["accepted"] for change in report["changes"]] == [True, False]
    assert report["breaking"]


def test_bundles_are_compared_by_their_answers_too(tmp_path):
    def bundle(name, **answers):
        lines = [f'answers.{reason} = "{reason}.json"' for reason in answers]
        for reason, schema in answers.items():
            save(tmp_path / f"{reason}.json", schema)
        config = "\n".join(["[tool.agui-codegen.payloads]", *lines])
        (tmp_path / "pyproject.toml").write_text(config)
        (tmp_path / name).write_text(quick_cli("bundle", cwd=tmp_path).stdout)
        return str(tmp_path / name)

    old = bundle("old.json", seat=thing(row=STRING), meal=thing())
    new = bundle("new.json", seat=thing(row=INTEGER), bag=thing())
    assert [(c.code, c.place, c.message) for c in compare_schemas(old, new)] == [
        ("payload-removed", "MealAnswer", 'the answer to "meal" removed'),
        ("type-changed", "SeatAnswer.row", "string became integer"),
        ("payload-added", "BagAnswer", 'the answer to "bag" added'),
    ]
