"""Several schemas that one value must satisfy at once, and what they add up to."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from .._problems import CodegenError, Problem
from . import keywords
from .documents import Documents
from .json_types import JSON_TYPES, allowed_types, excluded_types
from .model import Constraints, Notes, Values
from .patterns import properties_in, to_python, written_out
from .places import Place
from .unsupported import unknown, unsupported

Choice = tuple[Place, str]
"""An `anyOf` or a `oneOf`: the schema that has it, and which of the two."""


class Expander:
    """Flattens `$ref` and `allOf`, and collects the problems of what it passes."""

    def __init__(self, documents: Documents) -> None:
        self.problems: list[Problem] = []
        self.warnings: dict[str, Problem] = {}
        """The first place of each unknown keyword."""
        self.unicode_properties: set[str] = set()
        self._documents = documents
        self._expanded: dict[Place, tuple[Place, ...] | None] = {}

    def inspect(self, place: Place) -> None:
        self.problems += unsupported(place)
        for pattern in place.get("pattern", ""), *place.get("patternProperties", ()):
            self.unicode_properties |= properties_in(pattern)
        for keyword, warning in unknown(place, self.warnings):
            self.warnings[keyword] = warning

    def target(self, place: Place, is_reported: bool = True) -> Place | None:
        try:
            return self._documents.follow(place) if "$ref" in place else None
        except CodegenError as error:
            self.problems += error.problems if is_reported else ()
            return None

    def own_target(self, place: Place) -> Place | None:
        """Return a target, if it is found and is not one of the protocol's classes."""
        target, protocol = (
            self.target(place, is_reported=False),
            self._documents.protocol,
        )
        return None if protocol and target in protocol.class_names else target

    def expand(self, places: Iterable[Place]) -> tuple[Place, ...]:
        """Return the schemas with all that they include, mixins first."""
        return tuple(dict.fromkeys(p for place in places for p in self._expand(place)))

    def _expand(self, place: Place) -> tuple[Place, ...]:
        if place not in self._expanded:
            self._expanded[place] = None
            self.inspect(place)
            included = filter(None, [self.target(place), *place.listed("allOf")])
            self._expanded[place] = (*self.expand(included), place)
        parts = self._expanded[place]
        if parts is None:
            self.problems.append(cycle_problem(str(place)))
        return parts or ()

    def count_alternatives(self, place: Place, most: int) -> int:
        """Count the branches of a union and of those in it, up to a little past `most`."""
        count, pending = 1, [place]
        for current in pending:
            choice = Conjunction(self.expand([current])).open_choice()
            if choice and count <= most and len(pending) <= most * most:
                pending += (branches := choice[0].listed(choice[1]))
                count += len(branches) - 1
        return count

    def are_alike(self, first: Place, second: Place) -> bool:
        """Tell whether two schemas are written the same, and refer to ones that are."""
        pending, assumed = [(first, second)], set()
        while pending:
            pair = pending.pop()
            if pair in assumed:
                continue
            assumed.add(pair)
            (text, inner), (other_text, other_inner) = map(self._outline, pair)
            if text != other_text or inner.keys() != other_inner.keys():
                return False
            pending += [(inner[step], other_inner[step]) for step in inner]
        return True

    def _outline(self, place: Place) -> tuple[str, dict[str, Place]]:
        """Return a schema's own assertions as text, and the schemas that it uses."""
        inner = {
            child.pointer.removeprefix(place.pointer): child
            for child in place.children(keywords.CONTAINERS)
        }
        if target := self.target(place):
            inner["$ref"] = target
        stated = *keywords.FLAT_ASSERTIONS, "default"
        own = {key: place.get(key) for key in stated if key in place}
        return (
            json.dumps(
                own if isinstance(place.schema, dict) else place.schema, sort_keys=True
            ),
            inner,
        )

    def member_schemas(self, parts: Sequence[Place], key: str | None) -> list[Place]:
        """Return what applies to one member of an object; None is any undeclared one."""
        schemas = []
        for part in parts:
            if key is not None and key in part.get("properties", ()):
                schemas.append(part.at("properties", key))
            elif patterns := part.named("patternProperties"):
                # Patterns become a rule. Only a sole one that all keys match gives a type.
                if len(patterns) == 1 and part.get("additionalProperties") is False:
                    schemas += patterns.values()
            elif "additionalProperties" in part:
                schemas.append(part.at("additionalProperties"))
            elif (
                "unevaluatedProperties" in part
                and not self.evaluates_by_value(part)
                and not any(
                    key in inner.get("properties", ())
                    or "additionalProperties" in inner
                    or "unevaluatedProperties" in inner
                    for inner in self._expand(part)[:-1]
                )
            ):
                schemas.append(part.at("unevaluatedProperties"))
        return schemas

    def evaluates_by_value(self, part: Place) -> bool:
        """Tell whether the members that are left unevaluated depend on the value."""
        if "unevaluatedProperties" not in part:
            return False
        scope = self._expand(part)
        branches = [b for p in scope for key in keywords.UNIONS for b in p.listed(key)]
        conditional = ("if", "dependentSchemas", "patternProperties")
        evaluating = ("properties", "additionalProperties", "unevaluatedProperties")
        return any(key in p for p in scope for key in conditional) or any(
            key in p
            for p in self.expand(branches)
            for key in (*conditional, *evaluating, *keywords.UNIONS)
        )


def cycle_problem(place: str) -> Problem:
    message = "it includes itself without end"
    return Problem(place, message, "let it recur only inside an object or an array")


@dataclass(frozen=True)
class Conjunction:
    parts: tuple[Place, ...]
    taken: frozenset[Choice] = frozenset()
    """The unions of which one branch has been chosen, and added to the parts."""

    def assertions(self, part: Place) -> set[str]:
        """Return the keywords by which a part still narrows the value."""
        if isinstance(part.schema, bool):
            return set() if part.schema else {"type"}
        stated = keywords.ASSERTIONS & part.schema.keys()
        return {keyword for keyword in stated if (part, keyword) not in self.taken}

    @property
    def identity(self) -> tuple[frozenset[Place], frozenset[Choice]]:
        return frozenset(filter(self.assertions, self.parts)), self.taken

    def has(self, *wanted: str) -> bool:
        return any(keyword in part for part in self.parts for keyword in wanted)

    def open_choice(self) -> Choice | None:
        choices = ((p, key) for p in self.parts for key in keywords.UNIONS if key in p)
        return next((choice for choice in choices if choice not in self.taken), None)

    def types(self) -> list[str]:
        types = set(JSON_TYPES)
        for part in self.parts:
            types &= allowed_types(part) - (excluded_types(part) or set())
        return [name for name in JSON_TYPES if name in types]

    def schemas_under(self, keyword: str) -> list[Place]:
        return [part.at(keyword) for part in self.parts if keyword in part]

    def item_schemas(self, index: int | None) -> list[Place]:
        """Return what applies to one item of an array; None is any after the prefix."""
        schemas = []
        for part in self.parts:
            if index is not None and index < len(part.get("prefixItems", ())):
                schemas.append(part.at("prefixItems", index))
            elif "items" in part:
                schemas.append(part.at("items"))
        return schemas

    def constraints(self, kind: str) -> Constraints:
        merged: dict[str, Any] = {}
        for keyword in keywords.CONSTRAINTS.get(kind, ()):
            stated = [
                _int_if_whole(place.schema) for place in self.schemas_under(keyword)
            ]
            if not stated:
                continue
            if keyword in keywords.UPPER_BOUNDS:
                merged[keyword] = min(stated)
            elif keyword in ("pattern", "multipleOf"):
                merged[keyword] = tuple(sorted(set(stated)))
            elif max(stated) or kind == "number":
                merged[keyword] = max(stated)
        return merged

    def values(self) -> Values:
        """Return the members of `enum` or `const` that pass every other keyword."""
        listed = [[p.schema] for p in self.schemas_under("const")]
        listed += [p.schema for p in self.schemas_under("enum")]
        others = _Validator({"allOf": list(map(_flat_schema, self.parts))})
        kept = {
            json.dumps(value, sort_keys=True): value
            for value in map(_int_if_whole, listed[0])
            if others.is_valid(value)
        }
        return Values(tuple(kept.values()), extensible=not self.has("const"))


def _is_multiple(
    validator: Any, step: float, value: Any, schema: Any
) -> Iterator[ValidationError]:
    """Judge in decimal, as the generated code does, so that 0.3 is a multiple of 0.1."""
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value} is not a multiple of {step}")


_extend: Callable[..., Any] = validators.extend
_Validator = _extend(Draft202012Validator, {"multipleOf": _is_multiple})


def _int_if_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _flat_schema(part: Place) -> Any:
    if isinstance(part.schema, bool):
        return part.schema
    wanted = keywords.ALL_CONSTRAINTS | {"type", "const", "enum"}
    schema = {key: value for key, value in part.schema.items() if key in wanted}
    if excluded := excluded_types(part):
        schema["not"] = {"type": sorted(excluded)}
    if "pattern" in schema:
        schema["pattern"] = (
            "" if any(unsupported(part)) else written_out(to_python(schema["pattern"]))
        )
    return schema


def notes_of(places: Sequence[Place]) -> Notes:
    """Gather annotations. The last schema is the most specific, and wins."""
    descriptions = [p.get("description") for p in places if "description" in p]
    defaults = [p.get("default") for p in places if "default" in p]
    return Notes(
        description=descriptions[-1] if descriptions else "",
        deprecated=any(place.get("deprecated") for place in places),
        default=(
            json.dumps(defaults[-1], ensure_ascii=False, sort_keys=True)
            if defaults
            else None
        ),
    )
