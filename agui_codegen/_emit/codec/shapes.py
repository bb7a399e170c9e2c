"""Writes the shape of each definition, which both passes go by."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..._schema import keywords
from ..._schema.graph import dependency_order
from ..._schema.model import (
    IN_PROTOCOL,
    STRING,
    Anything,
    Array,
    Field,
    Map,
    Node,
    Nothing,
    Record,
    Ref,
    Scalar,
    Union,
    Values,
)
from ..._schema.patterns import properties_in, to_python
from ..layout import Layout
from ..source import call, literal

_RANGE = "minimum", "maximum"


@dataclass(frozen=True)
class Assignment:
    name: str
    expression: str
    annotation: str


class ShapeWriter:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._model = layout.model
        self._written: set[str] = set()
        self.has_rules = False

    def write(self) -> list[Assignment]:
        """Return one assignment for each definition, each after those that it uses."""
        definitions = self._model.own_definitions
        needs = self._layout.dependencies()
        for name, definition in definitions.items():
            if isinstance(definition.body, Record):
                needs[name] = [*definition.body.mixins, *needs[name]]
        order, cycle_edges = dependency_order(needs)
        assignments = []
        for name in order:
            body = definitions[name].body
            is_record = isinstance(body, Record)
            expression = (
                self._object(name, body)
                if isinstance(body, Record)
                else self._alias(name, body)
            )
            # A type checker cannot infer what is used before it is defined.
            kind = "shapes.Object" if is_record else "shapes.Shape"
            is_used_early = any(name == used for _, used in cycle_edges)
            assignments.append(Assignment(name, expression, kind * is_used_early))
            self._written.add(name)
        return assignments

    def _alias(self, name: str, node: Node) -> str:
        if self._layout.event_members and name == "EventType":
            return "shapes.Choice(*models.EventType)"
        if self._layout.event_members and name == "Event" and isinstance(node, Union):
            return self._union(node, "shapes.Events")
        return self._shape(node)

    def _object(self, name: str, record: Record) -> str:
        options = {"extra": self._shape(record.others.values)} if record.is_open else {}
        fields = list(record.fields.values())
        if presets := [
            field.attribute for field in fields if self._layout.preset(field)
        ]:
            options["presets"] = literal(presets)
        defaults = {
            field.key: json.loads(field.notes.default or "")
            for field in fields
            if field.notes.default is not None and not field.required
        }
        if defaults and not self._layout.event_types:
            options["defaults"] = literal(defaults)
        if rule := self._rule(record.others):
            options["rule"] = rule
        bases, inherited = self._bases(record)
        fields = [f for f in fields if inherited.get(f.key) != (f.node, f.required)]
        if name in self._layout.event_types and "type" in inherited:
            # `Events` narrows it, unless this event is defined after that union.
            fields = [f for f in fields if f.key != "type" or "Event" in self._written]
        if bases:
            options = {"bases": f"[{', '.join(bases)}]", **options}
        is_open_base = record.is_open and self._layout.is_base(name)
        cls = f"OPEN_BASES[models.{name}]" if is_open_base else name
        arguments = [f"models.{cls}", *(self._field(name, field) for field in fields)]
        return call("shapes.Object", arguments, **options)

    def _bases(self, record: Record) -> tuple[list[str], dict[str, tuple[Node, bool]]]:
        """Return the mixins whose fields need not be written again, and those fields."""
        bases, inherited = list[str](), dict[str, tuple[Node, bool]]()
        for name in record.mixins:
            mixin = self._model.definitions[name].body
            if (
                name in self._written
                and isinstance(mixin, Record)
                and mixin.fields.keys() <= record.fields.keys()
                and all(
                    f.attribute == record.fields[key].attribute
                    for key, f in mixin.fields.items()
                )
            ):
                bases.append(name)
                inherited |= {k: (f.node, f.required) for k, f in mixin.fields.items()}
        return bases, inherited

    def _field(self, name: str, field: Field) -> str:
        if field.key == "type" and name in self._layout.event_types:
            shape = f"shapes.Constant({self._layout.constant(name, field, 'models.')})"
        else:
            shape = self._shape(field.node)
        arguments = [literal(field.key), shape]
        if field.attribute != re.sub("(?=[A-Z])", "_", field.key).lower():
            arguments.append(literal(field.attribute))
        if self._layout.tells_null_from_absent(field):
            return call("alternatives.nullable", arguments)
        return call("required" if field.required else "optional", arguments)

    def _shape(self, node: Node) -> str:
        shape, rule = self._plain_shape(node), self._rule(node)
        return call("ruled", [shape, rule]) if rule else shape

    def _rule(self, node: Node) -> str:
        """Return the check of all that a node's shape leaves out, if there is any."""
        schemas = [*_bounds_without_shape(node), *map(json.loads, node.rules)]
        self.has_rules |= bool(schemas)
        rule = [call("rules", map(rule_source, schemas))] if schemas else []
        if isinstance(node, Map) and node.keys != STRING:
            return call("keyed", [self._shape(node.keys), *rule])
        return "".join(rule)

    def _plain_shape(self, node: Node) -> str:
        match node:
            case Ref():
                is_ready = node.name in self._written or node.name.startswith(
                    IN_PROTOCOL
                )
                return (
                    node.name
                    if is_ready
                    else f"alternatives.Later(lambda: {node.name})"
                )
            case Anything():
                return "shapes.ANY" if node.nullable else "shapes.NOT_NULL"
            case Nothing():
                return "shapes.NOTHING"
            case Scalar("integer" | "number", constraints):
                bounds = {
                    k: literal(constraints[k]) for k in _RANGE if k in constraints
                }
                shape = f"shapes.{node.type.title()}"
                is_range = len(bounds) == len(_RANGE)
                return (
                    call(shape, bounds.values())
                    if is_range
                    else call(shape, [], **bounds)
                )
            case Scalar("string", {"pattern": [pattern, *_]}):
                return _pattern(pattern)
            case Scalar():
                return f"shapes.{node.type.upper()}"
            case Values():
                kind = "shapes.Choice" if node.extensible else "shapes.Constant"
                return call(kind, map(literal, node.values))
            case Array():
                return self._array(node)
            case Map():
                values = self._shape(node.values)
                if values == "shapes.ANY":
                    return "shapes.ANY_OBJECT"
                return call("alternatives.Map", [values])
            case Union():
                return self._union(node)

    def _array(self, node: Array) -> str:
        least, items = node.constraints.get("minItems"), self._shape(node.items)
        options = {"min_items": literal(int(least))} if least else {}
        if not node.prefix:
            return call("shapes.Array", [items], **options)
        prefix = f"[{', '.join(map(self._shape, node.prefix))}]"
        options |= {"is_tuple": "True"} if node.is_tuple else {}
        return call("alternatives.Positions", [prefix, items], **options)

    def _union(self, union: Union, tagged_kind: str = "shapes.Tagged") -> str:
        match union.members:
            case [text, Array() as array] if text == STRING and not self._rule(array):
                return call("shapes.TextOr", [self._array(array)])
        kind = "alternatives.OneOf" if union.exclusive else "alternatives.AnyOf"
        tagging = self._model.tagging(union)
        if tagging is None:
            return call(kind, map(self._shape, union.members))
        entries = (
            f"{literal(t)}: {self._shape(Ref(n))}" for t, n in tagging.classes.items()
        )
        table = "{" + ", ".join(entries) + "}"
        first = (
            "models.EventType"
            if tagged_kind == "shapes.Events"
            else literal(tagging.key)
        )
        tagged = call(tagged_kind, [first, table])
        return (
            call(kind, [tagged, *map(self._shape, tagging.rest)])
            if tagging.rest
            else tagged
        )


def _pattern(stated: str) -> str:
    compiler = ["_UnicodePattern"] if properties_in(stated) else []
    return call(
        "shapes.Pattern", [literal(stated), literal(to_python(stated)), *compiler]
    )


def rule_source(schema: Any) -> str:
    """Return an expression for a rule, in which each pattern is a shape."""
    if not isinstance(schema, dict):
        return literal(schema)
    return _dict({key: _keyword_source(key, value) for key, value in schema.items()})


def named_rules_source(schemas: Mapping[str, Any]) -> str:
    return _dict({name: rule_source(schema) for name, schema in schemas.items()})


def _keyword_source(keyword: str, value: Any) -> str:
    if keyword == "pattern":
        return _pattern(value)
    if keyword == "patternProperties":
        pairs = (f"({_pattern(key)}, {rule_source(inner)})" for key, inner in value)
        return f"[{', '.join(pairs)}]"
    if keyword in keywords.HOLD_LIST:
        return f"[{', '.join(map(rule_source, value))}]"
    if keyword in keywords.HOLD_NAMED:
        return named_rules_source(value)
    return rule_source(value) if keyword in keywords.HOLD_ONE else literal(value)


def _dict(sources: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{literal(k)}: {v}" for k, v in sources.items()) + "}"


def _bounds_without_shape(node: Node) -> Iterator[dict[str, Any]]:
    constraints = node.constraints if isinstance(node, Scalar | Array | Map) else {}
    for keyword, value in constraints.items():
        if keyword == "pattern":
            yield from ({keyword: source} for source in value[1:])
        elif keyword == "multipleOf":
            yield from ({keyword: step} for step in value)
        elif keyword not in (*_RANGE, "minItems"):
            yield {keyword: value}
