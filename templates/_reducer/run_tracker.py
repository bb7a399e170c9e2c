"""Follows the lifecycle events of a stream in a `Run`."""

import copy

from .. import models
from .._errors import ProtocolWarning, WarningHandler
from .._limits import Limits
from .._run import Run, RunFailure, Step, Subagent, calls_of, steps_of
from .._shapes import as_json


class RunTracker:
    def __init__(self, warn: WarningHandler, limits: Limits) -> None:
        self.run = Run()
        self._is_of_earlier_stream = False
        self._warn = warn
        self._max_depth = limits.max_depth

    def start_stream(self) -> None:
        self._is_of_earlier_stream = True

    def start(self, event: models.RunStartedEvent) -> None:
        self._is_of_earlier_stream = False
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
                calls_of(run).clear()
                calls_of(run).update(dict.fromkeys(ids))
            case models.RunFinishedSuccessOutcome() | None:
                pass
            case _:
                # As for an outcome that the schema lacks, and decoding removes.
                message = (
                    f"{event.type} /outcome: no status stands for it; read as success"
                )
                self._warn(ProtocolWarning("unknown-value", message, "/outcome"))

    def fail(self, event: models.RunErrorEvent) -> None:
        if self._is_of_earlier_stream:  # This run failed before it could start.
            self.run = Run(interrupts=list(self.run.interrupts))
        run = self.run
        run.status, run.error = "failed", RunFailure(event.message, event.code)
        steps_of(run).clear()
        for subagent in run.subagents.values():
            if subagent.status == "running":
                subagent.status = "abandoned"
        if event.usage is not None:
            run.usage = copy.deepcopy(event.usage)

    def start_step(self, event: models.StepStartedEvent) -> None:
        steps_of(self.run)[Step(event.step_name, event.subagent_run_id)] = None

    def finish_step(self, event: models.StepFinishedEvent) -> None:
        steps_of(self.run).pop(Step(event.step_name, event.subagent_run_id), None)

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
        subagent = self._subagent(event.subagent_run_id)
        subagent.status = "succeeded"
        subagent.result = as_json(event.result, self._max_depth)
        if isinstance(event.outcome, models.SubagentFinishedSuspendedOutcome):
            subagent.status = "suspended"
            subagent.interrupt_ids = list(event.outcome.interrupt_ids or ())

    def fail_subagent(self, event: models.SubagentErrorEvent) -> None:
        subagent = self._subagent(event.subagent_run_id)
        subagent.status = "failed"
        subagent.error = RunFailure(event.message, event.code)

    def _subagent(self, run_id: str) -> Subagent:
        unannounced = Subagent(id=run_id, name="")
        return self.run.subagents.setdefault(run_id, unannounced)
