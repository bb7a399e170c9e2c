"""Has msgspec describe a type, and adds the keys of maps, which its schemas leave out."""

from collections.abc import Iterator
from enum import Flag
from typing import Any, get_origin

import msgspec
from msgspec import inspect

from ._two_way_schema import SENDS_NONE, Description, Schema, alternatives, target_of

_UNREAD_KEYS = (
    inspect.BoolType,
    inspect.NoneType,
    inspect.TupleType,
    inspect.CollectionType,
)


def describe(kind: Any) -> Description:
    """A struct reads all that it writes, under the same names and in the same form."""
    try:
        schema = msgspec.json.schema(kind)
    except TypeError as error:
        # It first advises hooks, which cannot be given here.
        raise TypeError(str(error).rpartition("\n")[2]) from None
    description = Description(schema, schema)
    pending, seen = [(inspect.type_info(kind), schema)], set[tuple[int, int]]()
    for info, place in pending:
        target = target_of(place, schema.get("$defs", {}))
        if (id(info), id(target)) in seen:
            continue
        seen.add((id(info), id(target)))
        pending += _inner_pairs(info, target)
        if isinstance(info, inspect.DictType) and target.get("type") == "object":
            # With properties, it is another member of a union.
            if "properties" not in target and (keys := _key_schema(info.key_type)):
                target["propertyNames"] = keys
        elif isinstance(info, inspect.EnumType) and issubclass(info.cls, Flag):
            if _is_schema_of(info.cls, target) and target.pop("enum", None):
                target["type"] = "integer"  # Its members can be combined.
        elif isinstance(info, inspect.RawType):
            description.unwritable.append("it has a Raw field; use Any, or its type")
        elif hasattr(info, "fields"):
            _mark_nones(info, target)
    return description


def _inner_pairs(info: Any, schema: Schema) -> Iterator[tuple[Any, Schema]]:
    """Pair the types within a type with their schemas.

    Each member of a union meets each alternative, and fits only its own.
    """
    if isinstance(info, inspect.Metadata):
        yield info.type, schema
    elif isinstance(info, inspect.UnionType):
        yield from ((it, form) for it in info.types for form in alternatives(schema))
    elif isinstance(info, inspect.DictType):
        yield info.value_type, schema.get("additionalProperties") or {}
    elif isinstance(info, inspect.CollectionType):
        yield info.item_type, schema.get("items") or {}
    elif isinstance(info, inspect.TupleType):
        yield from zip(info.item_types, schema.get("prefixItems", ()), strict=False)
    elif hasattr(info, "fields") and _is_schema_of(info.cls, schema):
        # A tag comes first in an array.
        items = schema.get("prefixItems", [])[-len(info.fields) :]
        members = schema.get("properties", {})
        stated = items or [members.get(it.encode_name, {}) for it in info.fields]
        yield from zip((it.type for it in info.fields), stated, strict=False)


def _mark_nones(info: Any, schema: Schema) -> None:
    """A default is written, unless its struct omits those."""
    cls = get_origin(info.cls) or info.cls
    omits = issubclass(cls, msgspec.Struct) and cls.__struct_config__.omit_defaults
    if _is_schema_of(cls, schema) and not omits:
        for key, field in schema.get("properties", {}).items():
            if field.get("default", ...) is None:
                field[SENDS_NONE] = f"{cls.__name__}.{key}"


def _is_schema_of(cls: type, schema: Schema) -> bool:
    """The title of a generic class has its arguments too."""
    return bool(schema.get("title", "").partition("[")[0] == cls.__name__)


def _key_schema(keys: Any) -> Schema:
    """An empty result allows any text. msgspec reads no tuple, class, bool or None."""
    match keys:
        case inspect.Metadata():
            return _key_schema(keys.type)
        case inspect.UnionType():
            return {"anyOf": [_key_schema(member) for member in keys.types]}
        case inspect.IntType():
            return {"type": "integer"}
        case inspect.FloatType():
            return {"type": "number"}
        case inspect.LiteralType():
            return {"enum": list(keys.values)}
        case inspect.EnumType():
            return {"enum": [member.value for member in keys.cls]}
        case _:
            is_unread = isinstance(keys, _UNREAD_KEYS) or hasattr(keys, "fields")
            return {"type": "null"} if is_unread else {}
