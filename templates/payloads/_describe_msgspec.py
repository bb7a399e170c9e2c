"""Has msgspec describe a type, and adds the keys of maps, which its schemas leave out."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from ._two_way_schema import Description, Schema, alternatives, target_of


def describe(kind: Any) -> Description:
    """A struct reads all that it writes, under the same names and in the same form."""
    try:
        schema = msgspec.json.schema(kind)
    except TypeError as error:
        # It first advises hooks, which cannot be given here.
        raise TypeError(str(error).rpartition("\n")[2]) from None
    pending, seen = [(inspect.type_info(kind), schema)], set[tuple[int, int]]()
    for info, place in pending:
        target = target_of(place, schema.get("$defs", {}))
        if (id(info), id(target)) not in seen:
            seen.add((id(info), id(target)))
            pending += _inner_pairs(info, target)
            if isinstance(info, inspect.DictType) and target.get("type") == "object":
                _add_keys(info.key_type, target)
    return Description(schema, schema)


def _inner_pairs(info: Any, schema: Schema) -> Iterator[tuple[Any, Schema]]:
    """Pair the types within a type with their schemas."""
    if isinstance(info, inspect.Metadata):
        yield info.type, schema
    elif isinstance(info, inspect.UnionType):
        yield from ((it, form) for it in info.types for form in alternatives(schema))
    elif isinstance(info, inspect.DictType):
        if isinstance(schema.get("additionalProperties"), dict):
            yield info.value_type, schema["additionalProperties"]
    elif isinstance(info, inspect.CollectionType):
        if schema.get("items"):
            yield info.item_type, schema["items"]
    elif isinstance(info, inspect.TupleType):
        yield from zip(info.item_types, schema.get("prefixItems", ()), strict=False)
    elif hasattr(info, "fields") and schema.get("title", "").partition("[")[0] == (
        info.cls.__name__
    ):
        items = schema.get("prefixItems", [])[-len(info.fields) :]
        stated = items or [schema["properties"][f.encode_name] for f in info.fields]
        yield from zip((field.type for field in info.fields), stated, strict=True)


def _add_keys(keys: Any, schema: Schema) -> None:
    if "properties" in schema:
        return  # It is another member of a union.
    keys = keys.type if isinstance(keys, inspect.Metadata) else keys
    if isinstance(keys, inspect.IntType):
        schema["propertyNames"] = {"type": "integer"}
    elif isinstance(keys, inspect.FloatType):
        schema["propertyNames"] = {"type": "number"}
    elif isinstance(keys, inspect.LiteralType):
        schema["propertyNames"] = {"enum": list(keys.values)}
    elif isinstance(keys, inspect.EnumType):
        schema["propertyNames"] = {"enum": [member.value for member in keys.cls]}
