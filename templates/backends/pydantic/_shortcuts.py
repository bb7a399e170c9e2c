"""A quicker way to decode the delta events. It gives the exact result, or raises."""

from typing import Any

from pydantic_core import from_json

from ._backend import new_instance, set_extra, set_given, set_private, set_values
from ._containers import Object
from ._deltas import DELTA_SHAPES
from ._shapes import Mismatch
from .models import Event


def _plan(shape: Object) -> tuple[Any, ...]:
    [id_key] = shape.required - {"type", "delta"}
    id_attribute = shape.fields[id_key].attribute
    cls: Any = shape.cls
    blank = dict.fromkeys(cls.model_fields) | {"type": cls.model_fields["type"].default}
    timestamp = shape.fields["timestamp"].shape
    return cls, blank, id_key, id_attribute, timestamp


_PLANS = {plan[1]["type"].value: plan for plan in map(_plan, DELTA_SHAPES)}


def decode_shortcut(data: Any) -> Event:
    parsed = from_json(data, allow_inf_nan=False)
    cls, blank, id_key, id_attribute, timestamp = _PLANS[parsed["type"]]
    values = blank.copy()
    values[id_attribute] = item_id = parsed[id_key]
    values["delta"] = delta = parsed["delta"]
    if type(item_id) is not str or type(delta) is not str:
        raise Mismatch
    given = {"type", id_attribute, "delta"}
    if len(parsed) > 3:
        if len(parsed) > 4 or type(parsed["timestamp"]) is not int:
            raise Mismatch
        values["timestamp"] = timestamp.read(parsed["timestamp"])
        given.add("timestamp")
    # What `builder` does, without its copies.
    event: Event = new_instance(cls)
    set_values(event, values)
    set_given(event, given)
    set_extra(event, None)
    set_private(event, None)
    return event
