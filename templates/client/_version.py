"""The thread as one stream leaves it, and the tool calls that it waits on."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from .. import models
from .._consumer import Consumer
from .._errors import ProtocolWarning, WarningHandler, show
from .._json import Json
from .._message_list import keep_results_with_calls
from .._order import calls_of, unanswered_calls
from .._reducer import writable_of
from .._run import Run
from ..models import Message, ToolCall
from ._errors import RequestError
from ._texts import STARTS, ResentTexts

_CALL_CHANGES = {"TOOL_CALL_START", "TOOL_CALL_END", "TOOL_CALL_RESULT"}
_BRINGING_MESSAGES = {"RUN_STARTED", "MESSAGES_SNAPSHOT"}
_RUN_ENDS = {"RUN_FINISHED", "RUN_ERROR"}


class ThreadVersion:
    """Each stream works on a version of its own, so that a client can go back to one."""

    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer
        self.texts = ResentTexts(consumer)
        self._tracker = writable_of(consumer).tracker
        self._calls = writable_of(consumer).calls
        self._made_for = writable_of(consumer).made_for
        self.observed_types = {
            *STARTS,
            *_CALL_CHANGES,
            *_BRINGING_MESSAGES,
            *_RUN_ENDS,
            *self._made_for,
        }
        """Other events, such as deltas, are the consumer's business alone."""
        self._is_cut = self._calls.is_cut
        self._listed: set[str] = set()
        """The calls that the agent has listed as pending."""
        self._closed_calls: set[str | None] = set()
        """The calls that the server takes no more answers for."""
        self._originals: dict[str, models.FunctionCall] = {}
        """The calls as the request had them."""
        self._unanswered: dict[str, ToolCall | None] | None = None
        """A cache of `_awaited`, with None for each call that is cut."""
        self._offered: set[str] = set()
        self._pending: list[ToolCall] | None = None
        """What `pending_calls` last gave for `_offered`, until a call changes."""

    @property
    def run(self) -> Run:
        return self.consumer.run

    def successor(self, consumer: Consumer) -> "ThreadVersion":
        """Return a version that goes on from this one, as a catch-up does."""
        version = ThreadVersion(consumer)
        version._calls.whole |= self._calls.whole
        return version

    def for_run(self, consumer: Consumer) -> "ThreadVersion":
        """Return the version for a new run, which may send again what was cut."""
        version = self.successor(consumer)
        version.texts.drafts = self.texts.next_drafts()
        for message in reversed(consumer.messages):
            for call in calls_of(message):
                version._originals[call.id] = copy.copy(call.function)
        return version

    def replace_state(self, state: Json) -> None:
        writable_of(self.consumer).state.replace(state)

    def stop_waiting_for(
        self,
        resume: Iterable[models.ResumeEntry],
        results: Iterable[models.ToolMessage] = (),
    ) -> None:
        """Stop waiting on what these answer. The next run shows what became of it."""
        answered = {entry.interrupt_id for entry in resume}
        asked = self.run.interrupts
        self._closed_calls |= {q.tool_call_id for q in asked if q.id in answered}
        self._closed_calls |= {result.tool_call_id for result in results}
        self.run.interrupts = [each for each in asked if each.id not in answered]

    def observe(self, event: Any, is_replay: bool) -> None:
        """Take an event that the consumer has applied."""
        self.texts.observe(event, is_replay)
        kind = event.type
        for made in self._made_for.get(kind, ()):
            self.observe(made, is_replay)
        if kind in _CALL_CHANGES:
            self._update_cache(event.tool_call_id)
        elif kind in _BRINGING_MESSAGES:
            self._unanswered = None
        elif kind in _RUN_ENDS:
            outcome = getattr(event, "outcome", None)
            self._listed = set(getattr(outcome, "pending_tool_call_ids", None) or ())
            self.restore_cut_calls()

    def restore_cut_calls(self) -> None:
        """Give a call that was being sent again the arguments that it had before."""
        for call_id in self._tracker.calls.keys() & self._originals.keys():
            call = self.consumer.find_tool_call(call_id)
            if call is not None and self._is_cut(call):
                original = self._originals[call_id]
                call.function.name = original.name
                call.function.arguments = original.arguments
                self._calls.accept(call_id)
        self._unanswered = None

    def pending_calls(self, offered: set[str]) -> list[ToolCall]:
        """Return a list that later events leave as it is, offered tools first."""
        if self._unanswered is None or self._offered != offered:
            awaited = self._awaited(offered).items()
            self._unanswered = {i: None if self._is_cut(c) else c for i, c in awaited}
            self._offered, self._pending = offered, None
        if self._pending is None or self.run.status != "running":
            withheld, calls = self._withheld(), self._unanswered.values()
            self._pending = [call for call in calls if call and call.id not in withheld]
            self._pending.sort(key=lambda call: call.function.name not in offered)
        return self._pending

    def next_history(
        self, given: list[Message], offered: set[str], warn: WarningHandler
    ) -> list[Message]:
        """Return the next request's messages, less cut calls and any answer to them."""
        # After a failed run, a call may bring what the thread already holds.
        new = [m for m in given if not self.consumer.find_message(m.id)]
        self._check_results(new, offered, warn)
        unanswered = unanswered_calls(self.consumer.messages)
        cut = {i: call for i, call in unanswered.items() if self._is_cut(call)}
        new = [m for m in new if m.role != "tool" or m.tool_call_id not in cut]
        return keep_results_with_calls([*_without(self.consumer.messages, cut), *new])

    def _check_results(
        self, new: list[Message], offered: set[str], warn: WarningHandler
    ) -> None:
        """Refuse results that miss a call of ours, or that answer no open call."""
        awaited = self._awaited(offered)
        unanswered = unanswered_calls(self.consumer.messages) | awaited
        for call_id in (m.tool_call_id for m in new if m.role == "tool"):
            if unanswered.pop(call_id, None) is None:
                problem = f"call {show(call_id)} is unknown, or is answered twice"
                raise RequestError(problem)
        withheld = self._withheld()
        for call in unanswered.values():
            name = f"call {show(call.id)} to {show(call.function.name)}"
            if self._is_cut(call):
                problem = f"{name} was cut short, and is left out"
                warn(ProtocolWarning("unanswered-call", problem))
            elif call.id not in awaited or call.id in withheld:
                continue
            elif call.function.name in offered or call.id in self._listed:
                raise RequestError(f"{name} has no result; pass one in tool_results")
            elif not self.run.interrupts:
                # It is the agent's own, which need not send a result.
                warn(ProtocolWarning("unanswered-call", f"{name} has no result"))

    def _withheld(self) -> set[str | None]:
        """Return the calls that are not ours to run, though they have no result."""
        return self._closed_calls | {q.tool_call_id for q in self.run.interrupts}

    def _awaited(self, offered: set[str]) -> dict[str, ToolCall]:
        """Return the unanswered calls to our tools, then the latest run's others."""
        unanswered = unanswered_calls(self.consumer.messages)
        calls = {i: c for i, c in unanswered.items() if c.function.name in offered}
        for call_id in self.run.pending_tool_call_ids:
            if call := self.consumer.find_tool_call(call_id):
                calls[call_id] = call
        return calls

    def _update_cache(self, call_id: str) -> None:
        if self._unanswered is None:
            return
        call, self._pending = self.consumer.find_tool_call(call_id), None
        if call is not None and call_id in self._tracker.unanswered:
            self._unanswered[call_id] = None if self._is_cut(call) else call
        else:
            self._unanswered.pop(call_id, None)


def _without(messages: list[Message], cut: dict[str, ToolCall]) -> Iterator[Message]:
    """Yield the messages less these calls, and less any that held nothing else."""
    for message in messages:
        kept = [call for call in calls_of(message) if cut.get(call.id) is not call]
        if message.role == "assistant" and len(kept) < len(calls_of(message)):
            message = copy.copy(message)
            message.tool_calls = kept or None
            if not (kept or message.content):
                continue
        yield message
