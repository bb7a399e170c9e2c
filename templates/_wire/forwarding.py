"""Carries what the schema does not know through a gateway, which decoding would strip.

The classes have no place for it, so it travels beside them, in the request's context.
"""

from collections import defaultdict, deque
from contextvars import ContextVar
from typing import Any

from .. import _schema as schema
from .._codec import decode_event, to_wire
from .._errors import AguiError
from .._json import Json, dump_json, load_json
from .._limits import Limits
from .._shapes import read
from ..models import Event, RunAgentInput
from .legacy import Translator

_EVENTS_IN_FLIGHT = 256
_NAMING_KEYS = ("id", "interruptId", "name", "description", "path", "type")

_request = ContextVar[tuple[RunAgentInput, bytes, Limits] | None](
    "request", default=None
)
_events = ContextVar[dict[int, tuple[Event, Any, Any]] | None]("events", default=None)


class Refusal(AguiError):
    """The agent behind a gateway refused the run."""

    status: int
    body: str
    retry_after: str


def keep_request(request: RunAgentInput, body: bytes | None, limits: Limits) -> None:
    """Note the body of a request, or None if decoding took nothing from it."""
    _request.set(None if body is None else (request, body, limits))


def whole_request(request: RunAgentInput, limits: Limits) -> Any:
    """Return a request's wire form, with what decoding took from it or its original."""
    current = to_wire(request, limits=limits)
    if (kept := _request.get()) is None:
        return current
    decoded, body, limits = kept
    if request.run_id != decoded.run_id and request.messages is not decoded.messages:
        return current
    original, translate = load_json(body, limits), Translator(_ignore).translate_input
    as_decoded = read(schema.RunAgentInput, original, "", _ignore, translate)
    known = to_wire(as_decoded, limits=limits)
    if dump_json(known) == dump_json(current):
        return load_json(body, limits)
    return _restore(original, known, current)


def keep_events() -> None:
    """From here on, keep in this context what `event_from` takes from events."""
    _events.set({})


def event_from(wire: Any) -> Event:
    """Decode an event, and keep what is unknown. An unknown type becomes a RAW event."""
    removals: list[object] = []
    event: Event | None = read(schema.Event, wire, "", removals.append)
    known = to_wire(event) if event and removals else None
    event = event or decode_event({"type": "RAW", "event": wire})
    if removals and (kept := _events.get()) is not None:
        kept[id(event)] = event, wire, known
        if len(kept) > _EVENTS_IN_FLIGHT:
            del kept[next(iter(kept))]
    return event


def has_unknown(event: Event) -> bool:
    return id(event) in (_events.get() or ())


def whole_event(event: Event) -> Any:
    """Return an event's wire form, with what `event_from` took from it."""
    current = to_wire(event)
    if (kept := (_events.get() or {}).get(id(event))) is None:
        return current
    _, original, known = kept
    return current["event"] if known is None else _restore(original, known, current)


def _restore(original: Any, known: Json, current: Json) -> Json:
    """Add to `current` what `original` had and `known`, its decoded form, lacked."""
    if original == known:
        return current
    if type(current) is list and type(known) is list:
        return _restore_items(original, known, current)
    if type(current) is not dict or type(known) is not dict:
        return current
    whole = {k: v for k, v in original.items() if k in current or k not in known}
    for key, value in current.items():
        whole[key] = _restore(original.get(key), known.get(key), value)
    return whole


def _restore_items(original: Any, known: Any, current: list[Json]) -> Json:
    """An item of an unknown kind stays behind the item that it followed."""
    whole: list[Any] = []
    followers: list[Any] = whole
    place = 0
    by_name = defaultdict[bytes, deque[tuple[Any, Any, list[Any]]]](deque)
    for item in original:
        if place < len(known) and _is_part_of(known[place], item):
            followers = list[Any]()
            by_name[_name(known[place])].append((item, known[place], followers))
            place += 1
        else:
            followers.append(item)
    for item in current:
        if namesakes := by_name.get(_name(item)):
            was, decoded, followers = namesakes.popleft()
            whole += [_restore(was, decoded, item), *followers]
        else:
            whole.append(item)
    return whole


def _is_part_of(known: Json, original: Json) -> bool:
    if type(known) is dict and type(original) is dict:
        return all(_is_part_of(v, original.get(k)) for k, v in known.items())
    if type(known) is list and type(original) is list:
        rest = iter(original)
        return all(any(_is_part_of(item, one) for one in rest) for item in known)
    return known == original


def _name(item: Json) -> bytes:
    """Return what tells an item from its siblings, even after it was changed."""
    if type(item) is dict:
        item = next((item[key] for key in _NAMING_KEYS if key in item), None)
    return dump_json(item)


def _ignore(warning: object) -> None:
    pass
