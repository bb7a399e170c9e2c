"""The rules that bind a producer, which a consumer lets pass. For explicit events."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .. import models
from .._errors import show
from ..models import Event, EventType
from .faults import Faults

# A subagent's end closes none of its items, and the run cannot finish with any open.
_CLOSERS = {
    EventType.STEP_FINISHED,
    EventType.TEXT_MESSAGE_END,
    EventType.TOOL_CALL_END,
    EventType.REASONING_MESSAGE_END,
    EventType.REASONING_END,
}
_ABOUT_A_SUBAGENT = {"SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"}


class ProducerRules:
    """Checks one stream, against the request that began it if that is known."""

    def __init__(self, faults: Faults, request: models.RunAgentInput | None) -> None:
        self._faults = faults
        self._request = request
        self._thread_id = request.thread_id if request else None
        self._started: models.RunStartedEvent | None = None
        self._unanswered: dict[str, None] = {}
        self._left_from_before: set[str] = set()
        self._tags_used: set[str] = set()
        self._subagents_ended: set[str] = set()
        self._openers: dict[tuple[str, str], tuple[object, ...]] = {}
        self._rules: dict[str, Callable[[Any], None]] = {
            EventType.RUN_STARTED: self._start_run,
            EventType.RUN_FINISHED: self._finish_run,
            EventType.SUBAGENT_STARTED: self._announce,
            EventType.SUBAGENT_FINISHED: self._end_subagent,
            EventType.SUBAGENT_ERROR: self._end_subagent,
            EventType.TEXT_MESSAGE_START: self._start_text,
            EventType.TOOL_CALL_START: self._start_call,
            EventType.TOOL_CALL_RESULT: self._note_result,
            EventType.MESSAGES_SNAPSHOT: self._note_snapshot,
        }
        if request is not None:
            self._note_history(request.messages)

    def check(self, event: Event) -> None:
        tag = getattr(event, "subagent_run_id", None)
        if tag is not None and event.type not in _ABOUT_A_SUBAGENT:
            self._check_tag(event, tag)
        rule = self._rules.get(event.type)
        if rule is not None:
            rule(event)

    def close(self) -> None:
        """Check that the last run, which is the requested one, has the request's id."""
        if self._request is not None and self._started is not None:
            started, expected = self._started, self._request.run_id
            self._compare(started, "runId", started.run_id, expected, "the request")

    def _start_run(self, event: models.RunStartedEvent) -> None:
        self._check_thread(event)
        self._started = event
        self._left_from_before.update(self._unanswered)
        for of_run in self._unanswered, self._tags_used, self._subagents_ended:
            of_run.clear()
        self._openers.clear()
        if event.input is not None:
            self._note_history(event.input.messages)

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
                f"{event.type}: expected {key} {show(expected)}, as in {source},"
                f" got {show(found)}",
                # One wrong runId on RUN_STARTED is at odds with two others.
                (key, expected if source == "RUN_STARTED" else found),
            )

    def _check_pending(self, listed: list[str] | None) -> None:
        if listed is None:
            return
        own = [c for c in listed if c in self._unanswered or not self._is_excused(c)]
        if own != list(self._unanswered):
            self._faults.report(
                "wrong-pending-calls",
                "RUN_FINISHED: expected pendingToolCallIds to be the unanswered calls in"
                f" order, {_show_all(self._unanswered)}, got {_show_all(listed)}",
            )

    def _is_excused(self, call: str) -> bool:
        """Tell whether a call is an earlier run's, or its missing start was reported."""
        return call in self._left_from_before or self._faults.is_known(
            ("tool call", call)
        )

    def _announce(self, event: models.SubagentStartedEvent) -> None:
        subagent = event.subagent_run_id
        if subagent in self._tags_used:
            self._faults.report(
                "late-announcement",
                f"SUBAGENT_STARTED: subagent {show(subagent)} has already sent events",
                ("subagent", subagent),
            )
        self._subagents_ended.discard(subagent)

    def _end_subagent(
        self, event: models.SubagentFinishedEvent | models.SubagentErrorEvent
    ) -> None:
        self._subagents_ended.add(event.subagent_run_id)

    def _check_tag(self, event: Event, tag: str) -> None:
        if tag in self._subagents_ended and event.type not in _CLOSERS:
            self._faults.report(
                "subagent-ended",
                f"{event.type}: subagent {show(tag)} has already ended",
                ("ended", tag),
            )
        self._tags_used.add(tag)

    def _start_text(self, event: models.TextMessageStartEvent) -> None:
        settled = event.role or "assistant", event.name
        self._check_reopening(event, event.message_id, "role and name", settled)

    def _start_call(self, event: models.ToolCallStartEvent) -> None:
        call = event.tool_call_id
        if (event.type, call) not in self._openers:
            self._unanswered[call] = None
        opener = event.tool_call_name, event.parent_message_id
        self._check_reopening(event, call, "name and parent", opener)

    def _note_result(self, event: models.ToolCallResultEvent) -> None:
        self._answer(event.tool_call_id)

    def _note_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        self._note_history(event.messages)

    def _check_reopening(
        self, event: Event, item_id: str, fields: str, values: tuple[object, ...]
    ) -> None:
        if self._openers.setdefault((event.type, item_id), values) != values:
            self._faults.report(
                "reopened-differently",
                f"{event.type}: expected {show(item_id)} to reopen with the {fields}"
                " that it had",
                (event.type, item_id),
            )

    def _note_history(self, messages: Iterable[models.Message]) -> None:
        for message in messages:
            if isinstance(message, models.ToolMessage):
                self._answer(message.tool_call_id)
            elif isinstance(message, models.AssistantMessage):
                self._left_from_before.update(c.id for c in message.tool_calls or ())

    def _answer(self, call: str) -> None:
        self._unanswered.pop(call, None)
        self._left_from_before.discard(call)


def _show_all(ids: Iterable[str]) -> str:
    return f"[{', '.join(map(show, ids))}]"
