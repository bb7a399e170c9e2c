"""The list of messages: indexed so that no event has to search it, and merged with snapshots.

A tool result goes after the message that made its call, past the tool and activity
messages that follow that one. So messages are held in turns: a leading message and
its followers. Adding a result is then appending to a turn.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from ._order import calls_of
from .models import AssistantMessage, Message, ToolCall, ToolMessage

_M = TypeVar("_M", bound=Message)
_FOLLOWERS = ("tool", "activity")

# A message is put straight into the flat list if its turn is this near the end.
# Otherwise the list is rebuilt when it is next read.
_NEAR_TURNS = 256


class History:
    """Messages in order. Where ids repeat, a lookup finds the first."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._flat: list[Message] = []
        self.reset(messages)

    def reset(self, messages: Iterable[Message]) -> None:
        """Hold other messages. `messages` stays the same list, and `by_id` is new."""
        self.by_id: dict[str, Message] = {}
        self.calls: dict[str, ToolCall] = {}
        self.results: dict[tuple[str, str], ToolMessage] = {}
        """Tool messages, by their id and their call's."""
        self._turns: list[list[Message]] = [[]]
        self._turn_by_id: dict[str, int] = {}
        self._turns_calling: dict[str, list[int]] = {}
        self._turns_answering: dict[str, set[int]] = {}
        self._repeated: set[int] = set()
        self._flat.clear()
        self._flat_is_stale = False
        for message in messages:
            self.append(message)

    @property
    def messages(self) -> list[Message]:
        if self._flat_is_stale:
            self._flat[:] = chain.from_iterable(self._turns)
            self._flat_is_stale = False
        return self._flat

    def append(self, message: Message) -> None:
        if message.role not in _FOLLOWERS:
            self._turns.append([])
        self._add(message, len(self._turns) - 1)

    def add_call(self, holder: AssistantMessage, call: ToolCall) -> None:
        """Add a new call to a message that `by_id` finds."""
        if holder.tool_calls is None:
            holder.tool_calls = []
        holder.tool_calls.append(call)
        self._index_call(call, self._turn_by_id[holder.id])

    def add_result(self, result: ToolMessage) -> None:
        self._add(result, self._turn_to_answer(result.tool_call_id))

    def has_result(self, call_id: str) -> bool:
        return call_id in self._turns_answering

    def is_in_turn_of(self, call_id: str, message_id: str) -> bool:
        """Tell whether a known call was first made by the turn that has a message."""
        return self._turn_by_id.get(message_id) == self._turns_calling[call_id][0]

    def detached(self, message: _M) -> _M:
        """Return a message, or a copy of it if it stands in several places.

        That happens when one message of a snapshot replaces several with its id.
        """
        return copy.deepcopy(message) if id(message) in self._repeated else message

    def _add(self, message: Message, turn: int) -> None:
        self._turns[turn].append(message)
        if turn == len(self._turns) - 1:
            self._flat.append(message)
        elif len(self._turns) - turn <= _NEAR_TURNS:
            following = sum(map(len, self._turns[turn + 1 :]))
            self._flat.insert(len(self._flat) - following, message)
        else:
            self._flat_is_stale = True
        if self.by_id.get(message.id) is message:
            self._repeated.add(id(message))
        is_first = turn < self._turn_by_id.get(message.id, turn + 1)
        if is_first:
            self.by_id[message.id] = message
            self._turn_by_id[message.id] = turn
        if message.role == "tool":
            self.results.setdefault((message.id, message.tool_call_id), message)
            self._turns_answering.setdefault(message.tool_call_id, set()).add(turn)
        elif message.role == "assistant":
            for call in message.tool_calls or ():
                self._index_call(call, turn)

    def _index_call(self, call: ToolCall, turn: int) -> None:
        self.calls.setdefault(call.id, call)
        turns = self._turns_calling.setdefault(call.id, [])
        if turn not in turns[-1:]:
            turns.append(turn)

    def _turn_to_answer(self, call_id: str) -> int:
        """Of the turns that make a call, pick the newest unanswered, else the newest."""
        calling = self._turns_calling.get(call_id)
        if calling is None:
            return len(self._turns) - 1
        if len(calling) > 1:
            answers = sorted(self._turns_answering.get(call_id, ()))
            for turn in reversed(calling):
                if not answers or answers[-1] < turn:
                    return turn
                while answers and answers[-1] >= turn:
                    answers.pop()
        return calling[-1]


# Merges a snapshot into the messages held, and keeps results with their calls.


# A producer need not know of these, so a snapshot without any leaves them be.
ASIDES = ("activity", "reasoning")


def reconcile(held: Sequence[Message], snapshot: Sequence[Message]) -> list[Message]:
    """Replace held messages by id in their positions, and append the new ones."""
    by_id = {message.id: message for message in snapshot}
    surviving_roles = set(ASIDES) - {message.role for message in snapshot}
    merged = [
        by_id.get(message.id, message)
        for message in held
        if message.id in by_id or message.role in surviving_roles
    ]
    merged_ids = {message.id for message in merged}
    merged += [message for message in snapshot if message.id not in merged_ids]
    return keep_results_with_calls(merged)


@dataclass(slots=True)
class _Call:
    caller: int
    answered: bool = False


def keep_results_with_calls(messages: list[Message]) -> list[Message]:
    """Move each stray tool result up to its call, as model providers require."""
    if not (owed := _stray_results(messages)):
        return list(messages)
    moved = {index for indexes in owed.values() for index in indexes}
    ordered: list[Message] = []
    due: list[Message] = []
    for index, message in enumerate(messages):
        if index in moved:
            continue
        if message.role != "tool" and message.role not in ASIDES:
            _insert_results(ordered, due)
            due = [messages[result] for result in sorted(owed.get(index, ()))]
        ordered.append(message)
    _insert_results(ordered, due)
    return ordered


def _insert_results(ordered: list[Message], results: list[Message]) -> None:
    """Add results at the end, but ahead of reasoning that leads into the next turn."""
    if not results:
        return
    position = len(ordered)
    for index in reversed(range(len(ordered))):
        if ordered[index].role not in ASIDES:
            break
        if ordered[index].role == "reasoning":
            position = index
    ordered[position:position] = results


def _stray_results(messages: list[Message]) -> dict[int, list[int]]:
    """Return, by the position of a caller, the positions of results to move to it."""
    calls: dict[str, list[_Call]] = defaultdict(list)
    unanswered: dict[str, int] = defaultdict(int)
    late: dict[str, list[int]] = defaultdict(list)
    early: dict[str, int] = {}
    just_made: dict[str, list[_Call]] = {}
    for index, message in enumerate(messages):
        if message.role == "tool":
            call_id = message.tool_call_id
            if call_id not in calls:
                early.setdefault(call_id, index)
            elif just_made.get(call_id):
                just_made[call_id].pop().answered = True
                unanswered[call_id] -= 1
            elif unanswered[call_id]:
                late[call_id].append(index)
        elif message.role not in ASIDES:
            just_made = {}
            for made in calls_of(message):
                call = _Call(index)
                calls[made.id].append(call)
                just_made.setdefault(made.id, []).append(call)
                unanswered[made.id] += 1

    owed: dict[int, list[int]] = defaultdict(list)
    for call_id, results in late.items():
        for call in reversed(calls[call_id]):
            if results and not call.answered and call.caller < results[-1]:
                call.answered = True
                owed[call.caller].append(results.pop())
    for call_id, index in early.items():
        if len(calls[call_id]) == 1 and not calls[call_id][0].answered:
            owed[calls[call_id][0].caller].append(index)
    return owed
