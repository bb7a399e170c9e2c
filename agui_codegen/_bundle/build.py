"""Builds the bundle of a project."""

from pathlib import Path
from typing import Any

from .._config import Options, Payloads
from .._problems import Problem, failure
from .._schema.bundles import GROUPS, bundle_root, reference_to
from .._schema.documents import Documents
from .._schema.interpreter import Interpreter
from .._schema.model import Model
from .._schema.name_clashes import PayloadRoot, root_of
from .._schema.names import pascal_case
from .._schema.own_protocol import OwnProtocol
from .._schema.places import Place
from .._schema.protocol import protocol_in, schema_path
from .._schema.tools import read_tools
from .definitions import Definitions
from .own_types import payloads_as_schemas
from .typescript import annotate_types

# The event that carries each kind: its type, and the fields with the name and the payload.
_EVENTS = {
    "state": ("STATE_SNAPSHOT", None, "snapshot"),
    "custom": ("CUSTOM", "name", "value"),
    "activity": ("ACTIVITY_SNAPSHOT", "activityType", "content"),
}

_Entries = dict[tuple[str, str], dict[str, Any]]
"""The `$ref` to each payload, by its kind and its name on the wire."""


def project_bundle(
    packages: list[Options], config: Path | None, python: str | None
) -> tuple[dict[str, Any], list[Problem]]:
    """Return the bundle that some packages share, and its schemas' warnings."""
    options = packages[0]
    if any(each.contract != options.contract for each in packages):
        remedy = f"pass --package with one of {', '.join(str(p.out) for p in packages)}"
        raise failure("bundle", "the packages have different contracts", remedy)
    with payloads_as_schemas(options, config, python, keeps_names=True) as payloads:
        return _bundle(options, payloads)


def _bundle(
    options: Options, payloads: Payloads
) -> tuple[dict[str, Any], list[Problem]]:
    documents, path = Documents(options.sources.refs), schema_path(options.schema)
    protocol = protocol_in(documents, path, sources=options.sources)
    declared = {place: name for name, place in documents.load(path).root.definitions}
    definitions = Definitions()
    chosen = documents.chosen_names(options.sources.names)
    definitions.add(documents, declared, chosen, {})
    of_protocol = list(definitions.written())

    table, union = definitions.reserve("Payloads"), definitions.reserve("PayloadEvent")
    entries, warnings = _add_payloads(definitions, options, payloads, protocol.source)
    written = definitions.written() | {table: _table(entries)}
    carried = [
        _event_schemas(kind, name, entry)
        for (kind, name), entry in entries.items()
        if kind in _EVENTS and _EVENTS[kind][0] in protocol.events
    ]
    annotated = annotate_types(Place(documents.load(path), "", {"$defs": written}))
    root = bundle_root(
        protocol.version, of_protocol, table, union if carried else None, annotated
    )
    if carried:
        written[union] = {
            "description": "An event that carries one of the payloads.",
            "anyOf": [event for _, event in carried],
        }
        root["if"] = {"anyOf": [selector for selector, _ in carried]}
        root["then"] = reference_to(union)
    return root | {"$defs": written}, [*protocol.model.warnings, *warnings]


def _add_payloads(
    definitions: Definitions,
    options: Options,
    payloads: Payloads,
    protocol: OwnProtocol,
) -> tuple[_Entries, tuple[Problem, ...]]:
    documents = Documents(options.sources.refs, protocol)
    for source in payloads.files:  # So that any can refer to another by its $id.
        documents.load(source.file)
    tools = read_tools(documents, payloads)
    places = {
        (kind, name): documents.require(named[name])
        for kind, named in payloads.by_kind.items()
        if kind != "tool"
        for name in sorted(named)
    } | {("tool", name): tools[name].place for name in sorted(tools)}
    roots = {
        (kind, name): root_of(kind, name, it) for (kind, name), it in places.items()
    }
    chosen = documents.chosen_names(options.sources.names)
    # What a package could not enforce is refused here too, in the user's own file.
    for key in options.payloads.own:
        _interpreted(documents, {key: roots[key]}, {})
    # Use the package's class names, so that `diff` of two bundles sees a renaming.
    of_schemas = {k: it for k, it in roots.items() if k not in options.payloads.own}
    package, model = _interpreted(documents, of_schemas, chosen)
    wanted: dict[Place, str] = {}
    for root in roots.values():
        wanted.setdefault(root.place, pascal_case(root.wanted))
    names = definitions.add(
        documents, wanted, package.made_up_names, package.inline_names
    )
    entries = {key: reference_to(names[place]) for key, place in places.items()}
    for name, tool in tools.items():
        if tool.description not in ("", tool.place.get("description")):
            entry = entries["tool", name]
            entries["tool", name] = {"description": tool.description, "allOf": [entry]}
    return entries, model.warnings


def _interpreted(
    documents: Documents,
    roots: dict[tuple[str, str], PayloadRoot],
    chosen: dict[Place, str],
) -> tuple[Interpreter, Model]:
    interpreter = Interpreter(documents, (), chosen)
    interpreter.declare_payloads(roots)
    return interpreter, interpreter.finish()


def _table(entries: _Entries) -> dict[str, Any]:
    members = {name: it for (kind, name), it in entries.items() if kind == "state"}
    for kind, group in GROUPS.items():
        named = {name: it for (k, name), it in entries.items() if k == kind}
        if named or kind != "answer":  # So that a bundle without any stays as it is.
            members[group] = _having(named) | {"additionalProperties": False}
    return {
        "description": "The type of each payload, by its name on the wire.",
        **_having(members),
        "additionalProperties": False,
    }


def _event_schemas(kind: str, name: str, entry: Any) -> tuple[Any, Any]:
    """Return a schema that picks out a payload's event, and one for all of that event."""
    event_type, name_field, payload_field = _EVENTS[kind]
    tags = {"type": {"const": event_type}}
    tags |= {name_field: {"const": name}} if name_field else {}
    fields = _having(tags | {payload_field: entry})
    return _having(tags), {"allOf": [reference_to("Event"), fields]}


def _having(members: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": members, "required": list(members)}
