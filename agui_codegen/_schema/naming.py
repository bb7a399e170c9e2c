"""Chooses the names that a person would: by title, constant tag or property."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from . import keywords
from .conjunction import Expander
from .model import likely_tags
from .names import ClassNames, class_name, pascal_case
from .places import Place

_MOST_WORDS = 5
_LONGEST_PLAIN = 48
_LONGEST = 80
_NUMBERED = re.compile(r"_*(schema)?\d+")
_POSITIONS = (*keywords.HOLD_ONE, "parameters", "inputSchema", "input_schema", "schema")


@dataclass(frozen=True)
class Hint:
    """Where an inline schema stands: the class that it is in, and the steps from there."""

    owner: str
    owner_by_position: str
    steps: tuple[str, ...] = ()

    def __add__(self, step: str) -> "Hint":
        return replace(self, steps=(*self.steps, step))

    def branch(self, name: str) -> "Hint":
        """Go into one alternative, whose name alone would say too little."""
        if self.steps:
            return replace(self, steps=(*self.steps[:-1], self.steps[-1] + name))
        return Hint(self.owner + name, self.owner_by_position + name)


class Names:
    """Names the classes of one module.

    An inline class is named by position, as in `TripHotel`, unless its title or its
    property alone is better. The name by position then stays as an alias.
    """

    def __init__(self, expander: Expander, reserved: Iterable[str]) -> None:
        self._expander = expander
        self._classes = ClassNames(reserved)
        self._positions = ClassNames(reserved)
        self._by_position: dict[str, str] = {}
        self._surveyed: set[Place] = set()
        self._wanted: Counter[str] = Counter()

    def survey(self, root: Place) -> None:
        """Count the names that a schema and all that it refers to will ask for."""
        pending = [(root, False)]
        for place, is_target in pending:
            if is_target and not is_anonymous(place):
                self._wanted[class_name(name_of(place))] += 2
            if place not in self._surveyed:
                self._surveyed.add(place)
                if "properties" in place and (title := title_of(place)):
                    self._wanted[class_name(title)] += 1
                declared = {inner for _, inner in place.definitions}
                pending += [(inner, inner in declared) for inner in place.children()]
                if target := self._expander.target(place, is_reported=False):
                    pending.append((target, True))

    def declared(self, wanted: str, by_position: str = "") -> str:
        name = self._classes.claim(wanted)
        self._by_position[name] = self._positions.claim(by_position or wanted)
        return name

    def inline(
        self, place: Place, hint: Hint, chosen: str | None, key: str = ""
    ) -> str:
        """Name a schema that has no name of its own, or only a `key` such as __schema0."""
        steps = "".join(hint.steps)
        title = title_of(place)
        is_clumsy = bool(steps) and (
            hint.steps[0] in hint.owner or len(hint.owner + steps) > _LONGEST_PLAIN
        )
        if chosen:
            name = self._classes.claim(chosen)
        elif title and self._is_free(title, own_claims=1):
            name = self._classes.claim(title)
        elif is_clumsy and self._is_free(steps, own_claims=0):
            name = self._classes.claim(steps)
        else:
            name = _claim(self._classes, hint.owner + steps)
        self._by_position[name] = _claim(
            self._positions, key or hint.owner_by_position + steps
        )
        return name

    def inside(self, name: str) -> Hint:
        return Hint(name, self._by_position[name])

    @property
    def aliases(self) -> dict[str, str]:
        pairs = self._by_position.items()
        return {alias: name for name, alias in pairs if alias not in self._by_position}

    def _is_free(self, name: str, own_claims: int) -> bool:
        is_wanted = self._wanted[class_name(name)] > own_claims
        return not (
            is_wanted or self._classes.is_taken(name) or self._classes.is_reserved(name)
        )


def _claim(names: ClassNames, wanted: str) -> str:
    return names.claim(wanted[-_LONGEST:] + "Object" * names.is_taken(wanted))


def name_of(place: Place) -> str:
    """Return what a schema is called where it stands."""
    if place.pointer:
        return place.pointer.rpartition("/")[2].replace("~1", "/").replace("~0", "~")
    return str(place.get("title") or place.document.path.name.partition(".")[0])


def is_anonymous(place: Place) -> bool:
    """Tell whether a schema's key is only a position, or a number that a tool gave it."""
    *_, parent, key = ["", "", *place.pointer.split("/")]
    if parent in keywords.CONTAINERS:
        return bool(_NUMBERED.fullmatch(key)) and not key.isdigit()
    is_position = key.isdigit() or (key in _POSITIONS and parent != "properties")
    return is_position or bool(place.document.wrapper and not place.pointer)


def title_of(place: Place) -> str | None:
    """Return a schema's title, if it is a name and not a sentence."""
    title: str = place.get("title", "")
    return (
        title if re.search(r"\w", title) and len(title.split()) <= _MOST_WORDS else None
    )


def branch_name(branch: Place, branches: list[Place], expander: Expander) -> str:
    """Name an alternative by what it holds, which unlike its position stays the same."""
    own = _innermost(branch)
    has_rival = any(
        other != own and ("properties" in other or "required" in other)
        for other in map(_innermost, branches)
    )
    members = own.named("properties")
    if not members and len(branches) > 1:
        included = expander.expand([own])
        members = {
            k: p for part in included for k, p in part.named("properties").items()
        }
        has_rival = has_rival or bool(members)
    for key in likely_tags(members) if has_rival or own == branch else ():
        if isinstance(tag := members[key].get("const"), str):
            return pascal_case(tag)
    if has_rival and (target := expander.target(own)) and not is_anonymous(target):
        return pascal_case(name_of(target))
    keys = sorted(own.get("required") or members)
    return "With" + "".join(map(pascal_case, keys[:2])) if keys and has_rival else ""


def _innermost(place: Place) -> Place:
    """Return what an array or a map is of, or else the schema itself."""
    for keyword in "items", "additionalProperties":
        if isinstance(place.get(keyword), dict) and "properties" not in place:
            return _innermost(place.at(keyword))
    return place
