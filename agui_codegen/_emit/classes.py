"""Has datamodel-code-generator write the classes and aliases of one module.

It gets a schema that holds only types, under names that are already Python's, and
templates that take each backend's bases and defaults as data. So it writes the same
plain annotations for every backend, and its output needs no patching.
"""

import json
from collections import defaultdict
from itertools import count
from typing import Any

from datamodel_code_generator import DataModelType, LiteralType, PythonVersion
from datamodel_code_generator.model import get_data_model_types
from datamodel_code_generator.parser.jsonschema import JsonSchemaParser

from .._resources import TEMPLATES
from .._schema.graph import dependency_order
from .._schema.model import (
    IN_PROTOCOL,
    Array,
    Definition,
    Field,
    Map,
    Node,
    Notes,
    Nothing,
    Record,
    Ref,
    Scalar,
    Union,
    Values,
)
from .backends import Backend, FieldFacts
from .codec.exact_classes import HINT, ExactClasses
from .codec.msgspec_coverage import Coverage
from .layout import Layout
from .source import docstring, literal

_Step = tuple[str, str]
_Plans = defaultdict[str, dict[str, Any]]

# No definition's name starts with an underscore.
_ATTRIBUTED = "_AttributableEvent"

_NULL = {"type": "null"}
_RESTATES = (
    "type: ignore[assignment, unused-ignore]"
    "  # pyright: ignore[reportIncompatibleVariableOverride, reportGeneralTypeIssues]"
)


class ClassWriter:
    def __init__(
        self, layout: Layout, backend: Backend, has_codec: bool = True
    ) -> None:
        self._layout = layout
        self._model = layout.model
        self._backend = backend
        self._has_codec = has_codec
        is_exact = has_codec and backend.decodes_by_annotations and layout.event_types
        self._exact = ExactClasses(Coverage(layout)) if is_exact else None
        self._recursive_steps, self._forward_steps = _steps_out_of_order(layout)
        # A prefix that none of the schema's own names and strings contain.
        text = repr(layout.model)
        self._hides_tuple = "attribute='tuple'" in text
        self._later = next(p for n in count() if (p := f"_Later{n}_") not in text)
        self._in_protocol = f"{self._later}protocol_"

    def write(self) -> str:
        schemas: dict[str, Any] = {}
        plans: _Plans = defaultdict(dict)
        for name, definition in self._model.own_definitions.items():
            if isinstance(definition.body, Record):
                own = self._layout.own_fields(name, definition.body)
                schemas[name] = self._class_schema(name, own)
                plans[name]["plan"] = self._class_plan(definition, definition.body, own)
            else:
                # Wrapped, or a map of anything would be taken for a class.
                schema = self._type_schema(definition.body, name)
                schemas[name] = (
                    {"anyOf": [schema]}
                    if schema.get("additionalProperties")
                    else schema
                )
                plans[name]["plan"] = self._alias_plan(definition, definition.body)
        if self._backend.shares_attribution:
            self._share_attribution(schemas, plans)
        for plan in plans.values():
            plan["in_protocol"] = self._in_protocol
        types = get_data_model_types(
            DataModelType.DataclassesDataclass,
            PythonVersion.PY_311,
            use_type_alias=True,
        )
        parser = JsonSchemaParser(
            json.dumps({"$defs": schemas}),
            data_model_type=types.data_model,
            data_model_root_type=types.root_model,
            data_model_field_type=types.field_model,
            data_type_manager_type=types.data_type_manager,
            target_python_version=PythonVersion.PY_311,
            custom_template_dir=TEMPLATES / "classes",
            extra_template_data=plans,
            custom_class_name_generator=str,
            enum_field_as_literal=LiteralType.All,
            use_type_alias=True,
            use_union_operator=True,
            use_standard_collections=True,
            skip_root_model=True,
            keyword_only=True,
            formatters=[],
        )
        source = parser.parse(with_import=False, format_=False)
        assert isinstance(source, str)
        return source

    def _share_attribution(self, schemas: dict[str, Any], plans: _Plans) -> None:
        """Declare `subagent_run_id` once, in a base of the events that have it alike."""
        record = self._model.record("Attributable")
        field = record.fields.get("subagentRunId") if record else None
        if not (field and isinstance(self._model.resolve(field.node), Scalar)):
            return
        declared = self._field_plan("BaseEvent", field)
        schema = self._class_schema("BaseEvent", [field])
        heirs = [
            (name, key)
            for name in self._layout.event_types
            for key, plan in plans[name]["plan"]["fields"].items()
            if self._layout.parents.get(name) == "BaseEvent"
            and plan == declared
            and schemas[name]["properties"][key] == schema["properties"]["field0"]
        ]
        if not heirs:
            return
        schema["properties"]["parent"] = {"$ref": "#/$defs/BaseEvent"}
        schemas[_ATTRIBUTED] = schema
        plans[_ATTRIBUTED]["plan"] = {
            "name": _ATTRIBUTED,
            "later": self._later,
            "hint": HINT,
            "decorator": self._backend.decorator,
            "bases": f"({', '.join(self._backend.bases('BaseEvent', False))})",
            "docstring": docstring("An event that may come from a subagent.", 4),
            "fields": {"field0": declared},
        }
        for name, key in heirs:
            plan = plans[name]["plan"]
            del plan["fields"][key]
            plan["bases"] = plan["bases"].replace("BaseEvent", _ATTRIBUTED, 1)
            schemas[name]["properties"]["parent"] = {"$ref": f"#/$defs/{_ATTRIBUTED}"}

    def _is_exact(self, name: str) -> bool:
        return self._exact is not None and name in self._exact

    def _class_schema(self, name: str, own: list[Field]) -> dict[str, Any]:
        properties = {}
        for index, field in enumerate(own):
            schema = self._type_schema(field.node, name)
            properties[f"field{index}"] = (
                schema
                if field.required or self._is_exact(name)
                else _any_of([schema, _NULL])
            )
        schema = {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
        if parent := self._layout.parents.get(name):
            # Only so that the parent is written first. The template leaves it out.
            properties["parent"] = self._type_schema(Ref(parent), name)
        return schema

    def _type_schema(self, node: Node, owner: str) -> dict[str, Any]:
        match node:
            case Ref() if node.name.startswith(IN_PROTOCOL):
                # A dotted path would lose its module. The template puts that back.
                name = node.name.replace(IN_PROTOCOL, self._in_protocol)
                return {"customTypePath": f"later.{name}"}
            case Ref() if (owner, node.name) in self._forward_steps:
                # A $ref would come out quoted. The template takes the prefix off.
                return {"customTypePath": f"later.{self._later}{node.name}"}
            case Ref() if (owner, node.name) not in self._recursive_steps:
                return {"$ref": f"#/$defs/{node.name}"}
            case Scalar():
                return {"type": node.type}
            case Values() if all(isinstance(v, str | int | None) for v in node.values):
                listed = [value for value in node.values if value is not None]
                enum = [{"enum": listed}] if listed else []
                return _any_of([*enum, _NULL] if None in node.values else enum)
            case Array() if node.is_tuple and not self._hides_tuple:
                size = len(node.prefix)
                prefix = [self._type_schema(item, owner) for item in node.prefix]
                bounds = {"minItems": size, "maxItems": size}
                return {"type": "array", "prefixItems": prefix, **bounds}
            case Array():
                items = {} if node.prefix else self._type_schema(node.items, owner)
                return {"type": "array", "items": items}
            case Map():
                values = self._type_schema(node.values, owner)
                return {"type": "object", "additionalProperties": values or True}
            case Union():
                return _any_of([self._type_schema(m, owner) for m in node.members])
            case Nothing():
                return _NULL
            case _:
                return {}

    def _class_plan(
        self, definition: Definition, record: Record, own: list[Field]
    ) -> dict[str, Any]:
        name, backend = definition.name, self._backend
        is_open = record.is_open and not self._layout.is_base(name)
        bases = backend.bases(self._layout.parents.get(name), is_open)
        bases += backend.class_options(name, [self._facts(name, f) for f in own])
        extra_members = "dict[str, Any] | None"
        if self._exact and name in self._exact:
            bases = self._exact.bases(name)
            extra_members = self._exact.unread(extra_members)
        converts = self._has_codec or backend.validates_in_constructor
        takes_dicts = converts and any(self._is_patch(field.node) for field in own)
        return {
            "name": name,
            "later": self._later,
            "hint": HINT,
            "decorator": backend.decorator,
            "bases": f"({', '.join(bases)})" if bases else "",
            "docstring": docstring(_described(definition.notes), 4),
            "fields": {
                f"field{i}": self._field_plan(name, f) for i, f in enumerate(own)
            },
            "extra_members": (
                extra_members
                if is_open and not backend.validates_in_constructor
                else ""
            ),
            "differences": (
                backend.hidden_default(self._layout.imported)
                if name in self._layout.written_back
                else ""
            ),
            "lines": [
                *backend.class_lines(name, record.fields.values()),
                *self._conversion(name, record, own),
            ],
            "parameters": (
                self._parameters(name, record, is_open) if takes_dicts else []
            ),
        }

    def _conversion(self, name: str, record: Record, own: list[Field]) -> list[str]:
        """Return the lines that have a constructor turn dicts into objects."""
        nested = [f for f in record.fields.values() if self._holds_objects(f.node)]
        is_needed = self._has_codec and not self._backend.validates_in_constructor
        if not (is_needed and any(field in own for field in nested)):
            return []
        attributes = ", ".join(literal(field.attribute) for field in nested)
        if self._exact and name in self._exact:
            return [f"_nested = ({attributes}{',' * (len(nested) == 1)})"]
        convert = self._layout.imported("convert_dicts")
        return [
            "def __post_init__(self) -> None:",
            f"    {convert}(self, {attributes})",
        ]

    def _facts(self, name: str, field: Field) -> FieldFacts:
        return FieldFacts(
            field.key,
            field.attribute,
            field.required,
            self._layout.constant(name, field) or self._layout.preset(field),
            self._model.resolve(field.node),
            # Private, or pyright would have the root import this constant twice.
            "_ABSENT" if self._layout.tells_null_from_absent(field) else None,
            self._layout.imported,
        )

    def _field_plan(self, name: str, field: Field) -> dict[str, Any]:
        facts = self._facts(name, field)
        parent = self._layout.parents.get(name, "")
        restated = field.key in self._layout.inherited(name)
        is_expected = self._layout.is_tag(parent, field.key)
        is_event_type = field.key == "type" and name in self._layout.event_types
        annotation = f"Literal[{facts.constant}]" if is_event_type else HINT
        if whole := self._backend.annotation(facts):
            # In a pattern, the template must not take it for the placeholder.
            annotation = whole.replace(HINT, rf"\x{ord(HINT[0]):02x}{HINT[1:]}")
        if facts.absent:
            annotation += f" | {self._layout.imported('Absent')}"
        default = self._backend.default(facts)
        if self._exact and name in self._exact:
            annotation, default = self._exact.declare(name, field, annotation, default)
        return {
            "attribute": field.attribute,
            "annotation": annotation,
            "default": default,
            "comment": _RESTATES if restated and not is_expected else None,
            "is_tag": self._layout.is_tag(name, field.key),
            "docstring": docstring(_described(field.notes, field.required), 4),
        }

    def _parameters(self, name: str, record: Record, is_open: bool) -> list[str]:
        """Spell out a constructor, to tell type checkers that a patch may be dicts."""
        parameters = []
        for field in record.fields.values():
            constant = self._layout.constant(name, field)
            annotation = (
                f"Literal[{constant}]" if constant else self._parameter_type(field)
            )
            default = "" if field.required and not constant else " = ..."
            parameters.append(f"{field.attribute}: {annotation}{default}")
        if is_open and self._backend.has_closed_classes:
            parameters.append("extra_members: dict[str, Any] | None = ...")
        return parameters

    def _parameter_type(self, field: Field) -> str:
        names = {
            "string": "str",
            "integer": "int",
            "number": "float",
            "boolean": "bool",
        }
        if self._is_patch(field.node):
            annotation = "Sequence[JsonPatchOperation | dict[str, Any]]"
        elif isinstance(field.node, Ref):
            annotation = field.node.name
        elif isinstance(field.node, Scalar) and field.node.type in names:
            annotation = names[field.node.type]
        else:
            return "Any"
        if self._layout.tells_null_from_absent(field):
            annotation += f" | {self._layout.imported('Absent')}"
        return annotation if field.required else f"{annotation} | None"

    def _is_patch(self, node: Node) -> bool:
        array = self._model.resolve(node)
        return isinstance(array, Array) and array.items == Ref("JsonPatchOperation")

    def _holds_objects(self, node: Node) -> bool:
        """Tell whether a dict, as the value or as an item of it, must become a class."""
        members = self._model.alternatives(node)
        for array in [member for member in members if isinstance(member, Array)]:
            members += [
                m
                for n in (*array.prefix, array.items)
                for m in self._model.alternatives(n)
            ]
        return any(isinstance(member, Ref) for member in members) and all(
            isinstance(member, Ref | Scalar | Values | Array) for member in members
        )

    def _alias_plan(self, definition: Definition, node: Node) -> dict[str, Any]:
        is_enum = definition.name == "EventType" and self._layout.event_members
        members = self._layout.event_members.items() if is_enum else {}.items()
        return {
            "name": definition.name,
            "bases": self._backend.enum_bases,
            "members": [(member, literal(kind)) for kind, member in members],
            "docstring": docstring(_described(definition.notes), 4 if is_enum else 0),
            "mark": self._mark(definition.name, node),
        }

    def _mark(self, name: str, node: Node) -> str | None:
        """Return what an alias is annotated with, if `decode` could else mistake it."""
        if isinstance(node, Ref):
            return None
        if (
            isinstance(node, Values)
            and node.extensible
            and all(type(v) is str for v in node.values)
        ):
            return None
        tagging = self._model.tagging(node) if isinstance(node, Union) else None
        if tagging is None or tagging.rest or len(set(tagging.classes.values())) == 1:
            return literal(f"{self._layout.module}.{name}")
        records = [self._model.record(member) for member in tagging.classes.values()]
        attributes = {
            record.fields[tagging.key].attribute for record in records if record
        }
        is_flat = isinstance(node, Union) and len(node.members) == len(records)
        return (
            self._backend.discriminator(attributes.pop())
            if is_flat and len(attributes) == 1
            else None
        )


def _steps_out_of_order(layout: Layout) -> tuple[set[_Step], set[_Step]]:
    """Return the references that must be cut for all others to point backwards.

    First are those that close a cycle of aliases: Python 3.11 has no recursive alias,
    so they become Any. Second are those of a class, which may name what comes later.
    """
    definitions = layout.model.own_definitions
    needs = layout.dependencies()
    aliases = {
        n: needs[n] for n, d in definitions.items() if not isinstance(d.body, Record)
    }
    alias_order, recursive = dependency_order(aliases)
    ranks = {name: rank for rank, name in enumerate(dependency_order(needs)[0])}
    for name, parent in layout.parents.items():
        ranks[name] = max(ranks[name], ranks[parent])
    for name in alias_order:
        ranks[name] = max((ranks[needed] for needed in aliases[name]), default=-1)
    forward = {
        (name, needed)
        for name in needs.keys() - aliases.keys()
        for needed in needs[name]
        if ranks[needed] >= ranks[name] and needed != layout.parents.get(name)
    }
    return recursive, forward


def _any_of(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    members = [member for schema in schemas for member in schema.get("anyOf", [schema])]
    distinct = list({json.dumps(member): member for member in members}.values())
    if {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _described(notes: Notes, required: bool = True) -> str:
    sentences = [notes.description.strip()]
    if notes.default is not None and not required:
        sentences.append(f"Absent means {notes.default}.")
    if notes.deprecated:
        sentences.append("Deprecated.")
    return " ".join(filter(None, sentences))
