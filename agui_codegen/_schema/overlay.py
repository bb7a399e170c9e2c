"""Lays a small file over the bundled schema that its `$ref` names, to give a whole fork."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._problems import CodegenError, Problem, failure, quote, suggest
from .._resources import BUNDLED_SCHEMAS
from . import keywords
from .parsing import parse_file
from .places import Document, Place
from .sdk_names import FIELD_ALIASES, FORMER_NAMES

_BASE = re.compile(
    r"(\d+\.\d+)|urn:agui-codegen:schema:(.+)|https?://ag-ui\.com/spec/(.+)/schema\.json"
)
_LISTS = ("required", "enum", "allOf", *keywords.UNIONS)


class _Family(NamedTuple):
    """Events or messages: a union to which a new definition is added unasked."""

    union: str
    enum: str
    mixin: str
    tag: str


_FAMILIES = (
    _Family("Event", "EventType", "BaseEvent", "type"),
    _Family("Message", "Role", "BaseMessage", "role"),
)


@dataclass(frozen=True)
class Fork:
    content: dict[str, Any]
    warnings: tuple[Problem, ...]


def base_version(document: Document) -> str | None:
    """Return the version that a file is an overlay of, if it is one."""
    content = document.content
    reference = content.get("$ref") if isinstance(content, dict) else None
    if not isinstance(reference, str):
        return None
    address, _, fragment = reference.partition("#")
    is_whole = fragment.rpartition("/")[2] in ("", "Event")  # Else it is a payload.
    return _version_in(address) if is_whole and address != document.id else None


def laid_over(document: Document, version: str) -> Fork:
    root = Document(document.path, document.content).root  # A copy, free to change.
    if version not in BUNDLED_SCHEMAS:
        remedy = f"refer to one of {', '.join(BUNDLED_SCHEMAS)}"
        raise failure(root.at("$ref"), f"{quote(version)} is not bundled", remedy)
    base = parse_file(BUNDLED_SCHEMAS[version])
    definitions, own = base["$defs"], dict(root.definitions)
    for inner in root.walk():
        if "$ref" in inner:
            inner.schema["$ref"] = _local(inner.get("$ref"), version, definitions)
    new = {name: place for name, place in own.items() if name not in definitions}
    if problems := list(_sdk_name_problems(new)):
        raise CodegenError(*problems)
    for name, place in own.items():
        if name in new:
            definitions[name] = place.schema
        else:
            _extend(definitions[name], place, _reference_to(name))
    warnings = tuple(_join_unions(new, own, definitions))
    content = {k: v for k, v in root.schema.items() if k not in keywords.CONTAINERS}
    content |= {key: base[key] for key in ("$schema", "$ref", "$defs")}
    return Fork(content, warnings)


def _sdk_name_problems(new: dict[str, Place]) -> Iterator[Problem]:
    """Such a definition would extend nothing, and take a name from the SDK's users."""
    meanings = FORMER_NAMES | {
        alias: f"{name}.{key}" for alias, (name, key) in FIELD_ALIASES.items()
    }
    for name, place in new.items():
        if meant := meanings.get(name):
            message = f"{name} is the official SDK's other name for {meant}"
            remedy = f"extend {meant}, or give a definition of your own another name"
            yield Problem(str(place), message, remedy)


def _version_in(reference: str) -> str | None:
    match = _BASE.fullmatch(reference.partition("#")[0])
    return "".join(match.groups("")) if match else None


def _reference_to(name: str) -> str:
    return f"#/$defs/{name}"


def _local(reference: str, version: str, definitions: dict[str, Any]) -> str:
    """Return a reference as the whole fork spells it."""
    address, _, fragment = reference.partition("#")
    if address and _version_in(address) != version:
        return reference
    if fragment in definitions:  # Each is its own anchor.
        return _reference_to(fragment)
    return "#" + re.sub("^/definitions/", "/$defs/", fragment)


def _extend(schema: dict[str, Any], addition: Place, itself: str = "") -> None:
    """Add fields and the items of lists to a schema. Any other keyword replaces its own."""
    if not isinstance(addition.schema, dict):
        raise failure(addition, "expected an object", "state what to add to it")
    for keyword, value in addition.schema.items():
        if keyword == "properties":
            fields = schema.setdefault(keyword, {})
            for key, field in addition.named(keyword).items():
                if isinstance(fields.get(key), dict) and "$ref" not in field:
                    _extend(fields[key], field)
                else:
                    fields[key] = field.schema
        elif keyword in _LISTS:
            _extend_list(schema, addition, keyword, itself)
        elif keyword == "additionalProperties" and "unevaluatedProperties" in schema:
            schema["unevaluatedProperties"] = value  # So that mixins' fields stay.
        elif (keyword, value) != ("$ref", itself):
            schema[keyword] = value


def _extend_list(
    schema: dict[str, Any], addition: Place, keyword: str, itself: str
) -> None:
    if "$ref" in schema and keyword != "required":
        name = schema["$ref"].rpartition("/")[2]
        message = f"this would narrow {name}, and add nothing"
        raise failure(addition.at(keyword), message, f"extend $defs/{name} instead")
    if keyword == "enum" and "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if keyword in ("required", "enum"):
        _append(schema, keyword, addition.get(keyword))
        return
    for member in addition.listed(keyword):
        if member.get("$ref") == itself:
            continue
        if keyword == "allOf":
            _append(schema, keyword, [member.schema])
        elif "enum" in schema and ("enum" in member or "const" in member):
            _append(schema, "enum", member.get("enum", [member.get("const")]))
        elif union := next((key for key in keywords.UNIONS if key in schema), None):
            _append(schema, union, [member.schema])
        else:
            _append(schema, keyword, [member.schema])


def _append(schema: dict[str, Any], keyword: str, items: list[Any]) -> None:
    held = schema.setdefault(keyword, [])
    held += [item for item in items if item not in held]


def _join_unions(
    new: dict[str, Place], own: dict[str, Place], definitions: dict[str, Any]
) -> Iterator[Problem]:
    """List each new event and message in its union. Report what seems to be misspelt."""
    used = {
        name: {inner.get("$ref") for inner in place.walk()}
        for name, place in own.items()
    }
    for name, place in new.items():
        reference = _reference_to(name)
        users = {user for user in used if reference in used[user]} - {name}
        included = _with_mixins(name, own)
        for family in _FAMILIES:
            tag = _tag(place, family.tag)
            inherits = family.mixin in included
            is_named = name.endswith(family.union) or (tag or "").isupper()
            if tag and (inherits or family.union in users or (is_named and not users)):
                if not inherits:
                    _add_family_mixin(place.schema, family)
                _append(place.schema, "required", [family.tag])
                _append(definitions[family.enum], "enum", [tag])
                members = definitions[family.union]["oneOf"]
                if not any(_refers(member, reference) for member in members):
                    members.append({"$ref": reference})
                break
        else:
            if not users:
                yield from _unused(name, place, definitions.keys() - new.keys())


def _refers(schema: Any, reference: str) -> bool:
    return isinstance(schema, dict) and schema.get("$ref") == reference


def _with_mixins(name: str, own: dict[str, Place]) -> list[str]:
    """Return a definition's name, and those of the definitions that it includes."""
    names = [name]
    for place in (own[known] for known in names if known in own):
        for part in place, *place.listed("allOf"):
            if (included := part.get("$ref", "").rpartition("/")[2]) not in names:
                names.append(included)
    return names


def _tag(place: Place, key: str) -> str | None:
    for part in place, *place.listed("allOf"):
        if field := part.named("properties").get(key):
            match field.get("enum", [field.get("const")]):
                case [str(tag)]:
                    return tag
    return None


def _add_family_mixin(schema: dict[str, Any], family: _Family) -> None:
    """Make a definition include its family's base, and be closed as the others are."""
    schema.setdefault("type", "object")
    schema["allOf"] = [{"$ref": _reference_to(family.mixin)}, *schema.get("allOf", ())]
    others = schema.pop("additionalProperties", False)
    schema.setdefault("unevaluatedProperties", others)


def _unused(name: str, place: Place, bundled: set[str]) -> Iterator[Problem]:
    family = next((f for f in _FAMILIES if name.endswith(f.union)), None)
    message = f"{name} extends no bundled definition, and nothing uses it"
    if difflib.get_close_matches(name, bundled, cutoff=0.85):
        yield Problem(str(place), message, suggest(name, bundled, ""))
    elif family:
        yield Problem(str(place), message, f'give it a "{family.tag}" that is a const')
    elif name.endswith("Outcome"):
        yield Problem(str(place), message, "list it in the oneOf of its union")
