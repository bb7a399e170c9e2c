"""Reads tools from their schemas, or from files of OpenAI, Anthropic or MCP definitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._config import Payloads, Source
from .._problems import failure, quote, suggest
from . import keywords
from .documents import Documents
from .places import Document, Place, pointer_to

_PARAMETERS = ("parameters", "inputSchema", "input_schema")
_ASSERTIONS = keywords.ASSERTIONS - {"type", "required"}
_WRAPPERS = ("function", "functions", "tools", "result")
_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}


@dataclass(frozen=True)
class Tool:
    place: Place
    """The schema of its arguments."""

    description: str
    """Whether it was read from a definition, where its schema has no name."""


def read_tools(documents: Documents, payloads: Payloads) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for source in payloads.tool_files:
        defined = _definitions(documents, source)
        if not defined:
            remedy = f"for a plain schema, write tools.NAME = {quote(source.file.name)}"
            raise failure(source.file, "it has no tool definitions", remedy)
        for name, pointer, definition in defined:
            if name in tools:
                message = f"the tool {quote(name)} is defined twice"
                raise failure(f"{source.file}#{pointer}", message, "remove one")
            tools[name] = _tool(documents, source, pointer, definition)
    for name, source in payloads.tools.items():
        tools[name] = _named_tool(documents, name, source)
    return tools


def has_tools(documents: Documents, source: Source) -> bool:
    """Tell definitions from a schema, even from one that has a stray `name`."""
    return any(
        definition.keys().isdisjoint({"$schema", "$ref", "allOf", *_ASSERTIONS})
        for _, _, definition in _definitions(documents, source)
    )


def _named_tool(documents: Documents, name: str, source: Source) -> Tool:
    defined = _definitions(documents, source)
    for own_name, pointer, definition in defined:
        if own_name == name or len(defined) == 1:
            return _tool(documents, source, pointer, definition)
    if defined:
        remedy = suggest(name, (own for own, _, _ in defined), "correct the name")
        raise failure(source.file, f"it has no tool {quote(name)}", remedy)
    place = documents.require(source)
    # A pointer to a definition's parameters has its description one step up.
    around = _definitions(
        documents, Source(source.file, source.fragment.rpartition("/")[0])
    )
    is_in_definition = source.fragment.endswith(_PARAMETERS) and len(around) == 1
    outer = around[0][2].get("description") if is_in_definition else None
    return Tool(place, str(outer or place.get("description", "")))


def _tool(documents: Documents, source: Source, pointer: str, definition: Any) -> Tool:
    key = next((key for key in _PARAMETERS if definition.get(key)), None)
    if key:
        fragment = pointer_to(pointer, key).replace("%", "%25")
        place = documents.require(Source(source.file, fragment))
    else:
        wrapper = documents.load(source.file), pointer
        place = Document(source.file, _NO_PARAMETERS, wrapper=wrapper).root
    description = definition.get("description") or place.get("description", "")
    return Tool(place, str(description))


def _definitions(documents: Documents, source: Source) -> list[tuple[str, str, Any]]:
    """Return the name, the pointer and the JSON of each definition in a file's part."""
    is_pointer = source.fragment[:1] in ("", "/")
    written = documents.load(source.file).written_at(source.fragment)
    return list(_search(written[0], source.fragment)) if written and is_pointer else []


def _search(value: Any, pointer: str) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, pointer_to(pointer, index))
    elif isinstance(value, dict) and value.get("type", "function") in (
        "function",
        "custom",
    ):
        if isinstance(value.get("name"), str) and "properties" not in value:
            yield value["name"], pointer, value
        for key in (key for key in _WRAPPERS if key in value):
            yield from _search(value[key], pointer_to(pointer, key))
