"""Writes a state for a checkpoint so that its long values give the same pieces each time.

Pieces end only after a string, so in `{"turn":3,"text":"..."}` the number and the text
would share one, and each turn would store the text again. The snapshot therefore has
null for such a value, and a patch puts it back, between strings that do not change.
"""

from .._json import Json, JsonObject, child_path, dump_json
from ._pieces import has_long_piece

_MOST_LEVELS = 8
"""Each level passes over all that it holds."""


def state_lines(state: Json) -> list[bytes]:
    """Return events, as JSON, that set the state."""
    whole = dump_json({"type": "STATE_SNAPSHOT", "snapshot": state})
    if not has_long_piece(whole):
        return [whole]
    rest, patch = _set_apart(state, "")
    snapshot = dump_json({"type": "STATE_SNAPSHOT", "snapshot": rest})
    return [snapshot, dump_json({"type": "STATE_DELTA", "delta": patch})]


def _set_apart(value: Json, path: str) -> tuple[Json, list[Json]]:
    """Return a value without its long members, and the patch that restores them."""
    if not isinstance(value, dict) or path.count("/") == _MOST_LEVELS:
        return value, []
    rest: JsonObject = dict(value)
    patch: list[Json] = []
    for key, member in value.items():
        if has_long_piece(dump_json(member)):
            place, rest[key] = child_path(path, key), None
            short, inner = _set_apart(member, place)
            patch += [{"path": place, "value": short, "op": "replace"}, *inner]
    return rest, patch
