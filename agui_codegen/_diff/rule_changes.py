"""Compares rules: what must hold of a value, beyond what its type says."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from .._schema import keywords
from .._schema.model import Anything, Model, Node, Record, Ref, Union, Values

Stated = dict[str, set[str]]
"""The meaning of some rules, under the keyword that a person knows each by."""

_LEADERS = {
    **dict.fromkeys(("then", "else"), "if"),
    **dict.fromkeys(("minContains", "maxContains"), "contains"),
    **dict.fromkeys(("patternProperties", "additionalProperties"), "properties"),
}
_UNORDERED = ("required", "enum", "type", "allOf", *keywords.UNIONS)


class RuleMeanings:
    """Restates the rules of a model, so that neither order nor names matter."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._meanings: dict[str, list[tuple[str, str]]] = {}

    def own(self, node: Node) -> Stated:
        return self._stated(("", rule) for rule in node.rules)

    def around(self, node: Node) -> Stated:
        """Return the rules of a type and its alternatives that `by_kind` leaves out."""
        found: list[tuple[str, str]] = []
        visited: set[int] = set()
        pending = [(node, False)]
        for current, is_member in pending:
            if id(current) in visited:
                continue
            visited.add(id(current))
            if current.rules and isinstance(current, Ref | Union | Values | Anything):
                owner = self._owner(current) if is_member else ""
                found += [(owner, rule) for rule in current.rules]
            if isinstance(current, Union):
                pending += [(member, True) for member in current.members]
            elif isinstance(current, Ref):
                body = self._model.definitions[current.name].body
                pending += [] if isinstance(body, Record) else [(body, is_member)]
        return self._stated(found)

    def _owner(self, node: Node) -> str:
        """Tell an alternative from the others, since a rule may move between them."""
        marks: list[str] = []
        for member in self._model.alternatives(node):
            if isinstance(member, Values):
                marks += map(_text, member.values)
            else:
                marks.append(member.name if isinstance(member, Ref) else "")
        return _text(sorted(marks))

    def _stated(self, rules: Iterable[tuple[str, str]]) -> Stated:
        stated: Stated = defaultdict(set)
        for owner, rule in rules:
            if rule not in self._meanings:
                parts = _independent_parts(json.loads(rule))
                self._meanings[rule] = [(k, self._meaning(part)) for k, part in parts]
            for keyword, meaning in self._meanings[rule]:
                stated[keyword].add(owner + meaning)
        return stated

    def _meaning(self, rule: Any) -> str:
        """Return a rule as text, followed by all that it refers to."""
        targets: dict[str, int] = {}
        pending = [rule]

        def restated(schema: Any) -> Any:
            if not isinstance(schema, dict):
                return schema
            return {key: value_of(key, schema[key]) for key in sorted(schema)}

        def value_of(keyword: str, value: Any) -> Any:
            if keyword == "$ref":
                if value not in targets:
                    targets[value] = len(pending)
                    pending.append(self._model.rule_targets[value])
                return targets[value]
            if keyword in _UNORDERED:
                value = sorted(value if isinstance(value, list) else [value], key=_text)
            if keyword in keywords.HOLD_ONE:
                return restated(value)
            if keyword in keywords.HOLD_LIST:
                return list(map(restated, value))
            if keyword == "patternProperties":
                return [[key, restated(s)] for key, s in sorted(value, key=_text)]
            if keyword in keywords.HOLD_NAMED:
                return {key: restated(value[key]) for key in sorted(value)}
            if keyword == "dependentRequired":
                return {key: sorted(needed) for key, needed in value.items()}
            return value

        return _text([restated(schema) for schema in pending])


def rule_changes(old: Stated, new: Stated) -> Iterator[tuple[str, str]]:
    """Yield a code and a message for each keyword whose rules differ."""
    for keyword in old.keys() | new.keys():
        before, after = old.get(keyword, set()), new.get(keyword, set())
        if before != after:
            verb = (
                "added"
                if before < after
                else "removed" if after < before else "changed"
            )
            yield f"rule-{verb}", f"{keyword} {verb}"


def _independent_parts(rule: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(rule, dict):
        yield "false", rule
        return
    for keyword in "unevaluatedProperties", "unevaluatedItems":
        if keyword in rule:  # Its meaning depends on all the rest.
            yield f"what {keyword} applies to", rule
            return
    parts: dict[str, dict[str, Any]] = defaultdict(dict)
    for keyword, value in rule.items():
        if keyword in ("dependentRequired", "dependentSchemas"):
            yield from ((keyword, {keyword: {k: v}}) for k, v in value.items())
        else:
            parts[_LEADERS.get(keyword) or keyword][keyword] = value
    for leader, part in parts.items():
        yield "patternProperties" if "patternProperties" in part else leader, part


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
