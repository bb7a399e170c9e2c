"""Spells each tuple in TypeScript, as json-schema-to-typescript cannot read `prefixItems`.

It takes a type from the annotation `tsType`, which validators pass over.
"""

import json
import re
from typing import Any

from .._schema.places import Place

_SCALARS = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "null": "null",
}


def spell_tuples(definitions: Place) -> list[str]:
    """Annotate the tuples in a schema. Return the definitions that the annotations name."""
    speller = _Speller()
    for place in definitions.walk():
        if "prefixItems" in place:
            place.schema["tsType"] = speller.type_of(place.schema)
    return sorted(speller.named)


class _Speller:
    def __init__(self) -> None:
        self.named: set[str] = set()

    def type_of(self, schema: Any) -> str:
        if isinstance(schema, bool):
            return "unknown" if schema else "never"
        if "$ref" in schema:
            return self._name(schema["$ref"].rpartition("/")[2])
        if "const" in schema or "enum" in schema:
            values = schema["enum"] if "enum" in schema else [schema["const"]]
            return _joined(" | ", [json.dumps(value) for value in values])
        parts = [self.type_of(inner) for inner in schema.get("allOf", ())]
        if members := schema.get("anyOf") or schema.get("oneOf"):
            parts.append(_joined(" | ", [self.type_of(inner) for inner in members]))
        if kinds := schema.get("type", "array" if "prefixItems" in schema else None):
            kinds = [kinds] if isinstance(kinds, str) else kinds
            parts.append(_joined(" | ", [self._of_kind(it, schema) for it in kinds]))
        return _joined(" & ", parts or ["unknown"])

    def _of_kind(self, kind: str, schema: Any) -> str:
        if kind == "array":
            return self._array(schema)
        return self._object(schema) if kind == "object" else _SCALARS[kind]

    def _array(self, schema: Any) -> str:
        rest = self.type_of(schema.get("items", True))
        if not (prefix := schema.get("prefixItems")):
            return f"{rest}[]"
        items = [
            self.type_of(item) + ("" if index < schema.get("minItems", 0) else "?")
            for index, item in enumerate(prefix)
        ]
        if rest != "never" and schema.get("maxItems") != len(prefix):
            items.append(f"...{rest}[]")
        return f"[{', '.join(items)}]"

    def _object(self, schema: Any) -> str:
        if "properties" not in schema:
            values = self.type_of(schema.get("additionalProperties", True))
            return f"{{[k: string]: {values}}}"
        members = [
            f"{json.dumps(key)}{'' if key in schema.get('required', ()) else '?'}:"
            f" {self.type_of(inner)}"
            for key, inner in schema["properties"].items()
        ]
        return f"{{{'; '.join(members)}}}"

    def _name(self, name: str) -> str:
        """The tool puts a letter that follows a digit in upper case, and respells more."""
        if not re.fullmatch("[A-Z][A-Za-z0-9]*", name):
            return "unknown"
        self.named.add(name)
        return re.sub("[0-9][a-z]", lambda found: found[0].upper(), name)


def _joined(operator: str, types: list[str]) -> str:
    return types[0] if len(types) == 1 else f"({operator.join(types) or 'never'})"
