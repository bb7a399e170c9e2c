"""Gathers schemas from many files into one `$defs`, each under a name of its own."""

import copy
import json
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from .._schema import keywords
from .._schema.bundles import reference_to
from .._schema.documents import Documents
from .._schema.names import pascal_case
from .._schema.naming import is_anonymous, name_of, title_of
from .._schema.places import Place

# Those left out name a schema or a dialect, or may refer to what the bundle lacks.
_KEPT = keywords.UNDERSTOOD - {
    *("$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"),
    *("discriminator", "contentSchema", "tsType", *keywords.CONTAINERS),
}
_UNTYPED = keywords.ANNOTATIONS | {"not"}


class Definitions:
    def __init__(self) -> None:
        self._names: dict[Place, str] = {}
        self._parts: dict[Place, _Part] = {}
        self._owners: dict[str, Place | None] = {}
        self._earlier: set[str] = set()

    def reserve(self, wanted: str) -> str:
        """Return a free name, for a definition that the caller writes."""
        names = _numbered(wanted, f"Agui{wanted}")
        name = next(name for name in names if name not in self._owners)
        self._owners[name] = None
        return name

    def add(
        self,
        documents: Documents,
        roots: Mapping[Place, str],
        chosen: Mapping[Place, str],
        titles: Mapping[Place, str],
    ) -> dict[Place, str]:
        """Add schemas and all that they refer to, and return the names that they got.

        `chosen` names some of those, and `titles` some that are written inside them.
        """
        self._earlier, unread = set(self._owners), list(roots)
        for place in unread:
            if place not in self._parts:
                self._parts[place] = _Part(documents, place, titles)
                unread += self._parts[place].targets
        for place, wanted in roots.items():
            self._name(place, chosen.get(place, wanted), "App")
        pending = [(place, self._names[place]) for place in roots]
        for place, root in pending:
            if self._owners[self._names[place]] != place:
                continue
            for target in self._parts[place].targets:
                if target not in self._names:
                    own = pascal_case(name_of(target))
                    if is_anonymous(target):
                        own = pascal_case(title_of(target) or "") or root + own
                    self._name(target, chosen.get(target, own), root)
                    pending.append((target, root))
        return {place: self._names[place] for place in roots}

    def written(self) -> dict[str, Any]:
        return {
            name: self._parts[place].written(self._names, self._owners)
            for name, place in self._owners.items()
            if place
        }

    def _name(self, place: Place, wanted: str, prefix: str) -> None:
        """A schema that several files repeat under a name is one definition.

        A name that an earlier `add` took gets "App" in front, and any other `prefix`.
        """
        wanted = wanted or prefix
        own = [f"App{wanted}"] if wanted in self._earlier else []
        if place not in self._names:
            self._names[place] = next(
                name
                for name in _numbered(wanted, *own, prefix + wanted)
                if self._are_alike(self._owners.setdefault(name, place), place)
            )

    def _are_alike(self, first: Place | None, second: Place) -> bool:
        if first is None:
            return False
        pending, assumed = [(first, second)], set()
        for pair in pending:
            if pair not in assumed and pair[0] != pair[1]:
                assumed.add(pair)
                one, other = (self._parts[place] for place in pair)
                if one.outline != other.outline:
                    return False
                pending += zip(one.targets, other.targets, strict=True)
        return True


class _Part:
    """A copy of one schema, without what ties it to its file."""

    def __init__(
        self, documents: Documents, place: Place, titles: Mapping[Place, str]
    ) -> None:
        self._root = Place(place.document, place.pointer, copy.deepcopy(place.schema))
        self._references: list[dict[str, Any]] = []
        self._titles: list[tuple[dict[str, Any], str]] = []
        self.targets: list[Place] = []
        pending = [self._root]
        for inner in pending:
            if not isinstance(inner.schema, dict):
                continue
            # Tools make a named type of whatever has a title, such as pydantic's fields.
            title = inner.schema.pop("title", None)
            title = titles.get(inner, title if "properties" in inner else None)
            if title and inner is not self._root:
                self._titles.append((inner.schema, title))
            for keyword in inner.schema.keys() - _KEPT:
                del inner.schema[keyword]
            pending += sorted(inner.children(), key=lambda child: child.pointer)
            if "$ref" in inner:
                self.targets.append(documents.follow(inner))
                self._references.append(_reference_alone(inner.schema))
            elif inner.schema and inner.schema.keys() <= _UNTYPED:
                # Otherwise tools take a schema that accepts anything for an object.
                inner.schema[_wrapper(inner.schema)] = [{}]
        self.outline = json.dumps(self._root.schema, sort_keys=True)

    def written(self, names: Mapping[Place, str], taken: Mapping[str, object]) -> Any:
        for schema, target in zip(self._references, self.targets, strict=True):
            schema |= reference_to(names[target])
        for schema, title in self._titles:
            if pascal_case(title) not in taken:
                schema["title"] = title
        return self._root.schema


def _reference_alone(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a `$ref` in an object of its own, to be filled in later.

    Beside other keywords, tools would copy its target rather than name it.
    """
    schema["$ref"] = ""
    if len(schema) == 1:
        return schema
    reference = {"$ref": schema.pop("$ref")}
    wrapper = _wrapper(schema)
    schema[wrapper] = [reference, *schema.get(wrapper, ())]
    return reference


def _wrapper(schema: dict[str, Any]) -> str:
    """Tools narrow an `allOf`, but no `anyOf`, to the type of a `default` beside it."""
    only_annotates = schema.keys() <= keywords.ANNOTATIONS
    return "anyOf" if only_annotates and "default" in schema else "allOf"


def _numbered(*names: str) -> Iterator[str]:
    yield from names
    yield from (f"{names[-1]}{number}" for number in count(2))
