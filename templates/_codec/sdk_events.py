"""The first pass for an event of the official SDK, which frameworks yield."""

import sys
from functools import lru_cache
from typing import Any, cast

from .. import _schema as schema
from .._shapes import Mismatch
from ..models import Event


def read_sdk_event(event: Any) -> Event:
    """Return the same event as one of ours, or give up with `MISMATCHES`.

    Its open content is left for the encoder to check, as with a constructor.
    """
    keys = _wire_keys(event.__class__)
    if keys is None:
        raise Mismatch
    wire = _flat_wire_form(event, keys) or event.model_dump(mode="json", by_alias=True)
    own: Event = cast(Any, schema.Event).compiled(wire)
    return own


@lru_cache(1024)
def _wire_keys(cls: Any) -> dict[str, str] | None:
    """Return each attribute's key, for a class of the SDK itself and no other."""
    is_official = getattr(sys.modules.get("ag_ui.core"), cls.__name__, None) is cls
    # A drop-in has that name too, but this pass is not exact for its classes.
    if not is_official or hasattr(cls, "_fork_fields"):
        return None
    return {name: field.alias or name for name, field in cls.model_fields.items()}


def _flat_wire_form(event: Any, keys: dict[str, str]) -> dict[str, object] | None:
    """Most events hold only text and integers, and need no serialiser."""
    if event.model_extra:
        return None
    wire: dict[str, object] = {}
    held: dict[str, object] = event.__dict__
    for name, value in held.items():
        if value is None:
            continue
        if isinstance(value, str):
            wire[keys[name]] = str.__str__(value)  # The type is an enum.
        elif type(value) is int:
            wire[keys[name]] = value
        else:
            return None
    return wire
