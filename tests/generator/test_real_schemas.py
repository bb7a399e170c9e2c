"""Schemas as other tools write them, unedited."""

import json
import logging
from pathlib import Path

import pytest

from agui_codegen import CodegenError
from agui_codegen._resources import BUNDLED_SCHEMAS
from tests.building import build
from tests.helpers import SHARED, load, needs_shared, save, submodule

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def project(folder, config, backend="dataclasses", **files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        save(folder / f"{name}.json", content)
    (folder / "pyproject.toml").write_text(f"[tool.agui-codegen]\n{config}")
    agui = build(folder, backend=backend, config=folder / "pyproject.toml")
    return agui, submodule(agui, "payloads")


def verdicts(agui, shape, *documents):
    def accepts(document):
        try:
            agui.decode(shape, json.dumps(document))
        except agui.DecodeError:
            return False
        return True

    return "".join("y" if accepts(document) else "n" for document in documents)


@needs_shared
def test_a2ui(tmp_path, backend):
    files = {
        n: SHARED / f"a2ui/{n}.json" for n in ("server_to_client", "client_to_server")
    }
    config = "\n".join(f"payloads.custom.{n} = '{p}'" for n, p in files.items())
    agui, payloads = project(tmp_path, config, backend)
    examples = sorted(SHARED.glob("a2ui/examples/*.json"))
    messages = [message for path in examples for message in load(path)["messages"]]
    for message in messages:
        event = agui.CustomEvent(name="server_to_client", value=message)
        typed = payloads.read_custom_server_to_client(event)
        assert payloads.make_custom_server_to_client(typed) == event
    assert len(messages) > 30
    assert {"Button", "DynamicString", "FunctionCallFormatNumber"} <= {
        *payloads.__all__
    }
    classes = [name for name in payloads.__all__ if name[0].isupper()]
    assert [name for name in classes if len(name) > 45 or name[-1].isdigit()] == []
    call = {"call": "formatNumber", "args": {"value": 1}, "returnType": "string"}
    assert verdicts(agui, payloads.DynamicString, call, {**call, "args": {}}) == "yn"
    assert verdicts(agui, payloads.DynamicNumber, call) == "n"


def test_older_drafts_and_openapi(tmp_path, backend):
    old = {
        "$schema": DRAFT_7,
        "definitions": {"Name": {"$id": "#name", **STRING}},
        **record(
            point={
                "type": "array",
                "items": [INTEGER, STRING],
                "additionalItems": False,
            },
            ignored={"$ref": "#name", "maxLength": 0},
            first={"$ref": "#/properties/point/items/0"},
            pet={"nullable": True, "enum": ["cat"]},
            note={"nullable": True, **STRING},
            step={"enum": [0.3, 0.55], "multipleOf": 0.1},
            echo={"pattern": "^(a)?\\1b$"},
            size={"minimum": 0, "exclusiveMinimum": True},
        ),
        "dependencies": {"a": ["b"], "c": {"maxProperties": 1}},
    }
    agui, payloads = project(tmp_path, 'payloads.state = "old.json"', backend, old=old)
    good = {"point": [1, "a"], "ignored": "x", "pet": None, "note": None, "step": 0.3}
    assert payloads.read_state(good).point == (1, "a")
    assert "tuple[int, str]" in payloads.AppState.__annotations__["point"]
    valid = [{"echo": "b"}, {"echo": "aab"}, {"a": 1, "b": 1}, {"c": 1}, {"size": 1}]
    assert verdicts(agui, payloads.AppState, *valid) == "y" * len(valid)
    invalid = [
        *({"point": [1, "a", 2]}, {"ignored": 1}, {"first": ""}, {"pet": "dog"}),
        *({"step": 0.55}, {"echo": "ab"}, {"a": 1}, {"c": 1, "d": 1}, {"size": 0}),
    ]
    assert verdicts(agui, payloads.AppState, *invalid) == "n" * len(invalid)


def test_an_unknown_keyword_is_one_warning(tmp_path, caplog):
    fields = {f"f{n}": {**STRING, "example": "x", "minLenght": 9} for n in range(50)}
    with caplog.at_level(logging.WARNING):
        agui, payloads = project(
            tmp_path, 'payloads.state = "s.json"', s=record(**fields)
        )
    [misspelt] = caplog.messages  # OpenAPI's "example" is no cause for one.
    assert 'did you mean "minLength"?' in misspelt
    assert verdicts(agui, payloads.AppState, {"f1": ""}) == "y"


def test_a_url_is_found_by_its_id_or_by_a_mapping(tmp_path):
    references = {
        "a": {"$ref": "https://a.invalid/id.json#/$defs/A"},
        "b": {"$ref": "https://b.invalid/v1/b.json"},
        "c": {"$ref": "urn:c"},
    }
    files = {
        "s": record(**references),
        "saved": {"$id": "https://a.invalid/id.json", "$defs": {"A": STRING}},
        "vendor/b": INTEGER,
        "vendor/c": {"type": "boolean"},
    }
    (tmp_path / "broken.json").write_text("{")
    mapping = 'refs = {"https://b.invalid/v1/" = "vendor", "urn:c" = "vendor/c.json"}'
    agui, payloads = project(tmp_path, f'payloads.state = "s.json"\n{mapping}', **files)
    documents = {"a": "", "b": 1, "c": True}, {"a": 1}, {"b": ""}, {"c": 1}
    assert verdicts(agui, payloads.AppState, *documents) == "ynnn"
    with pytest.raises(
        CodegenError, match=r"b\.invalid/v1/b\.json.*nothing is fetched"
    ):
        project(tmp_path, 'payloads.state = "s.json"')


def test_files_of_tool_definitions(tmp_path):
    parameters = {
        **record(["to"], to={"$ref": "#/$defs/City"}),
        "$defs": {"City": STRING},
    }
    book = {"name": "book", "description": "Books.", "parameters": parameters}
    files = {
        "openai": [
            {"type": "function", "function": book},
            {"type": "function", "name": "now"},
        ],
        "mcp": {
            "tools": [
                {
                    "name": "add",
                    "description": "Adds.",
                    "inputSchema": record(n=INTEGER),
                }
            ]
        },
        "one": {"type": "function", "function": book},
    }
    agui, payloads = project(
        tmp_path, 'payloads.tools = ["openai.json", "mcp.json"]', **files
    )
    offered = payloads.make_tool_book()
    assert (offered.description, offered.parameters) == ("Books.", parameters)
    assert payloads.make_tool_add().description == "Adds."
    assert payloads.make_arguments_now(payloads.NowArguments()) == "{}"
    assert verdicts(agui, payloads.BookArguments, {"to": "Oslo"}, {"to": 1}) == "yn"
    _, payloads = project(
        tmp_path, 'payloads.tools.book = "one.json#/function/parameters"'
    )
    assert payloads.make_tool_book().description == "Books."
    assert payloads.BookArguments(to="Oslo").to == "Oslo"


def test_names(tmp_path):
    def zod(key, kind):
        return {
            **record(**{key: {"$ref": "#/$defs/__schema0"}}),
            "$defs": {"__schema0": record(n=kind)},
        }

    trip = {
        "title": "Trip",
        **record(
            stay={"title": "Hotel", **record(room=record(n=INTEGER))},
            car=record(n=INTEGER),
        ),
    }
    config = """
        payloads.custom = {a = "a.json", b = "b.json", trip = "trip.json"}
        names."trip.json#/properties/car" = "Rental"
    """
    _, payloads = project(
        tmp_path, config, a=zod("tree", STRING), b=zod("node", INTEGER), trip=trip
    )
    for name in "AValueTree", "BValueNode", "Hotel", "HotelRoom", "Rental":
        assert getattr(payloads, name).__name__ == name


def test_alternatives_get_their_tags(tmp_path):
    def tagged(tag, **others):
        return record(["kind", *others], kind={"enum": [tag]}, **others)

    state = {
        **record(
            step={"anyOf": [tagged("fly", to=STRING), tagged("stay", at=STRING)]},
            pet={
                **record(id=INTEGER),
                "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}],
            },
        ),
        "$defs": {"Cat": record(["a"], a=STRING), "Dog": record(["b"], b=STRING)},
    }
    _, payloads = project(tmp_path, 'payloads.state = "s.json"', s=state)
    for name in "StepFly", "StepStay", "PetCat", "PetDog":
        assert getattr(payloads, f"AppState{name}").__name__ == f"AppState{name}"


def test_two_files_refer_to_properties_of_one_name(tmp_path):
    def zod_3(kind):
        return record(home=record(n=kind), work={"$ref": "#/properties/home"})

    config = 'payloads.custom = {a = "a.json", b = "b.json"}'
    agui, payloads = project(tmp_path, config, a=zod_3(STRING), b=zod_3(INTEGER))
    documents = {"work": {"n": "x"}}, {"work": {"n": 1}}
    assert verdicts(agui, payloads.AValue, *documents) == "yn"
    assert verdicts(agui, payloads.BValue, *documents) == "ny"


def test_a_file_of_tools_exports_no_names_of_its_own_layout(tmp_path):
    tools = [{"name": "book", "parameters": record(n=INTEGER)}, {"name": "ping"}]
    _, payloads = project(tmp_path, 'payloads.tools = ["tools.json"]', tools=tools)
    classes = {n for n in payloads.__all__ if n[0].isupper() and "Dispatcher" not in n}
    assert classes == {"BookArguments", "PingArguments"}


def test_examples_that_are_no_list_assert_nothing(tmp_path):
    state = record(n={**INTEGER, "examples": {"small": {"value": 1}}})
    agui, payloads = project(tmp_path, 'payloads.state = "s.json"', s=state)
    assert verdicts(agui, payloads.AppState, {"n": 2}, {"n": "2"}) == "yn"


def test_defaults_and_leniency_are_options(tmp_path, backend):
    view = {**record(tags={"type": "array", "default": []}), "default": {}}
    state = {
        **record(
            view=view, zoom={**INTEGER, "default": 1}, odd={**INTEGER, "default": "x"}
        ),
        "additionalProperties": False,
    }
    agui, payloads = project(tmp_path, 'payloads.state = "s.json"', backend, s=state)
    assert agui.to_wire(payloads.read_state({})) == {}
    payloads.read_state({}, defaults=True).view.tags.append(1)
    assert agui.to_wire(payloads.read_state({}, defaults=True)) == {
        "view": {"tags": []},
        "zoom": 1,
    }
    with pytest.raises(agui.DecodeError, match="/new"):
        payloads.read_state({"new": 1})
    warnings = []
    lenient = payloads.read_state(
        {"new": 1, "zoom": 2}, strict=False, on_warning=warnings.append
    )
    assert (lenient.zoom, [warning.path for warning in warnings]) == (2, ["/new"])


def test_recursive_rules_cost_no_more_than_the_data(tmp_path):
    branches = [record([key], next={"$ref": "#"}) for key in ("next", "end")]
    state = {"anyOf": [*branches, *branches], "unevaluatedProperties": {"const": 1}}
    agui, payloads = project(tmp_path, 'payloads.state = "s.json"', s=state)
    good, bad = {"end": 1}, {"end": 2}
    for _ in range(40):
        good, bad = {"next": good}, {"next": bad}
    assert verdicts(agui, payloads.AppState, good, bad) == "yn"


NAME = r"^[\p{L}\p{N} _-]+$"
UNICODE_CASES = [
    (NAME, ["Zoë 3_-", "東京", "\U00020000"], ["a!", "", "a\n"]),
    (r"^\p{Lu}\P{Lu}*$", ["Éa1"], ["éa", "ÉÉ"]),
    (r"^[^\p{L}\d]$", ["!", "٣", "\ud800"], ["é", "3"]),
    (r"^[^\P{Script=Greek}λ]$", ["β"], ["λ", "b"]),
    (r"^\p{scx=Hira}\p{General_Category=Letter}$", ["ーa"], ["aa"]),
    (r"^(?<hint>\p{Emoji_Presentation})\k<hint>$", ["🙂🙂"], ["🙂😀", "aa"]),
    (r"^[_-\p{Lu}-.]$", ["-", "_", ".", "A"], ["a", "`"]),
    (r"^[\P{Any}^]\p{Any}\p{ASCII}[^\P{Any}]$", ["^\na\n"], ["a\naa", "^aéa"]),
    (r"^\\p{2}\p{White_Space}$", ["\\pp\x85"], ["aa "]),
]


@pytest.mark.every_backend
def test_unicode_properties_hold(tmp_path, backend):
    fields = {
        f"p{i}": {**STRING, "pattern": case[0], "maxLength": 9}
        for i, case in enumerate(UNICODE_CASES)
    }
    state = record(
        **fields,
        ruled={
            **STRING,
            "not": {"pattern": r"\p{Sc}"},
            "if": True,
            "then": {"pattern": NAME},
        },
        keyed={
            "patternProperties": {r"^\p{Ll}+$": INTEGER},
            "additionalProperties": False,
        },
        listed={"enum": ["é", "!"], "pattern": NAME},
        data={"const": {"pattern": "("}, "minProperties": 1},
    )
    agui, payloads = project(tmp_path, "payloads.state = 's.json'", backend, s=state)
    cls = payloads.AppState
    for key, (_, good, bad) in zip(fields, UNICODE_CASES, strict=True):
        found = verdicts(agui, cls, *({key: text} for text in good + bad))
        assert found == "y" * len(good) + "n" * len(bad), key
    keyed = [{"keyed": k} for k in ({"é": 1}, {"é": ""}, {"É": 1})]
    others = [{key: text} for key in ("ruled", "listed") for text in "é!"]
    assert verdicts(agui, cls, *keyed, *others) == "ynnynyn"

    assert agui.encode(cls(p0="é", p1=None))
    for key in "p0", "ruled":
        with pytest.raises(agui.DecodeError, match=r"\\p\{L\}.*_-\]\+\$"):
            payloads.read_state({key: "!"})
    with pytest.raises(ValueError, match=r"\\p\{L\}.*_-\]\+\$"):
        made = cls(p0="!")
        assert backend != "pydantic"
        agui.encode(made)


def test_a_property_is_written_once_for_all_its_patterns(tmp_path):
    fields = {f"p{i}": {**STRING, "pattern": rf"^\p{{L}}{{{i}}}$"} for i in range(50)}
    config = "payloads.state = 's.json'"
    agui, _ = project(tmp_path, config, "pydantic", s=record(**fields))
    texts = [path.read_text("utf-8") for path in Path(agui.__path__[0]).rglob("*.py")]
    assert "".join(texts).count(r"\u0041-\u005a") == 1


def test_a_forks_event_has_a_unicode_pattern(built):
    schema = load(BUNDLED_SCHEMAS["1.0"])
    schema["$defs"]["StepStartedEvent"]["properties"]["stepName"]["pattern"] = NAME
    agui = built(schema, backend="msgspec", only=["codec"])
    events = [{"type": "STEP_STARTED", "stepName": name} for name in "é!"]
    assert verdicts(agui, agui.Event, *events) == "yn"


@pytest.mark.parametrize(
    ("name", "said"), [("Han", "Script=Han"), ("Alnum", "unknown"), ("sc=L", "unknown")]
)
def test_a_property_that_ecmascript_lacks_is_refused(tmp_path, name, said):
    with pytest.raises(CodegenError, match=said):
        project(tmp_path, "payloads.state = 's.json'", s={"pattern": rf"\p{{{name}}}"})


def with_item(kind, **more):
    definitions = {
        "Item": record(["id"], id=kind),
        "Box": record(item={"$ref": "#/$defs/Item"}),
        "Same": record(note=STRING),
    }
    uses = {name.lower(): {"$ref": f"#/$defs/{name}"} for name in definitions}
    return {**record(**uses), "$defs": definitions, **more}


@pytest.mark.parametrize("step", [1, -1])
def test_tools_whose_definitions_share_a_name(tmp_path, step):
    kinds = {"search": STRING, "order": INTEGER, "find": STRING}
    tools = [
        {"name": name, "inputSchema": with_item(kind, title="Input")}
        for name, kind in kinds.items()
    ]
    config = "payloads.tools = 't.json'\npayloads.custom.cart = 'c.json'"
    agui, payloads = project(tmp_path, config, t=tools[::step], c=with_item(INTEGER))
    owners = "Search", "Order", "Find"
    assert {name for name in payloads.__all__ if name[0].isupper()} == {
        *(owner + name for owner in owners for name in ("Arguments", "Item", "Box")),
        *("CartValue", "CartItem", "CartBox", "Same"),
        *("PayloadDispatcher", "AsyncPayloadDispatcher"),
    }
    boxes = [{"box": {"item": {"id": value}}} for value in ("a", 1)]
    assert verdicts(agui, payloads.SearchArguments, *boxes) == "yn"
    assert verdicts(agui, payloads.OrderArguments, *boxes) == "ny"


def test_shared_files_whose_definitions_share_a_name(tmp_path):
    uses = {name: {"$ref": f"{name}.json#/$defs/Item"} for name in ("shop", "stock")}
    files = {
        "s": record(**uses),
        "shop": with_item(STRING),
        "stock": with_item(INTEGER),
    }
    _, payloads = project(tmp_path, "payloads.state = 's.json'", **files)
    state = payloads.read_state({"shop": {"id": "a"}, "stock": {"id": 1}})
    assert state.shop == payloads.ShopItem(id="a")
    assert state.stock == payloads.StockItem(id=1)
