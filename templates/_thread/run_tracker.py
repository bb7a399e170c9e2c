"""Follows the lifecycle events of a stream in a `Run`."""

import copy
from typing import Any

from .. import models
from .._errors import ProtocolWarning, WarningHandler
from .._limits import Limits
from .._run import CallFlaw, Run, RunFailure, Step, Subagent
from .._shapes import as_json


class RunTracker:
    def __init__(self, warn: WarningHandler, limits: Limits) -> None:
        self.run = Run()
        self.is_of_earlier_stream = False
        self._warn = warn
        self._max_depth = limits.max_depth

    def start(self, event: models.RunStartedEvent) -> None:
        self.is_of_earlier_stream = False
        self.run = Run(
            status="running",
            thread_id=event.thread_id,
            run_id=event.run_id,
            parent_run_id=event.parent_run_id,
            protocol_version=event.protocol_version,
            interrupts=list(self.run.interrupts),
        )

    def finish(self, event: models.RunFinishedEvent) -> None:
        run = self.run
        run.result = as_json(event.result, self._max_depth)
        run.usage = copy.deepcopy(event.usage or [])
        run.status, run.interrupts = "succeeded", []
        match event.outcome:
            case models.RunFinishedInterruptOutcome(interrupts=interrupts):
                run.status, run.interrupts = "interrupted", copy.deepcopy(interrupts)
            case models.RunFinishedCancelledOutcome():
                run.status = "cancelled"
            case models.RunFinishedSuccessOutcome(pending_tool_call_ids=[_, *_] as ids):
                run._pending = dict.fromkeys(ids)
            case models.RunFinishedSuccessOutcome() | None:
                pass
            case _:
                # As for an outcome that the schema lacks, and decoding removes.
                message = (
                    f"{event.type} /outcome: no status stands for it; read as success"
                )
                self._warn(ProtocolWarning("unknown-value", message, "/outcome"))

    def fail(self, event: models.RunErrorEvent) -> None:
        if self.is_of_earlier_stream:  # This run failed before it could start.
            self.run = Run(interrupts=list(self.run.interrupts))
        run = self.run
        run.status, run.error = "failed", RunFailure(event.message, event.code)
        run._steps.clear()
        for subagent in run.subagents.values():
            if subagent.status == "running":
                subagent.status = "abandoned"
        if event.usage is not None:
            run.usage = copy.deepcopy(event.usage)

    def start_call(self, call_id: str) -> None:
        self.run._pending[call_id] = "unended"

    def mark_call(self, call_id: str, flaw: CallFlaw | None) -> None:
        if call_id in self.run._pending:
            self.run._pending[call_id] = flaw

    def answer_call(self, call_id: str) -> None:
        self.run._pending.pop(call_id, None)

    def start_step(self, event: models.StepStartedEvent) -> None:
        self.run._steps[Step(event.step_name, event.subagent_run_id)] = None

    def finish_step(self, event: models.StepFinishedEvent) -> None:
        self.run._steps.pop(Step(event.step_name, event.subagent_run_id), None)

    def start_subagent(self, event: models.SubagentStartedEvent) -> None:
        self.run.subagents[event.subagent_run_id] = Subagent(
            id=event.subagent_run_id,
            name=event.name,
            description=event.description,
            parent_subagent_run_id=event.parent_subagent_run_id,
            parent_tool_call_id=event.parent_tool_call_id,
            parent_message_id=event.parent_message_id,
        )

    def finish_subagent(self, event: models.SubagentFinishedEvent) -> None:
        subagent = self._subagent(event)
        subagent.status = "succeeded"
        subagent.result = as_json(event.result, self._max_depth)
        if isinstance(event.outcome, models.SubagentFinishedSuspendedOutcome):
            subagent.status = "suspended"
            subagent.interrupt_ids = list(event.outcome.interrupt_ids or ())

    def fail_subagent(self, event: models.SubagentErrorEvent) -> None:
        subagent = self._subagent(event)
        subagent.status = "failed"
        subagent.error = RunFailure(event.message, event.code)

    def _subagent(self, event: Any) -> Subagent:
        unannounced = Subagent(id=event.subagent_run_id, name="")
        return self.run.subagents.setdefault(unannounced.id, unannounced)
