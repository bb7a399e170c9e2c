"""The rules of order that every consumer enforces, on explicit events.

A stream is a series of runs. Within a run, each text message, tool call, reasoning
message, reasoning span, step and subagent opens before it is used, and closes before
the run finishes. Each has an owner, which later tagged events must not contradict.

A fault is reported before any state changes. The code after a report runs only when
faults are collected, and makes the best of the event so that no others follow from it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from .. import models
from .._errors import show
from ..models import Event, EventType
from .chunks import name_owner
from .faults import Faults

_Owners = dict[str, str | None]
_LISTED_ITEMS = 5


@dataclass(eq=False, slots=True)
class _Family:
    """The items of one kind: those that are open, and who owns each one seen."""

    noun: str
    opener: str
    owners: _Owners = field(default_factory=dict)
    open: dict[str, None] = field(default_factory=dict)


class OrderRules:
    """Checks one stream, an event at a time."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._phase: Literal["new", "open", "stray", "finished", "failed"] = "new"
        self._in_run = False
        self._run_id: str | None = None
        self._texts = text = _Family("text message", "TEXT_MESSAGE_START")
        self._calls = call = _Family("tool call", "TOOL_CALL_START")
        self._thoughts = thought = _Family(
            "reasoning message", "REASONING_MESSAGE_START"
        )
        span = _Family("reasoning span", "REASONING_START", thought.owners)
        self._activities = _Family("activity", "ACTIVITY_SNAPSHOT")
        self._subagents = _Family("subagent", "SUBAGENT_STARTED")
        self._families = text, call, thought, span, self._activities, self._subagents
        self._steps: dict[tuple[str | None, str], None] = {}
        self._rules: dict[str, Callable[[Any], None]] = {
            EventType.RUN_STARTED: self._start_run,
            EventType.RUN_FINISHED: self._finish_run,
            EventType.RUN_ERROR: self._fail_run,
            EventType.TEXT_MESSAGE_START: partial(self._open_message, text),
            EventType.TEXT_MESSAGE_CONTENT: partial(self._continue_message, text),
            EventType.TEXT_MESSAGE_END: partial(self._close_message, text),
            EventType.REASONING_MESSAGE_START: partial(self._open_message, thought),
            EventType.REASONING_MESSAGE_CONTENT: partial(
                self._continue_message, thought
            ),
            EventType.REASONING_MESSAGE_END: partial(self._close_message, thought),
            EventType.REASONING_START: partial(self._open_message, span),
            EventType.REASONING_END: partial(self._close_message, span),
            EventType.TOOL_CALL_START: self._open_call,
            EventType.TOOL_CALL_ARGS: self._continue_call,
            EventType.TOOL_CALL_END: self._close_call,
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

    def check(self, event: Event) -> None:
        if not self._in_run:
            self._check_between_runs(event)
        rule = self._rules.get(event.type)
        if rule is not None:
            rule(event)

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
        if event.type == "RUN_STARTED" or (event.type == "RUN_ERROR" and may_fail):
            return
        when = {
            "new": "first",
            "finished": "after RUN_FINISHED",
            "failed": "after RUN_ERROR",
        }[self._phase]
        message = f"expected RUN_STARTED {when}, got {event.type}"
        self._faults.report("outside-run", message, self._left_open(event))
        self._phase, self._in_run = "stray", True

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
        self._phase, self._in_run, self._run_id = "open", True, event.run_id
        if event.input is not None:
            self._note_owners(event.input.messages, dict.setdefault)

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
        self._phase, self._in_run = "finished", False

    def _fail_run(self, event: models.RunErrorEvent) -> None:
        self._phase, self._in_run = "failed", False

    def _open(
        self, family: _Family, item_id: str, event: Any, owner: str | None
    ) -> None:
        if item_id in family.open:
            self._faults.report(
                "already-open",
                f"{event.type}: {family.noun} {show(item_id)} is already open",
                (family.noun, item_id),
            )
        else:
            self._faults.forget((family.noun, item_id))
        self._check_owner(family, item_id, event, event.subagent_run_id)
        family.open[item_id] = None
        family.owners.setdefault(item_id, owner)

    def _check_open(self, family: _Family, item_id: str, event: Any) -> None:
        if item_id not in family.open:
            self._faults.report(
                "not-open",
                f"{event.type}: {family.noun} {show(item_id)} is not open;"
                f" expected {family.opener} first",
                (family.noun, item_id),
            )
        if event.subagent_run_id is not None:
            self._check_owner(family, item_id, event, event.subagent_run_id)

    def _check_owner(
        self, family: _Family, item_id: str, event: Any, tag: str | None
    ) -> None:
        if tag is not None and family.owners.get(item_id, tag) != tag:
            self._report_owner(family, item_id, event, tag)

    def _report_owner(
        self, family: _Family, item_id: str, event: Any, claimed: str | None
    ) -> None:
        self._faults.report(
            "owner-mismatch",
            f"{event.type}: {family.noun} {show(item_id)} belongs to"
            f" {name_owner(family.owners[item_id])}, not to {name_owner(claimed)}",
            ("owner", family.noun, item_id),
        )

    def _open_message(self, family: _Family, event: Any) -> None:
        self._open(family, event.message_id, event, event.subagent_run_id)

    def _continue_message(self, family: _Family, event: Any) -> None:
        self._check_open(family, event.message_id, event)

    def _close_message(self, family: _Family, event: Any) -> None:
        self._check_open(family, event.message_id, event)
        family.open.pop(event.message_id, None)

    def _open_call(self, event: models.ToolCallStartEvent) -> None:
        owner = event.subagent_run_id
        parent = event.parent_message_id
        if parent is not None and parent in self._texts.owners:
            self._check_owner(self._texts, parent, event, owner)
            if owner is None:
                owner = self._texts.owners[parent]
                if self._calls.owners.get(event.tool_call_id, owner) != owner:
                    self._report_owner(self._calls, event.tool_call_id, event, owner)
        self._open(self._calls, event.tool_call_id, event, owner)

    def _continue_call(self, event: models.ToolCallArgsEvent) -> None:
        self._check_open(self._calls, event.tool_call_id, event)

    def _close_call(self, event: models.ToolCallEndEvent) -> None:
        self._check_open(self._calls, event.tool_call_id, event)
        self._calls.open.pop(event.tool_call_id, None)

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

    def _report_step(self, code: str, event: Any, problem: str) -> None:
        owner = name_owner(event.subagent_run_id)
        message = f"{event.type}: step {show(event.step_name)} of {owner} {problem}"
        self._faults.report(code, message, ("step", event.step_name))

    def _note_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        self._note_owners(event.messages, dict.__setitem__)

    def _note_owners(
        self,
        messages: Iterable[models.Message],
        store: Callable[[_Owners, str, str | None], object],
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
        tag = event.subagent_run_id
        self._check_owner(self._activities, event.message_id, event, tag)

    def _check_encrypted_value(
        self, event: models.ReasoningEncryptedValueEvent
    ) -> None:
        if event.subtype == "tool-call":
            family = self._calls
        elif event.entity_id in self._texts.owners:
            family = self._texts
        else:
            family = self._thoughts
        self._check_owner(family, event.entity_id, event, event.subagent_run_id)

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

    def _end_subagent(self, event: Any) -> None:
        self._check_open(self._subagents, event.subagent_run_id, event)
        self._subagents.open.pop(event.subagent_run_id, None)
