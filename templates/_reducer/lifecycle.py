"""What the events that start and end runs and subagents do to the `Run`."""

import copy
from typing import Any

from .. import models
from .._run import Run, RunFailure, Subagent
from .._shapes import as_json
from .budget import sendable
from .calls import Calls
from .conversation import Conversation


class Lifecycle:
    def __init__(self, conversation: Conversation, calls: Calls) -> None:
        self._conversation, self._calls = conversation, calls
        self._max_depth = conversation.limits.max_depth
        self.run = Run()
        self._begin()

    def _begin(self, **fields: Any) -> None:
        self._calls.start_run()
        self.is_of_earlier_stream = False
        self.run = Run(
            interrupts=list(self.run.interrupts),
            _open=self._calls.tracker.open,
            _unanswered=self._calls.tracker.unanswered,
            **fields,
        )

    def start(self, event: models.RunStartedEvent) -> None:
        self._begin(
            status="running",
            thread_id=event.thread_id,
            run_id=event.run_id,
            parent_run_id=event.parent_run_id,
            protocol_version=event.protocol_version,
        )
        self._conversation.add_missing(event.input.messages if event.input else ())

    def finish(self, event: models.RunFinishedEvent) -> None:
        # The outcome's interrupts are sent again with the thread.
        sendable(event.outcome, self._conversation.limits, 1)
        self._conversation.flush()
        run = self.run
        run.result = as_json(event.result, self._max_depth)
        run.usage = copy.deepcopy(event.usage or [])
        run.status, run.interrupts = "succeeded", []
        if isinstance(event.outcome, models.RunFinishedInterruptOutcome):
            run.status = "interrupted"
            run.interrupts = copy.deepcopy(event.outcome.interrupts)
        if isinstance(event.outcome, models.RunFinishedCancelledOutcome):
            run.status = "cancelled"
        else:
            self._calls.finish_run(event)

    def fail(self, event: models.RunErrorEvent) -> None:
        self._conversation.flush()
        if self.is_of_earlier_stream:  # This run failed before it could start.
            self._begin()
        run = self.run
        run.status, run.error = "failed", RunFailure(event.message, event.code)
        for subagent in run.subagents.values():
            if subagent.status == "running":
                subagent.status = "abandoned"
        if event.usage is not None:
            run.usage = copy.deepcopy(event.usage)

    def break_off(self) -> None:
        """Note that the stream was cut or rejected."""
        self._conversation.flush()
        if self.run.status == "running":
            self._calls.tracker.break_off()
        if self.run.status != "failed":
            self.run.status = "truncated"

    def start_subagent(self, event: "models.SubagentStartedEvent") -> None:
        self.run.subagents[event.subagent_run_id] = Subagent(
            id=event.subagent_run_id,
            name=event.name,
            description=event.description,
            parent_subagent_run_id=event.parent_subagent_run_id,
            parent_tool_call_id=event.parent_tool_call_id,
            parent_message_id=event.parent_message_id,
        )

    def finish_subagent(self, event: "models.SubagentFinishedEvent") -> None:
        subagent = self._subagent(event.subagent_run_id)
        subagent.status = "succeeded"
        subagent.result = as_json(event.result, self._max_depth)
        if isinstance(event.outcome, models.SubagentFinishedSuspendedOutcome):
            subagent.status = "suspended"
            subagent.interrupt_ids = list(event.outcome.interrupt_ids or ())

    def fail_subagent(self, event: "models.SubagentErrorEvent") -> None:
        subagent = self._subagent(event.subagent_run_id)
        subagent.status = "failed"
        subagent.error = RunFailure(event.message, event.code)

    def _subagent(self, run_id: str) -> Subagent:
        unannounced = Subagent(id=run_id, name="")
        return self.run.subagents.setdefault(run_id, unannounced)
