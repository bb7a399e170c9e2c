"""Masks the fields that the schema lacks, which a gateway or a drop-in sends."""

from typing import Any

from ..._shapes import Array, Object, Shape, Tagged, TextOr
from ._masks import Rule
from ._values import masked_payload


def with_undeclared_masked(rule: Rule, shape: Shape, wire: Any, clean: Any) -> Any:
    """Mend `clean`, the masked form of `wire`: such a field's name proves nothing."""
    kind = wire.__class__
    match shape := shape.target():
        case Tagged() if kind is dict and isinstance(tag := wire.get(shape.tag), str):
            if member := shape.members.get(tag):
                return with_undeclared_masked(rule, member, wire, clean)
        case Object() if kind is dict:
            for key, item in wire.items():
                if key not in shape.fields:
                    clean = clean | masked_payload(rule, {key: item})
                elif item.__class__ in (dict, list):
                    inner = shape.fields[key].shape
                    mended = with_undeclared_masked(rule, inner, item, clean[key])
                    clean = clean | {key: mended}
        case TextOr():
            return with_undeclared_masked(rule, shape.array, wire, clean)
        case Array() if kind is list:
            pairs = zip(wire, clean, strict=True)
            return [with_undeclared_masked(rule, shape.items, *pair) for pair in pairs]
        case _:
            pass
    return clean
