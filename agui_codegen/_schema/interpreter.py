"""Interprets schemas, once, into the model.

Every schema is read as a conjunction: itself and all that its `$ref` and `allOf`
include. A union inside one is multiplied out, so that each alternative stands alone.
What no Python type can express, or would give too many alternatives, is kept as a
rule: JSON Schema that the package checks at run time.
Whatever has a name is interpreted from a queue, which is how recursion ends.

An inline class is named when it is first reached. So fields and definitions are visited
in sorted order, and never in the order in which they are written.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._problems import CodegenError, Problem, failure, quote
from . import keywords
from .conjunction import Choice, Conjunction, Expander, cycle_problem, notes_of
from .documents import Documents
from .graph import dependency_order
from .json_types import JSON_TYPES, excluded_types
from .model import (
    IN_PROTOCOL,
    STRING,
    Anything,
    Array,
    Definition,
    Field,
    Map,
    Model,
    Node,
    Notes,
    Nothing,
    Record,
    Ref,
    Scalar,
    Union,
    parts,
)
from .name_clashes import PayloadRoot, names_for_clashes, schemas_in_use
from .names import attribute_name, class_name, distinct_names, pascal_case
from .naming import NamePath, Names, is_anonymous, is_property, name_of
from .places import Place
from .rule_collector import Rules

MAX_COMBINATIONS = 10_000
_MOST_BRANCH_COMBINATIONS = 64
_MOST_RESTATED = 8


class _Queued(NamedTuple):
    definition: Definition
    """All but its body."""

    place: Place
    interpret: Callable[[], Node | Record]


class Interpreter:
    """Builds the definitions of one generated module."""

    def __init__(
        self,
        documents: Documents,
        reserved_names: Iterable[str],
        chosen_names: Mapping[Place, str] | None = None,
    ) -> None:
        self._expander = Expander(documents)
        self._rules = Rules(self._expander)
        self._chosen = dict(chosen_names or {})
        self._naming = Names(self._expander, reserved_names)
        self._protocol = protocol = documents.protocol
        of_protocol = protocol.class_names.items() if protocol else ()
        self._names = {key: IN_PROTOCOL + name for key, name in of_protocol}
        self._made_up: dict[Place, str] = {}
        self._inline: dict[Place, list[str]] = {}
        self._first_named: dict[str, Place] = {}
        self._queue: list[_Queued] = []
        self._written_order: list[str] = []
        self._in_progress: set[Hashable] = set()
        self._combinations = 0

    @property
    def class_names(self) -> Mapping[Hashable, str]:
        """The name of each declared schema by its place, and of each inline class."""
        return self._names

    @property
    def made_up_names(self) -> dict[Place, str]:
        """The names of the schemas that could not be called by their own keys."""
        return self._made_up | self._chosen

    @property
    def inline_names(self) -> dict[Place, str]:
        """The name of each inline class, unless a union makes several of its schema."""
        return {place: it[0] for place, it in self._inline.items() if len(it) == 1}

    def count_wanted_names(self, root: Place) -> None:
        """Look ahead, so that no inline class takes a name that a later one needs."""
        self._naming.count_wanted_names(root)

    def declare_payloads(
        self, roots: Mapping[tuple[str, str], PayloadRoot]
    ) -> dict[tuple[str, str], str]:
        """Declare a module's payloads, by kind and name, and return their classes."""
        for root in roots.values():
            self.count_wanted_names(root.place)
        self._chosen |= names_for_clashes(
            self._expander, [*roots.values()], self._chosen
        )
        return {key: self.declare(it.place, it.wanted) for key, it in roots.items()}

    def declare_all(self, root: Place) -> None:
        """Declare a file's definitions, first those whose keys need no respelling."""
        self.count_wanted_names(root)
        definitions = root.definitions
        claims = sorted(definitions, key=lambda d: (class_name(d[0]) != d[0], d[0]))
        for name, place in claims:
            self._declare_as(
                place, self._naming.declared(self._chosen.get(place, name))
            )
        self._written_order += [self._names[place] for _, place in definitions]
        self._expander.expand([root])

    def declare(self, place: Place, wanted: str) -> str:
        """Declare a schema. One that several files repeat under a name is one class."""
        wanted = self._chosen.get(place, wanted)
        if place not in self._names:
            first = self._first_named.setdefault(wanted, place)
            if first.document is place.document:
                self._declare_as(place, self._naming.declared(wanted))
            else:
                self._names[place] = self._names[first]
                if not self._expander.are_alike(first, place):
                    # Numbering them would let a new file take over a name in use.
                    message = f"{first} is called {quote(wanted)} too, and differs"
                    self._expander.problems.append(
                        Problem(
                            str(place),
                            message,
                            "rename one, in its file or in [tool.agui-codegen.names]",
                        )
                    )
        return self._names[place]

    def finish(self) -> Model:
        self._hold_names()
        definitions: dict[str, Definition] = {}
        while self._queue:
            definitions |= self._interpret_queued()
        definitions = {n: definitions[n] for n in self._written_order} | definitions
        direct = {
            name: list(_direct_references(d.body)) for name, d in definitions.items()
        }
        _, cycles = dependency_order(direct)
        problems = [
            cycle_problem(definitions[name].place) for _, name in sorted(cycles)
        ]
        rule_targets = self._rules.table()
        if problems := self._expander.problems + problems:
            raise CodegenError(*problems)
        warnings = tuple(self._expander.warnings.values())
        properties = frozenset(self._expander.unicode_properties)
        of_protocol = self._protocol.seen_from_payloads if self._protocol else {}
        model = Model(definitions | of_protocol, rule_targets, warnings, properties)
        return model.reduced_to(definitions)

    def _hold_names(self) -> None:
        roots = [queued.place for queued in self._queue]
        in_use, targets = schemas_in_use(self._expander, roots)
        self._naming.hold(
            (name for place, name in self._chosen.items() if place in in_use),
            (target for target in targets if target not in self._chosen),
        )

    def _interpret_queued(self) -> dict[str, Definition]:
        """Interpret each mixin first, so that its inline classes are called after it."""
        queue = {queued.definition.name: queued for queued in self._queue}
        self._queue = []
        definitions = {}
        try:
            mixins = {}
            for name, queued in queue.items():
                parts = self._expander.expand([queued.place])
                mixins[name] = [self._names[p] for p in parts if p in self._names]
            for name in dependency_order(mixins)[0]:
                definition, _, interpret = queue[name]
                definitions[name] = replace(definition, body=interpret())
        except RecursionError:
            message = "it is composed of too long a chain of schemas"
            raise failure(queue[name].place, message, "flatten it") from None
        return definitions

    def _declare_as(self, place: Place, name: str) -> None:
        self._names[place] = name
        notes = notes_of([place])
        notes = replace(notes, description=notes.description or place.get("title", ""))
        definition = Definition(name, Nothing(), notes, str(place), declared=True)
        self._queue.append(
            _Queued(definition, place, lambda: self._body(place, NamePath(name)))
        )

    def _declare_target(self, target: Place, path: NamePath) -> str:
        """Declare what a `$ref` points to. If it has no name, call it after its user."""
        is_named = not (is_anonymous(target) or self._is_key_taken(target))
        if target in self._names or target in self._chosen or is_named:
            return self.declare(target, name_of(target))
        name = self._made_up[target] = self._naming.inline(target, path, None)
        self._declare_as(target, name)
        return name

    def _is_key_taken(self, target: Place) -> bool:
        """Tell whether another file's class has this property's name.

        A property needs a name if a `$ref` points to it, as in the output of zod 3.
        """
        first = self._first_named.get(name_of(target), target)
        return (
            is_property(target)
            and first.document is not target.document
            and not self._expander.are_alike(first, target)
        )

    def _name_inline(
        self,
        key: Hashable,
        path: NamePath,
        place: Place,
        interpret: Callable[[NamePath], Node | Record],
    ) -> Ref:
        if key not in self._names:
            chosen = None if place in self._names else self._chosen.get(place)
            name = self._names[key] = self._naming.inline(place, path, chosen)
            self._inline.setdefault(place, []).append(name)
            notes = Notes(place.get("description", ""))
            definition = Definition(name, Nothing(), notes, str(place), declared=False)
            self._queue.append(
                _Queued(definition, place, lambda: interpret(NamePath(name)))
            )
        return Ref(self._names[key])

    def _body(self, place: Place, path: NamePath) -> Node | Record:
        whole = Conjunction(self._expander.expand([place]))
        if reference := self._reference([place], whole, path):
            return reference
        is_plain = not (whole.open_choice() or whole.has("const", "enum"))
        if is_plain and whole.types() == ["object"] and self._has_fields(whole):
            return self._record(whole, path)
        return self._merge(whole, path)

    def _node(
        self,
        places: Sequence[Place],
        path: NamePath,
        taken: frozenset[Choice] = frozenset(),
    ) -> Node:
        whole = Conjunction(self._expander.expand(places), taken)
        if reference := self._reference(places, whole, path):
            return reference
        key = whole.identity
        if key in self._in_progress or key in self._names:
            return self._name_inline(
                key, path, whole.parts[-1], lambda name: self._merge(whole, name)
            )
        self._in_progress.add(key)
        node = self._merge(whole, path)
        self._in_progress.remove(key)
        return node

    def _reference(
        self, places: Sequence[Place], whole: Conjunction, path: NamePath
    ) -> Ref | None:
        """Return a reference if one target's type serves for all the schemas."""
        narrowed = None
        for target in self._targets(places):
            own = Conjunction(self._expander.expand([target]))
            added = Conjunction(
                tuple(p for p in whole.parts if p not in own.parts), whole.taken
            )
            if any(part in own.parts for part, _ in whole.taken):
                continue
            if set(own.types()) <= set(added.types()) and all(
                added.assertions(p) <= {"type", "not"} and excluded_types(p) is not None
                for p in added.parts
            ):
                return Ref(self._declare_target(target, path), format=_format(added))
            if narrowed is None and self._is_better_narrowed(target, added):
                narrowed = target, added
        if narrowed is None:
            return None
        target, added = narrowed
        rules = self._rules.of_parts(added, added.parts)
        return Ref(self._declare_target(target, path), rules=rules)

    def _is_better_narrowed(self, target: Place, added: Conjunction) -> bool:
        """Tell whether to add a rule to a union, rather than restate all its members."""
        own = _field_keys(Conjunction(self._expander.expand([target])))
        count = self._expander.count_alternatives(target, _MOST_RESTATED)
        return count > _MOST_RESTATED and set(_field_keys(added)) <= set(own)

    def _targets(self, places: Sequence[Place]) -> Iterator[Place]:
        for place in reversed(places):
            if target := self._expander.target(place):
                yield target
            yield from self._targets(place.listed("allOf"))

    def _merge(self, whole: Conjunction, path: NamePath) -> Node:
        if choice := whole.open_choice():
            return self._multiply_out(whole, choice, path)
        if whole.has("const", "enum"):
            return self._values(whole)
        types = whole.types()
        is_bare = not whole.has(*keywords.ALL_CONSTRAINTS, *keywords.STRUCTURE)
        if is_bare and {*types, "null"} == set(JSON_TYPES):
            rules = self._rules.of_kind(whole, "any")
            return Anything("null" in types, rules=rules, format=_format(whole))
        if "number" in types:
            types.remove("integer")
        return _any_of([self._of_type(whole, name, path) for name in types])

    def _multiply_out(self, whole: Conjunction, choice: Choice, path: NamePath) -> Node:
        owner, keyword = choice
        branches = owner.listed(keyword)
        width = math.prod(len(part.get(key)) for part, key in whole.taken)
        if whole.taken and width * len(branches) > _MOST_BRANCH_COMBINATIONS:
            rest = self._merge(replace(whole, taken=whole.taken | {choice}), path)
            return _with_rules(rest, self._rules.of_keyword(owner, keyword))
        self._combinations += len(branches) if whole.taken else 0
        if self._combinations > MAX_COMBINATIONS:
            message = f"its unions multiply to over {MAX_COMBINATIONS} alternatives"
            raise failure(owner, message, "combine fewer of them with allOf")
        if any(owner in self._expander.expand([branch]) for branch in branches):
            self._expander.problems.append(cycle_problem(str(owner)))
            return Nothing()
        others = [part for part in whole.parts if whole.assertions(part)]
        members = [
            self._node(
                [*others, branch],
                self._naming.branch(path, branch, branches),
                whole.taken | {choice},
            )
            for branch in branches
        ]
        if keyword == "anyOf":
            return _any_of(members)
        members = [member for member in members if member != Nothing()]
        return Union(tuple(members), exclusive=True) if members else Nothing()

    def _values(self, whole: Conjunction) -> Node:
        values = whole.values()
        has_members = any(isinstance(value, dict | list) for value in values.values)
        if has_members and whole.has(*keywords.STRUCTURE):
            rules = self._rules.of_parts(whole, whole.parts)
        else:
            rules = self._rules.of_kind(whole, "any")
        return _with_rules(values, rules) if values.values else Nothing()

    def _of_type(self, whole: Conjunction, name: str, path: NamePath) -> Node:
        if name == "array":
            length = max(
                (len(p.get("prefixItems", ())) for p in whole.parts), default=0
            )
            prefix = [
                self._node(whole.item_schemas(index), path + f"Item{index + 1}")
                for index in range(length)
            ]
            items = self._node(whole.item_schemas(None), path + "Item")
            return Array(
                items,
                tuple(prefix),
                whole.constraints(name),
                rules=self._rules.of_kind(whole, name),
            )
        if name != "object":
            return Scalar(
                name,
                whole.constraints("number" if name == "integer" else name),
                format=_format(whole) if name != "null" else "",
                rules=self._rules.of_kind(whole, name),
            )
        if not self._has_fields(whole):
            return self._map(whole, path)
        return self._name_inline(
            (whole.identity, Record),
            path,
            whole.parts[-1],
            lambda name: self._record(whole, name),
        )

    def _has_fields(self, whole: Conjunction) -> bool:
        others = self._expander.member_schemas(whole.parts, None)
        is_closed = any(place.schema is False for place in others)
        return is_closed or bool(_field_keys(whole))

    def _map(self, whole: Conjunction, path: NamePath) -> Map:
        values = self._node(
            self._expander.member_schemas(whole.parts, None), path + "Value"
        )
        keys = self._node(whole.schemas_under("propertyNames"), path + "Key")
        return Map(
            values,
            STRING if keys in (Anything(), Anything(nullable=False)) else keys,
            whole.constraints("object"),
            rules=self._rules.of_kind(whole, "object"),
        )

    def _record(self, whole: Conjunction, name: NamePath) -> Record:
        required = {key for part in whole.parts for key in part.get("required", ())}
        keys = _field_keys(whole)
        attributes = distinct_names(keys, attribute_name)
        fields = {}
        for key in sorted(keys):
            places = self._expander.member_schemas(whole.parts, key)
            stated = [
                p.at("properties", key)
                for p in whole.parts
                if key in p.get("properties", ())
            ]
            fields[key] = Field(
                key=key,
                attribute=attributes[key],
                node=self._node(places, name + pascal_case(key)),
                required=key in required,
                notes=notes_of(stated),
                place=str((stated or whole.parts)[-1]),
            )
        included = (self._names[p] for p in whole.parts[:-1] if p in self._names)
        mixins = tuple(n for n in included if not n.startswith(IN_PROTOCOL))
        return Record(
            {key: fields[key] for key in keys}, self._map(whole, name), mixins
        )


def _field_keys(whole: Conjunction) -> list[str]:
    stated = (
        part.get(k, ()) for k in ("properties", "required") for part in whole.parts
    )
    return list(dict.fromkeys(key for keys in stated for key in keys))


def _format(whole: Conjunction) -> str:
    return " and ".join(sorted({part.get("format") for part in whole.parts} - {None}))


def _with_rules(node: Node, rules: tuple[str, ...]) -> Node:
    return node if node == Nothing() else replace(node, rules=(*node.rules, *rules))


def _any_of(members: list[Node]) -> Node:
    flat: list[Node] = []
    for member in members:
        if isinstance(member, Union) and not (member.exclusive or member.rules):
            flat += member.members
        elif member != Nothing():
            flat.append(member)
    if len(flat) > 1:
        return Union(tuple(flat), exclusive=False)
    return flat[0] if flat else Nothing()


def _direct_references(body: Node | Record) -> Iterator[str]:
    """Yield the definitions that apply to the value itself, not to its members or items."""
    if isinstance(body, Ref):
        yield body.name
    elif isinstance(body, Union):
        for member in parts(body):
            yield from _direct_references(member)
