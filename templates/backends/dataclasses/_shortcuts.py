"""A quicker way to decode the delta events. It gives the exact result, or raises."""

from typing import Any

from ._containers import Object
from ._deltas import DELTA_SHAPES
from ._json import PARSER
from ._shapes import Mismatch
from .models import Event

# `json.loads` spends longer around its scanner than in it, on an event this small.
_scan = vars(PARSER)["scan_once"]


def _plan(shape: Object) -> tuple[Any, ...]:
    [id_key] = shape.required - {"type", "delta"}
    return shape.cls, id_key, shape.fields["timestamp"].shape


_PLANS = {
    vars(shape.cls)["__dataclass_fields__"]["type"].default.value: _plan(shape)
    for shape in DELTA_SHAPES
}


def decode_shortcut(data: Any) -> Event:
    text = data.decode() if type(data) is bytes else data
    try:
        parsed, end = _scan(text, 0)
    except StopIteration:
        raise Mismatch from None
    cls, id_key, timestamp = _PLANS[parsed["type"]]
    item_id, delta = parsed[id_key], parsed["delta"]
    if type(item_id) is not str or type(delta) is not str or end != len(text):
        raise Mismatch
    if id_key == "messageId":
        event = cls(message_id=item_id, delta=delta)
    else:
        event = cls(tool_call_id=item_id, delta=delta)
    if len(parsed) > 3:
        if len(parsed) > 4:
            raise Mismatch
        event.timestamp = timestamp.read(parsed["timestamp"])
    decoded: Event = event
    return decoded
