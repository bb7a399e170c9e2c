"""The snapshots that leave any client with a thread's messages, in the thread's order."""

from collections.abc import Sequence

from ... import models
from ..._message_events import VERBATIM_KEY
from ...models import Event, Message

_CLEARING_KEY = "agui-codegen/clearing"


def snapshot_of(messages: list[Message]) -> Event:
    return models.MessagesSnapshotEvent(
        messages=messages, metadata={VERBATIM_KEY: True}
    )


def snapshots_for(held: Sequence[Message], messages: list[Message]) -> list[Event]:
    """Return the snapshots that bring a client from what it holds to these messages."""
    held, shown = (
        [m for m in them if m.role != "activity"] for them in (held, messages)
    )
    if held == shown:
        return []
    # A client leaves a message that it has where it is, so those out of place go first.
    ids = [message.id for message in messages]
    present = set(ids)
    staying = [message.id for message in held if message.id in present]
    if staying == ids[: len(staying)]:
        return [snapshot_of(messages)]
    clearing = clearing_for(messages) or [_clearing([])]
    return [*clearing, snapshot_of(messages)]


def clearing_for(messages: Sequence[Message]) -> list[Event]:
    """Return a snapshot that drops the reasoning and activities that a client holds.

    CopilotKit first empties its messages, all but those, which then keep their places
    ahead of the rest. Only a snapshot with another message of the role removes them.
    """
    roles = {message.role for message in messages}
    blanks: list[Message] = [
        models.ReasoningMessage(id="catching-up-reasoning", content=""),
        models.ActivityMessage(id="catching-up-activity", activity_type="", content={}),
    ]
    needed = [blank for blank in blanks if blank.role in roles]
    return [_clearing(needed)] if needed else []


def is_clearing(event: Event) -> bool:
    """Tell whether a snapshot only makes way for the whole one that follows it."""
    return event.type == "MESSAGES_SNAPSHOT" and _CLEARING_KEY in (event.metadata or ())


def _clearing(messages: list[Message]) -> Event:
    metadata = {_CLEARING_KEY: True}
    return models.MessagesSnapshotEvent(messages=messages, metadata=metadata)
