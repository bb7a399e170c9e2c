"""Runs a recording through the consumer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from .captures.recording import Recording
from .findings import Finding
from .package import Package, start_of
from .payloads import PayloadCheck, PayloadFault
from .turns import Turn, turns_of, with_activities
from .validation import CUT_SHORT

if TYPE_CHECKING:
    from .package import Thread, agui

_SHOWN_WARNINGS = 50


class Custom(NamedTuple):
    position: int
    """How many messages there were before it."""

    name: str
    value: Any


@dataclass
class Replay:
    title: str
    package: Package
    consumer: agui.Consumer
    """That of the last turn."""

    custom: list[Custom] = field(default_factory=list)
    runs: list[agui.Run] = field(default_factory=list)
    """Every run of the stream, the latest last."""

    findings: list[Finding] = field(default_factory=list)
    """Of each turn: the warnings, and then the error that ended it, if one did."""

    @property
    def subagents(self) -> dict[str, agui.Subagent]:
        return {tag: s for run in self.runs for tag, s in run.subagents.items()}


def replay_recording(
    package: Package, recording: Recording, given: agui.RunAgentInput | None = None
) -> Replay:
    replay = Replay(recording.title, package, package.Consumer())
    for turn in turns_of(recording, package, given):
        request = with_activities(turn.request, replay.consumer.messages)
        _replay_turn(package, replace(turn, request=request), replay)
    return replay


def _replay_turn(package: Package, turn: Turn, replay: Replay) -> None:
    line, is_cut = turn.first_line, False
    warnings: dict[str, Finding] = {}

    def note(warning: agui.ProtocolWarning | PayloadFault) -> None:
        if len(warnings) < _SHOWN_WARNINGS:
            finding = Finding(
                turn.name, line, warning.code, warning.message, warning.path, False
            )
            warnings.setdefault(warning.message, finding)

    replay.consumer = consumer = package.Consumer(
        *start_of(turn.request), on_warning=note
    )
    payloads = PayloadCheck(
        package, consumer, knows_state=turn.request is not None, request=turn.request
    )
    errors = turn.faults[:1]
    try:
        for frame in turn.frames:
            if (
                errors
                and errors[0].line <= frame.line
                and errors[0].code != "truncated"
            ):
                break
            line, is_cut = frame.line, frame.is_cut
            previous = consumer.run
            events: Sequence[Any] = consumer.push(frame.data)
            for fault in payloads.after_all(events):
                note(fault)
            for event in events:
                if event.type == "CUSTOM":
                    position = len(consumer.messages)
                    replay.custom.append(Custom(position, event.name, event.value))
            if consumer.run is not previous and previous.status != "idle":
                replay.runs.append(previous)
        consumer.close()
    except package.AguiError as error:
        code, message = error.code, str(error)
        if is_cut and code == "invalid-json":
            code, message = "truncated", CUT_SHORT
        errors = errors or [Finding(turn.name, line, code, message)]
    replay.runs.append(run := consumer.run)
    if errors and run.status != "failed":  # The consumer never saw a fault of framing.
        run.status = "truncated"
    replay.findings += [*warnings.values(), *errors]


def as_json(replay: Replay) -> dict[str, Any]:
    return thread_as_json(
        replay.package, replay.consumer, replay.runs[-1], replay.custom
    )


def thread_as_json(
    package: Package,
    thread: Thread,
    run: agui.Run,
    custom: Iterable[Custom | agui.CustomEvent],
) -> dict[str, Any]:
    values = [{"name": each.name, "value": each.value} for each in custom]
    return {
        "messages": [package.to_wire(message) for message in thread.messages],
        "state": thread.state,
        "run": {**run_as_json(package, run), "stateDrifted": thread.state_drifted},
        **({"custom": values} if values else {}),
    }


def all_as_json(replays: list[Replay]) -> dict[str, Any]:
    """Return the last stream's result, and each one's if there are several."""
    results = [as_json(replay) for replay in replays]
    streams = [{"name": r.title, **x} for r, x in zip(replays, results, strict=True)]
    return results[-1] | ({"streams": streams} if len(streams) > 1 else {})


def run_as_json(package: Package, run: agui.Run) -> dict[str, Any]:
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
        "interrupts": package.to_wire(run.interrupts),
        "pendingToolCallIds": run.pending_tool_call_ids,
        "usage": package.to_wire(run.usage),
        "openSteps": steps,
        "subagents": subagents,
    }


def _failure(failure: agui.RunFailure | None) -> dict[str, Any] | None:
    return {"message": failure.message, "code": failure.code} if failure else None
