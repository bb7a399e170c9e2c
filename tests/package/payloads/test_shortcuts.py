"""Each quick way through a payload gives what the plain way does."""

import copy
import json
import random

import pytest

from tests import documents
from tests.building import build
from tests.helpers import submodule
from tests.package.payloads.applications import application
from tests.random_schemas import random_definitions

FORMS = {
    "type": "object",
    "properties": {
        "number": {"type": "number"},
        "maybe": {"type": ["number", "string", "null"]},
        "map": {"type": "object", "additionalProperties": {"$ref": "#/$defs/Random0"}},
        "open": {},
        "more": {"type": "array", "items": {"$ref": "#/$defs/Forms"}},
    },
    "additionalProperties": False,
}


def outcome(action, *arguments, **options):
    """`repr` tells 1 from 1.0 and True, and one class from another."""
    try:
        return repr(action(*arguments, **options))
    except ValueError as error:
        return type(error), error.message, error.path


@pytest.mark.every_backend
def test_a_schemas_payload_is_read_and_written_as_the_shapes_would(tmp_path, backend):
    rng = random.Random(0)
    schema = {"$defs": {"Forms": FORMS, **random_definitions(rng, 40)}}
    (tmp_path / "all.json").write_text(json.dumps(schema))
    lines = (f'{name} = "all.json#/$defs/{name}"' for name in schema["$defs"])
    config = tmp_path / "pyproject.toml"
    config.write_text("\n".join(["[tool.agui-codegen.payloads.custom]", *lines]))
    agui = build(tmp_path, config=config, backend=backend, only=["codec"])
    second_pass, valid = submodule(agui, "_second_pass"), 0
    for (_, name), payload in submodule(agui, "payloads._table").PAYLOADS.items():
        shape = getattr(submodule(agui, "payloads._schema"), name)
        for attempt in range(300 if name == "Forms" else 30):
            data = documents.instance(rng, schema["$defs"][name], schema)
            data = documents.mutated(rng, data) if attempt % 2 else data
            before = copy.deepcopy(data)
            expected = outcome(second_pass.read, shape, copy.deepcopy(data), name)
            assert outcome(payload.read, data) == expected
            assert outcome(payload.read_json, data) == expected
            if isinstance(expected, str):
                valid += 1
                assert payload.write(payload.read(data)) == data
                assert payload.to_send(payload.read(data), None, False) == data
            else:
                assert outcome(payload.check, data, None) == expected
                assert outcome(payload.write, data) == (agui.EncodeError, *expected[1:])
            assert data == before
    assert valid > 500


MODELS = {
    "pydantic": 'from pydantic import BaseModel as Base\nCLOSED = {"extra": "forbid"}',
    "msgspec": 'from msgspec import Struct as Base\nCLOSED = {"forbid_unknown_fields": True}',
}
TRIP = """
from typing import Any

class Stop(Base, **CLOSED):
    city: str
    price: float = 1.5

class Trip(Base):
    stops: list[Stop]
    notes: Any = None
"""


@pytest.mark.parametrize("backend", MODELS)
def test_an_own_type_is_sent_as_without_the_shortcut(tmp_path, backend):
    config = '[tool.agui-codegen.payloads]\nstate = "APP.models:Trip"'
    app = application(tmp_path, config, MODELS[backend] + TRIP, backend)
    quick = app.agui.payloads._table.PAYLOADS["state", "state"]
    plain = copy.copy(quick)
    plain._is_as_written = plain._is_spelt_as_written = lambda data: False
    rng, schema, shortcuts = random.Random(0), quick.json_schema(), 0

    def sample():
        data = documents.instance(rng, schema, schema)
        if rng.random() < 0.3:
            return documents.mutated(rng, data)
        return (
            quick.write(quick.read(data))
            if isinstance(outcome(quick.read, data), str)
            else data
        )

    for _ in range(400):
        held, data = sample(), sample()
        before = copy.deepcopy((held, data))
        shortcuts += quick._is_as_written(held)
        assert outcome(quick.read_json, data) == outcome(quick.read, data)
        assert outcome(quick.check, data, held) == outcome(plain.check, data, held)
        if isinstance(outcome(quick.read, data), str):
            value = quick.read(data)
            assert quick.to_send(value, held, False) == plain.to_send(
                value, held, False
            )
        assert (held, data) == before
    assert 100 < shortcuts < 350
