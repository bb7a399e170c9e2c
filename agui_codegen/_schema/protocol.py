"""Reads an AG-UI schema: its definitions, its events and its version."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .._config import NO_SOURCES, Sources
from .._files import STDIN, display_name
from .._problems import Problem, failure
from .._resources import BUNDLED_SCHEMAS, DEFAULT_SCHEMA, bundled_version
from . import keywords
from .bundles import is_bundle, protocol_part
from .documents import Documents
from .interpreter import Interpreter
from .model import Model, Ref
from .overlay import base_version, laid_over
from .own_protocol import OwnProtocol
from .places import Document

_STATING = (keywords.ASSERTIONS | {"allOf"}) - {"type"}


@dataclass(frozen=True)
class Protocol:
    model: Model
    events: Mapping[str, str]
    """The class of each event type."""

    version: str
    identity: str
    """Names the schema in headers, and so is never a path."""

    file: str
    source: OwnProtocol
    """For the payloads that refer to it."""


def schema_path(schema: str | Path) -> Path:
    """Return the file for a bundled version or a path."""
    path = BUNDLED_SCHEMAS.get(bundled_version(str(schema)) or "", Path(schema))
    if path != STDIN and not path.exists():
        versions = ", ".join(BUNDLED_SCHEMAS)
        remedy = f"give the path of a schema, or a bundled version ({versions})"
        raise failure(schema, "no such file", remedy)
    return path


def is_protocol(document: Document) -> bool:
    """Tell AG-UI's schema from a payload's, which may have events of its own."""
    if base_version(document) or is_bundle(document):
        return True
    root = document.root
    declared = dict(root.definitions)
    if not {"Event", "EventType"} <= declared.keys() or _STATING & root.schema.keys():
        return False
    is_union = any(keyword in declared["Event"] for keyword in keywords.UNIONS)
    is_root = root.get("$ref", "/Event").endswith("/Event")
    return (is_root and is_union) or {"BaseEvent", "RunAgentInput"} <= declared.keys()


def load_protocol(
    schema: str | Path,
    reserved_names: Iterable[str] = (),
    sources: Sources = NO_SOURCES,
) -> Protocol:
    documents = Documents(sources.refs)
    return protocol_in(documents, schema_path(schema), reserved_names, sources)


def protocol_in(
    documents: Documents,
    path: Path,
    reserved_names: Iterable[str] = (),
    sources: Sources = NO_SOURCES,
) -> Protocol:
    document = documents.load(path)
    versions = re.findall(r"(?<![\w.])v?(\d+\.\d+)(?![\w]|\.\d)", document.id)
    version, identity = versions[-1] if versions else DEFAULT_SCHEMA, "(no $id)"
    warnings: list[Problem] = []
    if is_bundle(document):
        document.content = protocol_part(document)
    elif base := base_version(document):
        fork = laid_over(document, base)
        document.content = fork.content
        version, identity = base, f"(an overlay of {base})"
        warnings += fork.warnings
        documents.protocol = OwnProtocol(
            document, version
        )  # For the files that it uses.
    root = document.root
    declared = dict(root.definitions)
    if "Event" not in declared or "EventType" not in declared:
        raise failure(
            f"{root}/$defs",
            "this is not an AG-UI schema: it does not define Event and EventType",
            f"give the protocol's schema.json, or leave it out to use {DEFAULT_SCHEMA};"
            f' an overlay needs "$ref": "{DEFAULT_SCHEMA}"',
        )
    if stated := sorted(_STATING & root.schema.keys()):
        message = "the top level of the schema can only refer to Event"
        raise failure(root.at(stated[0]), message, "move this into a definition")
    interpreter = Interpreter(
        documents, reserved_names, documents.chosen_names(sources.names)
    )
    interpreter.declare_all(root)
    model = interpreter.finish()
    warnings += model.warnings
    return Protocol(
        model=replace(model, warnings=tuple(warnings)),
        events=_events(model),
        version=version,
        identity=document.id or identity,
        file=display_name(document.path),
        source=OwnProtocol(
            document, version, interpreter.class_names, model.definitions
        ),
    )


def _events(model: Model) -> Mapping[str, str]:
    classes = model.classes_by("Event", "type")
    if classes is None:
        raise failure(
            model.definitions["Event"].place,
            'expected a oneOf of objects, each with its own required "type" constant'
            + _indistinct_events(model),
            "give every event a type of its own, and list that type in EventType",
        )
    return classes


def _indistinct_events(model: Model) -> str:
    """Name the members of the event union that cannot be told from the others."""
    seen: set[str] = set()
    culprits = []
    for member in model.alternatives(Ref("Event")):
        record = model.record(member.name) if isinstance(member, Ref) else None
        tags = set(model.tags(record, "type")) if record else set()
        if not tags or tags & seen:
            culprits.append(member.name if isinstance(member, Ref) else "a non-object")
        seen |= tags
    return f", unlike {', '.join(culprits)}" if culprits else ""
