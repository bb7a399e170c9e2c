"""Checks the keywords that have no shape, such as `maxLength`, `if` and `contains`.

A rule is JSON Schema 2020-12, except that a `$ref` is a name in a table, a pattern is a
shape, and `patternProperties` is a list of pairs.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from types import NoneType
from typing import Any

from ._errors import show
from ._further_shapes import try_out
from ._json import Json, JsonObject, fingerprint
from ._shapes import Finding, Findings, Place, Rule, Shape

_Evaluated = set[str | int]
"""The members or items that a schema has applied some other schema to."""

_TYPES: dict[type, str] = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
# By keyword: the type that it applies to, its test, and what it asks for.
_TESTS: dict[str, tuple[str, Callable[[Any, Any], object], str]] = {
    "minimum": ("number", operator.ge, "at least {}"),
    "maximum": ("number", operator.le, "at most {}"),
    "exclusiveMinimum": ("number", operator.gt, "more than {}"),
    "exclusiveMaximum": ("number", operator.lt, "less than {}"),
    "multipleOf": (
        "number",
        lambda number, step: not Fraction(str(number)) % Fraction(str(step)),
        "a multiple of {}",
    ),
    "minLength": ("string", lambda text, n: len(text) >= n, "at least {} characters"),
    "maxLength": ("string", lambda text, n: len(text) <= n, "at most {} characters"),
    "minItems": ("array", lambda items, n: len(items) >= n, "at least {} items"),
    "maxItems": ("array", lambda items, n: len(items) <= n, "at most {} items"),
    "uniqueItems": (
        "array",
        lambda items, asked: not asked or len({*map(fingerprint, items)}) == len(items),
        "items that all differ",
    ),
    "minProperties": ("object", lambda keys, n: len(keys) >= n, "at least {} members"),
    "maxProperties": ("object", lambda keys, n: len(keys) <= n, "at most {} members"),
}


def rules_with(named: Mapping[str, Any]) -> Callable[..., Rule]:
    """Return what makes a module's rules. `named` has the schemas that they refer to."""

    def rule(*schemas: Any) -> Rule:
        def check(data: Json, place: Place, findings: Findings) -> None:
            try:
                for schema in schemas:
                    _Check(named, findings).apply(schema, data, place)
            except _Unmet as unmet:
                findings.fault(unmet.finding)

        return check

    return rule


def keyed(keys: Shape, rule: Rule | None = None) -> Rule:
    """Return a rule that also has each key of an object fit a shape."""

    def check(data: Json, place: Place, findings: Findings) -> None:
        for key in data if isinstance(data, dict) else ():
            if not try_out(keys, key, Findings()):
                problem = (
                    f"expected only keys that the schema allows, unlike {show(key)}"
                )
                findings.fault(Finding("invalid-value", place, problem))
                return
        if rule:
            rule(data, place, findings)

    return check


def ruled(shape: Shape, rule: Rule) -> Shape:
    return _Ruled(shape, rule)


class _Ruled(Shape):
    """A shape with a rule besides."""

    def __init__(self, shape: Shape, rule: Rule) -> None:
        self.kinds, self.expected = shape.kinds, shape.expected
        self._shape = shape
        self._rule = rule

    def read(self, data: Json, place: Place, findings: Findings) -> object:
        faults = len(findings.faults)
        value = self._shape.read(data, place, findings)
        if len(findings.faults) == faults:
            self._rule(data, place, findings)
        return value


class _Unmet(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def _expect(is_met: object, expected: str, data: Json, place: Place) -> None:
    if not is_met:
        raise _Unmet(Finding("invalid-value", place, f"expected {expected}", (data,)))


class _Check:
    def __init__(self, named: Mapping[str, Any], findings: Findings) -> None:
        self._named = named
        self._trials: dict[tuple[int, int], list[Any]] = findings.trials
        self._is_trying = findings.is_trial

    def apply(self, schema: Any, data: Json, place: Place) -> _Evaluated:
        """Raise `_Unmet` at the first thing that the data falls short of."""
        if isinstance(schema, bool):
            _expect(schema, "no value here", data, place)
            return set()
        _check_value(schema, data, place)
        evaluated = _Evaluated().union(*self._apply_in_place(schema, data, place))
        if isinstance(data, dict):
            self._apply_to_members(schema, data, place, evaluated)
        elif isinstance(data, list):
            self._apply_to_items(schema, data, place, evaluated)
        return evaluated

    def _passing(self, schemas: list[Any], data: Json) -> list[_Evaluated]:
        passing: list[_Evaluated] = []
        was_trying, self._is_trying = self._is_trying, True
        for schema in schemas:
            try:
                passing.append(self.apply(schema, data, None))
            except _Unmet:
                continue
        self._is_trying = was_trying
        return passing

    def _apply_in_place(
        self, schema: Any, data: Json, place: Place
    ) -> Iterator[_Evaluated]:
        if "$ref" in schema:
            yield self._follow(self._named[schema["$ref"]], data, place)
        for inner in schema.get("allOf", ()):
            yield self.apply(inner, data, place)
        if "anyOf" in schema:
            passing = self._passing(schema["anyOf"], data)
            _expect(passing, "a value that fits an alternative", data, place)
            yield from passing
        if "oneOf" in schema:
            passing = self._passing(schema["oneOf"], data)
            _expect(len(passing) == 1, "a value that fits one alternative", data, place)
            yield from passing
        if "not" in schema:
            passing = self._passing([schema["not"]], data)
            _expect(not passing, 'a value that "not" does not rule out', data, place)
        if "if" in schema:
            yield from (passing := self._passing([schema["if"]], data))
            yield self.apply(
                schema.get("then" if passing else "else", True), data, place
            )
        for key, inner in schema.get("dependentSchemas", {}).items():
            if isinstance(data, dict) and key in data:
                yield self.apply(inner, data, place)

    def _follow(self, schema: Any, data: Json, place: Place) -> _Evaluated:
        """Remember what became of a container, or recursion could take for ever."""
        if not isinstance(data, (dict, list)):
            return self.apply(schema, data, place)
        key = id(schema), id(data)
        if key not in self._trials:
            self._trials[key] = self._passing([schema], data)
        if self._trials[key]:
            evaluated: _Evaluated = self._trials[key][0]
            return evaluated
        _expect(not self._is_trying, "a value that fits its schema", data, place)
        return self.apply(schema, data, place)  # To say where it fails.

    def _apply_to_members(
        self, schema: Any, data: JsonObject, place: Place, evaluated: _Evaluated
    ) -> None:
        required = list(schema.get("required", ()))
        for key, keys in schema.get("dependentRequired", {}).items():
            required += keys if key in data else ()
        for key in required:
            if key not in data:
                problem = "expected a value, but the field is missing"
                raise _Unmet(Finding("missing-field", (place, key), problem))
        declared = schema.get("properties", {})
        for key, item in data.items():
            self.apply(schema.get("propertyNames", True), key, (place, key))
            patterns = schema.get("patternProperties", ())
            schemas = [inner for pattern, inner in patterns if pattern.search(key)]
            schemas += [declared[key]] if key in declared else []
            if not schemas and "additionalProperties" in schema:
                schemas = [schema["additionalProperties"]]
            if not (schemas or key in evaluated) and "unevaluatedProperties" in schema:
                schemas = [schema["unevaluatedProperties"]]
            for inner in schemas:
                self.apply(inner, item, (place, key))
                evaluated.add(key)

    def _apply_to_items(
        self, schema: Any, data: list[Json], place: Place, evaluated: _Evaluated
    ) -> None:
        if "contains" in schema:
            wanted = [schema["contains"]]
            found = [i for i, item in enumerate(data) if self._passing(wanted, item)]
            least, most = schema.get("minContains", 1), schema.get(
                "maxContains", len(data)
            )
            _expect(
                len(found) >= least,
                f'at least {least} items that "contains" fits',
                data,
                place,
            )
            _expect(
                len(found) <= most,
                f'at most {most} items that "contains" fits',
                data,
                place,
            )
            evaluated.update(found)
        prefix = schema.get("prefixItems", ())
        for index, item in enumerate(data):
            inner = prefix[index] if index < len(prefix) else schema.get("items")
            if inner is None and index not in evaluated:
                inner = schema.get("unevaluatedItems")
            if inner is not None:
                self.apply(inner, item, (place, index))
                evaluated.add(index)


def _check_value(schema: Any, data: Json, place: Place) -> None:
    kind = _TYPES[type(data)]
    if "type" in schema:
        types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        is_whole = isinstance(data, (int, float)) and kind == "number" and not data % 1
        is_allowed = kind in types or (is_whole and "integer" in types)
        _expect(is_allowed, f"the type {' or '.join(types)}", data, place)
    for keyword, stated in schema.items():
        if keyword in ("const", "enum"):
            values = [stated] if keyword == "const" else stated
            if fingerprint(data) not in map(fingerprint, values):
                _expect(False, " or ".join(map(show, values[:8])), data, place)
        elif keyword == "pattern":
            if kind == "string" and (wanted := stated.unmet(data)):
                _expect(False, wanted, data, place)
        elif keyword in _TESTS:
            applies_to, passes, expected = _TESTS[keyword]
            if applies_to == kind and not passes(data, stated):
                wanted = expected.format(show(stated))
                wanted = wanted.removesuffix("s") if stated == 1 else wanted
                _expect(False, wanted, data, place)
