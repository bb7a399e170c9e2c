"""Loads schema files, and follows `$ref` within and between them."""

import json
import math
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from .._files import display_name, read_text
from .._problems import CodegenError, Problem, failure, quote, suggest
from .._resources import BUNDLED_SCHEMAS
from . import keywords

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
_SHOWN_CHARACTERS = 200


@dataclass(eq=False)
class Document:
    path: Path
    content: Any

    @property
    def root(self) -> "Place":
        return Place(self, "", self.content)

    @property
    def id(self) -> str:
        return str(self.root.get("$id", "")).partition("#")[0]

    @cached_property
    def places(self) -> frozenset["Place"]:
        return frozenset(self.root.walk())

    @cached_property
    def anchors(self) -> dict[str, "Place"]:
        return {p.get("$anchor"): p for p in self.root.walk() if "$anchor" in p}


@dataclass(frozen=True)
class Place:
    """A schema, and where it stands."""

    document: Document
    pointer: str
    schema: Any = field(compare=False)

    def __str__(self) -> str:
        return f"{display_name(self.document.path)}#{self.pointer}"

    def __contains__(self, keyword: str) -> bool:
        return isinstance(self.schema, dict) and keyword in self.schema

    def get(self, keyword: str, default: Any = None) -> Any:
        return self.schema[keyword] if keyword in self else default

    def at(self, *steps: str | int) -> "Place":
        pointer, schema = self.pointer, self.schema
        for step in steps:
            pointer += "/" + str(step).replace("~", "~0").replace("/", "~1")
            schema = schema[step]
        return Place(self.document, pointer, schema)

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


class Documents:
    """The schema files of one job, each loaded once."""

    def __init__(self) -> None:
        self._by_path: dict[str, Document] = {}

    def load(self, path: Path) -> Document:
        key = os.path.abspath(path)
        if key not in self._by_path:
            document = Document(path, _parse(path))
            if path not in BUNDLED_SCHEMAS.values():  # The tests check those.
                _check_against_metaschema(document.root)
            self._by_path[key] = document
        return self._by_path[key]

    def follow(self, place: Place) -> Place:
        """Return what the `$ref` of a schema points to."""
        reference = place.get("$ref")
        address, _, fragment = reference.partition("#")
        document = self._document_at(address, place) if address else place.document
        target = find(document, unquote(fragment))
        if target is None:
            known = [f"{address}#{p.pointer}" for _, p in document.root.definitions]
            remedy = suggest(
                reference, known, "add the definition, or correct the $ref"
            )
            raise failure(place, f"$ref {quote(reference)} points to nothing", remedy)
        return target

    def _document_at(self, address: str, place: Place) -> Document:
        try:
            absolute, parts = urljoin(place.document.id, address), urlsplit(address)
        except ValueError as error:
            message = f"$ref {quote(address)} is not a URI: {error}"
            raise failure(place, message, "correct it") from None
        if place.document.id and absolute == place.document.id:
            return place.document
        if parts.scheme or parts.netloc:
            raise failure(
                place,
                f"$ref {quote(address)} is not a neighbouring file, and nothing is fetched",
                "save that schema beside this one, and refer to it by a relative path",
            )
        path = place.document.path.parent / unquote(parts.path)
        if not os.path.isfile(path):
            message = f"$ref {quote(address)} points to {path}, which is not a file"
            raise failure(place, message, "add the file, or correct the $ref")
        return self.load(path)


def find(document: Document, fragment: str) -> Place | None:
    """Return the schema that a JSON Pointer or an anchor names."""
    if fragment and not fragment.startswith("/"):
        return document.anchors.get(fragment)
    place = document.root
    for token in fragment.split("/")[1:]:
        step = token.replace("~1", "/").replace("~0", "~")
        try:
            place = place.at(int(step) if isinstance(place.schema, list) else step)
        except (LookupError, TypeError, ValueError):
            return None
    if not isinstance(place.schema, dict | bool):
        return None
    if place not in document.places:  # The metaschema has not looked there.
        _check_against_metaschema(place)
    return place


def _parse(path: Path) -> Any:
    name = display_name(path)
    too_deep = failure(
        name, f"it nests more than {MAX_DEPTH} deep", "move inner schemas to $defs"
    )
    try:
        content = json.loads(
            read_text(path, MAX_BYTES),
            object_pairs_hook=_unique_keys,
            parse_constant=_finite_number,
            parse_float=_finite_number,
        )
    except json.JSONDecodeError as error:
        place = f"{name}:{error.lineno}:{error.colno}"
        raise failure(place, f"not JSON: {error.msg}", "correct the syntax") from None
    except ValueError as error:
        raise failure(name, str(error), "correct the file") from None
    except RecursionError:
        raise too_deep from None
    level = [content]
    for _ in range(MAX_DEPTH):
        level = [child for value in level for child in _children(value)]
    if level:
        raise too_deep
    return content


def _children(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote(key)} stands twice in one object")
    return members


def _finite_number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite JSON number")
    return number


def _check_against_metaschema(place: Place) -> None:
    problems = []
    validator = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    for error in validator.iter_errors(place.schema):
        cause = best_match([error]) or error
        message = cause.message
        if len(message) > _SHOWN_CHARACTERS:
            message = "..." + message[-_SHOWN_CHARACTERS:]
        where = str(place.at(*cause.absolute_path))
        problems.append(Problem(where, message, "make it valid JSON Schema 2020-12"))
    if problems:
        raise CodegenError(*problems)
