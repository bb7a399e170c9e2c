"""Runs a recording through the consumer."""

from dataclasses import dataclass, field
from typing import Any

from .bindings import Bindings
from .findings import Finding
from .recording import Recording
from .validation import CUT_SHORT

_SHOWN_WARNINGS = 50


@dataclass
class Replay:
    agui: Any
    consumer: Any
    subagents: dict[str, Any] = field(default_factory=dict)
    """Those of every run in the stream."""

    findings: list[Finding] = field(default_factory=list)
    """The warnings, and then the error that ended the stream, if one did."""


def replay_recording(bindings: Bindings, recording: Recording) -> Replay:
    agui = bindings.agui
    line, is_cut = 1, False
    warnings: dict[str, Finding] = {}

    def note(warning: Any) -> None:
        if len(warnings) < _SHOWN_WARNINGS:
            finding = Finding(
                recording.name, line, warning.code, warning.message, warning.path, False
            )
            warnings.setdefault(warning.message, finding)

    replay = Replay(agui, agui.Consumer(*bindings.start, on_warning=note))
    errors = recording.faults[:1]
    try:
        for frame in recording.frames:
            if (
                errors
                and errors[0].line <= frame.line
                and errors[0].code != "truncated"
            ):
                break
            line, is_cut = frame.line, frame.is_cut
            for event in replay.consumer.push(frame.data):
                if event.type == "SUBAGENT_STARTED":
                    subagent = replay.consumer.run.subagents[event.subagent_run_id]
                    replay.subagents[subagent.id] = subagent
        replay.consumer.close()
    except agui.AguiError as error:
        code, message = error.code, str(error)
        if is_cut and code == "invalid-json":
            code, message = "truncated", CUT_SHORT
        errors = errors or [Finding(recording.name, line, code, message)]
    replay.findings = [*warnings.values(), *errors]
    return replay


def as_json(replay: Replay) -> dict[str, Any]:
    consumer, run = replay.consumer, replay.consumer.run
    subagents = [
        {
            "id": subagent.id,
            "name": subagent.name,
            "description": subagent.description,
            "parentSubagentRunId": subagent.parent_subagent_run_id,
            "parentToolCallId": subagent.parent_tool_call_id,
            "parentMessageId": subagent.parent_message_id,
            "status": subagent.status,
            "result": subagent.result,
            "error": _failure(subagent.error),
            "interruptIds": subagent.interrupt_ids,
        }
        for subagent in run.subagents.values()
    ]
    steps = [
        {"name": s.name, "subagentRunId": s.subagent_run_id} for s in run.open_steps
    ]
    return {
        "messages": [replay.agui.to_wire(message) for message in consumer.messages],
        "state": consumer.state,
        "run": {
            "status": run.status,
            "threadId": run.thread_id,
            "runId": run.run_id,
            "parentRunId": run.parent_run_id,
            "result": run.result,
            "error": _failure(run.error),
            "interrupts": replay.agui.to_wire(run.interrupts),
            "pendingToolCallIds": run.pending_tool_call_ids,
            "usage": replay.agui.to_wire(run.usage),
            "openSteps": steps,
            "subagents": subagents,
            "stateDrifted": consumer.state_drifted,
        },
    }


def _failure(failure: Any) -> dict[str, Any] | None:
    return failure and {"message": failure.message, "code": failure.code}
