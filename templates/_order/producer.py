"""The rules that bind a producer, which a consumer lets pass. For explicit events."""

from collections import Counter
from collections.abc import Iterable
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
        if request is not None:
            self._note_history(request.messages)

    def check(self, event: Event) -> None:
        match event:
            case models.RunStartedEvent():
                self._start_run(event)
            case models.RunFinishedEvent():
                self._finish_run(event)
            case models.SubagentStartedEvent():
                self._announce(event.subagent_run_id)
            case models.SubagentFinishedEvent() | models.SubagentErrorEvent():
                self._subagents_ended.add(event.subagent_run_id)
            case _:
                self._check_tag(event)
                self._follow_items(event)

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

    def _check_thread(self, event: Any) -> None:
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

    def _announce(self, subagent: str) -> None:
        if subagent in self._tags_used:
            self._faults.report(
                "late-announcement",
                f"SUBAGENT_STARTED: subagent {show(subagent)} has already sent events",
                ("subagent", subagent),
            )
        self._subagents_ended.discard(subagent)

    def _check_tag(self, event: Event) -> None:
        tag = getattr(event, "subagent_run_id", None)
        if tag is None:
            return
        if tag in self._subagents_ended and event.type not in _CLOSERS:
            self._faults.report(
                "subagent-ended",
                f"{event.type}: subagent {show(tag)} has already ended",
                ("ended", tag),
            )
        self._tags_used.add(tag)

    def _follow_items(self, event: Event) -> None:
        match event:
            case models.TextMessageStartEvent():
                settled = event.role or "assistant", event.name
                self._check_reopening(event, event.message_id, "role and name", settled)
            case models.ToolCallStartEvent():
                call = event.tool_call_id
                if (event.type, call) not in self._openers:
                    self._unanswered[call] = None
                opener = event.tool_call_name, event.parent_message_id
                self._check_reopening(event, call, "name and parent", opener)
            case models.ToolCallResultEvent():
                self._answer(event.tool_call_id)
            case models.MessagesSnapshotEvent():
                self._note_history(event.messages)
            case _:
                pass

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
