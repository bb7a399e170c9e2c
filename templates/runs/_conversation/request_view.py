"""A request, beside the thread that it is a view of.

Clients keep the ids of prompts and of calls. Answers they may split, join and rename, so
those are known by their calls and their text too.
"""

import copy
from itertools import takewhile
from typing import Any

from ..._message_list import ASIDES
from ..._order import unanswered_calls
from ..._values import member
from ..._wire.conventions import REPLACE_KEY
from ...models import Message, RunAgentInput
from ...server._repeated_answers import find_repeated_answers
from .calls import calls_in, latest_call, meaning_of
from .in_memory import ThreadInMemory
from .trust import Trust, is_instruction, may_write, written_message


class RequestView:
    """Says what a request knows of its thread, and what it may add."""

    def __init__(
        self, thread: ThreadInMemory, request: RunAgentInput, trust: Trust
    ) -> None:
        self._thread, self._request, self._trust = thread, request, trust
        self.stored = thread.messages
        self._positions = {message.id: i for i, message in enumerate(self.stored)}
        self.opening = list(takewhile(self._is_opening, request.messages))
        """Instructions and greetings, which stay on the client's screen."""
        self.sent = request.messages[len(self.opening) :]
        self.last = next((m for m in reversed(self.sent) if m.role != "activity"), None)
        self.answers: list[Any] = member(request, "resume") or []
        self.is_replacing = member(request, "forwarded_props", REPLACE_KEY) is True
        known = (i for i, m in enumerate(self.sent, 1) if m.id in self._positions)
        end_of_known = max(known, default=0)
        self._start_of_new = self._after_foreign_turns(end_of_known)
        self.has_foreign_turn = self._start_of_new > end_of_known
        """Whether it shows a prompt and its answer that the thread lacks."""

    def position(self, message: Message) -> int | None:
        """Return where the thread holds a message of this id."""
        return self._positions.get(message.id)

    def is_stored(self, message: Message, end: int) -> bool:
        """Tell whether a message is known, or is renamed from the turn that ends here."""
        turn = takewhile(lambda m: m.role != "user", reversed(self.stored[:end]))
        return message.id in self._positions or any(_shows(message, m) for m in turn)

    def end_of_known_turns(self) -> int:
        """Return where the thread has its first prompt after all that the request knows."""
        last_known = self._last_known(len(self.stored))
        if last_known is None:
            return 0
        later = range(last_known + 1, len(self.stored))
        prompts = (i for i in later if self.stored[i].role == "user")
        return next(prompts, len(self.stored))

    def is_behind(self, end: int) -> bool:
        """Tell whether it has missed what the thread holds just before a position."""
        if self.has_foreign_turn:
            return True
        last_known = self._last_known(end)
        if last_known is None:  # A client may send nothing but its new message.
            return any(message.id in self._thread.removed_ids for message in self.sent)
        missed = [m for m in self.stored[last_known + 1 : end] if m.role not in ASIDES]
        if any(message.role == "user" for message in missed):
            return True
        return bool(missed) and not any(_shows(m, missed[-1]) for m in self.sent)

    def shows_replaced(self, call_id: str | None) -> bool:
        """Tell whether its call of this id is one that was erased, and differs from ours."""
        shown = (m for m in self.sent if m.id in self._thread.removed_ids)
        theirs, ours = latest_call(shown, call_id), latest_call(self.stored, call_id)
        return bool(theirs and ours and meaning_of(theirs) != meaning_of(ours))

    def additions(self) -> list[Message]:
        """Return the results that it owes, and the new messages that it may write."""
        owed, calls_made = self._owed_calls(), set(calls_in(self.stored))
        taken = {message.id for message in self.opening}
        added: list[Message] = []
        for index, message in enumerate(self.sent):
            if self._is_known(message) or message.id in taken:
                continue
            calls = calls_in([message])
            if message.role == "tool":
                # A client puts a result beside its call, which may be further up.
                is_allowed = message.tool_call_id in owed
                owed.discard(message.tool_call_id)
            else:
                is_new = index >= self._start_of_new and calls_made.isdisjoint(calls)
                is_allowed = is_new and may_write(self._trust, message)
            if is_allowed:
                added.append(written_message(self._trust, message))
                taken.add(message.id)
                calls_made.update(calls)
                owed.update(calls)
        return added

    def _owed_calls(self) -> set[str]:
        """The request's `tools` prove nothing: it could list one of the agent's own."""
        thread, waiting = self._thread, unanswered_calls(self.stored)
        asked = {interrupt.tool_call_id for interrupt in thread.interrupts}
        passed = {call for call, was in thread.verdicts.items() if was == "passed"}
        # A run that broke off may have left calls of the agent's own.
        left = waiting.keys() - asked - passed if thread.has_succeeded else set[str]()
        trusted = {
            i for i, c in waiting.items() if c.function.name in self._trust.tools
        }
        if trusted and self.answers:
            return left | (trusted - self._calls_with_repeated_answer())
        return left | (trusted - asked)

    def _calls_with_repeated_answer(self) -> set[str]:
        """Return the calls whose tool message only repeats the answer to a question."""
        whole = copy.copy(self._request)
        results = (message for message in self.sent if message.role == "tool")
        whole.messages, whole.tools = [*self.stored, *results], []
        return {repeat.tool_call_id for repeat in find_repeated_answers(whole)}

    def _after_foreign_turns(self, start: int) -> int:
        """Such turns are of a deleted thread, or forged. Only what follows them is new."""
        has_prompt = False
        for end, message in enumerate(self.sent[start:], start + 1):
            has_prompt = has_prompt or message.role == "user"
            is_foreign = _is_answer(message) and not may_write(self._trust, message)
            if has_prompt and is_foreign:
                start = end
        return start

    def _last_known(self, end: int) -> int | None:
        positions = (self._positions.get(message.id, end) for message in self.sent)
        return max((position for position in positions if position < end), default=None)

    def _is_known(self, message: Message) -> bool:
        return message.id in self._positions or message.id in self._thread.removed_ids

    def _is_opening(self, message: Message) -> bool:
        is_text = message.role == "assistant" and not message.tool_calls
        is_greeting = is_text and not self._trust.history
        return (is_instruction(message) or is_greeting) and not self._is_known(message)


def _is_answer(message: Message) -> bool:
    """Some clients send an empty message, in which they will show the answer."""
    return message.role == "assistant" and bool(message.content or message.tool_calls)


def _shows(sent: Message, stored: Message) -> bool:
    """Tell whether a client's message is a stored one, or several that end with it."""
    if sent.id == stored.id:
        return True
    if sent.role == "tool" and stored.role == "tool":
        is_same_call = sent.tool_call_id == stored.tool_call_id
        return is_same_call and sent.content == stored.content
    if sent.role == "assistant" and stored.role == "assistant":
        has_calls = calls_in([stored]).keys() <= calls_in([sent]).keys()
        return has_calls and (sent.content or "").endswith(stored.content or "")
    return False
