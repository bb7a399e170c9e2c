"""Reads what `diff` is given: a protocol or a bundle, a payload's schema, or tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .._config import Payloads, Source
from .._resources import BUNDLED_SCHEMAS
from .._schema import keywords
from .._schema.bundles import GROUPS, is_bundle, payload_table
from .._schema.documents import Documents
from .._schema.interpreter import Interpreter
from .._schema.model import Model
from .._schema.name_clashes import root_of
from .._schema.names import pascal_case
from .._schema.naming import is_anonymous, name_of, title_of
from .._schema.own_protocol import OwnProtocol
from .._schema.places import Document, Place
from .._schema.protocol import (
    Protocol,
    is_protocol,
    load_protocol,
    protocol_in,
    schema_path,
)
from .._schema.tools import has_tools, read_tools

_STATING = keywords.ASSERTIONS | {"$ref", "allOf"}


Key = tuple[str, str]
"""A payload's kind, and its name on the wire."""


@dataclass(frozen=True)
class Payload:
    """One schema by itself, which may be a library of definitions."""

    documents: Documents
    place: Place

    @property
    def titled_name(self) -> str:
        return pascal_case(title_of(self.place) or "Payload")

    @property
    def name(self) -> str:
        has_key = self.place.pointer and not is_anonymous(self.place)
        return name_of(self.place) if has_key else self.titled_name

    def interpret(self, name: str) -> tuple[Model, str]:
        """Return the model, and what the payload is called in it."""
        interpreter = Interpreter(self.documents, ())
        if any(key in self.place for key in _STATING - {"type"}):
            interpreter.count_wanted_names(self.place)
        else:
            interpreter.declare_all(self.place)
        declared = interpreter.declare(self.place, name)
        return interpreter.finish(), declared


@dataclass(frozen=True)
class PayloadSet:
    """Payloads that share a module, so that one can change a name in another."""

    model: Model
    classes: Mapping[Key, str]


@dataclass(frozen=True)
class Contract:
    protocol: Protocol
    payloads: PayloadSet
    """Only a bundle has any."""


def read_side(
    reference: str, refs: Mapping[str, Path]
) -> Contract | Payload | PayloadSet:
    file, _, fragment = reference.partition("#")
    if fragment and Path(reference).exists():
        file, fragment = reference, ""
    source = Source(schema_path(file), fragment)
    documents = Documents(refs)
    if has_tools(documents, source):
        documents.protocol = _newest_protocol()
        tools = read_tools(documents, Payloads(tool_files=[source]))
        places = {("tool", name): tools[name].place for name in sorted(tools)}
        return _together(documents, places)
    if not fragment and is_protocol(document := documents.load(source.file)):
        places = _bundled(documents, document) if is_bundle(document) else {}
        payloads = _together(documents, places)
        return Contract(protocol_in(documents, source.file), payloads)
    documents.protocol = _newest_protocol()
    place = documents.require(source)
    if {key for key in _STATING if key in place} == {"$ref"}:
        target = documents.follow(place)
        place = place if target in documents.protocol.class_names else target
    return Payload(documents, place)


@cache
def _newest_protocol() -> OwnProtocol:
    """Both sides have the classes of one protocol, whichever version they refer to."""
    return load_protocol(list(BUNDLED_SCHEMAS)[-1]).source


def _together(documents: Documents, places: Mapping[Key, Place]) -> PayloadSet:
    roots = {key: root_of(*key, place) for key, place in places.items()}
    interpreter = Interpreter(documents, ())
    classes = interpreter.declare_payloads(roots)
    return PayloadSet(interpreter.finish(), classes)


def _bundled(documents: Documents, bundle: Document) -> dict[Key, Place]:
    members = documents.follow(payload_table(bundle)).named("properties")
    entries = {("state", "state"): members["state"]} if "state" in members else {}
    for kind, group in GROUPS.items():
        named = members[group].named("properties") if group in members else {}
        entries |= {(kind, name): named[name] for name in sorted(named)}
    places = {}
    for key, entry in entries.items():
        entry = (entry.listed("allOf") or [entry])[0]  # A tool's has a description too.
        places[key] = documents.follow(entry) if "$ref" in entry else entry
    return places
