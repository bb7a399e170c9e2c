"""Finds what a library reads by converting it, though the type's schema refuses it.

pydantic takes "3" for an integer, and a field under a second name. A front end does not.
"""

from .._errors import DecodeError
from .._json import Json
from .._keyword_rules import ruled, rules_with
from .._second_pass import read
from .._shapes import ANY
from ._two_way_schema import Schema, subschemas

# The library has judged these, and rules take them in another form.
_PATTERNS = "pattern", "patternProperties"


class Spelling:
    def __init__(self, name: str, schema: Schema) -> None:
        """It keeps the schema, and changes it."""
        self._name = name
        for inner in subschemas(schema):
            for keyword in _PATTERNS:
                inner.pop(keyword, None)
        named = {f"#/$defs/{key}": it for key, it in schema.get("$defs", {}).items()}
        self._shape = ruled(ANY, rules_with(named)(schema))

    def fault_in(self, data: Json) -> DecodeError | None:
        try:
            read(self._shape, data, self._name)
        except DecodeError as error:
            return error
        return None
