"""Definitions that we have not seen, inside events, so that they meet both passes."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from tests import documents
from tests.helpers import add_event, bundled_schema, consume, event, run
from tests.random_schemas import random_definitions

pytestmark = pytest.mark.every_backend

RULED = {
    "type": "object",
    "properties": {"row": {"type": "integer"}},
    "required": ["row"],
    "not": {"required": ["void"]},
}
COUNT = 100


def fork(seed):
    """Each definition is a field of one of a few events, alone and in a list."""
    definitions = {"Ruled": RULED, **random_definitions(random.Random(seed), COUNT)}
    schema = bundled_schema()
    schema["$defs"].update(definitions)
    places = {}
    for index, name in enumerate(definitions):
        places.setdefault(f"FORK_{index // 10}", []).append(name)
    for kind, names in places.items():
        fields = {}
        for name in names:
            fields[f"one{name}"] = reference = {"$ref": f"#/$defs/{name}"}
            fields[f"all{name}"] = {"type": "array", "items": reference}
        add_event(schema, f"Fork{kind[5:]}Event", kind, fields)
    return schema, definitions, places


def forms(document):
    text = json.dumps(document)
    return document, text, (text + " " * 500).encode()


def read(agui, data):
    try:
        return agui.decode_event(data)
    except agui.DecodeError:
        return None


@pytest.mark.parametrize("seed", range(2))
def test_events_get_the_verdicts_of_jsonschema(built, backend, seed):
    schema, definitions, places = fork(seed)
    agui, rng, verdicts = built(schema, backend=backend), random.Random(seed), []
    for kind, name in ((k, name) for k, names in places.items() for name in names):
        oracle = Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"})
        for attempt in range(30):
            value = documents.instance(rng, definitions[name], schema)
            value = documents.mutated(rng, value) if attempt % 2 else value
            field = {f"one{name}": value} if attempt % 3 else {f"all{name}": [value]}
            document = event(kind, **field)
            verdicts.append(oracle.is_valid(value))
            decoded = [read(agui, data) for data in forms(document)]
            assert decoded == [decoded[0]] * 3, (definitions[name], value)
            assert (decoded[0] is not None) == verdicts[-1], (definitions[name], value)
            if verdicts[-1]:
                assert agui.to_wire(decoded[0]) == document, definitions[name]
    assert 0.25 < sum(verdicts) / len(verdicts) < 0.75


def test_an_open_object_with_a_rule_is_checked(built, backend):
    agui = built(fork(0)[0], backend=backend)
    for faulty in {}, {"row": "x"}, {"row": 1, "void": 1}:
        document = event("FORK_0", oneRuled=faulty)
        assert [read(agui, data) for data in forms(document)] == [None] * 3
        assert isinstance(consume(agui, run(document)).error, agui.DecodeError)
    valid = agui.decode_event(json.dumps(event("FORK_0", oneRuled={"row": 1})))
    assert valid.one_ruled == agui.Ruled(row=1)
