"""A quicker way to decode events. It gives the exact result, or hands over."""

from functools import wraps
from typing import Any, cast

from pydantic_core import from_json, to_json

from . import _schema
from ._backend import new_instance, set_extra, set_given, set_private, set_values
from ._containers import Object
from ._deltas import DELTA_SHAPES
from ._json import could_be_too_deep
from ._limits import DEFAULT_LIMITS
from ._shapes import Mismatch
from ._shortcut_support import MISSES, Decode


def _plan(shape: Object) -> tuple[Any, ...]:
    [id_key] = shape.required - {"type", "delta"}
    id_attribute = shape.fields[id_key].attribute
    cls: Any = shape.cls
    blank = dict.fromkeys(cls.model_fields) | {"type": cls.model_fields["type"].default}
    timestamp = shape.fields["timestamp"].shape
    return cls, blank, id_key, id_attribute, timestamp


_PLANS = {plan[1]["type"].value: plan for plan in map(_plan, DELTA_SHAPES)}
_FLAT = frozenset({str, int, bool})


def _read(parsed: Any, data: Any, max_depth: int) -> Any:
    """Read any event, unless the exact parser might have refused it."""
    if not _FLAT.issuperset(map(type, parsed.values())):
        # This parser reads a number out of range, such as 1e999, as infinity.
        could_overflow = b"Infinity" in to_json(parsed, inf_nan_mode="constants")
        if could_overflow or could_be_too_deep(data, max_depth):
            raise Mismatch
    return _schema.Event.read(parsed)


def with_shortcut(exact: Decode, max_depth: int = DEFAULT_LIMITS.max_depth) -> Decode:
    """Put the shortcut in front of a decoder. It is inline to save a call."""

    # Keyword-only defaults would be looked up by name on each call, at some 20 ns.
    @wraps(exact)
    def decode(data: Any, strict: bool = True, on_warning: Any = None) -> Any:
        try:
            parsed = from_json(data, allow_inf_nan=False)
            plan = _PLANS.get(parsed["type"])
            if plan is None:
                return _read(parsed, data, max_depth)
            cls, blank, id_key, id_attribute, timestamp = plan
            values = blank.copy()
            values[id_attribute] = item_id = parsed[id_key]
            values["delta"] = delta = parsed["delta"]
            if type(item_id) is not str or type(delta) is not str:
                raise Mismatch
            given = {"type", id_attribute, "delta"}
            if len(parsed) > 3:
                if len(parsed) > 4 or type(parsed.get("timestamp")) is not int:
                    return _read(parsed, data, max_depth)
                values["timestamp"] = timestamp.read(parsed["timestamp"])
                given.add("timestamp")
            # What `builder` does, without its copies.
            event = new_instance(cls)
            set_values(event, values)
            set_given(event, given)
            set_extra(event, None)
            set_private(event, None)
            return event
        except MISSES:
            pass
        return exact(data, strict=strict, on_warning=on_warning)

    return cast(Decode, decode)
