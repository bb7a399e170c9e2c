"""Spells in TypeScript what json-schema-to-typescript cannot read: tuples, and maps' keys.

It takes a type from the annotation `tsType`, which validators pass over.
"""

import json
import re
from typing import Any
from urllib.parse import unquote

from .._schema.places import Place

_SCALARS = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "null": "null",
}
_IMPLIED = {"prefixItems": "array", "propertyNames": "object"}


def annotate_types(root: Place) -> list[str]:
    """Annotate the schemas in `$defs`. Return the definitions that the annotations name."""
    speller = _TypeWriter(root.schema["$defs"])
    for place in root.walk():
        if "prefixItems" in place or speller.keys_of(place.schema):
            place.schema["tsType"] = speller.type_of(place.schema)
    return sorted(speller.named)


class _TypeWriter:
    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self.named: set[str] = set()

    def keys_of(self, schema: Any) -> list[str]:
        """Return the keys of a map that lists them, as one with an enum's does."""
        if not isinstance(schema, dict) or "patternProperties" in schema:
            return []
        keys = self._listed(schema.get("propertyNames"))
        return [key for key in keys if isinstance(key, str)]

    def _listed(self, schema: Any) -> list[Any]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return self._listed(self._definitions.get(_target(schema)))
        if "const" in schema or "enum" in schema:
            return _values(schema)
        if members := schema.get("anyOf") or schema.get("oneOf"):
            lists = [self._listed(member) for member in members]
            return [value for values in lists for value in values] if all(lists) else []
        return next(filter(None, map(self._listed, schema.get("allOf", ()))), [])

    def type_of(self, schema: Any) -> str:
        if isinstance(schema, bool):
            return "unknown" if schema else "never"
        if "$ref" in schema:
            return self._name(_target(schema))
        if "const" in schema or "enum" in schema:
            return _joined(" | ", [json.dumps(value) for value in _values(schema)])
        parts = [self.type_of(inner) for inner in schema.get("allOf", ())]
        if members := schema.get("anyOf") or schema.get("oneOf"):
            parts.append(_joined(" | ", [self.type_of(inner) for inner in members]))
        implied = [kind for keyword, kind in _IMPLIED.items() if keyword in schema]
        if kinds := schema.get("type", implied):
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
        values = schema.get("additionalProperties", True)
        fields = dict.fromkeys(self.keys_of(schema), values)
        fields |= schema.get("properties", {})
        if not fields and "properties" not in schema:
            return f"{{[k: string]: {self.type_of(values)}}}"
        members = [
            f"{json.dumps(key)}{'' if key in schema.get('required', ()) else '?'}:"
            f" {self.type_of(inner)}"
            for key, inner in fields.items()
        ]
        return f"{{{'; '.join(members)}}}"

    def _name(self, name: str) -> str:
        """Return the tool's name for a definition, or `unknown` if that is hard to foresee."""
        if not re.fullmatch("[A-Z][A-Za-z0-9]*", name):
            return "unknown"
        self.named.add(name)
        return re.sub("[0-9][a-z]", lambda found: found[0].upper(), name)


def _target(schema: Any) -> str:
    return unquote(schema["$ref"].rpartition("/")[2])


def _values(schema: Any) -> list[Any]:
    return list(schema["enum"]) if "enum" in schema else [schema["const"]]


def _joined(operator: str, types: list[str]) -> str:
    return types[0] if len(types) == 1 else f"({operator.join(types) or 'never'})"
