"""Compares two schemas of one kind, whichever that is."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from .._problems import failure, quote
from .changes import PAYLOAD_BREAKS, Change
from .compare import Comparison
from .sides import Contract, Payload, Tools, read_side

_KINDS: dict[type, str] = {
    Contract: "an AG-UI schema",
    Payload: "a payload's schema",
    dict: "a file of tools",
}
_SUBJECTS = {
    "state": "the state's type",
    "custom": "custom event {}",
    "activity": "activity {}",
    "tool": "tool {}",
    "answer": "the answer to {}",
}

_Named = dict[tuple[str, str], Payload]


def compare_schemas(
    old: str, new: str, refs: Mapping[str, Path] | None = None
) -> list[Change]:
    """Return the changes, breaking ones first."""
    before, after = read_side(old, refs or {}), read_side(new, refs or {})
    if isinstance(before, Contract) and isinstance(after, Contract):
        changes = list(_contracts(before, after))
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


def _contracts(old: Contract, new: Contract) -> Iterator[Change]:
    events = old.protocol.events.keys() ^ new.protocol.events.keys()
    yield from Comparison(old.protocol.model, new.protocol.model, events).run()
    yield from _named(old.payloads, new.payloads)


def _tools(old: Tools, new: Tools) -> Iterator[Change]:
    return _named(*({("tool", k): v for k, v in it.items()} for it in (old, new)))


def _named(old: _Named, new: _Named) -> Iterator[Change]:
    for key, payload in (old | new).items():
        if key in old and key in new:
            yield from _payloads(old[key], payload)
            continue
        (kind, name), verb = key, "removed" if key in old else "added"
        code = f"{'tool' if kind == 'tool' else 'payload'}-{verb}"
        subject = _SUBJECTS[kind].format(quote(name))
        yield _change(code, payload.name, payload, f"{subject} {verb}")


def _change(code: str, place: str, payload: Payload, message: str) -> Change:
    pointer = str(payload.place).rpartition("#")[2]
    return Change(code, place, pointer, message, PAYLOAD_BREAKS[code])
