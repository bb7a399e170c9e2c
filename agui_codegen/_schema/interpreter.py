"""Interprets schemas, once, into the model.

Every schema is read as a conjunction: itself and all that its `$ref` and `allOf`
include. A union inside one is multiplied out, so that each alternative stands alone.
Whatever has a name is interpreted from a queue, which is how recursion ends.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from .._problems import CodegenError, Problem, failure, quote
from . import keywords
from .conjunction import Choice, Conjunction, Expander, endless, notes_of
from .documents import Documents, Place
from .graph import dependency_order
from .model import (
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
    likely_tags,
    parts,
)
from .names import ClassNames, attribute_name, class_name, distinct_names, pascal_case
from .unsupported import JSON_TYPES

MAX_COMBINATIONS = 10_000
_LONGEST_HINT = 80


class Interpreter:
    """Builds the definitions of one generated module."""

    def __init__(self, documents: Documents, reserved_names: Iterable[str]) -> None:
        self._expander = Expander(documents)
        self._class_names = ClassNames(reserved_names)
        self._names: dict[Hashable, str] = {}
        self._first_named: dict[str, Place] = {}
        self._queue: deque[tuple[Definition, Callable[[], Node | Record]]] = deque()
        self._in_progress: set[Hashable] = set()
        self._combinations = 0

    def declare_all(self, root: Place) -> None:
        """Declare a file's definitions. A name that is already Python's is served first."""
        definitions = root.definitions
        claims = sorted(definitions, key=lambda d: (class_name(d[0]) != d[0], d[0]))
        names = {place: self._class_names.claim(name) for name, place in claims}
        for _, place in definitions:
            self._declare_as(place, names[place])
        self._expander.expand([root])

    def declare(self, place: Place, wanted: str) -> str:
        """Declare a schema. One that several files repeat under a name is one class."""
        if place not in self._names:
            first = self._first_named.setdefault(wanted, place)
            if first.document is place.document:
                self._declare_as(place, self._class_names.claim(wanted))
            else:
                self._names[place] = self._names[first]
                if not self._expander.are_alike(first, place):
                    # Numbering them would let a new file take over a name in use.
                    message = f"{first} is called {quote(wanted)} too, and differs"
                    self._expander.problems.append(
                        Problem(str(place), message, "rename one of them")
                    )
        return self._names[place]

    def finish(self) -> Model:
        definitions = {}
        while self._queue:
            definition, interpret = self._queue.popleft()
            try:
                definitions[definition.name] = replace(definition, body=interpret())
            except RecursionError:
                message = "it is composed of too long a chain of schemas"
                raise failure(definition.place, message, "flatten it") from None
        unguarded = {name: list(_unguarded(d.body)) for name, d in definitions.items()}
        _, cycles = dependency_order(unguarded)
        problems = [endless(definitions[name].place) for _, name in sorted(cycles)]
        if problems := self._expander.problems + problems:
            raise CodegenError(*problems)
        return Model(definitions)

    def _declare_as(self, place: Place, name: str) -> None:
        self._names[place] = name
        notes = notes_of([place])
        notes = replace(notes, description=notes.description or place.get("title", ""))
        definition = Definition(name, Nothing(), notes, str(place), declared=True)
        self._queue.append((definition, lambda: self._body(place, name)))

    def _name_inline(
        self,
        key: Hashable,
        hint: str,
        place: Place,
        interpret: Callable[[str], Node | Record],
    ) -> Ref:
        if key not in self._names:
            wanted = hint[-_LONGEST_HINT:] + "Object" * self._class_names.is_taken(hint)
            name = self._names[key] = self._class_names.claim(wanted)
            notes = Notes(place.get("description", ""))
            definition = Definition(name, Nothing(), notes, str(place), declared=False)
            self._queue.append((definition, lambda: interpret(name)))
        return Ref(self._names[key])

    def _body(self, place: Place, name: str) -> Node | Record:
        whole = Conjunction(self._expander.expand([place]))
        if reference := self._plain_reference([place], whole):
            return reference
        is_plain = not (whole.open_choice() or whole.has("const", "enum"))
        if is_plain and whole.types() == ["object"] and self._has_fields(whole):
            return self._record(whole, name)
        return self._merge(whole, name)

    def _node(
        self,
        places: Sequence[Place],
        hint: str,
        settled: frozenset[Choice] = frozenset(),
    ) -> Node:
        whole = Conjunction(self._expander.expand(places), settled)
        if reference := self._plain_reference(places, whole):
            return reference
        key = whole.identity
        if key in self._in_progress or key in self._names:
            return self._name_inline(
                key, hint, whole.parts[-1], lambda name: self._merge(whole, name)
            )
        self._in_progress.add(key)
        node = self._merge(whole, hint)
        self._in_progress.remove(key)
        return node

    def _plain_reference(
        self, places: Sequence[Place], whole: Conjunction
    ) -> Ref | None:
        """Return a reference if the schemas say no more than one target does."""
        for target in self._targets(places):
            own = Conjunction(self._expander.expand([target]))
            added = Conjunction(
                tuple(p for p in whole.parts if p not in own.parts), whole.settled
            )
            if (
                not any(part in own.parts for part, _ in whole.settled)
                and all(added.assertions(p) <= {"type", "not"} for p in added.parts)
                and set(own.types()) <= set(added.types())
            ):
                return Ref(self.declare(target, name_of(target)))
        return None

    def _targets(self, places: Sequence[Place]) -> Iterator[Place]:
        for place in reversed(places):
            if target := self._expander.target(place):
                yield target
            yield from self._targets(place.listed("allOf"))

    def _merge(self, whole: Conjunction, hint: str) -> Node:
        if choice := whole.open_choice():
            return self._multiply_out(whole, choice, hint)
        if whole.has("const", "enum"):
            return self._values(whole)
        types = whole.types()
        is_bare = not whole.has(*keywords.ALL_CONSTRAINTS, *keywords.STRUCTURE)
        if is_bare and {*types, "null"} == set(JSON_TYPES):
            return Anything(nullable="null" in types)
        if "number" in types:
            types.remove("integer")
        return _any_of([self._of_type(whole, name, hint) for name in types])

    def _multiply_out(self, whole: Conjunction, choice: Choice, hint: str) -> Node:
        owner, keyword = choice
        branches = owner.listed(keyword)
        self._combinations += len(branches) if whole.settled else 0
        if self._combinations > MAX_COMBINATIONS:
            message = f"its unions multiply to over {MAX_COMBINATIONS} alternatives"
            raise failure(owner, message, "combine fewer of them with allOf")
        if any(owner in self._expander.expand([branch]) for branch in branches):
            self._expander.problems.append(endless(str(owner)))
            return Nothing()
        others = [part for part in whole.parts if whole.assertions(part)]
        members = [
            self._node(
                [*others, branch],
                hint + _branch_name(branch, branches),
                whole.settled | {choice},
            )
            for branch in branches
        ]
        if keyword == "anyOf":
            return _any_of(members)
        members = [member for member in members if member != Nothing()]
        return Union(tuple(members), exclusive=True) if members else Nothing()

    def _values(self, whole: Conjunction) -> Node:
        values = whole.values()
        if whole.has(*keywords.STRUCTURE) and any(
            isinstance(value, dict | list) for value in values.values
        ):
            problem = Problem(
                str(whole.parts[-1]),
                "a fixed object or array is not supported beside a schema for its members",
                "keep only one of the two",
            )
            self._expander.problems.append(problem)
        return values if values.values else Nothing()

    def _of_type(self, whole: Conjunction, name: str, hint: str) -> Node:
        if name == "array":
            length = max(
                (len(p.get("prefixItems", ())) for p in whole.parts), default=0
            )
            prefix = [
                self._node(whole.item_schemas(index), f"{hint}Item{index + 1}")
                for index in range(length)
            ]
            items = self._node(whole.item_schemas(None), f"{hint}Item")
            return Array(items, tuple(prefix), whole.constraints(name))
        if name != "object":
            return Scalar(
                name, whole.constraints("number" if name == "integer" else name)
            )
        if not self._has_fields(whole):
            return self._map(whole, hint)
        return self._name_inline(
            (whole.identity, Record),
            hint,
            whole.parts[-1],
            lambda name: self._record(whole, name),
        )

    def _has_fields(self, whole: Conjunction) -> bool:
        others = self._expander.member_schemas(whole.parts, None)
        is_closed = any(place.schema is False for place in others)
        return is_closed or bool(_field_keys(whole))

    def _map(self, whole: Conjunction, hint: str) -> Map:
        values = self._node(
            self._expander.member_schemas(whole.parts, None), f"{hint}Value"
        )
        keys = self._node(whole.schemas_under("propertyNames"), f"{hint}Key")
        return Map(
            values,
            STRING if isinstance(keys, Anything) else keys,
            whole.constraints("object"),
        )

    def _record(self, whole: Conjunction, name: str) -> Record:
        required = {key for part in whole.parts for key in part.get("required", ())}
        keys = _field_keys(whole)
        attributes = distinct_names(keys, attribute_name)
        fields = {}
        for key in keys:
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
        mixins = tuple(self._names[p] for p in whole.parts[:-1] if p in self._names)
        return Record(fields, self._map(whole, name), mixins)


def name_of(place: Place) -> str:
    """Return what a schema is called where it stands."""
    if place.pointer:
        return place.pointer.rpartition("/")[2].replace("~1", "/").replace("~0", "~")
    return str(place.get("title") or place.document.path.name.partition(".")[0])


def _branch_name(branch: Place, branches: list[Place]) -> str:
    """Name an alternative by what it holds, which unlike its position stays the same."""
    own = _innermost(branch)
    has_rival = any(
        other != own and ("properties" in other or "required" in other)
        for other in map(_innermost, branches)
    )
    members = own.named("properties")
    for key in likely_tags(members) if has_rival or own == branch else ():
        if isinstance(tag := members[key].get("const"), str):
            return pascal_case(tag)
    keys = sorted(own.get("required") or members)
    return "With" + "".join(map(pascal_case, keys[:2])) if keys and has_rival else ""


def _innermost(place: Place) -> Place:
    """Return what an array or a map is of, or else the schema itself."""
    for keyword in "items", "additionalProperties":
        if isinstance(place.get(keyword), dict) and "properties" not in place:
            return _innermost(place.at(keyword))
    return place


def _field_keys(whole: Conjunction) -> list[str]:
    stated = (
        part.get(k, ()) for k in ("properties", "required") for part in whole.parts
    )
    return list(dict.fromkeys(key for keys in stated for key in keys))


def _any_of(members: list[Node]) -> Node:
    flat: list[Node] = []
    for member in members:
        if isinstance(member, Union) and not member.exclusive:
            flat += member.members
        elif member != Nothing():
            flat.append(member)
    if len(flat) > 1:
        return Union(tuple(flat), exclusive=False)
    return flat[0] if flat else Nothing()


def _unguarded(body: Node | Record) -> Iterator[str]:
    """Yield the definitions that a value meets without a step into it."""
    if isinstance(body, Ref):
        yield body.name
    elif isinstance(body, Union):
        for member in parts(body):
            yield from _unguarded(member)
