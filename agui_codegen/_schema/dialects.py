"""Restates a schema in the words of JSON Schema 2020-12, whichever draft it is in.

It runs before the metaschema's check, so it passes over whatever is malformed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from . import keywords

_KNOWN = re.compile(
    r"https?://(json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?(hyper-)?schema"
    r"|spec\.openapis\.org/oas/3\.\d/dialect/[\w-]+)#?"
)
_BESIDE_NULLABLE = keywords.ANNOTATIONS - {"format", "discriminator"}
_MAY_REFUSE_NULL = {"$ref", "allOf", "enum", "const", "not", "if", *keywords.UNIONS}
_OLD_HOLDERS = ("additionalItems", "dependencies")


class Reference(str):
    """The value of a `$ref`, with the URI that it is relative to."""

    base = ""


@dataclass(frozen=True)
class Scope:
    """What a schema takes over from those around it."""

    base: str = ""
    dialect: str = ""

    @property
    def is_old_draft(self) -> bool:
        return "/draft-0" in self.dialect

    def entering(self, schema: Any) -> "Scope":
        if not isinstance(schema, dict):
            return self
        dialect = schema.get("$schema")
        inner = Scope(self.base, dialect) if isinstance(dialect, str) else self
        address = inner.id_of(schema).partition("#")[0]
        return Scope(joined(self.base, address), inner.dialect) if address else inner

    def id_of(self, schema: dict[str, Any]) -> str:
        stated = schema.get("id" if "/draft-04" in self.dialect else "$id")
        is_ignored = self.is_old_draft and "$ref" in schema and "$schema" not in schema
        return stated if isinstance(stated, str) and not is_ignored else ""


def is_known_dialect(uri: str) -> bool:
    return bool(_KNOWN.fullmatch(uri))


def joined(base: str, address: str) -> str:
    try:
        return urljoin(base, address)
    except ValueError:
        return address


def subschemas(schema: Any) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Yield the schemas directly inside one as it is written, each with its steps."""
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if isinstance(value, list) and keyword in (*keywords.HOLD_LIST, "items"):
            yield from (((keyword, index), item) for index, item in enumerate(value))
        elif keyword in (*keywords.HOLD_ONE, "additionalItems"):
            yield (keyword,), value
        elif isinstance(value, dict) and keyword in (
            *keywords.HOLD_NAMED,
            *_OLD_HOLDERS,
        ):
            yield from (((keyword, name), item) for name, item in value.items())


def modernised(schema: Any, outer: Scope) -> Any:
    """Return a copy of a schema, and of all those inside it, in today's spelling."""
    if not isinstance(schema, dict):
        return schema
    scope = outer.entering(schema)
    own: Any = {
        key: value.copy() if isinstance(value, list | dict) else value
        for key, value in schema.items()
    }
    for (*path, last), inner in subschemas(schema):
        (own[str(path[0])] if path else own)[last] = modernised(inner, scope)
    if isinstance(own.get("$ref"), str):
        own["$ref"] = reference = Reference(own["$ref"])
        reference.base = scope.base
        if scope.is_old_draft:  # It ignores what stands beside a reference.
            ignored = {*keywords.ASSERTIONS, "allOf", *_OLD_HOLDERS}
            own = {key: value for key, value in own.items() if key not in ignored}
    if scope.is_old_draft:
        own.pop("id", None)
    if isinstance(own.get("$id"), str):  # Its fragment is an anchor, and is indexed.
        own["$id"] = own["$id"].partition("#")[0]
    if isinstance(own.get("$recursiveAnchor"), bool):
        del own["$recursiveAnchor"]
    if not isinstance(own.get("examples"), list):  # Often a map, and asserts nothing.
        own.pop("examples", None)
    _restate_old_keywords(own)
    return _restate_nullable(own)


def _restate_old_keywords(schema: dict[str, Any]) -> None:
    rest = schema.pop("additionalItems", None)
    if isinstance(schema.get("items"), list):
        prefix = schema.pop("items")
        schema.update({"prefixItems": prefix} if prefix else {})
        schema.update({} if rest is None else {"items": rest})
    if isinstance(schema.get("dependencies"), dict):
        for name, needed in schema.pop("dependencies").items():
            keyword = (
                "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
            )
            if isinstance(schema.setdefault(keyword, {}), dict):
                schema[keyword][name] = needed
    for bound, exclusive in ("minimum", "exclusiveMinimum"), (
        "maximum",
        "exclusiveMaximum",
    ):
        is_flag = isinstance(schema.get(exclusive), bool)
        if is_flag and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def _restate_nullable(schema: dict[str, Any]) -> dict[str, Any]:
    """Let OpenAPI's `nullable` admit null, whatever else the schema says."""
    if not (isinstance(schema.get("nullable"), bool) and schema.pop("nullable")):
        return schema
    if schema.keys() & _MAY_REFUSE_NULL:
        notes = {
            key: schema.pop(key) for key in list(schema) if key in _BESIDE_NULLABLE
        }
        return {**notes, "anyOf": [schema, {"type": "null"}]}
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = types if "null" in types else [*types, "null"]
    return schema
