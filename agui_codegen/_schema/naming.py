"""Chooses the names that a person would: by title, constant tag or property."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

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
class NamePath:
    """The class that an inline schema is in, and the steps from there."""

    owner: str
    steps: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.owner + "".join(self.steps)

    def __add__(self, step: str) -> "NamePath":
        return NamePath(self.owner, (*self.steps, step))

    def branch(self, name: str) -> "NamePath":
        """Add an alternative's name to the last step, since alone it says too little."""
        if self.steps:
            return NamePath(self.owner, (*self.steps[:-1], self.steps[-1] + name))
        return NamePath(self.owner + name)


class Names:
    """Names the classes of one module.

    An inline class is named by position, as in `TripHotel`, unless its title or its
    property alone is better.
    """

    def __init__(self, expander: Expander, reserved: Iterable[str]) -> None:
        self._expander = expander
        self._classes = ClassNames(reserved)
        self._counted: set[Place] = set()
        self._wanted: Counter[str] = Counter()

    def count_wanted_names(self, root: Place) -> None:
        """Count the names that a schema and all that it refers to will ask for."""
        pending = [(root, False)]
        for place, is_target in pending:
            if is_target and not is_anonymous(place):  # A key outweighs a title.
                self._wanted[class_name(name_of(place))] += 2
            if place not in self._counted:
                self._counted.add(place)
                if "properties" in place and (title := title_of(place)):
                    self._wanted[class_name(title)] += 1
                declared = {inner for _, inner in place.definitions}
                pending += [(inner, inner in declared) for inner in place.children()]
                if target := self._expander.own_target(place):
                    pending.append((target, True))

    def hold(self, chosen: Iterable[str], targets: Iterable[Place]) -> None:
        """Keep the names of named schemas free, so that no inline class takes one first."""
        keys = {(is_property(t), name_of(t)) for t in targets if not is_anonymous(t)}
        ranked = sorted(keys, key=lambda it: (it[0], class_name(it[1]) != it[1], it[1]))
        for key in *sorted(chosen), *(key for _, key in ranked):
            self._classes.hold(key)

    def declared(self, wanted: str) -> str:
        return self._classes.claim(wanted, is_key=True)

    def inline(self, place: Place, path: NamePath, chosen: str | None) -> str:
        """Name a schema that has no name of its own, or only a key such as __schema0."""
        steps = "".join(path.steps)
        title = title_of(place)
        is_clumsy = bool(steps) and (
            path.steps[0] in path.owner or len(str(path)) > _LONGEST_PLAIN
        )
        if chosen:
            return self.declared(chosen)
        if title and self._is_free(title, own_claims=1):
            return self._classes.claim(title)
        if is_clumsy and self._is_free(steps, own_claims=0):
            return self._classes.claim(steps)
        suffix = "Object" * self._classes.is_taken(str(path))
        return self._classes.claim(str(path)[-_LONGEST:] + suffix)

    def branch(self, path: NamePath, branch: Place, branches: list[Place]) -> NamePath:
        """Go into one alternative of a union."""
        meant = self._name_by_meaning(branch, branches)
        return path.branch(meant or _name_as_written(branch, branches))

    def _name_by_meaning(self, branch: Place, branches: list[Place]) -> str:
        """Name an alternative by its tag, however that is stated, or by its `$ref`."""
        own = _innermost(branch)
        members = own.named("properties")
        has_others = _has_other_objects(own, branches)
        if not members and len(branches) > 1:
            for part in self._expander.expand([own]):
                members |= part.named("properties")
            has_others = has_others or bool(members)
        if not has_others:
            return ""
        if tag := _constant_tag(members) or _listed_tag(members):
            return tag
        if (target := self._expander.target(own)) and not is_anonymous(target):
            return pascal_case(name_of(target))
        return _first_fields(own.get("required") or members)

    def _is_free(self, name: str, own_claims: int) -> bool:
        is_wanted = self._wanted[class_name(name)] > own_claims
        return not (
            is_wanted or self._classes.is_taken(name) or self._classes.is_reserved(name)
        )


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


def is_property(place: Place) -> bool:
    return place.pointer.split("/")[-2:-1] == ["properties"]


def title_of(place: Place) -> str | None:
    """Return a schema's title, if it is a name and not a sentence."""
    title: str = place.get("title", "")
    return (
        title if re.search(r"\w", title) and len(title.split()) <= _MOST_WORDS else None
    )


def _name_as_written(branch: Place, branches: list[Place]) -> str:
    """Name an alternative by its own keywords alone."""
    own = _innermost(branch)
    members = own.named("properties")
    if _has_other_objects(own, branches):
        return _constant_tag(members) or _first_fields(own.get("required") or members)
    return _constant_tag(members) if own == branch else ""


def _has_other_objects(own: Place, branches: list[Place]) -> bool:
    return any(
        other != own and ("properties" in other or "required" in other)
        for other in map(_innermost, branches)
    )


def _constant_tag(members: Mapping[str, Place]) -> str:
    tags = (members[key].get("const") for key in likely_tags(members))
    return next((pascal_case(tag) for tag in tags if isinstance(tag, str)), "")


def _listed_tag(members: Mapping[str, Place]) -> str:
    """Find a tag as OpenAPI 3.0 and OpenAI write it: an `enum` of one."""
    for key in likely_tags(members):
        match members[key].get("enum"):
            case [str(tag)]:
                return pascal_case(tag)
    return ""


def _first_fields(keys: Collection[str]) -> str:
    return "With" + "".join(map(pascal_case, sorted(keys)[:2])) if keys else ""


def _innermost(place: Place) -> Place:
    """Return what an array or a map is of, or else the schema itself."""
    for keyword in "items", "additionalProperties":
        if isinstance(place.get(keyword), dict) and "properties" not in place:
            return _innermost(place.at(keyword))
    return place
