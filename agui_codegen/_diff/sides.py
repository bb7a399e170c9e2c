"""Reads what `diff` is given: a protocol or a bundle, a payload's schema, or tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._options import Payloads, Source
from .._schema import keywords
from .._schema.bundles import GROUPS, is_bundle, payload_table
from .._schema.documents import Documents
from .._schema.interpreter import Interpreter
from .._schema.model import Model
from .._schema.names import pascal_case
from .._schema.naming import is_anonymous, name_of, title_of
from .._schema.places import Document, Place
from .._schema.protocol import Protocol, is_protocol, protocol_in, schema_path
from .._schema.tools import has_tools, read_tools

_STATING = keywords.ASSERTIONS | {"$ref", "allOf"}


@dataclass(frozen=True)
class Payload:
    documents: Documents
    place: Place
    fallback_name: str = "Payload"

    @property
    def titled_name(self) -> str:
        return pascal_case(title_of(self.place) or self.fallback_name)

    @property
    def name(self) -> str:
        has_key = self.place.pointer and not is_anonymous(self.place)
        return name_of(self.place) if has_key else self.titled_name

    def interpret(self, name: str) -> tuple[Model, str]:
        """Return the model, and what the payload is called in it."""
        interpreter = Interpreter(self.documents, ())
        if any(key in self.place for key in _STATING - {"type"}):
            interpreter.survey(self.place)
        else:  # A library of definitions.
            interpreter.declare_all(self.place)
        declared = interpreter.declare(self.place, name)
        return interpreter.finish(), declared


Tools = dict[str, Payload]


@dataclass(frozen=True)
class Contract:
    protocol: Protocol
    payloads: dict[tuple[str, str], Payload]
    """By kind and name. Only a bundle has any."""


def read_side(reference: str, refs: Mapping[str, Path]) -> Contract | Payload | Tools:
    file, _, fragment = reference.partition("#")
    if fragment and Path(reference).exists():
        file, fragment = reference, ""
    source, documents = Source(schema_path(file), fragment), Documents(refs)
    if has_tools(documents, source):
        tools = read_tools(documents, Payloads(tool_files=[source]))
        return {
            name: Payload(documents, tool.place, f"{pascal_case(name)}Arguments")
            for name, tool in tools.items()
        }
    if not fragment and is_protocol(document := documents.load(source.file)):
        payloads = _bundled(documents, document) if is_bundle(document) else {}
        return Contract(protocol_in(documents, source.file), payloads)
    place = documents.require(source)
    if {key for key in _STATING if key in place} == {"$ref"}:
        place = documents.follow(place)
    return Payload(documents, place)


def _bundled(documents: Documents, bundle: Document) -> dict[tuple[str, str], Payload]:
    members = documents.follow(payload_table(bundle)).named("properties")
    entries = {("state", "state"): members["state"]} if "state" in members else {}
    for kind, group in GROUPS.items():
        named = members[group].named("properties") if group in members else {}
        entries |= {(kind, name): entry for name, entry in named.items()}
    payloads = {}
    for key, entry in entries.items():
        entry = (entry.listed("allOf") or [entry])[0]  # A tool's has a description too.
        place = documents.follow(entry) if "$ref" in entry else entry
        payloads[key] = Payload(documents, place, name_of(place))
    return payloads
