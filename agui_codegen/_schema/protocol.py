"""Reads an AG-UI schema: its definitions, its events and its version."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._files import STDIN, display_name
from .._options import NO_SOURCES, Sources
from .._problems import failure
from .._resources import BUNDLED_SCHEMAS, DEFAULT_SCHEMA
from . import keywords
from .documents import Documents
from .interpreter import Interpreter
from .model import Model, Ref


@dataclass(frozen=True)
class Protocol:
    model: Model
    events: Mapping[str, str]
    """The class of each event type."""

    version: str
    identity: str
    """Names the schema in headers, and so is never a path."""

    file: str


def schema_path(schema: str | Path) -> Path:
    """Return the file for a bundled version or a path."""
    path = BUNDLED_SCHEMAS.get(str(schema), Path(schema))
    if path != STDIN and not path.exists():
        versions = ", ".join(BUNDLED_SCHEMAS)
        remedy = f"give the path of a schema, or a bundled version ({versions})"
        raise failure(schema, "no such file", remedy)
    return path


def load_protocol(
    schema: str | Path,
    reserved_names: Iterable[str] = (),
    sources: Sources = NO_SOURCES,
) -> Protocol:
    documents = Documents(sources.refs)
    document = documents.load(schema_path(schema))
    root = document.root
    declared = dict(root.definitions)
    if "Event" not in declared or "EventType" not in declared:
        raise failure(
            f"{root}/$defs",
            "this is not an AG-UI schema: it does not define Event and EventType",
            f"give the protocol's schema.json, or leave it out to use {DEFAULT_SCHEMA}",
        )
    if stated := sorted(
        (keywords.ASSERTIONS | {"allOf"}) & root.schema.keys() - {"type"}
    ):
        message = "the top level of the schema can only refer to Event"
        raise failure(root.at(stated[0]), message, "move this into a definition")
    interpreter = Interpreter(
        documents, reserved_names, documents.chosen_names(sources.names)
    )
    interpreter.declare_all(root)
    model = interpreter.finish()
    versions = re.findall(r"(?<![\w.])v?(\d+\.\d+)(?![\w]|\.\d)", document.id)
    return Protocol(
        model=model,
        events=_events(model),
        version=versions[-1] if versions else DEFAULT_SCHEMA,
        identity=document.id or "(no $id)",
        file=display_name(document.path),
    )


def _events(model: Model) -> Mapping[str, str]:
    classes = model.classes_by("Event", "type")
    if classes is None:
        raise failure(
            model.definitions["Event"].place,
            'expected a oneOf of objects, each with its own required "type" constant'
            + _culprits(model),
            "give every event a type of its own, and list that type in EventType",
        )
    return classes


def _culprits(model: Model) -> str:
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
