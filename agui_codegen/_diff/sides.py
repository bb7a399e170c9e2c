"""Reads what `diff` is given: the protocol, a payload's schema, or a file of tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._options import Payloads, Source
from .._schema import keywords
from .._schema.documents import Documents
from .._schema.interpreter import Interpreter
from .._schema.model import Model
from .._schema.names import pascal_case
from .._schema.naming import is_anonymous, name_of, title_of
from .._schema.places import Place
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


def read_side(reference: str, refs: Mapping[str, Path]) -> Protocol | Payload | Tools:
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
    if not fragment and is_protocol(documents.load(source.file)):
        return protocol_in(documents, source.file)
    place = documents.require(source)
    if {key for key in _STATING if key in place} == {"$ref"}:
        place = documents.follow(place)
    return Payload(documents, place)
