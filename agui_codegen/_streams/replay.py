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
    title: str
    agui: Any
    consumer: Any
    runs: list[Any] = field(default_factory=list)
    """Every run of the stream, the latest last."""

    findings: list[Finding] = field(default_factory=list)
    """The warnings, and then the error that ended the stream, if one did."""

    @property
    def subagents(self) -> dict[str, Any]:
        return {tag: s for run in self.runs for tag, s in run.subagents.items()}


def replay_recording(bindings: Bindings, recording: Recording) -> Replay:
    agui, start = bindings.agui, recording.completed(bindings).start
    line, is_cut = 1, False
    warnings: dict[str, Finding] = {}

    def note(warning: Any) -> None:
        if len(warnings) < _SHOWN_WARNINGS:
            finding = Finding(
                recording.name, line, warning.code, warning.message, warning.path, False
            )
            warnings.setdefault(warning.message, finding)

    title = f"{recording.name} {recording.source}".strip()
    replay = Replay(title, agui, agui.Consumer(*start, on_warning=note))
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
            previous = replay.consumer.run
            replay.consumer.push(frame.data)
            if replay.consumer.run is not previous and previous.status != "idle":
                replay.runs.append(previous)
        replay.consumer.close()
    except agui.AguiError as error:
        code, message = error.code, str(error)
        if is_cut and code == "invalid-json":
            code, message = "truncated", CUT_SHORT
        errors = errors or [Finding(recording.name, line, code, message)]
    replay.runs.append(run := replay.consumer.run)
    if errors and run.status != "failed":  # The consumer never saw a fault of framing.
        run.status = "truncated"
    replay.findings = [*warnings.values(), *errors]
    return replay


def as_json(replay: Replay) -> dict[str, Any]:
    consumer = replay.consumer
    run = run_as_json(replay.agui, consumer.run)
    return {
        "messages": [replay.agui.to_wire(message) for message in consumer.messages],
        "state": consumer.state,
        "run": {**run, "stateDrifted": consumer.state_drifted},
    }


def all_as_json(replays: list[Replay]) -> dict[str, Any]:
    """Return the last stream's result, and each one's if there are several."""
    results = [as_json(replay) for replay in replays]
    streams = [{"name": r.title, **x} for r, x in zip(replays, results, strict=True)]
    return results[-1] | ({"streams": streams} if len(streams) > 1 else {})


def run_as_json(agui: Any, run: Any) -> dict[str, Any]:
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
        "status": run.status,
        "threadId": run.thread_id,
        "runId": run.run_id,
        "parentRunId": run.parent_run_id,
        "result": run.result,
        "error": _failure(run.error),
        "interrupts": agui.to_wire(run.interrupts),
        "pendingToolCallIds": run.pending_tool_call_ids,
        "usage": agui.to_wire(run.usage),
        "openSteps": steps,
        "subagents": subagents,
    }


def _failure(failure: Any) -> dict[str, Any] | None:
    return failure and {"message": failure.message, "code": failure.code}
