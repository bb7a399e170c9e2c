"""Follows a thread's events, and restates them for a client that was not there.

The restatement is the run's start, both snapshots, and an opener for all that is open.
Live events can follow it. It is right for a client that already holds a part of the
run too, so it is also the form of a checkpoint.
"""

import copy
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from ... import models
from ..._codec import encode
from ..._consumer import EventReader
from ..._json import too_large
from ..._limits import Limits
from ..._order import OpenItem, calls_of, unanswered_calls
from ..._reducer import Effects, Reducer, writable_of
from ..._values import member
from ...models import Event, Message, MessagesSnapshotEvent
from ...server.writer._ledger import closer_of
from .calls import Verdict, missing_result
from .long_values import messages_line, state_lines
from .snapshots import clearing_for, is_clearing

_MOST_REMOVED_IDS = 2000
"""Besides one for each message. The oldest are forgotten first."""
_STOPPED = "The run was stopped."
_CHUNKS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "TEXT_MESSAGE_START": (
        models.TextMessageChunkEvent,
        ("message_id", "role", "name"),
    ),
    "REASONING_MESSAGE_START": (models.ReasoningMessageChunkEvent, ("message_id",)),
    "TOOL_CALL_START": (
        models.ToolCallChunkEvent,
        ("tool_call_id", "tool_call_name", "parent_message_id"),
    ),
}


class ThreadInMemory:
    """A thread's messages, state and open interrupts, and the run that it is in."""

    def __init__(self, limits: Limits, effects: Effects | None = None) -> None:
        self._effects = effects
        self._limits = limits
        # Whatever was stored must stay readable. Its size is bounded as it comes in.
        self._any_size = replace(
            limits, max_frame_bytes=sys.maxsize, max_state_bytes=sys.maxsize
        )
        self._reader = EventReader(_ignore, self._any_size)
        self._current_snapshot: bytes | None = None
        """The checkpoint's snapshot of the messages, until anything follows it."""
        self.removed_ids: dict[str, None] = {}
        """Of the messages that were replaced, which a stale client must not bring back."""
        self.verdicts: dict[str, Verdict] = {}
        """By call: what became of the question about it."""
        self.has_verdicts = False
        """Whether the checkpoint held them. One that 0.2.0 wrote does not."""
        self._instruction_ids: list[str] = []
        self._reset([], None, self._any_size)
        self._start: models.RunStartedEvent | None = None
        self._ending: Event | None = None
        self._finished: list[Any] = []
        """The start and the finish of the last run that finished, with its open interrupts."""
        self._subagent_events: list[Event] = []
        self._calls: dict[str, models.ToolCallStartEvent] = {}
        self._has_arguments: set[str] = set()

    @property
    def run_id(self) -> str | None:
        """The id of the run that is open, if one is."""
        return self._start.run_id if self._start and not self._ending else None

    @property
    def has_failed(self) -> bool:
        return isinstance(self._ending, models.RunErrorEvent)

    @property
    def has_succeeded(self) -> bool:
        return self._thread.run.status in ("succeeded", "interrupted")

    @property
    def messages(self) -> list[Message]:
        """The conversation, less a request's instructions that a snapshot brought in."""
        if not self._instruction_ids:
            return list(self._thread.messages)
        return [m for m in self._thread.messages if m.id not in self._instruction_ids]

    @property
    def state(self) -> Any:
        return self._thread.state

    @property
    def interrupts(self) -> list[models.Interrupt]:
        """Those that can still be answered."""
        finish = self._finished[-1] if self._finished else None
        return member(finish, "outcome", "interrupts") or []

    def restore(self, checkpoint: bytes) -> None:
        for line in filter(None, checkpoint.split(b"\n")):
            if line.startswith(b'{"removed":'):
                notes = json.loads(line)
                self.removed_ids = dict.fromkeys(notes["removed"])
                self._instruction_ids = notes["instructions"]
                self.verdicts = notes.get("verdicts", {})
                self.has_verdicts = "verdicts" in notes
            elif event := self.read(line):
                self.apply(event)
                if event.type == "MESSAGES_SNAPSHOT":
                    self._current_snapshot = line

    def begin(
        self,
        request: models.RunAgentInput,
        instructions: Iterable[Message],
        messages: list[Message],
        state: Any,
        open_interrupts: list[models.Interrupt],
    ) -> None:
        """Take over the thread as a request leaves it, within a client's limits."""
        held, copies = self._history.by_id, self._writable.conversation.copies
        own = [m if held.get(m.id) is m else copies([m])[0] for m in messages]
        self._reset(own, state, self._limits)
        self._note_removed(held)
        self._instruction_ids = [message.id for message in instructions]
        if self.interrupts:
            # Should this run fail, a client learns from it what is still open.
            finish = self._finished[-1] = _bare(self._finished[-1], "outcome")
            if open_interrupts:
                outcome = models.RunFinishedInterruptOutcome
                finish.outcome = outcome(interrupts=open_interrupts)
        else:
            self._finished = []
        # It stands in for the agent's own start, which may never come.
        self.apply(run_started(request))

    def copies(
        self, messages: list[Message], sent: Sequence[Message] = ()
    ) -> list[Message]:
        """Return equal messages that anyone may change.

        This object holds none of a request's own objects, so those that were `sent` serve.
        If they are few, the checkpoint is read again, which is quicker than copying.
        """
        if self._current_snapshot and len(sent) < len(messages) / 2:
            sent = member(self._reader.read(self._current_snapshot), "messages")
        spare = {message.id: message for message in sent}
        equals = [
            one if (one := spare.pop(m.id, None)) == m else None for m in messages
        ]
        lacking = (m for m, one in zip(messages, equals, strict=True) if one is None)
        copied = iter(self._writable.conversation.copies(lacking))
        return [next(copied) if one is None else one for one in equals]

    def encode(self, snapshot: Event) -> bytes:
        """Encode a snapshot for a client. Raises `LimitError` if that would refuse it."""
        if not isinstance(snapshot, MessagesSnapshotEvent) or is_clearing(snapshot):
            return encode(snapshot, limits=self._limits)
        line = self._current_snapshot if snapshot.messages == self.messages else None
        line = line or messages_line(snapshot.messages, self._any_size)
        if len(line) > self._limits.max_frame_bytes:
            raise too_large(self._limits.max_frame_bytes)
        return line

    def read(self, data: bytes) -> Event | None:
        """Return None for an event that changes nothing.

        That is one that a gateway passed on, or a catch-up that repeats the checkpoint.
        """
        event = None if data == self._current_snapshot else self._reader.read(data)
        return None if event is None or is_clearing(event) else event

    def take(self, data: bytes) -> None:
        if event := self.read(data):
            self.apply(event)

    def apply(self, event: Event) -> None:
        if self._current_snapshot and not _is_bare_start(event):
            self._current_snapshot = None
        held = self._history.by_id
        for explicit in self._writable.apply(event):
            self._note(explicit)
        if self._history.by_id is not held:
            self._note_removed(held)
        for made in self._writable.made_for.get(event.type, ()):
            if made.type.startswith("TOOL_CALL_"):  # A catch-up restates pending calls.
                self._note(made)

    def has_effect(self, event: Event) -> bool:
        """Tell whether the application has given this kind of event an effect."""
        return event.type in self._writable.made_for

    def events_to_stop(
        self, request: models.RunAgentInput, has_events: bool
    ) -> list[Event]:
        """Return events that close what is open, answer each call, and end the run."""
        items = reversed(self._tracker.open.values())
        events = [closer_of(item, _STOPPED) for item in items if not item.is_chunked]
        open_run = self.run_id if has_events else None
        if open_run != request.run_id:
            if open_run is not None:  # The agent is replaying an earlier run.
                events.append(models.RunErrorEvent(message=_STOPPED))
            events.append(run_started(request))
        results = (
            models.ToolCallResultEvent(
                message_id=str(uuid4()),
                tool_call_id=call_id,
                content=missing_result(call_id, self.verdicts),
            )
            for call_id in unanswered_calls(self.messages)
        )
        finish = models.RunFinishedEvent(
            thread_id=request.thread_id,
            run_id=request.run_id,
            outcome=models.RunFinishedCancelledOutcome(),
        )
        return [*events, *results, finish]

    def snapshot_bytes(self) -> int:
        """Return the size of the largest event that a client needs to catch up."""
        state = self._encoded([models.StateSnapshotEvent(snapshot=self.state)])
        return max(map(len, [messages_line(self.messages, self._any_size), *state]))

    def checkpoint(self) -> bytes:
        present = self._history.by_id
        removed = [one for one in self.removed_ids if one not in present]
        self.removed_ids = dict.fromkeys(removed[-_MOST_REMOVED_IDS - len(present) :])
        notes = {
            "removed": list(self.removed_ids),
            "instructions": self._instruction_ids,
            "verdicts": self.verdicts,
        }
        start, messages, rest = self._restated(with_finished=True)
        self._current_snapshot = None if rest else messages
        # The state goes first, so that what follows it is always the same.
        lines = *start, *state_lines(self.state), messages, *rest
        return b"\n".join([*lines, json.dumps(notes).encode()])

    def catch_up(self) -> list[bytes]:
        """Restate the thread for a client, whatever it holds."""
        if not self._start:  # The only run was lost before it stored anything.
            return self._encoded([self._ending])
        start, messages, rest = self._restated(with_finished=self.has_failed)
        clearing = self._encoded(clearing_for(self.messages))
        state = self._encoded([models.StateSnapshotEvent(snapshot=self.state)])
        return [*start, *clearing, messages, *state, *rest]

    def _reset(self, messages: list[Message], state: Any, limits: Limits) -> None:
        """Start afresh, with messages that nobody else holds."""
        self._thread = Reducer(
            (), state, effects=self._effects, on_warning=_ignore, limits=limits
        )
        self._writable = writable_of(self._thread)
        self._writable.conversation.adopt(messages)
        self._writable.adopt_snapshots()
        self._history = self._writable.conversation.history
        self._tracker = self._writable.tracker
        self._current_snapshot = None

    def _note_removed(self, earlier_ids: Iterable[str]) -> None:
        for one in earlier_ids:
            if one not in self._history.by_id and one not in self._instruction_ids:
                self.removed_ids[one] = None

    def _restated(self, with_finished: bool) -> tuple[list[bytes], bytes, list[bytes]]:
        """Return the events before the snapshots, that of the messages, and the rest."""
        is_current = self._finished[-1:] == [self._ending]
        earlier = self._finished if with_finished and not is_current else []
        messages, reopening = self.messages, list(self._reopening())
        _leave_out_arguments(messages, reopening)
        return (
            self._encoded([*earlier, self._start]),
            messages_line(messages, self._any_size),
            self._encoded([*reopening, self._ending]),
        )

    def _encoded(self, events: Iterable[Event | None]) -> list[bytes]:
        return [encode(event, limits=self._any_size) for event in events if event]

    def _note(self, event: Event) -> None:
        kind = event.type
        if kind == "TEXT_MESSAGE_CONTENT":
            return
        if isinstance(event, models.ToolCallArgsEvent):
            self._has_arguments.add(event.tool_call_id)
        elif isinstance(event, models.ToolCallStartEvent):
            self._calls[event.tool_call_id] = event
        elif isinstance(event, models.RunStartedEvent):
            self._start, self._ending = _bare(event, "input"), None
            self._subagent_events, self._calls, self._has_arguments = [], {}, set()
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            self._ending = event
            if kind == "RUN_FINISHED" and self._start:
                self._finished = [self._start, event]
        elif kind.startswith("SUBAGENT_"):
            self._subagent_events.append(event)

    def _reopening(self) -> Iterator[Event]:
        yield from self._subagent_events
        items = [
            i
            for i in self._tracker.open.values()
            if i.opener.type != "SUBAGENT_STARTED"
        ]
        still_open = {getattr(item.opener, "tool_call_id", None) for item in items}
        # A call that has ended is restated too, or a client would not know it is pending.
        for call_id in self._thread.run.pending_tool_call_ids:
            has_ended = call_id in self._calls and call_id not in still_open
            if has_ended and self._thread.find_tool_call(call_id):
                item = OpenItem(self._calls[call_id], is_chunked=False)
                yield from (*self._reopened(item), closer_of(item))
        # Chunks go last, since most other events would close them.
        for item in sorted(items, key=lambda item: item.is_chunked):
            yield from self._reopened(item)

    def _reopened(self, item: OpenItem) -> Iterator[Event]:
        """A call's arguments come whole, for a client that parses them as they grow."""
        opener, arguments = item.opener, None
        if getattr(opener, "tool_call_id", None) in self._has_arguments:
            call = self._thread.find_tool_call(opener.tool_call_id)
            arguments = call.function.arguments if call else None
        if item.is_chunked:
            cls, names = _CHUNKS[opener.type]
            fields = {
                name: getattr(opener, name) for name in (*names, "subagent_run_id")
            }
            yield cls(**fields, delta=arguments)
            return
        yield _bare(opener, "metadata")  # The snapshot has it, with later changes.
        if arguments is not None:
            yield models.ToolCallArgsEvent(
                tool_call_id=opener.tool_call_id, delta=arguments
            )


def run_started(request: models.RunAgentInput) -> Event:
    return models.RunStartedEvent(
        thread_id=request.thread_id,
        run_id=request.run_id,
        protocol_version=models.PROTOCOL_VERSION,
    )


def _leave_out_arguments(messages: list[Any], reopening: Sequence[Any]) -> None:
    """Blank the arguments that follow as a delta: some clients append it to them."""
    ids = {e.tool_call_id for e in reopening if getattr(e, "delta", None) is not None}
    for index, message in enumerate(messages if ids else ()):
        if any(call.id in ids for call in calls_of(message)):
            messages[index] = message = copy.deepcopy(message)
            for call in message.tool_calls:
                if call.id in ids:
                    ids.remove(call.id)  # A delta goes to the first call with its id.
                    call.function.arguments = ""


def _is_bare_start(event: Event) -> bool:
    """Tell whether an event starts a run, and has no `input` that could add messages."""
    return isinstance(event, models.RunStartedEvent) and event.input is None


def _bare(event: Any, attribute: str) -> Any:
    event = copy.copy(event)
    setattr(event, attribute, None)
    return event


def _ignore(warning: object) -> None:
    """The agent's faults were logged when it made them."""
