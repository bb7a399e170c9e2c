"""Sorts the alternatives of a type into kinds, so that like is compared with like."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from .._schema.model import (
    Anything,
    Array,
    Map,
    Model,
    Node,
    Record,
    Ref,
    Scalar,
    Union,
    Values,
)

Kind = tuple[str, str | None]
"""A JSON type and, for a member of a tagged union, its tag."""

_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
}


def by_kind(model: Model, node: Node, by_tag: bool) -> dict[Kind, list[Node]]:
    kinds: dict[Kind, list[Node]] = defaultdict(list)
    values: dict[str, list[Any]] = defaultdict(list)
    listings = []
    for member in _formatted_alternatives(model, node):
        match member:
            case Ref():
                tagging = model.tagging(Union((member,), True)) if by_tag else None
                kinds["object", min(tagging.classes) if tagging else None].append(
                    member
                )
            case Values():
                listings.append(member)
                for value in member.values:
                    values[_JSON_TYPES.get(type(value), "null")].append(value)
            case Scalar():
                kinds[
                    "number" if member.type == "integer" else member.type, None
                ].append(member)
            case Anything():
                kinds["any", None].append(Anything(format=member.format))
                if member.nullable:
                    kinds["null", None].append(Scalar("null"))
            case Array() | Map():
                kinds["array" if isinstance(member, Array) else "object", None].append(
                    member
                )
            case _:
                pass
    extensible = len(listings) > 1 or any(listing.extensible for listing in listings)
    for name, listed in values.items():
        is_whole_type = name == "null" or (name == "boolean" and len(set(listed)) == 2)
        if Scalar(name) not in kinds[name, None]:  # Else the listing adds nothing.
            merged = (
                Scalar(name) if is_whole_type else Values(tuple(listed), extensible)
            )
            kinds[name, None].append(merged)
    return dict(kinds)


def _formatted_alternatives(model: Model, node: Node) -> list[Node]:
    """Return a node's alternatives, each with the formats beside the `$ref`s to it."""
    found: list[Node] = []
    visited, pending = set(), [(node, frozenset[str]())]
    while pending:
        current, formats = pending.pop()
        formats |= set(current.format.split(" and ")) - {""}
        if (id(current), formats) in visited:
            continue
        visited.add((id(current), formats))
        body = (
            model.definitions[current.name].body if isinstance(current, Ref) else None
        )
        if body and not isinstance(body, Record):
            pending.append((body, formats))
        elif isinstance(current, Union):
            pending += [(member, formats) for member in reversed(current.members)]
        elif isinstance(current, Scalar | Anything) and current != Scalar("null"):
            found.append(replace(current, format=" and ".join(sorted(formats))))
        else:
            found.append(current)
    return found


def aligned(
    before: dict[Kind, list[Node]], after: dict[Kind, list[Node]]
) -> dict[Kind, list[Node]]:
    """Return `after`, with a class whose tag has changed under the kind that it had."""
    vacated = {repr(before[kind]): kind for kind in before.keys() - after.keys()}
    return {
        kind if kind in before else vacated.get(repr(nodes), kind): nodes
        for kind, nodes in after.items()
    }


def describe(kinds: dict[Kind, list[Node]]) -> str:
    types = {
        node.type if isinstance(node, Scalar) else name
        for (name, _), nodes in kinds.items()
        for node in nodes
    }
    if "any" in types:
        return "any value" if "null" in types else "any value but null"
    return " or ".join(sorted(types)) or "nothing"
