"""The order of events: what a run has open, and the rules that every consumer enforces.

A stream is a series of runs. Within a run, each text message, tool call, reasoning
message, reasoning span, step and subagent opens before it is used, and closes before
the run finishes. Each has an owner, which later tagged events must not contradict.

The rules that bind only a producer are in `_verifier`.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from . import models
from ._chunks import ChunkExpander
from ._errors import Faults, name_owner, name_type, show
from ._json import is_cut_json
from .models import Event

CallStatus = Literal["streaming", "ended", "cut"]
ItemKey = tuple[str, str, str | None]
"""An item's noun and id. A step has its owner too, since agents may share its name."""


@dataclass(frozen=True, slots=True)
class _Kind:
    noun: str
    attribute: str
    """Where its events have the item's id."""
    opener: str


_TEXT = _Kind("text message", "message_id", "TEXT_MESSAGE_START")
_CALL = _Kind("tool call", "tool_call_id", "TOOL_CALL_START")
_THOUGHT = _Kind("reasoning message", "message_id", "REASONING_MESSAGE_START")
_SPAN = _Kind("reasoning span", "message_id", "REASONING_START")
_STEP = _Kind("step", "step_name", "STEP_STARTED")
_SUBAGENT = _Kind("subagent", "subagent_run_id", "SUBAGENT_STARTED")
OPENERS = {k.opener: k for k in (_TEXT, _CALL, _THOUGHT, _SPAN, _STEP, _SUBAGENT)}
DELTAS = {
    "TEXT_MESSAGE_CONTENT": _TEXT,
    "TOOL_CALL_ARGS": _CALL,
    "REASONING_MESSAGE_CONTENT": _THOUGHT,
}
CLOSERS = {
    "TEXT_MESSAGE_END": _TEXT,
    "TOOL_CALL_END": _CALL,
    "REASONING_MESSAGE_END": _THOUGHT,
    "REASONING_END": _SPAN,
    "STEP_FINISHED": _STEP,
    "SUBAGENT_FINISHED": _SUBAGENT,
    "SUBAGENT_ERROR": _SUBAGENT,
}
KINDS = OPENERS | DELTAS | CLOSERS
_AFFECT_CALLS = "RUN_FINISHED", "RUN_ERROR", "TOOL_CALL_RESULT", "MESSAGES_SNAPSHOT"
TRACKED = {*OPENERS, *CLOSERS, *_AFFECT_CALLS}


class OpenItem(NamedTuple):
    opener: Any
    is_chunked: bool
    """Whether a chunk opened it. Then a later event closes it, and no END may."""


def _no_arguments(call_id: str) -> str:
    return ""


@dataclass
class _ChunkedCalls:
    """Stands apart from the tracker, so that this and its expander make no cycle."""

    arguments_of: Callable[[str], str]
    statuses: dict[str, CallStatus]

    def cut_unless_whole(self, call_id: str) -> None:
        try:
            json.loads(self.arguments_of(call_id))
        except (ValueError, RecursionError):
            if call_id in self.statuses:
                self.statuses[call_id] = "cut"


class Tracker:
    """Follows the latest run. Whoever keeps the calls' arguments gives `arguments_of`.

    A call is cut if its agent broke off before the call's end came, or with its arguments
    in the middle of a JSON value: producers close what is open when they stop. A call in
    chunks has no end of its own, so there only whole JSON shows that it was complete.
    """

    def __init__(
        self,
        faults: Faults | None = None,
        arguments_of: Callable[[str], str] = _no_arguments,
    ) -> None:
        self._arguments_of = arguments_of
        self._chunked = _ChunkedCalls(arguments_of, {})
        self.chunks = ChunkExpander(faults or Faults(), self._chunked.cut_unless_whole)
        self.start_run()

    def start_run(self) -> None:
        """Begin new records. Whoever holds those of the last run keeps them."""
        self.open: dict[ItemKey, OpenItem] = {}
        """Oldest first."""
        self.calls: dict[str, models.ToolCallStartEvent] = {}
        """The first opener of each call, which names its owner."""
        self.unanswered: dict[str, CallStatus] = {}
        """In the order of their starts."""
        self._chunked.statuses = self.unanswered

    def follow(self, event: Event) -> Sequence[Event]:
        """Take any event, and return the explicit events that it amounts to."""
        explicit_events = self.chunks.expand(event)
        for explicit in explicit_events:
            if explicit.type in TRACKED:
                self.note(explicit)
            elif explicit.type == "RUN_STARTED":
                self.start_run()
        return explicit_events

    def note(self, event: Any) -> None:
        """Take an explicit event of a type in `TRACKED`."""
        kind = event.type
        if kind in OPENERS:
            key = key_of(event)
            self.open[key] = OpenItem(event, self.chunks.has_open(kind, key[1]))
            if kind == "TOOL_CALL_START":
                if key[1] in self.unanswered or key[1] not in self.calls:
                    self.unanswered[key[1]] = "streaming"
                self.calls.setdefault(key[1], event)
        elif kind in CLOSERS:
            self.open.pop(key := key_of(event), None)
            if kind == "TOOL_CALL_END" and self.unanswered.get(key[1]) == "streaming":
                self.unanswered[key[1]] = "ended"
        elif kind == "TOOL_CALL_RESULT":
            self.unanswered.pop(event.tool_call_id, None)
        elif kind == "MESSAGES_SNAPSHOT":
            for call_id in answered_in(event.messages):
                self.unanswered.pop(call_id, None)
        elif kind == "RUN_ERROR":
            self.break_off()
            self.open.clear()
        elif isinstance(event.outcome, models.RunFinishedCancelledOutcome):
            self.break_off()
        elif listed := getattr(event.outcome, "pending_tool_call_ids", None):
            # The producer's list says which calls are pending. Other cut calls stay cut.
            for call_id in [c for c, s in self.unanswered.items() if s != "cut"]:
                del self.unanswered[call_id]
            for call_id in dict.fromkeys(listed):
                self.unanswered.pop(call_id, None)
                self.unanswered[call_id] = "ended"

    @contextmanager
    def apart_from_the_stream(self) -> Generator[None, None, None]:
        """Within the block, events open and close none of the stream's items."""
        was_open, self.open = self.open, {}
        try:
            yield
        finally:
            self.open = was_open

    def break_off(self) -> None:
        """Decide which calls are cut, now that the run stops short."""
        for call_id, status in self.unanswered.items():
            if status == "streaming" or is_cut_json(self._arguments_of(call_id)):
                self.cut(call_id)

    def cut(self, call_id: str) -> None:
        """Mark a call as cut, until it has a result or starts again."""
        if call_id in self.unanswered:
            self.unanswered[call_id] = "cut"


def key_of(event: Any) -> ItemKey:
    """Return the key of the item that an event opens, adds to or closes."""
    kind = KINDS[event.type]
    owner = event.subagent_run_id if kind is _STEP else None
    return kind.noun, getattr(event, kind.attribute), owner


def calls_of(message: models.Message) -> Sequence[models.ToolCall]:
    """Go by the role, since pydantic is slow to say that an attribute is missing."""
    return (message.role == "assistant" and message.tool_calls) or ()


def unanswered_calls(messages: Iterable[models.Message]) -> dict[str, models.ToolCall]:
    """Return each call that no later message answers, by its id and in order."""
    waiting: dict[str, models.ToolCall] = {}
    for message in messages:
        if message.role == "tool":
            waiting.pop(message.tool_call_id, None)
        for call in calls_of(message):
            waiting[call.id] = call
    return waiting


def answered_in(messages: Iterable[models.Message]) -> set[str]:
    """Return the calls that have a result. An id that is used again needs a new one."""
    made: set[str] = set()
    answered: set[str] = set()
    for message in messages:
        if message.role == "tool":
            answered.add(message.tool_call_id)
        call_ids = {call.id for call in calls_of(message)}
        answered -= call_ids & made
        made |= call_ids
    return answered


# A fault is reported before any state changes. The code after a report runs only when
# faults are collected, and makes the best of the event so that no others follow from it.


_LISTED_ITEMS = 5
_BETWEEN_RUNS = {
    "new": "first",
    "finished": "after RUN_FINISHED",
    "failed": "after RUN_ERROR",
}


class OrderRules:
    """Checks one stream. The tracker must hear of each event after its check."""

    def __init__(self, faults: Faults, tracker: Tracker) -> None:
        self._faults = faults
        self._tracker = tracker
        self._phase: Literal["new", "open", "stray", "finished", "failed"] = "new"
        self._run_id: str | None = None
        self._owners = defaultdict[str, dict[str, str | None]](dict)
        """By noun and id: the owner of each item that the run has shown."""

    def of_deltas(self) -> dict[str, Callable[[Any], None]]:
        """Quicker than `check`: an untagged delta to an open item needs no more."""
        return dict.fromkeys(DELTAS, self._check_delta)

    def check(self, event: Any) -> None:
        if self._phase in _BETWEEN_RUNS:
            self._check_between_runs(event)
        if rule := self._RULES.get(event.type):
            rule(self, event)

    def _check_delta(self, event: Any) -> None:
        kind = DELTAS[event.type]
        key = kind.noun, getattr(event, kind.attribute), None
        if key not in self._tracker.open or event.subagent_run_id is not None:
            self.check(event)

    def unfinished(self) -> str | None:
        """Say why the stream may not end here, if it may not."""
        if self._phase == "new":
            return "expected a run, but the stream ended without one"
        if self._phase == "open":
            expected = f"RUN_FINISHED or RUN_ERROR for run {show(self._run_id)}"
            return f"expected {expected}, but the stream ended"
        return None

    def _check_between_runs(self, event: Event) -> None:
        may_fail = self._phase != "failed"
        if event.type == "RUN_STARTED" or (event.type == "RUN_ERROR" and may_fail):
            return
        # An item that is still open was reported when its run finished too early.
        key = key_of(event) if event.type in KINDS else None
        left_open = key[:2] if key and key in self._tracker.open else None
        message = (
            f"expected RUN_STARTED {_BETWEEN_RUNS[self._phase]}, got {name_type(event)}"
        )
        self._faults.report("outside-run", message, left_open)
        self._phase = "stray"

    def _start_run(self, event: models.RunStartedEvent) -> None:
        if self._phase == "open":
            message = f"expected run {show(self._run_id)} to end, got RUN_STARTED"
            self._faults.report("run-already-open", message)
        is_repeat = self._phase == "open" and event.run_id == self._run_id
        is_late = self._phase == "stray" and self._run_id is None
        if not (is_repeat or is_late):
            self._faults.subjects.clear()
            self._owners.clear()
            self._tracker.start_run()
        self._phase, self._run_id = "open", event.run_id
        if event.input is not None:
            self._note_owners(event.input.messages, replace=False)

    def _finish_run(self, event: models.RunFinishedEvent) -> None:
        known = self._faults.subjects
        if items := [key[:2] for key in self._tracker.open if key[:2] not in known]:
            listed = ", ".join(f"{n} {show(i)}" for n, i in items[:_LISTED_ITEMS])
            more = ", ..." if len(items) > _LISTED_ITEMS else ""
            problem = f"expected everything closed, but still open: {listed}{more}"
            self._faults.report("still-open", f"RUN_FINISHED: {problem}")
            known.update(items)
        self._phase = "finished"

    def _fail_run(self, event: models.RunErrorEvent) -> None:
        self._faults.subjects.update(key[:2] for key in self._tracker.open)
        self._phase = "failed"

    def _open(self, event: Any, inherited: str | None = None) -> None:
        noun, item_id, _ = key = key_of(event)
        if key in self._tracker.open:
            self._report("already-open", event, "is already open")
        elif noun != "step":
            self._faults.subjects.discard((noun, item_id))
        if noun != "step":
            self._check_owner(noun, item_id, event)
            tag = event.subagent_run_id
            self._owners_of(noun).setdefault(item_id, inherited if tag is None else tag)

    def _use(self, event: Any) -> None:
        noun, item_id, _ = key = key_of(event)
        if key not in self._tracker.open:
            opener = KINDS[event.type].opener
            expected = opener if noun == "step" else f"{opener} first"
            self._report("not-open", event, f"is not open; expected {expected}")
        self._check_owner(noun, item_id, event)

    def _report(self, code: str, event: Event, problem: str) -> None:
        noun, item_id, owner = key_of(event)
        whose = f" of {name_owner(owner)}" if noun == "step" else ""
        message = f"{name_type(event)}: {noun} {show(item_id)}{whose} {problem}"
        self._faults.report(code, message, (noun, item_id))

    def _owners_of(self, noun: str) -> dict[str, str | None]:
        """A reasoning span and a reasoning message with one id have one owner."""
        return self._owners["reasoning message" if noun == "reasoning span" else noun]

    def _check_owner(self, noun: str, item_id: str, event: Any) -> None:
        if event.subagent_run_id is not None:  # Without a tag, it may be anyone's.
            self._check_claim(noun, item_id, event, event.subagent_run_id)

    def _check_claim(
        self, noun: str, item_id: str, event: Event, claimed: str | None
    ) -> None:
        if (owner := self._owners_of(noun).get(item_id, claimed)) != claimed:
            self._faults.report(
                "owner-mismatch",
                f"{name_type(event)}: {noun} {show(item_id)} belongs to"
                f" {name_owner(owner)}, not to {name_owner(claimed)}",
                ("owner", noun, item_id),
            )

    def _open_call(self, event: models.ToolCallStartEvent) -> None:
        parent, texts = event.parent_message_id, self._owners["text message"]
        if parent is None or parent not in texts:
            self._open(event)
            return
        self._check_owner("text message", parent, event)
        if event.subagent_run_id is None:
            self._check_claim("tool call", event.tool_call_id, event, texts[parent])
        self._open(event, texts[parent])

    def _note_result(self, event: models.ToolCallResultEvent) -> None:
        self._owners["text message"][event.message_id] = event.subagent_run_id

    def _note_snapshot(self, event: "models.MessagesSnapshotEvent") -> None:
        self._note_owners(event.messages, replace=True)

    def _note_owners(self, messages: Iterable[models.Message], replace: bool) -> None:
        nouns = {"reasoning": "reasoning message", "activity": "activity"}
        for message in messages:
            calls = calls_of(message)
            items = [(nouns.get(message.role, "text message"), message.id)]
            for noun, item_id in items + [("tool call", call.id) for call in calls]:
                if replace or item_id not in self._owners[noun]:
                    owner = getattr(message, "subagent_run_id", None)
                    self._owners[noun][item_id] = owner

    def _note_activity(self, event: "models.ActivitySnapshotEvent") -> None:
        owners = self._owners["activity"]
        if event.replace is not False or event.message_id not in owners:
            owners[event.message_id] = event.subagent_run_id

    def _check_activity(self, event: "models.ActivityDeltaEvent") -> None:
        self._check_owner("activity", event.message_id, event)

    def _check_encrypted_value(
        self, event: "models.ReasoningEncryptedValueEvent"
    ) -> None:
        if event.subtype == "tool-call":
            noun = "tool call"
        elif event.entity_id in self._owners["text message"]:
            noun = "text message"
        else:
            noun = "reasoning message"
        self._check_owner(noun, event.entity_id, event)

    def _start_subagent(self, event: "models.SubagentStartedEvent") -> None:
        subagent, parent = event.subagent_run_id, event.parent_subagent_run_id
        announced = self._owners["subagent"]
        if subagent in announced:
            is_open = key_of(event) in self._tracker.open
            code = "already-open" if is_open else "subagent-reused"
            advice = "expected a new id for each invocation"
            self._report(code, event, f"has already started in this run; {advice}")
        if parent is not None and parent not in announced:
            self._faults.report(
                "unknown-parent",
                f"SUBAGENT_STARTED: the parent {show(parent)} of {show(subagent)} has"
                " not started in this run",
                ("subagent", parent),
            )
        announced[subagent] = subagent

    # Bound methods would make a cycle, which only the collector frees.
    _RULES: ClassVar[dict[str, Callable[[Any, Any], None]]] = {
        **dict.fromkeys(OPENERS, _open),
        **dict.fromkeys(DELTAS | CLOSERS, _use),
        "RUN_STARTED": _start_run,
        "RUN_FINISHED": _finish_run,
        "RUN_ERROR": _fail_run,
        "TOOL_CALL_START": _open_call,
        "TOOL_CALL_RESULT": _note_result,
        "MESSAGES_SNAPSHOT": _note_snapshot,
        "ACTIVITY_SNAPSHOT": _note_activity,
        "ACTIVITY_DELTA": _check_activity,
        "REASONING_ENCRYPTED_VALUE": _check_encrypted_value,
        "SUBAGENT_STARTED": _start_subagent,
    }
