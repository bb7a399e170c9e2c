"""Makes one JSON Schema of how an application's type is read and how it is written.

A payload goes both ways, and a client holds what it sent beside what it was sent. So the
schema takes each field in both forms, and requires what the reader requires.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, Any]

VALIDATED = "$validated"
"""Marks a schema whose data first passes a validator, which may take further forms."""

UNSTATED = "$unstated"
"""Marks a schema that says nothing, since its type has no JSON form."""

SENDS_NONE = "$sendsNone"
"""Marks a field that is written with its default of None. It holds the field's name."""

_INNER = "items", "additionalProperties", "propertyNames"
_TIMES = "date-time", "date", "time", "duration"
_TEXT_FORMS: dict[object, Schema] = {
    "integer": {"pattern": "^[-+]?[0-9]+$"},
    "number": {"pattern": r"^[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"},
    "boolean": {"enum": ["true", "false"]},
}


@dataclass
class Description:
    """What a library says of a type. Each problem names its place and its remedy."""

    read: Schema
    written: Schema

    computed_keys: set[str] = field(default_factory=set[str])
    """The fields that are written but never read."""

    has_serializers: bool = False
    """Whether the application's own code writes some of it."""

    unwritable: list[str] = field(default_factory=list[str])
    """Why a value that was read could not be written back."""

    unstated: list[str] = field(default_factory=list[str])
    """Why no schema is true of what is written."""

    unreadable: list[str] = field(default_factory=list[str])
    """Why no schema is true even of what is read."""


def two_way_schema(description: Description) -> Schema:
    """Return the schema, and add to the description's problems."""
    _check_keys(description)
    _check_defaults(description)
    merger = _Merger(description)
    root = merger.merged(
        description.read, description.written, description.read.get("title", "it")
    )
    # A definition that only one side has is the same on both.
    read, written = merger.written | merger.read, merger.read | merger.written
    definitions = {
        name: merger.merged(read[name], written[name], name) for name in read
    }
    return without_marks(root | {"$defs": definitions})


def subschemas(schema: Schema) -> Iterator[Schema]:
    """Yield a schema, and all that are in it."""
    yield schema
    inner = [schema.get(keyword) for keyword in _INNER]
    for keyword in "anyOf", "oneOf", "allOf", "prefixItems":
        inner += schema.get(keyword, ())
    for keyword in "properties", "patternProperties", "$defs":
        inner += schema.get(keyword, {}).values()
    for each in inner:
        if each and each is not True:
            yield from subschemas(each)


def without_marks(schema: Schema) -> Schema:
    """Return a copy in standard JSON Schema."""
    copy: Schema = json.loads(json.dumps(schema))
    definitions = copy.get("$defs", {})
    for each in subschemas(copy):
        each.pop(VALIDATED, None)
        each.pop(UNSTATED, None)
        if "propertyNames" in each:
            keys = _as_keys(each.pop("propertyNames"), definitions)
            each |= {"propertyNames": keys} if keys else {}
    return copy


def target_of(schema: Schema, definitions: Schema) -> Schema:
    """Return what a schema refers to, or else the schema itself."""
    name = schema.get("$ref", "").rpartition("/")[2]
    return target_of(definitions[name], definitions) if name in definitions else schema


def alternatives(schema: Schema) -> list[Schema]:
    members = schema.get("anyOf") or schema.get("oneOf")
    return [it for one in members for it in alternatives(one)] if members else [schema]


def _check_keys(description: Description) -> None:
    """A key is text, of which only a validator can make a tuple, a class or None."""
    whole = description.read
    definitions = whole.get("$defs", {})
    for name, owner in (*definitions.items(), (whole.get("title", "it"), whole)):
        keys = [
            it["propertyNames"] for it in subschemas(owner) if "propertyNames" in it
        ]
        for key in keys:
            if VALIDATED in key:
                continue
            target = target_of(key, definitions)
            keys += target.get("anyOf") or target.get("oneOf") or ()
            if target.get("type") in ("array", "object", "null"):
                description.unreadable.append(
                    f"{name} has a map whose keys cannot be read from text;"
                    " use text, numbers or an enum as keys, or a list of pairs"
                )


def _check_defaults(description: Description) -> None:
    definitions = description.written.get("$defs", {})

    def takes_null(schema: Schema) -> bool:
        target = target_of(schema, definitions)
        if (members := alternatives(target)) != [target]:
            return any(map(takes_null, members))
        if "enum" in target:
            return None in target["enum"]
        return bool(target.get("type", "null") == "null")

    for schema in subschemas(description.written):
        if (place := schema.pop(SENDS_NONE, None)) and not takes_null(schema):
            description.unstated.append(
                f"{place} defaults to None, which its type lacks; add `| None`"
            )


def _as_keys(schema: Schema, definitions: Schema) -> Schema:
    """A key is text, whatever its type in Python. An empty result allows any."""
    target = target_of(schema, definitions)
    if (members := alternatives(target)) != [target]:
        forms = [_as_keys(member, definitions) for member in members]
        return {"anyOf": forms} if all(forms) else {}
    if target.get("type") == "string":
        return {k: v for k, v in schema.items() if k not in ("type", "title")}
    if values := target.get("enum"):
        return {"enum": [v if isinstance(v, str) else json.dumps(v) for v in values]}
    return {**_TEXT_FORMS.get(target["type"], {})} if "type" in target else schema


class _Merger:
    def __init__(self, description: Description) -> None:
        self._description = description
        self.read: Schema = description.read.get("$defs", {})
        self.written: Schema = description.written.get("$defs", {})
        self._entered: list[tuple[object, object]] = []

    def merged(
        self, read: Schema, written: Schema, place: str, is_validated: bool = False
    ) -> Schema:
        """Return `read`, widened by each form that only `written` has."""
        is_validated = is_validated or VALIDATED in read
        forms = [it for it in alternatives(read) if UNSTATED not in it]
        if not forms:
            self._unstated(place, "has no JSON form; give it another type")
            return read
        if _is_any(read):  # As after a plain validator, which may take anything.
            forms = alternatives(read := {**read, **written})
        before = list(forms)
        for form in alternatives(written):
            if UNSTATED not in form:
                self._add(form, forms, place, is_validated)
        if forms == before == alternatives(read):
            return read
        if len(before) == len(forms) == 1 and before[0] is read:
            return forms[0]
        notes = {k: read[k] for k in ("title", "description", "default") if k in read}
        forms = [{k: v for k, v in it.items() if k not in notes} for it in forms]
        return notes | ({"anyOf": forms} if len(forms) > 1 else forms[0])

    def _add(
        self, written: Schema, forms: list[Schema], place: str, is_validated: bool
    ) -> None:
        """Have the forms that are read take in one that is written."""
        references = [form.get("$ref") for form in forms]
        if written.get("$ref", "") in references:
            return  # The definition is merged by itself.
        target = target_of(written, self.written)
        if _is_any(target):
            if not any(_is_any(target_of(it, self.read)) for it in forms):
                remedy = "give the serializer an exact return type, such as `-> int`"
                self._unstated(place, f"is written as anything; {remedy}")
            return
        targets = [target_of(form, self.read) for form in forms]
        is_validated = is_validated or any(VALIDATED in it for it in forms + targets)
        alike = [i for i, it in enumerate(targets) if _kind(it) == _kind(target)]
        # Of several, as in `list[int] | list[str]`, the nearest is meant.
        index = max(alike, key=lambda i: _likeness(targets[i], target), default=None)
        if index is None and is_validated:
            forms.append(written)
        elif index is None:
            converted = [_converted_from(target, it) for it in targets]
            if not any(converted):
                self._description.unwritable.append(
                    f"{place} is written as {_kind(target)}, which it does not read;"
                    " add a validator that takes that form"
                )
            forms += [it for it in converted if it and it not in targets]
        elif _kind(target) in ("object", "array"):
            pair = references[index], written.get("$ref")
            if pair in self._entered and all(pair):
                return  # Both types are recursive.
            self._entered.append(pair)
            merged = self._container(targets[index], target, place, is_validated)
            self._entered.pop()
            forms[index] = forms[index] if merged == targets[index] else merged
        elif _limits(targets[index]) != _limits(target) and is_validated:
            forms.append(written)
        elif targets[index].get("format") != target.get("format"):
            forms[index] = {k: v for k, v in forms[index].items() if k != "format"}

    def _container(
        self, read: Schema, written: Schema, place: str, is_validated: bool
    ) -> Schema:
        def inner(ours: Any, theirs: Any, place: str = place) -> Any:
            if isinstance(ours, bool):
                return ours
            theirs = {} if isinstance(theirs, bool) else theirs
            return self.merged(ours, theirs, place, is_validated)

        merged = dict(read)
        for keyword in read.keys() & written.keys() & {*_INNER}:
            merged[keyword] = inner(read[keyword], written[keyword])
        if "prefixItems" in read:
            items, others = read["prefixItems"], written.get("items", {})
            theirs = written.get("prefixItems", []) + [others] * len(items)
            merged["prefixItems"] = list(map(inner, items, theirs))
        if "properties" in read:
            ours, theirs = read["properties"], written.get("properties")
            if theirs is None:  # A serializer makes a map of the class.
                theirs = dict.fromkeys(ours, written.get("additionalProperties", {}))
            merged["properties"] = {
                key: inner(ours.get(key, it), theirs.get(key, it), f"{place}.{key}")
                for key, it in (ours | theirs).items()
            }
            for key in read.get("required", ()):
                if key not in theirs:
                    self._description.unwritable.append(
                        f"{place}.{key} is required, but is not written;"
                        " write it, or give it a default"
                    )
        return merged

    def _unstated(self, place: str, problem: str) -> None:
        self._description.unstated.append(f"{place} {problem}")


def _is_any(schema: Schema) -> bool:
    return schema.keys().isdisjoint(
        {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const", UNSTATED}
    )


def _kind(schema: Schema) -> object:
    return schema.get("type", "one of several types")


def _limits(schema: Schema) -> list[object]:
    return [schema.get(keyword) for keyword in ("enum", "const", "pattern", "format")]


def _likeness(one: Schema, other: Schema) -> int:
    ours, theirs = (
        {(str(_kind(it)), str(_limits(it))) for it in subschemas(schema)}
        for schema in (one, other)
    )
    return -len(ours ^ theirs)


def _converted_from(written: Schema, read: Schema) -> Schema | None:
    """Return the part of a written form that pydantic converts, as it does "3" to 3."""
    if _is_any(read):
        return written
    match _kind(written), _kind(read):
        case "number", "integer":
            return read
        case "integer" | "number", "boolean":
            return {"enum": [0, 1]}
        case "string", "integer" | "number":
            return _TEXT_FORMS[_kind(read)] | written
        case "string" | "integer" | "boolean", "integer" | "number" | "boolean":
            return written
        case "integer" | "number", "string" if read.get("format") in _TIMES:
            return written
        case _:
            return None
