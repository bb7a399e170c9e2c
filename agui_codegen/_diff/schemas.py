"""Compares two schemas of one kind, whichever that is."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from .._problems import failure, quote
from .changes import PAYLOAD_BREAKS, Change
from .compare import Comparison
from .sides import Contract, Payload, PayloadSet, read_side

_KINDS: dict[type, str] = {
    Contract: "an AG-UI schema",
    Payload: "a payload's schema",
    PayloadSet: "a file of tools",
}
_SUBJECTS = {
    "state": "the state's type",
    "custom": "custom event {}",
    "activity": "activity {}",
    "tool": "tool {}",
    "answer": "the answer to {}",
}


def compare_schemas(
    old: str, new: str, refs: Mapping[str, Path] | None = None
) -> list[Change]:
    """Return the changes, breaking ones first."""
    before, after = read_side(old, refs or {}), read_side(new, refs or {})
    if isinstance(before, Contract) and isinstance(after, Contract):
        changes = list(_contracts(before, after))
    elif isinstance(before, Payload) and isinstance(after, Payload):
        changes = list(_payloads(before, after))
    elif isinstance(before, PayloadSet) and isinstance(after, PayloadSet):
        changes = list(_payload_sets(before, after))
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
    yield from Comparison(before, after, None).run([(old_root, new_root)])
    if old.titled_name == old.name != new.name == new.titled_name:
        yield _renamed(old.name, new.name, str(new.place))


def _contracts(old: Contract, new: Contract) -> Iterator[Change]:
    events = old.protocol.events.keys() ^ new.protocol.events.keys()
    yield from Comparison(old.protocol.model, new.protocol.model, events).run()
    yield from _payload_sets(old.payloads, new.payloads)


def _payload_sets(old: PayloadSet, new: PayloadSet) -> Iterator[Change]:
    kept = sorted(old.classes.keys() & new.classes.keys())
    pairs = [(old.classes[key], new.classes[key]) for key in kept]
    before = old.model.reduced_to(name for name, _ in pairs)
    after = new.model.reduced_to(name for _, name in pairs)
    yield from Comparison(before, after, None).run(pairs)
    for old_name, new_name in pairs:
        if old_name != new_name:
            yield _renamed(old_name, new_name, after.definitions[new_name].place)
    for kind, name in old.classes.keys() ^ new.classes.keys():
        side, verb = (old, "removed") if (kind, name) in old.classes else (new, "added")
        code = f"{'tool' if kind == 'tool' else 'payload'}-{verb}"
        subject = _SUBJECTS[kind].format(quote(name))
        root = side.model.definitions[side.classes[kind, name]]
        yield _change(code, root.name, root.place, f"{subject} {verb}")


def _renamed(old: str, new: str, location: str) -> Change:
    return _change("definition-renamed", old, location, f"renamed to {new}")


def _change(code: str, place: str, location: str, message: str) -> Change:
    pointer = location.rpartition("#")[2]
    return Change(code, place, pointer, message, PAYLOAD_BREAKS[code])
