"""Decides which classes and fields msgspec can read exactly by their annotations.

Those are written at generation, so this goes by the model. The other backends compile
their first pass from the shapes at run time: see `templates/_first_pass_compiler.py`.
"""

import re
from dataclasses import replace

from ..._schema.graph import dependency_order
from ..._schema.model import (
    STRING,
    Anything,
    Array,
    Field,
    Map,
    Node,
    Record,
    Ref,
    Scalar,
    Tagging,
    Union,
    Values,
)
from ..._schema.patterns import properties_in
from ..layout import Layout

ROOTS = ("Event", "Message", "RunAgentInput")
_OPEN_OBJECT = Map(Anything(), STRING, {})
_WORD = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)


class Coverage:
    """The classes and tagged unions of the first pass, each after those that it uses."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._model = layout.model
        self._covered: set[str] = set()
        self._left_out: set[tuple[str, str]] = set()
        self.classes: dict[str, list[Field]] = {}
        self.unions: dict[str, Tagging] = {}
        for name in dependency_order(layout.dependencies())[0]:
            self._consider(name)
        self._keep_only_reachable()

    def covers(self, name: str, field: Field) -> bool:
        return (name, field.key) not in self._left_out

    def named(self, node: Node) -> str | None:
        """Return the covered class or union that a node stands for, through aliases."""
        while isinstance(node, Ref):
            body = self._model.definitions[node.name].body
            if node.name in self._covered or isinstance(body, Record):
                return node.name if node.name in self._covered else None
            node = body
        return None

    def class_in(self, node: Node) -> str | None:
        """Return the class that a node is, or is an array of."""
        name = self._named_in(node)
        return name if name in self.classes else None

    def tag(self, name: str) -> Field | None:
        fields = self.classes.get(name, [])
        return next((field for field in fields if self._model.constant(field)), None)

    def _consider(self, name: str) -> None:
        body = self._model.definitions[name].body
        if isinstance(body, Record):
            self._consider_class(name, body)
        elif isinstance(body, Union) and (tagging := self._model.tagging(body)):
            self._consider_union(name, tagging)

    def _consider_class(self, name: str, record: Record) -> None:
        fields = list({**self.layout.inherited(name), **record.fields}.values())
        nullable = list(filter(self.layout.tells_null_from_absent, fields))
        left_out = [f for f in fields if f in nullable or not self._is_plain(f.node)]
        self._left_out.update((name, field.key) for field in left_out)
        if (
            not self.layout.is_base(name)
            and not nullable  # The first pass takes None for absence.
            and not any(field.required for field in left_out)
            and all(_WORD.fullmatch(f.key) and f.key != "extraMembers" for f in fields)
            and replace(record.others, values=Anything()) == _OPEN_OBJECT
        ):
            self.classes[name] = fields
            self._covered.add(name)

    def _consider_union(self, name: str, tagging: Tagging) -> None:
        covered = {
            tag: cls
            for tag, cls in tagging.classes.items()
            if any(
                field.key == tagging.key and self._model.constant(field)
                for field in self.classes.get(cls, ())
            )
        }
        is_whole = len(covered) == len(tagging.classes) > 1 and not tagging.rest
        if is_whole or name == "Event":
            self.unions[name] = Tagging(tagging.key, covered, ())
        if is_whole and name != "Event":
            self._covered.add(name)

    def _is_plain(self, node: Node, is_item: bool = False) -> bool:
        if self._model.has_rules(node):
            return False
        if self.named(node):
            return True
        match self._model.resolve(node):
            case _ if node == Ref("EventType"):
                return False
            case Scalar("string" | "boolean", constraints) if not constraints:
                return True
            case Scalar("string", {"pattern": [pattern], **others}):
                return not (others or is_item or properties_in(pattern))
            case Scalar("integer", {"minimum": int(a), "maximum": int(b), **others}):
                return not (others or is_item) and max(abs(a), abs(b)) < 2**63
            case Values(values):
                return all(type(v) is str and _WORD.fullmatch(v) for v in values)
            case Anything(nullable):
                return nullable or not is_item
            case Map() as members:
                return members == _OPEN_OBJECT
            case Array(items, (), constraints) if not is_item:
                return constraints.keys() <= {"minItems"} and self._is_plain(
                    items, True
                )
            case Union([text, Array(items, (), constraints) as array]) if not is_item:
                is_of_union = self.named(items) in self.unions and not constraints
                return text == STRING and is_of_union and self._is_plain(array)
            case _:
                return False

    def _named_in(self, node: Node) -> str | None:
        resolved = self._model.resolve(node)
        if name := self.named(node):
            return name
        if isinstance(resolved, Union):
            resolved = resolved.members[-1]
        return self.named(resolved.items) if isinstance(resolved, Array) else None

    def _keep_only_reachable(self) -> None:
        """Leave out what no event holds, such as capabilities, which are read once."""
        reached, pending = set(), list(ROOTS)
        while pending:
            reached.add(name := pending.pop())
            used = set(
                self.unions[name].classes.values() if name in self.unions else ()
            )
            used.update(
                self._named_in(field.node) or name
                for field in self.classes.get(name, ())
                if self.covers(name, field)
            )
            pending += used - reached
        self.classes = {n: f for n, f in self.classes.items() if n in reached}
        self.unions = {n: t for n, t in self.unions.items() if n in reached}
