"""Collects what no Python type can express, as JSON Schema that is checked at run time.

A rule holds only assertions. Its `patternProperties` are pairs, and each `$ref` is a name
in a table that all the rules of a module share.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from . import keywords
from .conjunction import Conjunction, Expander
from .json_types import excluded_types
from .names import ClassNames
from .naming import name_of
from .places import Place

_KEPT = keywords.ASSERTIONS | {"$ref", "allOf"}
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


class Rules:
    def __init__(self, expander: Expander) -> None:
        self._expander = expander
        self._class_names = ClassNames(())
        self._names: dict[Place, str] = {}
        self._targets: list[Place] = []

    def of_kind(self, whole: Conjunction, kind: str) -> tuple[str, ...]:
        """Return what must hold of one kind of value, beyond what its Python type says."""
        return _texts(r for part in whole.parts for r in self._untyped(part, kind))

    def of_parts(self, whole: Conjunction, parts: Iterable[Place]) -> tuple[str, ...]:
        """Return all that some parts say themselves, apart from what they include."""
        return _texts(
            self._plain(
                part, _KEPT if _depends_on_included(part) else whole.assertions(part)
            )
            for part in parts
        )

    def of_keyword(self, part: Place, keyword: str) -> tuple[str, ...]:
        return _texts([self._plain(part, [keyword])])

    def table(self) -> dict[str, Any]:
        """Return the schemas that the rules refer to, directly or not."""
        return {self._names[target]: self._plain(target) for target in self._targets}

    def _untyped(self, part: Place, kind: str) -> Iterator[Any]:
        is_whole = (kind == "array" and "unevaluatedItems" in part) or (
            kind == "object" and self._expander.evaluates_by_value(part)
        )
        if is_whole:
            yield self._plain(part)
            return
        wanted = {*keywords.UNTYPED["any"], *keywords.UNTYPED.get(kind, ())}
        if excluded_types(part) is not None:
            wanted.remove("not")
        if "if" not in part:
            wanted -= {"then", "else"}
        if not any(keyword in part for keyword in wanted):
            return
        has_patterns = "patternProperties" in wanted and "patternProperties" in part
        rule = self._plain(part, {*wanted, *["additionalProperties"] * has_patterns})
        if "additionalProperties" in rule and "properties" in part:
            rule["properties"] = dict.fromkeys(part.get("properties"), True)
        yield rule

    def _plain(self, place: Place, wanted: Collection[str] = _KEPT) -> Any:
        self._expander.inspect(place)
        if isinstance(place.schema, bool):
            return place.schema
        return {key: self._value(place, key) for key in place.schema if key in wanted}

    def _value(self, place: Place, keyword: str) -> Any:
        if keyword == "$ref":
            target = self._expander.target(place)
            if target and target not in self._names:
                self._expander.expand([target])  # This reports a cycle of references.
                self._names[target] = self._class_names.claim(name_of(target))
                self._targets.append(target)
            return target and self._names[target]
        if keyword in keywords.HOLD_ONE:
            return self._plain(place.at(keyword))
        if keyword in keywords.HOLD_LIST:
            return list(map(self._plain, place.listed(keyword)))
        if keyword == "patternProperties":
            return [[key, self._plain(p)] for key, p in place.named(keyword).items()]
        if keyword in keywords.HOLD_NAMED:
            return {key: self._plain(p) for key, p in place.named(keyword).items()}
        return place.get(keyword)


def _depends_on_included(part: Place) -> bool:
    return any(keyword in part for keyword in _UNEVALUATED)


def _texts(rules: Iterable[Any]) -> tuple[str, ...]:
    return tuple(json.dumps(rule) for rule in rules if rule not in ({}, True))
