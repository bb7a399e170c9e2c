"""Keeps a thread's ids when an agent's snapshot gives every message a new one.

An agent that rebuilds the conversation from its model's messages does that. Taken as it
is, each such snapshot would be stored whole, and no client's copy would match the thread.
So the unchanged messages of earlier turns that a snapshot begins with keep their ids.
"""

import copy
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from ..._json import dump_json, load_json
from ..._limits import Limits
from ..._values import member
from ...models import Event, Message, MessagesSnapshotEvent
from .calls import start_of_last_turn
from .in_memory import ThreadInMemory
from .trust import is_instruction

_REFERENCES = {
    "message_id": "messageId",
    "parent_message_id": "parentMessageId",
    "entity_id": "entityId",
}


class StableIds:
    """Renames messages in the events of one run."""

    def __init__(self, thread: ThreadInMemory, limits: Limits) -> None:
        self._thread = thread
        self._limits = limits
        self._thread_ids: dict[str, str] = {}
        """By the agent's id."""

    def renamed(self, event: Event, data: bytes) -> bytes | None:
        """Return an event's JSON with the thread's ids, unless it has them already."""
        ids = self._thread_ids
        if isinstance(event, MessagesSnapshotEvent):
            ids = self._thread_ids = dict(_pairs(self._thread.messages, event.messages))
        elif ids and not any(member(event, name) in ids for name in _REFERENCES):
            return None
        if not ids:
            return None
        # The JSON has what a gateway passed on, which the event lacks.
        wire: Any = load_json(data, self._limits)
        for key in wire.keys() & _REFERENCES.values():
            wire[key] = ids.get(wire[key], wire[key])
        if isinstance(event, MessagesSnapshotEvent):
            for message in wire["messages"]:
                if (given := message.get("id")) in ids:
                    message["id"] = ids[given]
        return dump_json(wire)


def _pairs(
    thread: Sequence[Message], snapshot: Sequence[Message]
) -> Iterator[tuple[str, str]]:
    """Pair a snapshot's ids with the thread's, up to its first new message or known id.

    A client keeps known messages in their places and appends the rest, so to go on past
    a new one would change the order. An agent that uses the thread's id may rely on it.
    """
    earlier = thread[: start_of_last_turn(thread)]
    known = {message.id for message in thread}
    given = {message.id for message in snapshot}
    rest = (message for message in earlier if message.id not in given)
    for message in takewhile(lambda one: one.id not in known, snapshot):
        held = next((one for one in rest if _is_same(one, message)), None)
        if held is None:
            return
        yield message.id, held.id


def _is_same(held: Message, given: Message) -> bool:
    """Instructions are the same ones even if they have changed, as with today's date."""
    if held.role != given.role:
        return False
    renamed = copy.copy(given)
    renamed.id = held.id
    return is_instruction(held) or renamed == held
