"""A class's name comes from its own definition, and `diff` says when one has to change.

The random schemas draw on so few words that names often collide.
"""

import copy
import random
from itertools import count

import pytest

from agui_codegen._config import NO_SOURCES, Payloads, Source, Sources
from agui_codegen._diff.schemas import compare_schemas
from agui_codegen._emit.payloads import plan_payloads
from agui_codegen._schema.model import Record
from agui_codegen._schema.protocol import load_protocol
from tests.helpers import quick_cli, save

SEEDS = range(25)
FIELDS = ["hotel", "room", "hotelRoom", "hotel_room", "tripHotel", "item"]
KEYS = ["TripHotel", "trip_hotel", "TripHotelRoom", "Hotel", "Item", "__schema0"]
TITLES = ["Hotel", "Stop", "TripRoom"]


class Maker:
    """Each object has a field of its own, by which its class can be told."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._marks = count()

    def object(self, keys, depth):
        names = self.random.sample(FIELDS, self.random.randint(0, 2) if depth else 0)
        fields = {name: self.field(keys, depth - 1) for name in names}
        return {
            "type": "object",
            "properties": {f"z{next(self._marks)}": {"type": "string"}} | fields,
        }

    def field(self, keys, depth):
        reference = {"$ref": f"#/$defs/{self.random.choice(keys)}"} if keys else {}
        inline = self.object(keys, depth)
        return self.random.choice(
            [
                inline,
                inline,
                reference,
                reference,
                inline | {"title": self.random.choice(TITLES)},
                inline | {"allOf": [reference]},
                {"type": "array", "items": inline},
                {"oneOf": [inline, self.object(keys, 0)]},
            ]
        )

    def tool(self, name):
        keys = self.random.sample(KEYS, 2)
        definitions = {key: self.object(keys[:n], 1) for n, key in enumerate(keys)}
        title = {"title": "Trip"} if name == "plan" else {}
        parameters = self.object(keys, 2) | title | {"$defs": definitions}
        return {"name": name, "parameters": parameters}

    def shuffled(self, value):
        if isinstance(value, dict):
            keys = self.random.sample(list(value), len(value))
            return {key: self.shuffled(value[key]) for key in keys}
        return list(map(self.shuffled, value)) if isinstance(value, list) else value

    def with_more(self, tools):
        """Add a tool, or fields of which one may use a new definition."""
        tools = copy.deepcopy(tools)
        if self.random.random() < 0.3:
            return [self.tool("add"), *tools]
        schema = tools[0]["parameters"]
        schema["$defs"].setdefault(self.random.choice(KEYS), self.object([], 1))
        added = {f: self.field(list(schema["$defs"]), 1) for f in FIELDS[::2]}
        schema["properties"] = added | schema["properties"]
        return tools


def classes_in(model):
    """Return each class's name, with the marks that it has."""
    return {
        name: sorted(key for key in definition.body.fields if key[0] == "z")
        for name, definition in model.definitions.items()
        if isinstance(definition.body, Record)
    }


def classes_of(file, tools):
    payloads = Payloads(tool_files=[Source(save(file, tools), "")])
    return classes_in(plan_payloads(payloads, NO_SOURCES).model)


def renamed(changes):
    codes = "definition-renamed", "definition-removed"
    return {change.place for change in changes if change.code in codes}


@pytest.mark.parametrize("seed", SEEDS)
def test_order_changes_no_name_and_diff_tells_of_each_that_an_addition_does(
    tmp_path, seed
):
    maker, old, new = Maker(seed), tmp_path / "old.json", tmp_path / "new.json"
    tools = [maker.tool("plan"), maker.tool("book")]
    before = classes_of(old, tools)
    assert classes_of(new, maker.shuffled(tools[::-1])) == before

    unrelated = copy.deepcopy(tools)
    schema = unrelated[0]["parameters"]
    schema["$defs"] = {"Aside": maker.object([], 0)} | schema["$defs"]
    added = {"aa": maker.object([], 0), "ab": {"$ref": "#/$defs/Aside"}}
    schema["properties"] = added | schema["properties"]
    assert classes_of(new, unrelated).items() >= before.items()

    after = classes_of(new, maker.with_more(tools))
    changed = {name for name in before if after.get(name) != before[name]}
    assert renamed(compare_schemas(str(old), str(new))) == changed


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_the_order_of_an_overlay_changes_no_name(tmp_path, seed):
    maker = Maker(seed)
    definitions = {key: maker.object(KEYS[:n], 2) for n, key in enumerate(KEYS)}
    fork = {"$ref": "1.0", "$defs": definitions | {"Trip": maker.object(KEYS, 2)}}
    first, second = (
        classes_in(load_protocol(save(tmp_path / "fork.json", each)).model)
        for each in (fork, maker.shuffled(fork))
    )
    assert first == second


def holding(**fields):
    return {"type": "object", "properties": fields}


@pytest.mark.parametrize("key", ["TripHotel", "trip_hotel"])
def test_a_definition_keeps_its_name_from_an_inline_object(tmp_path, key):
    trip = holding(stay={"$ref": f"#/$defs/{key}"})
    trip |= {"title": "Trip", "$defs": {key: holding(z1={})}}
    before = classes_of(tmp_path / "old.json", [{"name": "t", "parameters": trip}])
    trip["properties"] = {"hotel": holding(z2={})} | trip["properties"]
    after = classes_of(tmp_path / "new.json", [{"name": "t", "parameters": trip}])
    assert after == before | {"TripHotelObject": ["z2"]}
    assert after["TripHotel"] == ["z1"]


def test_a_mixin_names_what_it_holds_unless_an_earlier_name_is_chosen(tmp_path):
    definitions = {
        "AssistantMessage": {"allOf": [{"$ref": "#/$defs/Cited"}]},
        "Cited": holding(source=holding(z1={})),
    }
    fork = save(tmp_path / "fork.json", {"$ref": "1.0", "$defs": definitions})
    assert classes_in(load_protocol(fork).model)["CitedSource"] == ["z1"]
    names = {Source(fork, "/$defs/Cited/properties/source"): "AssistantMessageSource"}
    kept = load_protocol(fork, sources=Sources(names=names))
    assert classes_in(kept.model)["AssistantMessageSource"] == ["z1"]


def test_bundles_show_the_class_that_another_payload_renames(tmp_path):
    def bundle(name, *tools):
        save(tmp_path / "tools.json", tools)
        (tmp_path / name).write_text(quick_cli("bundle", cwd=tmp_path).stdout)
        return str(tmp_path / name)

    def tool(name, mark, **more):
        item, shared = {"$ref": "#/$defs/Item"}, {"$ref": "#/$defs/__schema0"}
        schema = holding(item=item, to=shared, **dict.fromkeys(more, shared))
        definitions = dict.fromkeys(["Item", "__schema0"], holding(**{mark: {}}))
        return {"name": name, "parameters": schema | {"$defs": definitions}}

    config = '[tool.agui-codegen.payloads]\ntools = "tools.json"'
    (tmp_path / "pyproject.toml").write_text(config)
    old = bundle("old.json", tool("find", "z1"))
    new = bundle("new.json", tool("find", "z1", at=True), tool("order", "z2"))
    assert renamed(compare_schemas(old, new)) == {"Item", "FindArgumentsTo"}
