"""Writes a thread's snapshots so that a long value gives the same piece on every turn.

Pieces end only after a string that a comma follows. So in `{"turn":3,"text":"..."}` the
number and the text would share one, and each turn would store the text again. Here each
long value stands between strings that do not change.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, cast

from ..._codec import encode
from ..._json import Json, JsonObject, child_path, dump_json
from ..._limits import Limits
from ..._message_events import VERBATIM_KEY
from ..._second_pass import as_json
from ..._values import member
from ...models import Message
from ..stores._pieces import LONG_PIECE_BYTES, has_long_piece

_BEFORE_MESSAGES = dump_json(
    {"type": "MESSAGES_SNAPSHOT", "metadata": {VERBATIM_KEY: True}, "messages": []}
).removesuffix(b"]}")
_MOST_LEVELS = 8
"""Each level of the state that is searched passes over all that it holds."""


def messages_line(messages: list[Message], limits: Limits) -> bytes:
    """Return `snapshot_of(messages)` as JSON.

    It goes a message at a time: as one Python string, a thread with one emoji would take
    four bytes for each character.
    """
    parts = [part for one in _encoded(messages, limits) for part in (b",", one)]
    return b"".join([_BEFORE_MESSAGES, *parts[1:], b"]}"])


def _encoded(messages: list[Message], limits: Limits) -> Iterator[bytes]:
    for is_long, group in groupby(messages, _has_long_content):
        if is_long:
            for wire in cast(list[JsonObject], as_json(list(group), limits.max_depth)):
                # Else the next message's id would end the content's piece.
                wire["role"] = wire.pop("role")
                if isinstance(wire["content"], list):
                    wire["id"] = wire.pop("id")
                yield dump_json(wire)
        else:
            yield encode(list(group), limits=limits)[1:-1]


def _has_long_content(message: Message) -> bool:
    content: Any = getattr(message, "content", None)
    if content.__class__ is list:
        texts = (member(p, "text") or member(p, "source", "value") for p in content)
        return any(len(text or "") > LONG_PIECE_BYTES for text in texts)
    return content.__class__ is str and len(content) > LONG_PIECE_BYTES


def state_lines(state: Json) -> list[bytes]:
    """Return, as JSON, a snapshot of the state, and a patch for its long values if any."""
    whole = dump_json({"type": "STATE_SNAPSHOT", "snapshot": state})
    if not has_long_piece(whole):
        return [whole]
    rest, patch = _set_apart(state, "")
    snapshot = dump_json({"type": "STATE_SNAPSHOT", "snapshot": rest})
    return [snapshot, dump_json({"type": "STATE_DELTA", "delta": patch})]


def _set_apart(value: Json, path: str) -> tuple[Json, list[Json]]:
    """Return a value with null for its long members, and the patch that restores them."""
    if not isinstance(value, dict) or path.count("/") == _MOST_LEVELS:
        return value, []
    rest: JsonObject = dict(value)
    patch: list[Json] = []
    for key, item in value.items():
        if has_long_piece(dump_json(item)):
            place, rest[key] = child_path(path, key), None
            short, inner = _set_apart(item, place)
            patch += [{"path": place, "value": short, "op": "replace"}, *inner]
    return rest, patch
