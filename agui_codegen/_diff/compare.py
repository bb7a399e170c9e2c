"""Compares two models by what they accept, and by the names that Python gets."""

import json
import operator
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace

from .._problems import quote
from .._schema.model import (
    IN_PROTOCOL,
    Anything,
    Array,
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
    Values,
    references,
)
from .changes import BREAKS, Change, payload_breaks
from .constraints import constraint_changes
from .kinds import Kind, aligned, by_kind, describe
from .rule_changes import RuleMeanings, Stated, rule_changes


@dataclass(frozen=True)
class _Site:
    place: str
    pointer: str

    def into(self, step: str) -> "_Site":
        return replace(self, place=self.place + step)


class Comparison:
    """`changed_events` are the types of event that came or went, or None for a payload."""

    def __init__(
        self, old: Model, new: Model, changed_events: Collection[str] | None
    ) -> None:
        self._old, self._new = old, new
        self._old_rules, self._new_rules = RuleMeanings(old), RuleMeanings(new)
        self._is_payload = changed_events is None
        self._changed_events = changed_events or ()
        self._changes: list[Change] = []
        self._accounted_for: set[str] = set()
        self._visited: set[tuple[str, str]] = set()
        self._in_progress: set[tuple[int, int]] = set()
        self._queue: deque[tuple[str, str, _Site]] = deque()
        self._in_one_place: set[tuple[str, str]] = set()
        """The old and the new name of each definition that one place uses."""

    def run(self, roots: Collection[tuple[str, str]] = ()) -> list[Change]:
        """Return the changes. `roots` pairs the old and new name of each payload."""
        old, new = self._old.own_definitions, self._new.own_definitions
        for before, after in roots:
            self._accounted_for |= {before, after}
            self._enqueue(before, after, _site(after, new[after].place))
        mixins = _mixins(self._old) | _mixins(self._new)
        for name in sorted(old.keys() & new.keys() - mixins):
            if old[name].declared and new[name].declared:
                self._enqueue(name, name, _site(name, new[name].place))
        while self._queue:
            self._definitions(*self._queue.popleft())
        self._other_renamings({before for before, after in roots if before == after})
        unexplained = (old.keys() ^ new.keys()) - mixins - self._accounted_for
        for name in unexplained:
            definition = old.get(name) or new[name]
            if definition.declared:
                verb = "removed" if name in old else "added"
                self._add(
                    f"definition-{verb}",
                    _site(name, definition.place),
                    f"definition {verb}",
                )
        return self._changes

    def _other_renamings(self, kept_roots: set[str]) -> None:
        """Report an inline class that has lost its name, and a name that has moved."""
        kept = kept_roots | {old for old, new in self._in_one_place if old == new}
        for old, new in self._in_one_place:
            before, namesake = self._old.definitions[old], self._new.definitions.get(
                old
            )
            if old == new or old.startswith(IN_PROTOCOL):
                continue
            if before.declared:
                is_renamed = (
                    namesake is not None
                    and old not in kept
                    and _pointer(namesake.place) != _pointer(before.place)
                )
            else:
                is_renamed = isinstance(before.body, Record)
            if is_renamed:
                self._rename(old, new)

    def _rename(self, old: str, new: str) -> None:
        site = _site(old, self._new.definitions[new].place)
        self._add("definition-renamed", site, f"renamed to {new}")

    def _add(
        self,
        code: str,
        site: _Site,
        message: str,
        *,
        writers: bool | None = None,
        readers: bool | None = None,
    ) -> None:
        breaks = (
            payload_breaks(code, writers, readers) if self._is_payload else BREAKS[code]
        )
        self._changes.append(Change(code, site.place, site.pointer, message, breaks))

    def _is_event_union(self, site: _Site) -> bool:
        return site.place == "Event" and not self._is_payload

    def _rules(self, old: Stated, new: Stated, site: _Site) -> None:
        for code, message in rule_changes(old, new):
            self._add(code, site, message)

    def _rules_around(self, old: Node, new: Node, site: _Site) -> None:
        self._rules(self._old_rules.around(old), self._new_rules.around(new), site)

    def _enqueue(self, old: str, new: str, site: _Site) -> None:
        if (old, new) not in self._visited:
            self._visited.add((old, new))
            self._queue.append((old, new, site))

    def _definitions(self, old_name: str, new_name: str, site: _Site) -> None:
        old, new = self._old.definitions[old_name], self._new.definitions[new_name]
        self._notes(old.notes, new.notes, site)
        before, after = self._old.resolve(Ref(old_name)), self._new.resolve(
            Ref(new_name)
        )
        if isinstance(before, Record) and isinstance(after, Record):
            self._rules_around(Ref(old_name), Ref(new_name), site)
            self._records(before, after, site)
        else:
            self._alternatives(Ref(old_name), Ref(new_name), site)

    def _nodes(self, old: Node, new: Node, site: _Site) -> None:
        if (
            isinstance(old, Ref)
            and isinstance(new, Ref)
            and self._follow(old, new, site)
            and old.format == new.format
        ):
            self._rules(self._old_rules.own(old), self._new_rules.own(new), site)
            return
        # Recursive aliases that are named differently would be unrolled for ever.
        pair = id(old), id(new)
        if pair not in self._in_progress:
            self._in_progress.add(pair)
            self._alternatives(old, new, site)
            self._in_progress.remove(pair)

    def _follow(self, old: Ref, new: Ref, site: _Site) -> bool:
        """Queue two definitions to be compared under their own names, if they correspond."""
        before, after = self._old.definitions[old.name], self._new.definitions[new.name]
        is_renamed = (
            old.name not in self._new.definitions
            and new.name not in self._old.definitions
            and not old.name.startswith(IN_PROTOCOL)
        )
        self._in_one_place.add((old.name, new.name))
        if old.name != new.name and not is_renamed:
            return False
        own_site = _site(new.name, after.place) if after.declared else site
        if is_renamed and (before.declared or isinstance(before.body, Record)):
            self._accounted_for |= {old.name, new.name}
            self._rename(old.name, new.name)
        self._enqueue(old.name, new.name, own_site)
        return True

    def _records(self, old: Record, new: Record, site: _Site) -> None:
        for key in old.fields.keys() | new.fields.keys():
            before, after = old.fields.get(key), new.fields.get(key)
            field = after or before
            assert field is not None
            field_site = _site(f"{site.place}.{key}", field.place)
            if before and after:
                self._fields(before, after, field_site)
            elif before:
                self._removed_field(before, new, field_site)
            else:
                self._added_field(field, old, field_site)
        self._maps(old.others, new.others, site)

    def _added_field(self, field: Field, old: Record, site: _Site) -> None:
        code, kind = (
            ("required-field-added", "required")
            if field.required
            else ("field-added", "optional")
        )
        self._add(code, site, f"{kind} field added", readers=not old.is_open)
        if self._is_payload and old.others.values not in (Anything(), Nothing()):
            self._nodes(old.others.values, field.node, site)

    def _removed_field(self, field: Field, new: Record, site: _Site) -> None:
        self._add(
            "field-removed",
            site,
            "field removed",
            writers=not new.is_open,
            readers=field.required,
        )
        if self._is_payload and new.others.values not in (Anything(), Nothing()):
            self._nodes(field.node, new.others.values, site)

    def _fields(self, old: Field, new: Field, site: _Site) -> None:
        if old.required != new.required:
            state = "required" if new.required else "optional"
            self._add(f"field-made-{state}", site, f"the field is now {state}")
        if old.attribute != new.attribute:
            self._add(
                "attribute-renamed", site, f"{old.attribute} became {new.attribute}"
            )
        before, after = old.notes, new.notes
        # A default may have moved to or from a definition.
        if before.default != after.default:
            before, after = _in_force(self._old, old), _in_force(self._new, new)
        self._notes(before, after, site)
        self._nodes(old.node, new.node, site)

    def _notes(self, old: Notes, new: Notes, site: _Site) -> None:
        if old.deprecated != new.deprecated:
            code = "deprecated" if new.deprecated else "undeprecated"
            self._add(
                code,
                site,
                "now deprecated" if new.deprecated else "no longer deprecated",
            )
        if old.default == new.default:
            return
        if old.default is None:
            self._add("default-added", site, f"the default {new.default} added")
        elif new.default is None:
            self._add("default-removed", site, f"the default {old.default} removed")
        else:
            self._add(
                "default-changed",
                site,
                f"the default {old.default} became {new.default}",
            )

    def _maps(self, old: Map, new: Map, site: _Site) -> None:
        was_closed, is_closed = old.values == Nothing(), new.values == Nothing()
        if was_closed == is_closed:
            self._nodes(old.values, new.values, site.into(".*"))
        elif is_closed:
            self._add("object-closed", site, "undeclared members are no longer allowed")
        else:
            self._add("object-opened", site, "undeclared members are now allowed")
        self._nodes(old.keys, new.keys, site.into(" (keys)"))
        self._constraints(old, new, site)

    def _constraints(
        self, old: Scalar | Array | Map, new: Scalar | Array | Map, site: _Site
    ) -> None:
        is_integer = isinstance(new, Scalar) and new.type == "integer"
        forth = constraint_changes(old.constraints, new.constraints, is_integer)
        back = constraint_changes(new.constraints, old.constraints, is_integer)
        # Another pattern, or another step, both refuses and admits values.
        for (code, message), (undoing, _) in zip(forth, back, strict=True):
            self._add(code, site, message, readers=undoing == "constraint-tightened")
        self._rules(self._old_rules.own(old), self._new_rules.own(new), site)

    def _alternatives(self, old: Node, new: Node, site: _Site) -> None:
        self._rules_around(old, new, site)
        unions = self._old.final(old), self._new.final(new)
        by_tag = any(isinstance(node, Union) for node in unions)
        before, after = by_kind(self._old, old, by_tag), by_kind(self._new, new, by_tag)
        # An event under another type is another event.
        if not self._is_event_union(site):
            after = aligned(before, after)
        types_before, types_after = ({t for t, _ in kinds} for kinds in (before, after))
        if types_before != types_after:
            gained = types_after - types_before and "any" not in types_before
            lost = types_before - types_after and "any" not in types_after
            if "null" in types_before ^ types_after:
                gained, lost = (
                    gained or "null" in types_after,
                    lost or "null" in types_before,
                )
            verb = "changed" if gained and lost else "widened" if gained else "narrowed"
            self._add(
                f"type-{verb}",
                site,
                f"{describe(before)} became {describe(after)}",
            )
        for kind in before.keys() | after.keys():
            if kind[0] in types_before & types_after:
                self._members(kind, before.get(kind, []), after.get(kind, []), site)
        was_exclusive, is_exclusive = (
            isinstance(u, Union) and u.exclusive for u in unions
        )
        if was_exclusive != is_exclusive and all(
            any(len(members) > 1 for members in kinds.values())
            for kinds in (before, after)
        ):
            code = "constraint-tightened" if is_exclusive else "constraint-loosened"
            self._add(
                code,
                site,
                "anyOf became oneOf" if is_exclusive else "oneOf became anyOf",
            )

    def _members(
        self, kind: Kind, old: list[Node], new: list[Node], site: _Site
    ) -> None:
        """Compare the alternatives of one kind: alike ones with each other, then in order."""
        gone, come = (
            sorted({repr(node): node for node in nodes}.values(), key=repr)
            for nodes in (old, new)
        )
        pairs = []
        # Equal nodes may differ in a format, which only their repr shows.
        for are_alike in _are_identical, operator.eq, self._have_same_fields:
            for before in list(gone):
                if found := [node for node in come if are_alike(before, node)]:
                    pairs.append((before, found[0]))
                    gone = [node for node in gone if node is not before]
                    come = [node for node in come if node is not found[0]]
        for before, after in [*pairs, *zip(gone, come, strict=False)]:
            self._leaves(before, after, site)
        for verb, nodes in ("removed", gone[len(come) :]), ("added", come[len(gone) :]):
            for node in nodes:
                self._variant(verb, kind, node, site)

    def _have_same_fields(self, old: Node, new: Node) -> bool:
        before, after = self._old.resolve(old), self._new.resolve(new)
        return (
            isinstance(before, Record)
            and isinstance(after, Record)
            and before.fields.keys() == after.fields.keys()
        )

    def _variant(self, verb: str, kind: Kind, node: Node, site: _Site) -> None:
        name = (
            node.name if isinstance(node, Ref) else f"an alternative of type {kind[0]}"
        )
        tag = kind[1]
        if tag is None:
            self._add(
                "type-widened" if verb == "added" else "type-narrowed",
                site,
                f"{name} {verb}",
            )
            return
        self._accounted_for.add(name)
        if self._is_event_union(site):
            model = self._new if verb == "added" else self._old
            self._add(
                f"event-{verb}",
                _site(name, model.definitions[name].place),
                f"event {tag} {verb}",
            )
        else:
            self._add(f"variant-{verb}", site, f"{name} ({quote(tag)}) {verb}")

    def _leaves(self, old: Node, new: Node, site: _Site) -> None:
        match old, new:
            case Ref() as before, Ref() as after:
                if not self._follow(before, after, site):
                    self._enqueue(before.name, after.name, site)
            case ((Ref() | Map()), (Ref() | Map())):
                if isinstance(new, Ref) and _as_record(self._new, new).is_open:
                    self._add("map-became-class", site, "a dict became a class")
                self._records(
                    _as_record(self._old, old), _as_record(self._new, new), site
                )
            case Array() as before, Array() as after:
                for index in range(max(len(before.prefix), len(after.prefix))):
                    items = ([*a.prefix[index:], a.items][0] for a in (before, after))
                    self._nodes(next(items), next(items), site.into(f"[{index}]"))
                self._nodes(before.items, after.items, site.into("[]"))
                self._constraints(before, after, site)
            case Scalar() as before, Scalar() as after:
                if before.type != after.type:
                    code = "type-widened" if after.type == "number" else "type-narrowed"
                    self._add(code, site, f"{before.type} became {after.type}")
                self._formats(before.format, after.format, site)
                self._constraints(before, after, site)
            case Anything(), Anything():
                self._formats(old.format, new.format, site)
            case Values() as before, Values() as after:
                self._values(before, after, site)
            case Values() as before, _:
                self._add(
                    "type-widened", site, f"no longer limited to {_listed(before)}"
                )
            case _, Values() as after:
                self._add(
                    "constraint-tightened", site, f"now limited to {_listed(after)}"
                )
            case _:
                pass

    def _formats(self, old: str, new: str, site: _Site) -> None:
        if old and new and old != new:
            self._add("format-changed", site, f"the format {old} became {new}")
        elif old != new:
            verb = "removed" if old else "added"
            self._add(f"format-{verb}", site, f"the format {old or new} {verb}")

    def _values(self, old: Values, new: Values, site: _Site) -> None:
        told = {
            quote(kind) for kind in self._changed_events if site.place == "EventType"
        }
        before, after = (
            {json.dumps(v, ensure_ascii=False, sort_keys=True) for v in node.values}
            - told
            for node in (old, new)
        )
        if before != after and not (old.extensible or new.extensible):
            self._add(
                "type-changed",
                site,
                f"the constant {_listed(old)} became {_listed(new)}",
            )
            return
        for value in before - after:
            self._add("enum-value-removed", site, f"value {value} removed")
        for value in after - before:
            # Receivers pass over an unknown string of an enum, and over nothing else.
            is_tolerated = old.extensible and value.startswith('"')
            self._add(
                "enum-value-added" if is_tolerated else "type-widened",
                site,
                f"value {value} added",
            )


def _are_identical(old: Node, new: Node) -> bool:
    return old == new and repr(old) == repr(new)


def _site(place: str, location: str) -> _Site:
    return _Site(place, _pointer(location))


def _pointer(location: str) -> str:
    return location.rpartition("#")[2]


def _in_force(model: Model, field: Field) -> Notes:
    """Return a field's notes, with its definition's default if it has none itself."""
    if field.notes.default is None and isinstance(field.node, Ref):
        return replace(
            field.notes, default=model.definitions[field.node.name].notes.default
        )
    return field.notes


def _mixins(model: Model) -> set[str]:
    """Return the definitions that only lend their fields. Those are compared there."""
    bodies = [definition.body for definition in model.definitions.values()]
    lending = {
        name for body in bodies if isinstance(body, Record) for name in body.mixins
    }
    lending = {name for name in lending if model.record(name)}
    return lending - {name for body in bodies for name in references(body)}


def _as_record(model: Model, node: Node) -> Record:
    body = model.resolve(node)
    assert isinstance(body, Record | Map)
    return body if isinstance(body, Record) else Record({}, body, ())


def _listed(values: Values) -> str:
    return ", ".join(map(quote, values.values))
