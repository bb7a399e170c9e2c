"""Sorts the fragments of a model's tool calls into calls.

OpenAI numbers each call and names it once. Other servers omit the id, give every call
the index 0, repeat the name in each fragment, or use the same ids in every reply.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from uuid import uuid4

from .. import models
from .._errors import ProtocolWarning, WarningHandler
from .._values import member
from ..models import Event
from ._messages import arguments_of


@dataclass
class _Call:
    id: str
    given_id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list[str])
    is_started: bool = False

    def is_whole(self) -> bool:
        if not (self.pieces and self.pieces[-1].rstrip()[-1:] in ("}", "")):
            return False
        try:
            json.loads("".join(self.pieces))
        except (ValueError, RecursionError):
            return False
        return True

    def is_followed(self, given_id: str | None, name: str, arguments: str) -> bool:
        """Tell whether a fragment with a name begins another call at this one's index."""
        if not self.name:
            return False
        if given_id and given_id != self.given_id:
            return True
        if name != self.name:
            return self.is_started or not self.given_id
        may_begin = arguments.lstrip().startswith("{") or not (arguments or given_id)
        return may_begin and self.is_whole()


class Calls:
    """The calls of one reply. They stay open to its end, since they may interleave."""

    def __init__(self, parent_id: str, taken: Iterable[str]) -> None:
        self._parent_id = parent_id
        self._taken = set(taken)
        self._open: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[tuple[object, str | None], _Call] = {}
        self.finished: list[models.ToolCall] = []

    def feed(self, fragment: object) -> Iterator[Event]:
        index, given_id = member(fragment, "index"), member(fragment, "id") or None
        name = member(fragment, "function", "name") or ""
        arguments = arguments_of(fragment)
        call = self._by_id.get((index, given_id)) or self._by_index.get(index)
        if call is None or (name and call.is_followed(given_id, name, arguments)):
            if self._open:
                yield from self._start(self._open[-1])
            call = self._add(given_id)
        self._by_index[index] = self._by_index[None] = call
        if given_id:
            self._by_id[index, given_id] = call
        if name != call.name:
            call.name += name
        if arguments:
            call.pieces.append(arguments)
            if call.is_started:
                yield models.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments)
        if call.pieces:  # Until then, more of the name may come.
            yield from self._start(call)

    def close(self, warn: WarningHandler) -> Iterator[Event]:
        calls, self._open = self._open, []
        for call in calls:
            if not call.name:
                warn(ProtocolWarning("nameless-call", "left out a call with no name"))
                continue
            yield from self._start(call)
            function = models.FunctionCall(
                name=call.name, arguments="".join(call.pieces)
            )
            self.finished.append(models.ToolCall(id=call.id, function=function))
            yield models.ToolCallEndEvent(tool_call_id=call.id)

    def _add(self, given_id: str | None) -> _Call:
        call_id = given_id
        if not call_id or call_id in self._taken:
            call_id = f"call_{uuid4().hex}"
        self._taken.add(call_id)
        self._open.append(call := _Call(call_id, given_id))
        return call

    def _start(self, call: _Call) -> Iterator[Event]:
        if call.name and not call.is_started:
            call.is_started = True
            yield models.ToolCallStartEvent(
                tool_call_id=call.id,
                tool_call_name=call.name,
                parent_message_id=self._parent_id,
            )
            if early := "".join(call.pieces):
                yield models.ToolCallArgsEvent(tool_call_id=call.id, delta=early)
