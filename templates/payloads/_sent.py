"""Holds what is sent to the payloads. A breach raises `EncodeError`."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from typing import Any

from .._errors import DecodeError, EncodeError
from .._json import Json
from .._limits import DEFAULT_LIMITS
from .._patch import Budget, PatchError, apply_patch
from .._second_pass import as_json
from .._written_back import as_written_back
from ._carried import Conversation, carried_by
from ._table import PAYLOADS

Documents = Mapping[str | None, Json]
"""What a client holds: each activity under its id, and the state under None."""


def to_send(kind: str, name: str, value: object, held: Json, is_made: bool) -> Json:
    """Return a writer's state, activity or custom value as JSON data."""
    if not (payload := PAYLOADS.get((kind, name))):
        return as_written_back(value)
    with _refusing():
        return payload.to_send(value, held, is_made)


def answer_schema(reason: str) -> Any:
    """Return the schema of the answer to an interrupt with this reason, or None."""
    payload = PAYLOADS.get(("answer", reason))
    return payload.json_schema() if payload else None


def check_answer(reason: str, answer: object) -> None:
    """Check the payload of an entry that resolves an interrupt with this reason."""
    _check("answer", reason, answer, None)


def check_arguments(tool: str, arguments: object) -> None:
    """Check the arguments that a user has given a call, as they approved it."""
    _check("tool", tool, arguments, None)


def check_state(state: object, stored: Json) -> None:
    """Check a client's state. Unknown fields that `stored` has too are no breach."""
    _check("state", "state", {} if state is None else state, stored)


def check_written(event: Any, held: Documents) -> Documents:
    """Check a hand-written event. Return the document that a patch leads to."""
    match event.type:
        case "STATE_SNAPSHOT":
            _check("state", "state", event.snapshot, held.get(None))
        case "CUSTOM":
            _check("custom", event.name, event.value, None)
        case "ACTIVITY_SNAPSHOT":
            before = held.get(event.message_id)
            _check("activity", event.activity_type, event.content, before)
        case "MESSAGES_SNAPSHOT":
            for one in event.messages:
                if one.role == "activity":
                    _check("activity", one.activity_type, one.content, held.get(one.id))
        case "STATE_DELTA":
            return _patched("state", "state", None, event.delta, held)
        case "ACTIVITY_DELTA":
            name, key = event.activity_type, event.message_id
            return _patched("activity", name, key, event.patch, held)
        case _:
            pass
    return {}


def check_received(event: Any, client: Conversation, first: Documents) -> None:
    """Check an event that a client has applied, which began the run with `first`."""
    if event.type not in ("STATE_DELTA", "ACTIVITY_DELTA"):
        check_written(event, first)
    elif carried := carried_by(event, client):
        with _refusing():
            held = first.get(getattr(event, "message_id", None))
            carried.payload.check(carried.data(), held)


def _patched(
    kind: str, name: str, key: str | None, patch: Iterable[Any], held: Documents
) -> Documents:
    if key not in held or (kind, name) not in PAYLOADS:
        return {}
    try:
        budget = Budget(name, DEFAULT_LIMITS, around=0)
        document = apply_patch(as_json(held[key]), patch, budget)
    except PatchError:  # It may rest on an event that the writer has not seen.
        return {}
    _check(kind, name, document, held[key])
    return {key: document}


def _check(kind: str, name: str, value: object, held: Json) -> None:
    if payload := PAYLOADS.get((kind, name)):
        with _refusing():
            payload.check(as_json(value), held)


@contextmanager
def _refusing() -> Generator[None, None, None]:
    try:
        yield
    except DecodeError as error:
        raise EncodeError(error.message, path=error.path) from None
