"""Keeps track of the tool calls that a thread's next run must answer."""

import copy
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence

from .. import models
from .._errors import ProtocolWarning, WarningHandler, show
from ..models import Event, Message, ToolCall, ToolMessage
from ._errors import RequestError
from ._json import is_cut_json
from ._view import View


class CallLedger:
    """Holds what the events of one stream say of calls, and the messages do not.

    A call is cut if its end has not come, or if its arguments stop in the middle of a
    JSON value and no run has finished with them so. An end alone proves nothing:
    producers close what is open when they fail.
    """

    def __init__(self, view: View, vouched: Iterable[str] = ()) -> None:
        self._view = view
        self.vouched = set(vouched)
        """The calls that a run has finished with, whatever their arguments."""
        self._listed: set[str] = set()
        self._unended: set[str] = set()
        self._ended: set[str] = set()
        self._answered: set[str] = set()
        self._undone: set[str] = set()
        self._originals = {
            call.id: (call.function.name, call.function.arguments)
            for message in reversed(view.messages)
            for call in _calls(message)
        }
        self._index: _Index | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, models.ToolCallStartEvent):
            self._unended.add(event.tool_call_id)
            self.vouched.discard(event.tool_call_id)
            self._withdraw(event.tool_call_id)
        elif isinstance(event, models.ToolCallEndEvent):
            self._end_call(event.tool_call_id)
        elif isinstance(event, models.ToolCallResultEvent):
            self._answered.add(event.tool_call_id)
            self._withdraw(event.tool_call_id)
        elif isinstance(event, models.RunFinishedEvent):
            self._finish_run(event)
        elif isinstance(event, models.RunStartedEvent):
            self._answered, self._ended, self._index = set(), set(), None
        elif isinstance(event, models.MessagesSnapshotEvent):
            self._answered |= self._unended & _result_ids(event.messages)
            self._index = None

    def forget_originals(self) -> None:
        self._originals.clear()

    def undo_cut_restatements(self) -> None:
        """Give a call that was being sent again the arguments that it had before."""
        for call_id in (self._unended | self._ended) & self._originals.keys():
            call = self._view.find_tool_call(call_id)
            if call is not None and self._is_cut(call):
                call.function.name, call.function.arguments = self._originals[call_id]
                self._unended.discard(call_id)
                self._undone.add(call_id)
        self._index = None

    def pending(self, offered: set[str]) -> list[ToolCall]:
        if self._index is None or self._index.offered != offered:
            self._index = _Index(offered)
            for call in self._awaited(offered).values():
                self._index.reserve(call.id)
                if not self._is_cut(call):
                    self._index.add(call)
        calls = self._index.calls()
        return calls if self._view.run.status == "running" else calls.copy()

    def check_results(
        self, offered: set[str], results: Iterable[ToolMessage], warn: WarningHandler
    ) -> None:
        """Refuse results that miss a call of ours, or that answer no open call."""
        awaited = self._awaited(offered)
        unanswered = _unanswered(self._view.messages) | awaited
        for call_id in (result.tool_call_id for result in results):
            if unanswered.pop(call_id, None) is None:
                raise RequestError(
                    f"call {show(call_id)} is unknown, or is answered twice"
                )
        interrupts = self._view.run.interrupts
        awaiting_approval = {interrupt.tool_call_id for interrupt in interrupts}
        for call in unanswered.values():
            name = f"call {show(call.id)} to {show(call.function.name)}"
            if self._is_cut(call):
                problem = f"{name} was cut short, and is left out"
                warn(ProtocolWarning("unanswered-call", problem))
            elif call.id not in awaited or call.id in awaiting_approval:
                continue
            elif call.function.name in offered or call.id in self._listed:
                raise RequestError(f"{name} has no result; pass one in tool_results")
            elif not interrupts:
                # It is the agent's own, which need not send a result.
                warn(ProtocolWarning("unanswered-call", f"{name} has no result"))

    def history_with(self, new: Iterable[Message]) -> Iterator[Message]:
        """Yield the messages and then `new`, less cut calls and any answer to them."""
        unanswered = _unanswered(self._view.messages)
        cut = {i: call for i, call in unanswered.items() if self._is_cut(call)}
        for message in self._view.messages:
            kept = [call for call in _calls(message) if cut.get(call.id) is not call]
            if message.role == "assistant" and len(kept) < len(_calls(message)):
                message = copy.copy(message)
                message.tool_calls = kept or None
                if not (kept or message.content):
                    continue
            yield message
        yield from (m for m in new if m.role != "tool" or m.tool_call_id not in cut)

    def _is_cut(self, call: ToolCall) -> bool:
        if call.id in self._unended:
            return True
        return call.id not in self.vouched and is_cut_json(call.function.arguments)

    def _end_call(self, call_id: str) -> None:
        if self._view.was_cut_off(call_id):
            return
        call = self._view.find_tool_call(call_id)
        self._unended.discard(call_id)
        self._ended.add(call_id)
        is_open = call_id not in self._answered
        if self._index and call and is_open and not self._is_cut(call):
            self._index.add(call)

    def _withdraw(self, call_id: str) -> None:
        if self._index:
            self._index.reserve(call_id)
            self._index.discard(call_id)

    def _finish_run(self, event: models.RunFinishedEvent) -> None:
        self._listed = set(getattr(event.outcome, "pending_tool_call_ids", None) or ())
        self._unended -= self._listed
        if self._view.run.status != "cancelled":
            self.vouched |= self._ended | self._listed
        self._index = None

    def _awaited(self, offered: set[str]) -> dict[str, ToolCall]:
        """Return the unanswered calls to our tools, then the latest run's others."""
        unanswered = _unanswered(self._view.messages)
        calls = {i: c for i, c in unanswered.items() if c.function.name in offered}
        for call_id in self._view.run.pending_tool_call_ids:
            call = self._view.find_tool_call(call_id)
            if call is not None and call_id not in self._undone:
                calls[call_id] = call
        return calls


class _Index:
    """The pending calls in order, kept so that no event has to go through them all."""

    def __init__(self, offered: set[str]) -> None:
        self.offered = offered
        self._places: dict[str, int] = {}
        self._keys: dict[str, tuple[bool, int]] = {}
        self._calls: list[ToolCall] = []
        self._shown: list[ToolCall] = []

    def reserve(self, call_id: str) -> None:
        """Fix a call's place: calls may end in another order than they started."""
        self._places.setdefault(call_id, len(self._places))

    def add(self, call: ToolCall) -> None:
        self.reserve(call.id)
        self.discard(call.id)
        is_foreign = call.function.name not in self.offered
        self._keys[call.id] = is_foreign, self._places[call.id]
        insort(self._calls, call, key=self._key)
        self._shown = []

    def discard(self, call_id: str) -> None:
        if key := self._keys.get(call_id):
            del self._calls[bisect_left(self._calls, key, key=self._key)]
            del self._keys[call_id]
            self._shown = []

    def calls(self) -> list[ToolCall]:
        """Return a list that later events leave as it is."""
        if len(self._shown) != len(self._calls):
            self._shown = self._calls.copy()
        return self._shown

    def _key(self, call: ToolCall) -> tuple[bool, int]:
        return self._keys[call.id]


def _calls(message: Message) -> Sequence[ToolCall]:
    return (message.tool_calls or ()) if message.role == "assistant" else ()


def _result_ids(messages: Iterable[Message]) -> set[str]:
    return {message.tool_call_id for message in messages if message.role == "tool"}


def _unanswered(messages: Iterable[Message]) -> dict[str, ToolCall]:
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.role == "tool":
            calls.pop(message.tool_call_id, None)
        for call in _calls(message):
            calls[call.id] = call
    return calls
