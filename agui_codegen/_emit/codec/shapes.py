"""Writes the shape of each definition, for the second pass."""

import json
import re
from dataclasses import dataclass

from ..._schema.graph import dependency_order
from ..._schema.model import (
    STRING,
    Anything,
    Array,
    Constraints,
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
from ..._schema.names import snake_case
from ..._schema.patterns import to_python
from ..layout import Layout
from ..source import call, literal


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

    def write(self) -> list[Assignment]:
        """Return one assignment for each definition, each after those that it uses."""
        definitions = self._model.definitions
        order, cycle_edges = dependency_order(self._layout.dependencies())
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
        options = self._member_options(record.others)
        if record.is_open:
            options = {"extra": self._shape(record.others.values), **options}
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
        if record.others.rules:
            options["rule"] = _rule(record.others)
        parent = self._layout.parents.get(name)
        if (
            parent in self._written
            and self._layout.inherited(name).keys() <= record.fields.keys()
        ):
            fields = self._layout.own_fields(name, record)
            options = {"base": parent, **options}
        is_open_base = record.is_open and self._layout.is_base(name)
        cls = f"OPEN_BASES[models.{name}]" if is_open_base else name
        arguments = [f"models.{cls}", *(self._field(name, field) for field in fields)]
        return call("shapes.Object", arguments, **options)

    def _field(self, name: str, field: Field) -> str:
        if field.key == "type" and name in self._layout.event_types:
            shape = f"shapes.Constant({self._layout.constant(name, field, 'models.')})"
        else:
            shape = self._shape(field.node)
        arguments = [literal(field.key), shape]
        if field.attribute != re.sub("(?=[A-Z])", "_", field.key).lower():
            arguments.append(literal(field.attribute))
        if self._layout.tells_null_from_absent(field):
            return call("shapes.nullable", arguments)
        return call("required" if field.required else "optional", arguments)

    def _shape(self, node: Node) -> str:
        return _ruled(self._plain_shape(node), node)

    def _plain_shape(self, node: Node) -> str:
        match node:
            case Ref():
                is_ready = node.name in self._written
                return node.name if is_ready else f"shapes.Later(lambda: {node.name})"
            case Anything():
                return "shapes.ANY" if node.nullable else "shapes.NOT_NULL"
            case Nothing():
                return "shapes.NOTHING"
            case Scalar() if node.constraints or node.type in ("integer", "number"):
                return call(
                    f"shapes.{node.type.title()}", [], **_options(node.constraints)
                )
            case Scalar():
                return f"shapes.{node.type.upper()}"
            case Values():
                kind = "shapes.Choice" if node.extensible else "shapes.Constant"
                return call(kind, map(literal, node.values))
            case Array():
                options = _options(node.constraints)
                if node.prefix:
                    options["prefix"] = f"[{', '.join(map(self._shape, node.prefix))}]"
                if node.is_tuple:
                    options["is_tuple"] = "True"
                return call("shapes.Array", [self._shape(node.items)], **options)
            case Map():
                values = self._shape(node.values)
                return call("shapes.Map", [values], **self._member_options(node))
            case Union():
                return self._union(node)

    def _member_options(self, node: Map) -> dict[str, str]:
        keys = {} if node.keys == STRING else {"keys": self._shape(node.keys)}
        return keys | _options(node.constraints)

    def _union(self, union: Union, tagged_kind: str = "shapes.Tagged") -> str:
        kind = "shapes.OneOf" if union.exclusive else "shapes.AnyOf"
        tagging = self._model.tagging(union)
        if tagging is None:
            return call(kind, map(self._shape, union.members))
        entries = (
            f"{literal(t)}: {self._shape(Ref(n))}" for t, n in tagging.classes.items()
        )
        table = "{" + ", ".join(entries) + "}"
        tagged = call(tagged_kind, [literal(tagging.key), table])
        return (
            call(kind, [tagged, *map(self._shape, tagging.rest)])
            if tagging.rest
            else tagged
        )


def _rule(node: Node) -> str:
    return call("rules", (literal(json.loads(rule)) for rule in node.rules))


def _ruled(shape: str, node: Node) -> str:
    return call("ruled", [shape, _rule(node)]) if node.rules else shape


def _options(constraints: Constraints) -> dict[str, str]:
    options = {}
    for keyword, value in constraints.items():
        if keyword == "pattern":
            options["patterns"] = literal(
                {source: to_python(source) for source in value}
            )
        elif keyword == "multipleOf":
            options["multiples"] = repr(value)
        else:
            options[snake_case(keyword)] = literal(value)
    return options
