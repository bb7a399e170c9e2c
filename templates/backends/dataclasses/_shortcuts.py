"""A quicker way to decode events. It gives the exact result, or hands over."""

from functools import wraps
from typing import Any, cast

from . import _schema
from ._containers import Object
from ._deltas import DELTA_SHAPES
from ._json import could_be_too_deep, parse_text
from ._limits import DEFAULT_LIMITS
from ._shapes import Mismatch
from ._shortcut_support import MISSES, Decode

_new: Any = object.__new__


def _plan(shape: Object) -> tuple[Any, ...]:
    [id_key] = shape.required - {"type", "delta"}
    return (
        shape.cls,
        vars(shape.cls)["__init__"],
        id_key,
        shape.fields["timestamp"].shape,
    )


_PLANS = {
    vars(shape.cls)["__dataclass_fields__"]["type"].default.value: _plan(shape)
    for shape in DELTA_SHAPES
}


def with_shortcut(exact: Decode, max_depth: int = DEFAULT_LIMITS.max_depth) -> Decode:
    """Put the shortcut in front of a decoder. It is inline to save a call."""

    # Keyword-only defaults would be looked up by name on each call, at some 20 ns.
    @wraps(exact)
    def decode(data: Any, strict: bool = True, on_warning: Any = None) -> Any:
        try:
            parsed = parse_text(data.decode() if type(data) is bytes else data)
            plan = _PLANS.get(parsed["type"])
            if plan is None or len(parsed) > 3 + ("timestamp" in parsed):
                if could_be_too_deep(data, max_depth):
                    raise Mismatch
                return _schema.Event.read(parsed)
            cls, initialize, id_key, timestamp = plan
            item_id, delta = parsed[id_key], parsed["delta"]
            if type(item_id) is not str or type(delta) is not str:
                raise Mismatch
            # In two steps, since calling the class would pack the keywords in a dict.
            event = _new(cls)
            if id_key == "messageId":
                initialize(event, message_id=item_id, delta=delta)
            else:
                initialize(event, tool_call_id=item_id, delta=delta)
            if len(parsed) > 3:
                event.timestamp = timestamp.read(parsed["timestamp"])
            return event
        except MISSES:
            pass
        return exact(data, strict=strict, on_warning=on_warning)

    return cast(Decode, decode)
