"""Compares two schemas of one kind, whichever that is."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from .._problems import failure, quote
from .._schema.protocol import Protocol
from .changes import PAYLOAD_BREAKS, Change
from .compare import Comparison
from .sides import Payload, Tools, read_side

_KINDS: dict[type, str] = {
    Protocol: "an AG-UI schema",
    Payload: "a payload's schema",
    dict: "a file of tools",
}


def compare_schemas(
    old: str, new: str, refs: Mapping[str, Path] | None = None
) -> list[Change]:
    """Return the changes, breaking ones first."""
    before, after = read_side(old, refs or {}), read_side(new, refs or {})
    if isinstance(before, Protocol) and isinstance(after, Protocol):
        events = before.events.keys() ^ after.events.keys()
        changes = Comparison(before.model, after.model, events).run()
    elif isinstance(before, Payload) and isinstance(after, Payload):
        changes = list(_payloads(before, after))
    elif isinstance(before, dict) and isinstance(after, dict):
        changes = list(_tools(before, after))
    else:
        message = f"this is {_KINDS[type(after)]}, and {old} is {_KINDS[type(before)]}"
        remedy = "give two of a kind, or point into one, as in file.json#/$defs/Trip"
        raise failure(new, message, remedy)
    return sorted(
        set(changes), key=lambda c: (not c.breaks, c.code, c.message, c.place)
    )


def _payloads(old: Payload, new: Payload) -> Iterator[Change]:
    # Under one name, so that the classes inside the two are named alike.
    name = old.name if old.name == old.titled_name else new.name
    (before, old_root), (after, new_root) = old.interpret(name), new.interpret(name)
    yield from Comparison(before, after, None).run((old_root, new_root))
    if old.titled_name == old.name != new.name == new.titled_name:
        yield _change("definition-renamed", old.name, new, f"renamed to {new.name}")


def _tools(old: Tools, new: Tools) -> Iterator[Change]:
    for name, tool in (old | new).items():
        if name in old and name in new:
            yield from _payloads(old[name], tool)
        else:
            verb = "removed" if name in old else "added"
            yield _change(f"tool-{verb}", tool.name, tool, f"tool {quote(name)} {verb}")


def _change(code: str, place: str, payload: Payload, message: str) -> Change:
    pointer = str(payload.place).rpartition("#")[2]
    return Change(code, place, pointer, message, PAYLOAD_BREAKS[code])
