"""Decides what inherits from what in one module of classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .._features import FEATURES
from .._problems import failure, quote
from .._schema.model import Anything, Field, Model, Record, Values, references
from .._schema.names import (
    attribute_name,
    distinct_names,
    is_usual_event_type,
    member_name,
)
from .._schema.needed_fields import FIELDS
from .._schema.protocol import Protocol
from .source import literal

# Other mixins are merged in: slots and structs allow one base that has fields.
_BASES = {"BaseEvent": "type", "BaseMessage": "role"}


@dataclass(frozen=True)
class Layout:
    model: Model
    module: str
    parents: Mapping[str, str] = field(default_factory=dict)
    event_members: Mapping[str, str] = field(default_factory=dict)
    """The name of each event type in the enum EventType."""

    event_types: Mapping[str, str] = field(default_factory=dict)
    """The member of EventType that each event class has."""

    written_back: frozenset[str] = frozenset()
    """The definitions that the state or an activity is made of."""

    @classmethod
    def of_protocol(cls, protocol: Protocol) -> "Layout":
        model = protocol.model
        members = distinct_names(protocol.events, member_name, (), is_usual_event_type)
        event_types = {name: members[kind] for kind, name in protocol.events.items()}
        parents = {}
        for name, definition in model.definitions.items():
            if isinstance(definition.body, Record) and name not in _BASES:
                mixins = (
                    ["BaseEvent"] if name in event_types else definition.body.mixins
                )
                for base in _BASES:
                    if base in mixins and isinstance(
                        model.definitions[base].body, Record
                    ):
                        parents[name] = base
        enum = model.definitions["EventType"].body
        assert isinstance(enum, Values)
        ordered = {kind: members[kind] for kind in enum.values}
        return cls(model, "models", parents, ordered, event_types)

    def dependencies(self) -> dict[str, list[str]]:
        """Return the module's definitions that each one uses, its parent first."""
        definitions = self.model.own_definitions
        needs = {
            name: [used for used in references(definition.body) if used in definitions]
            for name, definition in definitions.items()
        }
        for name, parent in self.parents.items():
            needs[name].insert(0, parent)
        return needs

    def imported(self, helper: str) -> str:
        """Return what the module calls an import: the schema has first call on a name."""
        return f"_{helper}" if helper in self._schema_names else helper

    @cached_property
    def _schema_names(self) -> set[str]:
        records = filter(None, map(self.model.record, self.model.definitions))
        attributes = (f.attribute for record in records for f in record.fields.values())
        return {*self.model.definitions, *attributes}

    def is_base(self, name: str) -> bool:
        return name in _BASES and name in self.parents.values()

    def is_tag(self, name: str, key: str) -> bool:
        """Tell whether a field of a base is the one that tells its subclasses apart."""
        return self.is_base(name) and _BASES[name] == key

    def inherited(self, name: str) -> Mapping[str, Field]:
        parent = self.model.record(self.parents.get(name, ""))
        return parent.fields if parent else {}

    def own_fields(self, name: str, record: Record) -> list[Field]:
        """Return the fields that a class adds to its parent's, or restates."""
        inherited = self.inherited(name)
        own = []
        for key, stated in record.fields.items():
            parents = inherited.get(key)
            if parents is None:
                _refuse_collision(stated, inherited)
            if not parents or (parents.node, parents.required) != (
                stated.node,
                stated.required,
            ):
                own.append(stated)
        return own

    @cached_property
    def _relied_on(self) -> set[str]:
        """The places of the protocol's own fields. In an untyped one, null is absent."""
        tables = [FIELDS, *(feature.relies_on for feature in FEATURES.values())]
        return {
            record.fields[key].place
            for table in (tables if self.event_types else ())
            for name, needs in table.items()
            if (record := self.model.record(name))
            for need in needs.split()
            if (key := need.partition("?")[0]) in record.fields
        }

    def tells_null_from_absent(self, field: Field) -> bool:
        """Tell whether a field can be both, so that None cannot stand for absence."""
        if field.required:
            return False
        if self.model.lists_null(field.node):
            return True
        return field.place not in self._relied_on and any(
            isinstance(node, Anything) and node.nullable
            for node in self.model.alternatives(field.node)
        )

    def preset(self, field: Field) -> str | None:
        """Return the default of a payload's optional constant, as pydantic writes a tag."""
        node = self.model.resolve(field.node)
        if self.event_types or field.required or not isinstance(node, Values):
            return None
        is_default = len(node.values) == 1 and field.notes.default == quote(
            node.values[0]
        )
        return (
            literal(node.values[0])
            if is_default and isinstance(node.values[0], str)
            else None
        )

    def constant(self, name: str, field: Field, prefix: str = "") -> str | None:
        """Return the expression for a required field that can have only one value."""
        if field.key == "type" and name in self.event_types:
            return f"{prefix}EventType.{self.event_types[name]}"
        constant = self.model.constant(field)
        return literal(constant.values[0]) if constant else None


def _refuse_collision(field: Field, inherited: Mapping[str, Field]) -> None:
    """An inherited attribute cannot be numbered, as other colliding ones are."""
    for other in inherited:
        if attribute_name(other) == attribute_name(field.key):
            message = f"{quote(field.key)} and the inherited {quote(other)} would be one attribute"
            raise failure(field.place, message, "rename one of them")
