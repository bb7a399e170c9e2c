"""Carries what the schema does not know through a gateway, which decoding would strip.

The classes have no place for it. So a request or an event from which decoding removed
something is an instance of a subclass, which holds the JSON that it came from.
"""

import json
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import cache
from types import new_class
from typing import Any, cast

from .. import _schema as schema
from .._codec import decode_event, to_wire
from .._errors import AguiError, ProtocolWarning, WarningHandler, WarningLog
from .._json import Json, dump_json, load_json
from .._limits import DEFAULT_LIMITS, Limits
from .._second_pass import read
from .._shapes import class_shape
from .._values import member
from .._versions import Translator, decode_input
from ..models import Event, RunAgentInput

_NAMING_KEYS = ("id", "interruptId", "name", "description", "path", "type")
# The caller wrote the body. The URL, headers and credentials are the gateway's own.
_CALLERS_FAULTS = (400, 409, 413, 422)
_TRY_LATER = (429, 503, 504)


class UpstreamRefused(AguiError):
    """The agent behind a gateway refused the run."""

    status: int
    body: str
    retry_after: str


def restated(error: object) -> tuple[int, str | None, dict[str, str] | None] | None:
    """Return the status, detail and headers to pass on, if the error is an `UpstreamRefused`."""
    if not isinstance(error, UpstreamRefused):
        return None
    if error.status in _TRY_LATER:
        wait = error.retry_after
        is_sendable = wait and wait.isascii() and wait.isprintable()
        return error.status, None, {"Retry-After": wait} if is_sendable else None
    if error.status not in _CALLERS_FAULTS:
        return 502, None, None
    detail = None
    with suppress(AguiError):
        detail = member(load_json(error.body, DEFAULT_LIMITS), "detail")
    # FastAPI's list of faults echoes the request, with all that the gateway added.
    return error.status, detail if isinstance(detail, str) else None, None


class ReceivedInput(RunAgentInput):
    """A request with its body. That is declared as a field, so that copies keep it."""

    _body: str = ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunAgentInput) and _fields(self) == _fields(other)


if is_dataclass(RunAgentInput):
    cast(Any, dataclass)(ReceivedInput, eq=False, repr=False)


def request_from(
    body: bytes, on_warning: WarningHandler | None, limits: Limits
) -> RunAgentInput:
    """Do what `decode_input` does, and keep the body if anything was not taken as is."""
    report, is_whole = on_warning or WarningLog(), True

    def warn(warning: ProtocolWarning) -> None:
        nonlocal is_whole
        is_whole = False
        report(warning)

    request = decode_input(body, on_warning=warn, limits=limits)
    if is_whole:
        return request
    received = ReceivedInput(**_fields(request))
    cast(Any, received)._body = dump_json(load_json(body, limits)).decode()
    return received


def whole_request(request: RunAgentInput, limits: Limits) -> Any:
    """Return a request's wire form, with what decoding took from it or its original."""
    current = to_wire(request, limits=limits)
    if not (body := getattr(request, "_body", "")):
        return current
    original, translate = json.loads(body), Translator(_ignore).translate_input
    as_decoded = read(schema.RunAgentInput, original, "", _ignore, translate)
    known = to_wire(as_decoded, limits=limits)
    if dump_json(known) == dump_json(current):
        return json.loads(body)
    if all(known[key] != current[key] for key in ("runId", "messages")):
        return current  # It is a new request.
    return _restore(original, known, current)


def event_from(wire: Any) -> Event:
    """Decode an event, and keep what is unknown. An unknown type becomes a RAW event."""
    removals: list[object] = []
    known: Event | None = read(schema.Event, wire, "", removals.append)
    event = known or decode_event({"type": "RAW", "event": wire})
    if removals:
        cls: type = type(event)
        received = _received_class(cls)(**_fields(event))
        received._original = dump_json(wire)
        return cast(Event, received)
    return event


def has_unknown(event: object) -> bool:
    return isinstance(event, _ReceivedEvent) and hasattr(event, "_original")


def whole_event(event: Any) -> Any:
    """Return an event's wire form, with what `event_from` took from it."""
    current = to_wire(event)
    if not has_unknown(event):
        return current
    original = json.loads(event._original)
    known = read(schema.Event, original, "", _ignore)
    return _restore(original, to_wire(known), current) if known else current["event"]


class _ReceivedEvent:
    """Holds its JSON in `_original`. That is no field, so a copy goes without it."""

    __slots__ = ()


@cache
def _received_class(cls: type) -> Any:
    def equals(event: object, other: object) -> bool:
        return isinstance(other, cls) and _fields(event) == _fields(other)

    def reduce(event: object) -> object:
        return decode_event, (to_wire(event),)

    members: dict[str, Any] = {
        "__module__": __name__,
        "__eq__": equals,
        "__reduce__": reduce,
    }
    options = {}
    if hasattr(cls, "__struct_fields__"):  # msgspec allows no slots of our own.
        options = {"dict": True, "gc": True}
    else:
        members["__slots__"] = ("_original",)
    bases = cls, _ReceivedEvent
    return new_class(cls.__name__, bases, options, lambda body: body.update(members))


def _fields(instance: object) -> dict[str, Any]:
    shape: Any = class_shape(type(instance))
    return {name: getattr(instance, name) for name in shape.keys_by_attribute}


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
