"""Checks the order of events by `_order`, and adds the rules that bind only a producer."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from . import models
from ._codec import as_own_event
from ._errors import (
    FaultHandler,
    Faults,
    ProtocolWarning,
    TruncatedStreamError,
    WarningHandler,
    WarningLog,
    name_type,
    show,
)
from ._order import CLOSERS, TRACKED, OrderRules, Tracker
from .models import Event, RunAgentInput


class Verifier:
    """Enforces the protocol's order on the events of one stream, chunks included.

    Args:
        producer: Also enforce the rules that bind only a producer.
        request: What the producer was asked, so that ids are checked against it.
        on_fault: Gets each `SequenceError` in place of raising it. Checking then goes
            on, and faults that only follow from an earlier one are left out.
        on_warning: With `producer`, hears of a result for a frontend tool, and of a
            delta for an activity that had no snapshot. The default logs it.
    """

    def __init__(
        self,
        *,
        producer: bool = False,
        request: RunAgentInput | None = None,
        on_fault: FaultHandler | None = None,
        on_warning: WarningHandler | None = None,
    ) -> None:
        faults = Faults(on_fault)
        self.tracker = Tracker(faults)
        self._order = OrderRules(faults, self.tracker)
        self._delta_rules = self._order.of_deltas()
        self._producer: ProducerRules | None = None
        if producer:
            warn = on_warning or WarningLog()
            self._producer = ProducerRules(faults, self.tracker, warn, request)

    def check(self, event: Event) -> None:
        """Raise `SequenceError` if the event may not come next."""
        self.follow(as_own_event(event))

    def follow(self, event: Event) -> Sequence[Event]:
        """Check an event that holds no dicts for objects; return its explicit events."""
        if event.type == "RUN_ERROR":
            # Drop the ends of open chunks: that of a refused chunk would be a new fault.
            self.tracker.chunks.close_all()
        explicit_events = self.tracker.chunks.expand(event)
        for explicit in explicit_events:
            self._delta_rules.get(explicit.type, self._order.check)(explicit)
            if self._producer is not None:
                self._producer.check(explicit)
            if explicit.type in TRACKED:
                self.tracker.note(explicit)
        return explicit_events

    def close(self) -> None:
        """Raise `TruncatedStreamError` if the stream may not end here."""
        if self._producer is not None:
            self._producer.close()
        if problem := self._order.unfinished():
            raise TruncatedStreamError(problem)


# The rules that bind a producer, which a consumer lets pass. For explicit events.


_ABOUT_A_SUBAGENT = {"SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"}


class ProducerRules:
    """Checks one stream, against the request that began it if that is known.

    A breach that a run survives is only warned of.
    """

    def __init__(
        self,
        faults: Faults,
        tracker: Tracker,
        warn: WarningHandler,
        request: models.RunAgentInput | None,
    ) -> None:
        self._faults, self._tracker, self._warn = faults, tracker, warn
        self._request = request
        self._thread_id = request.thread_id if request else None
        self._started: models.RunStartedEvent | None = None
        self._frontend_tools = _tool_names(request)
        self._tools_by_call: dict[str, str] = {}
        self._answered: set[str] = set()
        self._activities: set[str] = set()
        self._tags_used: set[str] = set()
        self._subagents_ended: set[str] = set()
        self._openers: dict[tuple[str, str], tuple[object, ...]] = {}
        self._note_history(request.messages if request else ())

    def check(self, event: Event) -> None:
        tag = getattr(event, "subagent_run_id", None)
        if tag is not None and event.type not in _ABOUT_A_SUBAGENT:
            self._check_tag(event, tag)
        if rule := self._RULES.get(event.type):
            rule(self, event)

    def close(self) -> None:
        """Check that the last run, which is the requested one, has the request's id."""
        if self._request is not None and self._started is not None:
            started, expected = self._started, self._request.run_id
            self._compare(started, "runId", started.run_id, expected, "the request")

    def _start_run(self, event: models.RunStartedEvent) -> None:
        self._check_thread(event)
        self._started = event
        self._frontend_tools = _tool_names(self._request) | _tool_names(event.input)
        for of_run in self._tags_used, self._subagents_ended, self._openers:
            of_run.clear()
        self._note_history(event.input.messages if event.input else ())

    def _finish_run(self, event: models.RunFinishedEvent) -> None:
        self._check_thread(event)
        if self._started is not None:
            expected = self._started.run_id
            self._compare(event, "runId", event.run_id, expected, "RUN_STARTED")
        if isinstance(event.outcome, models.RunFinishedInterruptOutcome):
            ids = Counter(interrupt.id for interrupt in event.outcome.interrupts)
            for repeated in (key for key, count in ids.items() if count > 1):
                self._faults.report(
                    "duplicate-interrupt",
                    f"RUN_FINISHED: interrupt id {show(repeated)} is used twice",
                )
        elif isinstance(event.outcome, models.RunFinishedSuccessOutcome):
            self._check_pending(event.outcome.pending_tool_call_ids)

    def _check_thread(
        self, event: models.RunStartedEvent | models.RunFinishedEvent
    ) -> None:
        if self._thread_id is None:
            self._thread_id = event.thread_id
        source = "the request" if self._request else "the first RUN_STARTED"
        self._compare(event, "threadId", event.thread_id, self._thread_id, source)

    def _compare(
        self, event: Event, key: str, found: str, expected: object, source: str
    ) -> None:
        if found != expected:
            self._faults.report(
                "id-mismatch",
                f"{name_type(event)}: expected {key} {show(expected)}, as in {source},"
                f" got {show(found)}",
                # Report RUN_STARTED's wrong id once, though two events contradict it.
                (key, expected if source == "RUN_STARTED" else found),
            )

    def _check_pending(self, listed: list[str] | None) -> None:
        if listed is None:
            return
        unanswered = self._tracker.unanswered
        own = [c for c in listed if c in unanswered or not self._is_excused(c)]
        if own != list(unanswered):
            self._faults.report(
                "wrong-pending-calls",
                "RUN_FINISHED: expected pendingToolCallIds to be the unanswered calls in"
                f" order, {_show_all(unanswered)}, got {_show_all(listed)}",
            )

    def _is_excused(self, call: str) -> bool:
        """Tell whether a call is an earlier run's, or its missing start was reported."""
        is_earlier = call in self._tools_by_call and call not in self._answered
        return is_earlier or ("tool call", call) in self._faults.subjects

    def _announce(self, event: "models.SubagentStartedEvent") -> None:
        subagent = event.subagent_run_id
        if subagent in self._tags_used:
            self._faults.report(
                "late-announcement",
                f"SUBAGENT_STARTED: subagent {show(subagent)} has already sent events",
                ("subagent", subagent),
            )
        self._subagents_ended.discard(subagent)

    def _end_subagent(self, event: Any) -> None:
        self._subagents_ended.add(event.subagent_run_id)

    def _check_tag(self, event: Event, tag: str) -> None:
        # A subagent's end closes none of its items, so their ends may still follow.
        if tag in self._subagents_ended and event.type not in CLOSERS:
            self._faults.report(
                "subagent-ended",
                f"{name_type(event)}: subagent {show(tag)} has already ended",
                ("ended", tag),
            )
        self._tags_used.add(tag)

    def _start_text(self, event: models.TextMessageStartEvent) -> None:
        opener = event.role or "assistant", event.name
        self._check_reopening(event, event.message_id, "role and name", opener)

    def _start_call(self, event: models.ToolCallStartEvent) -> None:
        call = event.tool_call_id
        if (event.type, call) not in self._openers:
            self._answered.discard(call)
        opener = event.tool_call_name, event.parent_message_id
        self._check_reopening(event, call, "name and parent", opener)
        self._tools_by_call[call] = event.tool_call_name

    def _check_result(self, event: models.ToolCallResultEvent) -> None:
        self._answered.add(event.tool_call_id)
        if (
            tool := self._tools_by_call.get(event.tool_call_id)
        ) in self._frontend_tools:
            message = (
                f"{name_type(event)}: call {show(event.tool_call_id)} is to the frontend tool"
                f" {show(tool)}; expected the client to answer it"
            )
            self._warn(ProtocolWarning("frontend-result", message, "/toolCallId"))

    def _note_activity(self, event: "models.ActivitySnapshotEvent") -> None:
        self._activities.add(event.message_id)

    def _check_activity(self, event: "models.ActivityDeltaEvent") -> None:
        if event.message_id not in self._activities:
            self._activities.add(event.message_id)  # One warning is enough.
            message = (
                f"{name_type(event)}: there is no activity {show(event.message_id)};"
                " expected ACTIVITY_SNAPSHOT first"
            )
            self._warn(ProtocolWarning("missing-snapshot", message, "/messageId"))

    def _note_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        # As in the reducer, activities outlive a snapshot that has none.
        if any(message.role == "activity" for message in event.messages):
            self._activities.clear()
        self._activities.difference_update(message.id for message in event.messages)
        self._note_history(event.messages)

    def _check_reopening(
        self, event: Event, item_id: str, fields: str, values: tuple[object, ...]
    ) -> None:
        if self._openers.setdefault((event.type, item_id), values) != values:
            self._faults.report(
                "reopened-differently",
                f"{name_type(event)}: expected {show(item_id)} to reopen with the {fields}"
                " that it had",
                (event.type, item_id),
            )

    def _note_history(self, messages: Iterable[models.Message]) -> None:
        for message in messages:
            if message.role == "tool":
                self._answered.add(message.tool_call_id)
            elif message.role == "activity":
                self._activities.add(message.id)
            elif message.role == "assistant":
                for call in message.tool_calls or ():
                    self._tools_by_call[call.id] = call.function.name
                    self._answered.discard(call.id)

    # Bound methods would make a cycle, which only the collector frees.
    _RULES: ClassVar[dict[str, Callable[[Any, Any], None]]] = {
        "RUN_STARTED": _start_run,
        "RUN_FINISHED": _finish_run,
        "SUBAGENT_STARTED": _announce,
        "SUBAGENT_FINISHED": _end_subagent,
        "SUBAGENT_ERROR": _end_subagent,
        "TEXT_MESSAGE_START": _start_text,
        "TOOL_CALL_START": _start_call,
        "TOOL_CALL_RESULT": _check_result,
        "MESSAGES_SNAPSHOT": _note_snapshot,
        "ACTIVITY_SNAPSHOT": _note_activity,
        "ACTIVITY_DELTA": _check_activity,
    }


def _tool_names(request: models.RunAgentInput | None) -> set[str]:
    return {tool.name for tool in getattr(request, "tools", None) or ()}


def _show_all(ids: Iterable[str]) -> str:
    return f"[{', '.join(map(show, ids))}]"
