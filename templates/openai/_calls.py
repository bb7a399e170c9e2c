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
from .._json import is_cut_json
from .._values import member
from ..models import Event
from . import _provider_fields as provider_fields
from ._messages import name_and_arguments
from ._parts import Data
from ._requests import NO_RESULT


@dataclass
class _Call:
    id: str
    given_id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list[str])
    is_started: bool = False
    is_custom: bool = False
    kept: Data = field(default_factory=Data)
    first_metadata: Data | None = None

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


class ReplyCalls:
    """The calls of one reply. They stay open to its end, since they may interleave."""

    def __init__(
        self,
        parent_id: str,
        taken: Iterable[str],
        provider: str | None,
        of_message: provider_fields.ProviderFields,
    ) -> None:
        self._provider = provider
        self._of_message = of_message
        self._first: _Call | None = None
        self._parent_id = parent_id
        self._taken = set(taken)
        self._open: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[tuple[object, str | None], _Call] = {}
        self.finished: list[models.ToolCall] = []

    def feed(self, fragment: object) -> Iterator[Event]:
        index, given_id = member(fragment, "index"), member(fragment, "id") or None
        name, arguments = name_and_arguments(fragment)
        name = name or ""
        call = self._by_id.get((index, given_id)) or self._by_index.get(index)
        if call is None or (name and call.is_followed(given_id, name, arguments)):
            if self._open:
                yield from self._start(self._open[-1])
            call = self._add(given_id)
        self._by_index[index] = self._by_index[None] = call
        if given_id:
            self._by_id[index, given_id] = call
        call.is_custom |= bool(member(fragment, "custom"))
        call.kept |= provider_fields.call_fields(fragment)
        if name != call.name:
            call.name += name
        if arguments:
            call.pieces.append(arguments)
            if call.is_started:
                yield models.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments)
        if call.pieces:  # Until then, more of the name may come.
            yield from self._start(call)

    def has_any(self) -> bool:
        return any(call.name for call in self._open)

    def has_cut_one(self) -> bool:
        return any(
            is_cut_json("".join(c.pieces)) for c in self._open if not c.is_custom
        )

    def close(self, warn: WarningHandler) -> Iterator[Event]:
        calls, self._open = self._open, []
        for call in calls:
            if not call.name:
                warn(ProtocolWarning("nameless-call", "left out a call with no name"))
                continue
            yield from self._start(call)
            metadata, arguments = self._metadata(call), "".join(call.pieces)
            function = models.FunctionCall(name=call.name, arguments=arguments)
            self.finished.append(
                models.ToolCall(id=call.id, function=function, metadata=metadata)
            )
            changed = None if metadata == call.first_metadata else metadata
            yield models.ToolCallEndEvent(tool_call_id=call.id, metadata=changed)

    def give_up(self) -> Iterator[Event]:
        """Answer each call that a client has seen, and only then end it, so none is run."""
        calls, self._open = [call for call in self._open if call.is_started], []
        for call in calls:
            yield models.ToolCallResultEvent(
                message_id=str(uuid4()), tool_call_id=call.id, content=NO_RESULT
            )
        yield from (models.ToolCallEndEvent(tool_call_id=call.id) for call in calls)

    def _add(self, given_id: str | None) -> _Call:
        call_id = given_id
        if not call_id or call_id in self._taken:
            call_id = f"call_{uuid4().hex}"
        self._taken.add(call_id)
        self._open.append(call := _Call(call_id, given_id))
        return call

    def _metadata(self, call: _Call) -> Data | None:
        """The first call also holds what is kept of the message."""
        self._first = self._first or call
        message = self._of_message.fields(True) if call is self._first else None
        return (
            provider_fields.as_metadata(
                self._provider,
                message=message,
                call=dict(call.kept),
                custom=call.is_custom,
            )
            or None
        )

    def _start(self, call: _Call) -> Iterator[Event]:
        if call.name and not call.is_started:
            # It goes at once, since a call that is stopped or cut stays in the history.
            call.is_started, call.first_metadata = True, self._metadata(call)
            yield models.ToolCallStartEvent(
                tool_call_id=call.id,
                tool_call_name=call.name,
                parent_message_id=self._parent_id,
                metadata=call.first_metadata,
            )
            if early := "".join(call.pieces):
                yield models.ToolCallArgsEvent(tool_call_id=call.id, delta=early)
