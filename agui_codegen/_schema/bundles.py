"""The layout of a bundle, which is one schema for a protocol and its payloads.

All definitions are side by side in `$defs`. The root accepts an event. Its second
alternative accepts nothing, and is an index: it tells the protocol's definitions from
the payloads'. It also refers to each, since some tools make types only of what the
root refers to.
"""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from .._files import display_name
from .._problems import failure
from .places import Document, Place, pointer_to

ID_PREFIX = "urn:agui-codegen:bundle:"
GROUPS = {
    "custom": "custom",
    "activity": "activities",
    "answer": "answers",
    "tool": "tools",
}
"""The member of the payloads' table for each kind that has names."""

_INDEX = "/anyOf/1/properties"


def reference_to(name: str) -> dict[str, Any]:
    return {"$ref": "#" + quote(pointer_to("/$defs", name), safe="/$")}


def bundle_root(
    version: str,
    protocol: Iterable[str],
    table: str,
    events: str | None,
    in_annotations: list[str],
) -> dict[str, Any]:
    """Return a bundle without its `$defs`. The other arguments name definitions."""
    index = {
        "protocol": {"anyOf": [reference_to(name) for name in protocol]},
        "payloads": reference_to(table),
    } | ({"payloadEvent": reference_to(events)} if events else {})
    if in_annotations:
        index["inAnnotations"] = {
            "anyOf": [reference_to(name) for name in in_annotations]
        }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": ID_PREFIX + version,
        "title": "AguiBundle",
        "description": f"A contract on AG-UI {version}, from `agui-codegen bundle`.",
        "anyOf": [
            reference_to("Event"),
            {"$comment": "Only an index.", "allOf": [False], "properties": index},
        ],
    }


def is_bundle(document: Document) -> bool:
    return document.id.startswith(ID_PREFIX)


def protocol_part(bundle: Document) -> dict[str, Any]:
    """Return the schema of the protocol alone."""
    listed = _indexed(bundle, f"{_INDEX}/protocol")
    definitions = bundle.content.get("$defs")
    definitions = definitions if isinstance(definitions, dict) else {}
    names = {reference_to(name)["$ref"]: name for name in definitions}
    used, pending = set[str](), [listed.schema]
    for schema in pending:
        found = re.findall(r'"\$ref": "([^"]*)"', json.dumps(schema))
        new = {names[reference] for reference in found if reference in names} - used
        used |= new
        pending += [definitions[name] for name in new]
    return {
        "$id": bundle.id,
        **reference_to("Event"),
        "$defs": {name: it for name, it in definitions.items() if name in used},
    }


def payload_table(bundle: Document) -> Place:
    """Return the `$ref` to the table of payloads."""
    return _indexed(bundle, f"{_INDEX}/payloads")


def _indexed(bundle: Document, pointer: str) -> Place:
    # Through a second `Document`: the first would cache places, and its content changes.
    place = Document(bundle.path, bundle.content).find(pointer)
    if place is None:
        where = f"{display_name(bundle.path)}#{pointer}"
        remedy = "make it again with `agui-codegen bundle`"
        raise failure(where, "this bundle has lost its index", remedy)
    return place
