"""The first pass of decoding: msgspec reads the classes, which are exact for it."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import msgspec

from .._backend import ExactModel, Nothing
from .._shapes import Tagged
from ..models import Event, RunAgentInput
from . import schema


def _compile(union: Tagged) -> Any:
    """Serve the members that have a tag, and return their union."""
    classes = {
        tag: shape.cls
        for tag, shape in union.objects().items()
        if issubclass(shape.cls, ExactModel) and shape.cls.__struct_config__.tag
    }
    # Given the union itself, `convert` would study all its members on every call.
    union.compiled = lambda data: msgspec.convert(data, classes[data[union.tag]])
    members: list[Any] = list(classes.values())
    # With a single member, msgspec would not insist on the tag.
    return reduce(lambda a, b: a | b, members) if len(classes) > 1 else Nothing


_compile(schema.Message)
if ExactModel in RunAgentInput.__mro__:
    schema.RunAgentInput.compiled = partial(msgspec.convert, type=RunAgentInput)

read_event_text: Callable[[Any], Event] = msgspec.json.Decoder(
    _compile(schema.Event)
).decode
"""Reads JSON text that is within the limits, or gives up."""
