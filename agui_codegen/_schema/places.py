"""A schema's file, and the places of the schemas in it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from .._files import display_name
from .._problems import CodegenError, Problem, quote
from . import keywords
from .dialects import Scope, is_known_dialect, modernised, subschemas
from .parsing import is_yaml

_SHOWN_CHARACTERS = 200


@dataclass(eq=False)
class Document:
    """JSON as it is written. Only the parts that are used are judged as schemas."""

    path: Path
    content: Any
    address: str = ""
    """The URL that a `$ref` asked for it by, if any."""

    is_trusted: bool = False
    """Whether it is known to meet the metaschema."""

    wrapper: "tuple[Document, str] | None" = None
    """If it is a schema inside other JSON: that file, and the pointer to this."""

    _places: dict[str, "Place"] = field(default_factory=dict)

    @property
    def root(self) -> "Place":
        root = self.find("")
        if root is None:
            message = "expected a schema, which is an object"
            remedy = (
                "make it valid JSON Schema, or point into it: file.json#/parameters"
            )
            raise CodegenError(Problem(display_name(self.path), message, remedy))
        return root

    @property
    def id(self) -> str:
        return Scope(self.address).entering(self.content).base

    @cached_property
    def targets(self) -> dict[str, str]:
        """The pointer of each schema that a URI names: by its `$id`, or by an anchor."""
        targets = {self.id: "", self.address or self.id: ""}
        pending = [("", self.content, Scope(self.address))]
        for pointer, schema, outer in pending:
            if not isinstance(schema, dict):
                continue
            scope = outer.entering(schema)
            targets.setdefault(scope.base, pointer)
            old_anchor = scope.id_of(schema).partition("#")[2]
            for anchor in (
                old_anchor,
                schema.get("$anchor"),
                schema.get("$dynamicAnchor"),
            ):
                if anchor and isinstance(anchor, str):
                    targets.setdefault(f"{scope.base}#{anchor}", pointer)
            for steps, inner in subschemas(schema):
                pending.append((pointer_to(pointer, *steps), inner, scope))
        return targets

    def written_at(self, pointer: str) -> tuple[Any, Scope] | None:
        """Return the JSON that a pointer names, and the scope around it."""
        value, scope = self.content, Scope(self.address)
        for token in pointer.split("/")[1:]:
            step = token.replace("~1", "/").replace("~0", "~")
            try:
                scope = scope.entering(value)
                value = value[int(step) if isinstance(value, list) else step]
            except (LookupError, TypeError, ValueError):
                return None
        return value, scope

    def find(self, pointer: str) -> "Place | None":
        """Return the schema that a JSON Pointer names, once it is known to be valid."""
        if pointer not in self._places:
            value, scope = self.written_at(pointer) or (None, Scope())
            if not isinstance(value, dict | bool):
                return None
            place = Place(self, pointer, modernised(value, scope))
            if not self.is_trusted:
                _check_against_metaschema(place, scope)
            for inner in place.walk():
                self._places.setdefault(inner.pointer, inner)
        return self._places[pointer]


def pointer_to(pointer: str, *steps: str | int) -> str:
    tokens = (str(step).replace("~", "~0").replace("/", "~1") for step in steps)
    return "/".join([pointer, *tokens])


@dataclass(frozen=True)
class Place:
    """A schema, and where it stands."""

    document: Document
    pointer: str
    schema: Any = field(compare=False)

    def __str__(self) -> str:
        _, prefix = self.document.wrapper or (None, "")
        return f"{display_name(self.document.path)}#{prefix}{self.pointer}"

    def __contains__(self, keyword: str) -> bool:
        return isinstance(self.schema, dict) and keyword in self.schema

    def get(self, keyword: str, default: Any = None) -> Any:
        return self.schema[keyword] if keyword in self else default

    def at(self, *steps: str | int) -> "Place":
        schema = self.schema
        for step in steps:
            schema = schema[step]
        return Place(self.document, pointer_to(self.pointer, *steps), schema)

    def listed(self, keyword: str) -> list["Place"]:
        return [self.at(keyword, index) for index in range(len(self.get(keyword, ())))]

    def named(self, keyword: str) -> dict[str, "Place"]:
        return {name: self.at(keyword, name) for name in self.get(keyword, ())}

    @property
    def definitions(self) -> list[tuple[str, "Place"]]:
        return [item for key in keywords.CONTAINERS for item in self.named(key).items()]

    def children(self, skipped: Collection[str] = ()) -> list["Place"]:
        """Return the schemas written directly inside this one."""
        named = [key for key in keywords.HOLD_NAMED if key not in skipped]
        return [
            *(self.at(key) for key in keywords.HOLD_ONE if key in self),
            *(place for key in keywords.HOLD_LIST for place in self.listed(key)),
            *(place for key in named for place in self.named(key).values()),
        ]

    def walk(self) -> Iterator["Place"]:
        """Yield this schema and all those written inside it."""
        yield self
        for child in self.children():
            yield from child.walk()


def _check_against_metaschema(place: Place, scope: Scope) -> None:
    problems = []
    validator = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    for error in validator.iter_errors(place.schema):
        cause = best_match([error]) or error
        message = cause.message
        if len(message) > _SHOWN_CHARACTERS:
            message = "..." + message[-_SHOWN_CHARACTERS:]
        where = str(place.at(*cause.absolute_path))
        remedy = "make it valid JSON Schema 2020-12"
        is_misread = isinstance(cause.instance, int | float | None)
        if is_misread and is_yaml(place.document.path):
            remedy += '; in YAML, text such as "1.0", "null" or "#/a" needs its quotes'
        problems.append(Problem(where, message, remedy))
    for inner in () if problems else place.walk():
        dialect = inner.get("$schema", scope.dialect if inner is place else "")
        if dialect and not is_known_dialect(dialect):
            message = f"the metaschema {quote(dialect)} is not supported"
            remedy = "set $schema to draft 4, 6, 7, 2019-09 or 2020-12, or leave it out"
            problems.append(Problem(str(inner), message, remedy))
    if problems:
        raise CodegenError(*problems)
