"""Finds distinct names for definitions that several payloads have under one name.

None of them keeps the plain name and none is numbered, so a new tool can never take
over a class that code already uses.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from . import keywords
from .conjunction import Expander
from .names import class_name, pascal_case
from .naming import is_anonymous, is_property, name_of, title_of
from .places import Place

_NOUNS = {
    "state": "State",
    "custom": "Value",
    "activity": "Content",
    "tool": "Arguments",
    "answer": "Answer",
}


class PayloadRoot(NamedTuple):
    """A payload's schema."""

    place: Place
    name: str
    wanted: str
    """What the schema would have its class called."""

    fallback: str
    """What the class is called after its payload, as in `SearchArguments`."""


def root_of(kind: str, name: str, place: Place) -> PayloadRoot:
    fallback = pascal_case("app" if kind == "state" else name) + _NOUNS[kind]
    has_key = place.pointer and not is_anonymous(place)
    wanted = name_of(place) if has_key else title_of(place) or fallback
    return PayloadRoot(place, name, wanted, fallback)


def names_for_clashes(
    expander: Expander, roots: Sequence[PayloadRoot], chosen: Collection[Place]
) -> dict[Place, str]:
    """Return a name for each schema that cannot have the one that it asks for."""
    users, targets = schemas_in_use(expander, [root.place for root in roots])
    wanted = {
        place: class_name(name_of(place))
        for place in targets
        if not (is_anonymous(place) or is_property(place))
    }
    wanted |= {root.place: class_name(root.wanted) for root in reversed(roots)}
    groups: dict[str, list[Place]] = defaultdict(list)
    for place, name in wanted.items():
        groups[name] += [] if place in chosen else [place]
    prefixes = {
        place: _prefixes(place, roots)
        for group in groups.values()
        if len(group) > 1
        for place in group
    }
    shared = [g for g in groups.values() if len({prefixes.get(p) for p in g}) > 1]
    clashing = {p for g in shared if not _are_one_definition(expander, g) for p in g}
    # Two that are written alike still need two classes if they use such a definition.
    holders = _with_users(clashing, users)
    clashing |= {p for g in shared if not holders.isdisjoint(g) for p in g}

    short = {place: prefixes[place][0] + wanted[place] for place in clashing}
    claims = Counter([*short.values(), *wanted.values()])
    names = {
        place: name if claims[name] == 1 else prefixes[place][1] + wanted[place]
        for place, name in short.items()
    }
    return names | {r.place: r.fallback for r in reversed(roots) if r.place in clashing}


def schemas_in_use(
    expander: Expander, roots: list[Place]
) -> tuple[dict[Place, list[Place]], list[Place]]:
    """Return what uses each schema that is in use, and those that a `$ref` names."""
    users: dict[Place, list[Place]] = {root: [] for root in roots}
    targets, pending = [], list(users)
    for place in pending:
        used = place.children(keywords.CONTAINERS)
        if target := expander.own_target(place):
            used.append(target)
            targets.append(target)
        for inner in used:
            pending += [] if inner in users else [inner]
            users.setdefault(inner, []).append(place)
    return users, targets


def _with_users(places: Iterable[Place], users: dict[Place, list[Place]]) -> set[Place]:
    found = set(pending := list(places))
    for place in pending:
        pending += set(users[place]) - found
        found.update(users[place])
    return found


def _are_one_definition(expander: Expander, group: list[Place]) -> bool:
    """Tell whether these are one definition, which several documents repeat."""
    return len({place.document for place in group}) == len(group) and all(
        expander.are_alike(group[0], other) for other in group[1:]
    )


def _prefixes(place: Place, roots: Sequence[PayloadRoot]) -> tuple[str, str]:
    """Name the payload that a schema is written in, briefly and fully, or else its file."""
    owners = [
        root
        for root in roots
        if root.place.document is place.document
        and f"{place.pointer}/".startswith(f"{root.place.pointer}/")
    ]
    if len(owners) == 1:
        return pascal_case(owners[0].name), owners[0].fallback
    file = pascal_case(place.document.path.name.partition(".")[0])
    return file, f"{file}File"
