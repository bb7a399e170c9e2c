"""What a schema means, with mixins merged and every object that has fields named."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from .._problems import Problem

Constraints: TypeAlias = Mapping[str, Any]
"""Bounds by their keyword. `pattern` and `multipleOf` hold tuples, as they add up."""

IN_PROTOCOL = "_protocol."
"""What the name of a protocol's definition starts with, in the model of the payloads."""

_USUAL_TAGS = ("type", "role", "op", "kind")


@dataclass(frozen=True)
class _Node:
    rules: tuple[str, ...] = field(default=(), kw_only=True)
    """What else must hold, that the type cannot express: JSON text, from `rule_collector.py`."""

    format: str = field(default="", compare=False, kw_only=True)
    """It asserts nothing, so only `diff` looks at it."""


@dataclass(frozen=True)
class Anything(_Node):
    nullable: bool = True


@dataclass(frozen=True)
class Nothing(_Node):
    pass


@dataclass(frozen=True)
class Scalar(_Node):
    type: str
    constraints: Constraints = field(default_factory=dict)


@dataclass(frozen=True)
class Values(_Node):
    values: tuple[Any, ...]
    extensible: bool
    """True of an enum, which a later version may add to, and false of a const."""


@dataclass(frozen=True)
class Array(_Node):
    items: Node
    prefix: tuple[Node, ...]
    constraints: Constraints

    @property
    def is_tuple(self) -> bool:
        """Whether only its fixed positions have types."""
        is_full = self.constraints.get("maxItems", math.inf) <= len(self.prefix)
        return bool(self.prefix) and (is_full or self.items in (Anything(), Nothing()))


@dataclass(frozen=True)
class Map(_Node):
    values: Node
    keys: Node
    constraints: Constraints


@dataclass(frozen=True)
class Union(_Node):
    members: tuple[Node, ...]
    exclusive: bool


@dataclass(frozen=True)
class Ref(_Node):
    name: str


Node: TypeAlias = Anything | Nothing | Scalar | Values | Array | Map | Union | Ref

STRING = Scalar("string")


@dataclass(frozen=True)
class Notes:
    """The annotations of a definition or a field."""

    description: str = ""
    deprecated: bool = False
    default: str | None = None
    """As JSON text."""


@dataclass(frozen=True)
class Field:
    key: str
    attribute: str
    node: Node
    required: bool
    notes: Notes
    place: str


@dataclass(frozen=True)
class Record:
    """An object with declared fields, which becomes a class."""

    fields: Mapping[str, Field]
    others: Map
    """What holds for the members that are not declared, and for the whole."""

    mixins: tuple[str, ...]

    @property
    def is_open(self) -> bool:
        return self.others.values != Nothing()


@dataclass(frozen=True)
class Definition:
    name: str
    body: Node | Record
    notes: Notes
    place: str
    declared: bool
    """Whether the schema names it, rather than writes it inline."""


@dataclass(frozen=True)
class Tagging:
    """The records of a union that one field tells apart, and its other members."""

    key: str
    classes: Mapping[str, str]
    rest: tuple[Node, ...]


@dataclass(frozen=True)
class Model:
    definitions: Mapping[str, Definition]
    rule_targets: Mapping[str, Any] = field(default_factory=dict)
    """The schemas that rules refer to."""

    warnings: tuple[Problem, ...] = ()
    unicode_properties: frozenset[str] = frozenset()
    """Those that its patterns name, each as its escape."""

    @property
    def own_definitions(self) -> dict[str, Definition]:
        """Those that its module writes, unlike those that payloads take from AG-UI."""
        named = self.definitions.items()
        return {name: it for name, it in named if not name.startswith(IN_PROTOCOL)}

    def reduced_to(self, roots: Iterable[str]) -> Model:
        """Return a model of some definitions, and of all that they use."""
        used = set(pending := list(roots))
        for name in pending:
            new = set(references(self.definitions[name].body)) - used
            used |= new
            pending += new
        kept = {name: it for name, it in self.definitions.items() if name in used}
        return replace(self, definitions=kept)

    def has_rules(self, node: Node) -> bool:
        """Tell whether a node, or an alias that it refers to, has rules."""
        while isinstance(node, Ref) and not node.rules:
            body = self.definitions[node.name].body
            if isinstance(body, Record):
                break
            node = body
        return bool(node.rules)

    def final(self, node: Node) -> Node:
        """Follow aliases of aliases. A record is left as a reference to its class."""
        while isinstance(node, Ref):
            body = self.definitions[node.name].body
            if isinstance(body, Record):
                break
            node = body
        return node

    def resolve(self, node: Node) -> Node | Record:
        node = self.final(node)
        return self.definitions[node.name].body if isinstance(node, Ref) else node

    def record(self, name: str) -> Record | None:
        body = self.resolve(Ref(name)) if name in self.definitions else None
        return body if isinstance(body, Record) else None

    def constant(self, field: Field) -> Values | None:
        """Return the one value of a required field, which a constructor can fill in."""
        node = self.resolve(field.node)
        if field.required and isinstance(node, Values) and len(node.values) == 1:
            return node if isinstance(node.values[0], str | int | float) else None
        return None

    def lists_null(self, node: Node) -> bool:
        """Tell whether null is named as a type or a value, and not just let through."""
        return any(
            (isinstance(member, Scalar) and member.type == "null")
            or (isinstance(member, Values) and None in member.values)
            for member in self.alternatives(node)
        )

    def alternatives(self, node: Node) -> list[Node]:
        """Return the members of a union and of the unions in it, or else the node."""
        found: list[Node] = []
        visited, pending = set(), [node]
        while pending:
            current = self.final(pending.pop())
            if not isinstance(current, Union):
                found.append(current)
            elif id(current) not in visited:
                visited.add(id(current))
                pending += reversed(current.members)
        return found

    def tagging(self, union: Union) -> Tagging | None:
        names: list[str] = []
        rest: list[Node] = []
        for member in union.members:
            leaves = self.alternatives(member)
            classes = [leaf.name for leaf in leaves if isinstance(leaf, Ref)]
            if len(classes) == len(leaves) and self._is_plain_choice(member):
                names += classes
            else:
                rest.append(member)
        if len(names) < (2 if rest else 1):
            return None
        records = [record for name in names if (record := self.record(name))]
        for key in likely_tags(records[0].fields):
            tags = [self.tags(record, key) for record in records]
            by_tag = {
                t: name for name, own in zip(names, tags, strict=True) for t in own
            }
            if all(tags) and len(by_tag) == sum(map(len, tags)):
                return Tagging(key, by_tag, tuple(rest))
        return None

    def classes_by(self, name: str, key: str) -> Mapping[str, str] | None:
        """Return a definition's classes by tag, if it is a union that `key` tells apart."""
        union = self.resolve(Ref(name))
        tagging = self.tagging(union) if isinstance(union, Union) else None
        if tagging is None or tagging.key != key or tagging.rest:
            return None
        return tagging.classes

    def _is_plain_choice(self, node: Node) -> bool:
        """Tell whether flattening a member keeps its meaning: no rule, no class twice."""
        final = self.final(node)
        if self.has_rules(node) or not isinstance(final, Union):
            return not self.has_rules(node)
        tagging = self.tagging(final)
        return tagging is not None and not tagging.rest

    def tags(self, record: Record, key: str) -> tuple[str, ...]:
        field = record.fields.get(key)
        values = self.resolve(field.node) if field and field.required else None
        if isinstance(values, Values) and all(type(v) is str for v in values.values):
            return values.values
        return ()


def likely_tags(keys: Collection[str]) -> list[str]:
    """Rank an object's keys as tags, in a way that does not depend on their order."""
    return [key for key in dict.fromkeys([*_USUAL_TAGS, *sorted(keys)]) if key in keys]


def parts(body: Node | Record) -> Iterator[Node]:
    """Yield the nodes directly inside another."""
    match body:
        case Record():
            yield from (field.node for field in body.fields.values())
            yield body.others
        case Array():
            yield from (*body.prefix, body.items)
        case Map():
            yield from (body.values, body.keys)
        case Union():
            yield from body.members
        case _:
            pass


def references(body: Node | Record) -> Iterator[str]:
    if isinstance(body, Ref):
        yield body.name
    for part in parts(body):
        yield from references(part)
