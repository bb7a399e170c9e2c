"""The rules of order that every consumer enforces, on explicit events.

A stream is a series of runs. Within a run, each text message, tool call, reasoning
message, reasoning span, step and subagent opens before it is used, and closes before
the run finishes. Each has an owner, which later tagged events must not contradict.

A fault is reported before any state changes. The code after a report runs only when
faults are collected, and makes the best of the event so that no others follow from it.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from .. import models
from .._errors import show
from ..models import Event, EventType
from .faults import Faults
from .handlers import Handlers, by_type
from .items import Items, Owners, name_owner

_StepEvent = models.StepStartedEvent | models.StepFinishedEvent
_LISTED_ITEMS = 5


class OrderRules:
    """Checks one stream, an event at a time."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._phase: Literal["new", "open", "stray", "finished", "failed"] = "new"
        self._run_id: str | None = None
        self._texts = text = Items(faults, "text message", "TEXT_MESSAGE_START")
        self._calls = call = Items(faults, "tool call", "TOOL_CALL_START")
        self._thoughts = thought = Items(
            faults, "reasoning message", "REASONING_MESSAGE_START"
        )
        span = Items(faults, "reasoning span", "REASONING_START", thought.owners)
        self._activities = Items(faults, "activity", "ACTIVITY_SNAPSHOT")
        self._subagents = Items(faults, "subagent", "SUBAGENT_STARTED")
        self._families = text, call, thought, span, self._activities, self._subagents
        self._steps: dict[tuple[str | None, str], None] = {}
        rules: Handlers = {
            EventType.RUN_STARTED: self._start_run,
            EventType.RUN_FINISHED: self._finish_run,
            EventType.RUN_ERROR: self._fail_run,
            EventType.TEXT_MESSAGE_START: text.start_message,
            EventType.TEXT_MESSAGE_CONTENT: text.use_message,
            EventType.TEXT_MESSAGE_END: text.end_message,
            EventType.REASONING_MESSAGE_START: thought.start_message,
            EventType.REASONING_MESSAGE_CONTENT: thought.use_message,
            EventType.REASONING_MESSAGE_END: thought.end_message,
            EventType.REASONING_START: span.start_message,
            EventType.REASONING_END: span.end_message,
            EventType.TOOL_CALL_START: self._open_call,
            EventType.TOOL_CALL_ARGS: call.use_call,
            EventType.TOOL_CALL_END: call.end_call,
            EventType.TOOL_CALL_RESULT: self._note_result,
            EventType.STEP_STARTED: self._start_step,
            EventType.STEP_FINISHED: self._finish_step,
            EventType.MESSAGES_SNAPSHOT: self._note_snapshot,
            EventType.ACTIVITY_SNAPSHOT: self._note_activity,
            EventType.ACTIVITY_DELTA: self._check_activity,
            EventType.REASONING_ENCRYPTED_VALUE: self._check_encrypted_value,
            EventType.SUBAGENT_STARTED: self._start_subagent,
            EventType.SUBAGENT_FINISHED: self._end_subagent,
            EventType.SUBAGENT_ERROR: self._end_subagent,
        }
        self._within_run = by_type(rules)
        self._between_runs = by_type({}, self._check_between_runs)
        self.rules = self._between_runs
        """What checks the next event. It changes as runs start and end."""

    def unfinished(self) -> str | None:
        """Say why the stream may not end here, if it may not."""
        if self._phase == "new":
            return "expected a run, but the stream ended without one"
        if self._phase == "open":
            return (
                f"expected RUN_FINISHED or RUN_ERROR for run {show(self._run_id)},"
                " but the stream ended"
            )
        return None

    def _check_between_runs(self, event: Event) -> None:
        may_fail = self._phase != "failed"
        if not (
            event.type == "RUN_STARTED" or (event.type == "RUN_ERROR" and may_fail)
        ):
            self._report_stray(event)
        self._within_run[event.type](event)

    def _report_stray(self, event: Event) -> None:
        when = {
            "new": "first",
            "finished": "after RUN_FINISHED",
            "failed": "after RUN_ERROR",
        }[self._phase]
        message = f"expected RUN_STARTED {when}, got {event.type}"
        self._faults.report("outside-run", message, self._left_open(event))
        self._phase, self.rules = "stray", self._within_run

    def _left_open(self, event: Event) -> tuple[str, str] | None:
        """Name the open item that an event is for: its run finished too early."""
        item_id = getattr(event, "message_id", None) or getattr(
            event, "tool_call_id", ""
        )
        return next(
            ((f.noun, item_id) for f in self._families if item_id in f.open), None
        )

    def _start_run(self, event: models.RunStartedEvent) -> None:
        if self._phase == "open":
            self._faults.report(
                "run-already-open",
                f"expected run {show(self._run_id)} to end, got RUN_STARTED",
            )
        is_repeat = self._phase == "open" and event.run_id == self._run_id
        is_late = self._phase == "stray" and self._run_id is None
        if not (is_repeat or is_late):
            self._faults.start_run()
            self._steps.clear()
            for family in self._families:
                family.open.clear()
                family.owners.clear()
        self._phase, self.rules, self._run_id = "open", self._within_run, event.run_id
        if event.input is not None:
            self._note_owners(event.input.messages, Owners.setdefault)

    def _finish_run(self, event: models.RunFinishedEvent) -> None:
        items = [(f.noun, item_id) for f in self._families for item_id in f.open]
        items += [("step", name) for _, name in self._steps]
        if items := [item for item in items if not self._faults.is_known(item)]:
            listed = ", ".join(f"{n} {show(i)}" for n, i in items[:_LISTED_ITEMS])
            more = ", ..." if len(items) > _LISTED_ITEMS else ""
            self._faults.report(
                "still-open",
                f"RUN_FINISHED: expected everything closed, but still open: {listed}{more}",
            )
            for item in items:
                self._faults.excuse(item)
        self._phase, self.rules = "finished", self._between_runs

    def _fail_run(self, event: models.RunErrorEvent) -> None:
        self._phase, self.rules = "failed", self._between_runs

    def _open_call(self, event: models.ToolCallStartEvent) -> None:
        owner = event.subagent_run_id
        parent = event.parent_message_id
        if parent is not None and parent in self._texts.owners:
            self._texts.check_owner(parent, event)
            if owner is None:
                owner = self._texts.owners[parent]
                self._calls.check_claim(event.tool_call_id, event, owner)
        self._calls.start(event.tool_call_id, event, owner)

    def _note_result(self, event: models.ToolCallResultEvent) -> None:
        self._texts.owners[event.message_id] = event.subagent_run_id

    def _start_step(self, event: models.StepStartedEvent) -> None:
        step = event.subagent_run_id, event.step_name
        if step in self._steps:
            self._report_step("already-open", event, "is already open")
        self._steps[step] = None

    def _finish_step(self, event: models.StepFinishedEvent) -> None:
        step = event.subagent_run_id, event.step_name
        if step not in self._steps:
            self._report_step("not-open", event, "is not open; expected STEP_STARTED")
        self._steps.pop(step, None)

    def _report_step(self, code: str, event: _StepEvent, problem: str) -> None:
        owner = name_owner(event.subagent_run_id)
        message = f"{event.type}: step {show(event.step_name)} of {owner} {problem}"
        self._faults.report(code, message, ("step", event.step_name))

    def _note_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        self._note_owners(event.messages, Owners.__setitem__)

    def _note_owners(
        self,
        messages: Iterable[models.Message],
        store: Callable[[Owners, str, str | None], object],
    ) -> None:
        families = {"reasoning": self._thoughts, "activity": self._activities}
        for message in messages:
            owner = getattr(message, "subagent_run_id", None)
            store(families.get(message.role, self._texts).owners, message.id, owner)
            for call in getattr(message, "tool_calls", None) or ():
                store(self._calls.owners, call.id, owner)

    def _note_activity(self, event: models.ActivitySnapshotEvent) -> None:
        owners = self._activities.owners
        if event.replace is not False or event.message_id not in owners:
            owners[event.message_id] = event.subagent_run_id

    def _check_activity(self, event: models.ActivityDeltaEvent) -> None:
        self._activities.check_owner(event.message_id, event)

    def _check_encrypted_value(
        self, event: models.ReasoningEncryptedValueEvent
    ) -> None:
        if event.subtype == "tool-call":
            family = self._calls
        elif event.entity_id in self._texts.owners:
            family = self._texts
        else:
            family = self._thoughts
        family.check_owner(event.entity_id, event)

    def _start_subagent(self, event: models.SubagentStartedEvent) -> None:
        subagent, parent = event.subagent_run_id, event.parent_subagent_run_id
        announced = self._subagents.owners
        if subagent in announced:
            self._faults.report(
                (
                    "already-open"
                    if subagent in self._subagents.open
                    else "subagent-reused"
                ),
                f"SUBAGENT_STARTED: subagent {show(subagent)} has already started in"
                " this run; expected a new id for each invocation",
                ("subagent", subagent),
            )
        if parent is not None and parent not in announced:
            self._faults.report(
                "unknown-parent",
                f"SUBAGENT_STARTED: the parent {show(parent)} of {show(subagent)} has"
                " not started in this run",
                ("subagent", parent),
            )
        announced[subagent] = subagent
        self._subagents.open[subagent] = None

    def _end_subagent(
        self, event: models.SubagentFinishedEvent | models.SubagentErrorEvent
    ) -> None:
        self._subagents.end(event.subagent_run_id, event)
