"""Adds the fields of a fork to a request that is being made."""

from collections.abc import Mapping
from typing import cast

from .._errors import EncodeError, show
from .._shapes import Object, shape_of
from ..models import RunAgentInput


def with_request_fields(
    own: Mapping[str, object], *added: Mapping[str, object]
) -> dict[str, object]:
    """Return a request's members. Later ones win, and None omits an optional one.

    An added field goes by its name on the wire or in Python.
    """
    shape = cast(Object, shape_of(RunAgentInput))
    keys = shape.keys_by_attribute
    free = [key for key in keys.values() if key not in own]
    members = dict(own)
    for name, value in (item for fields in added for item in fields.items()):
        if (key := name if name in free else keys.get(name, "")) not in free:
            expected = ", ".join(map(show, free))
            raise EncodeError(f"request_fields: expected {expected}, got {show(name)}")
        members[key] = value
    return {k: v for k, v in members.items() if v is not None or k in shape.required}
