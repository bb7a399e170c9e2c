"""A class's JSON Schema, as in OpenAPI, is read by programs in other languages."""

import pytest

from tests.helpers import save

STATED = r"^\d+$"


@pytest.mark.parametrize("drop_in", [False, True])
def test_a_pattern_is_spelt_as_in_the_schema(built, tmp_path, drop_in):
    code = {"type": "string", "pattern": STATED}
    ticket = {"type": "object", "properties": {"a": code, "b": code}, "required": ["a"]}
    fork = save(tmp_path / "fork.json", {"$ref": "1.0", "$defs": {"Ticket": ticket}})
    cls = built(fork, drop_in=drop_in).Ticket
    fields = cls.model_json_schema()["properties"]
    assert fields["a"]["pattern"] == fields["b"]["anyOf"][0]["pattern"] == STATED
    with pytest.raises(ValueError, match="pattern"):
        cls(a="1\n")
