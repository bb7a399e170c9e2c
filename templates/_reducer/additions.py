"""Carries the fields that a fork gave to both an opening event and what it opens."""

from functools import cache
from typing import cast

from .. import models
from .._errors import DecodeError, LimitError
from .._shapes import Object, class_shape, read
from .budget import AROUND_CALL_FIELD, AROUND_MESSAGE_FIELD, sendable
from .conversation import Conversation

_KEYS_WITH_RULES = {
    *("timestamp", "rawEvent", "metadata", "subagentRunId", "content", "toolCalls")
}


def carry_additions(
    conversation: Conversation, event: models.Event, target: object
) -> None:
    """Copy each such field that an event has. The target's own type has the last word."""
    source_class: type = event.__class__
    target_class: type = target.__class__
    keys = _shared_keys(source_class, target_class)
    if not keys:
        return
    is_call = isinstance(target, models.ToolCall)
    around = AROUND_CALL_FIELD if is_call else AROUND_MESSAGE_FIELD
    given = cast(Object, class_shape(source_class)).members(event)
    for key in filter(given.__contains__, keys):
        field = cast(Object, class_shape(target_class)).fields[key]
        try:
            data = sendable(given[key], conversation.limits, around)
            setattr(target, field.attribute, read(field.shape, data, key))
        except (DecodeError, LimitError) as error:
            conversation.warn(event, "unknown-value", f"{error}; not kept", f"/{key}")


@cache
def _shared_keys(event: type, target: type) -> list[str]:
    source, shape = class_shape(event), class_shape(target)
    if source is None or shape is None:
        return []
    keys = source.fields.keys() & shape.fields.keys() - _KEYS_WITH_RULES
    if issubclass(event, models.TextMessageStartEvent):
        keys.discard("name")
    return sorted(keys.difference(shape.required))
