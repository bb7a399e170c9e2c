"""What `validate` and `replay` find in a stream, and what to do about each kind."""

import re
from dataclasses import dataclass
from typing import Any

from .._terminal import counted, one_line

_INDEX = re.compile(r"/\d+\b")
_PARTICULARS = re.compile(r'"(?:[^"\\]|\\.)*"|, got .*|\d+')

REMEDIES = {
    "invalid-json": "Send one JSON object for each event; in SSE, end it with a blank line.",
    "invalid-sse": 'Start a data line with "data:", and leave the line after it empty.',
    "invalid-protobuf": "Send each event as one Event message, after its length.",
    "invalid-value": "Send a value that the schema allows.",
    "missing-field": "Add the field.",
    "unknown-field": "Remove the field, or move it into metadata.",
    "unknown-value": "Send a listed value, or pass a newer --schema.",
    "unknown-event": "Send a listed event or CUSTOM, or pass a newer --schema.",
    "retired-shape": "Send the REASONING events of AG-UI 1.0.",
    "limit-exceeded": "Send less in one event, and keep the state and activities smaller.",
    "truncated": "End every run with RUN_FINISHED or RUN_ERROR.",
    "outside-run": "Send events between RUN_STARTED and the end of that run.",
    "run-already-open": "End a run before starting the next.",
    "still-open": "Close each item before RUN_FINISHED, or end with RUN_ERROR.",
    "already-open": "Close the first one, or use another id.",
    "not-open": "Open the item first, and send nothing for it after its end.",
    "owner-mismatch": "Tag an item's events as its opener was, or leave the tag out.",
    "subagent-reused": "Give each invocation an id of its own.",
    "unknown-parent": "Announce the parent first.",
    "chunk-missing-field": "Name the item on its first chunk.",
    "chunk-conflict": "Repeat the first chunk's value, or leave the field out.",
    "chunk-ambiguous": "Name the item or its subagent on the chunk.",
    "id-mismatch": "Use the request's threadId and runId throughout the run.",
    "duplicate-interrupt": "Give each interrupt an id of its own.",
    "wrong-pending-calls": "List exactly the calls that have no result.",
    "late-announcement": "Send SUBAGENT_STARTED before the subagent's events.",
    "subagent-ended": "Send a subagent's events before its end.",
    "reopened-differently": "Repeat the first values, or use another id.",
    "frontend-result": "Leave the call unanswered, and finish the run.",
    "missing-snapshot": "Send ACTIVITY_SNAPSHOT first, or pass --input if it is in the history.",
    "patch-failed": "Base patches on what the client holds (see --input), or send a snapshot.",
    "invalid-payload": "Send what the project's payload allows, or change the payload.",
    "invalid-arguments": "Send deltas that add up to one JSON value, each part once.",
    "missing-target": "Create the target first, or pass --input if it is in the history.",
    "call-reused": "Give each tool call an id that no other run of the thread has.",
    "tool-renamed": "Give each tool call an id of its own.",
    "id-conflict": "Give each message an id of its own.",
    "http-status": "Answer a POST with 200. Check the URL, --header and --input.",
    "wrong-content-type": "Send Content-Type: text/event-stream.",
    "line-ends": "End each line with LF alone.",
    "buffered": "Flush each event, and turn off compression and proxy buffering.",
    "unfinished": "End the run, raise --timeout, or ask for less with --input.",
    "not-closed": "End the response after the last RUN_FINISHED or RUN_ERROR.",
    "run-failed": "See the agent's log, or send a request that it can serve with --input.",
    "not-refused": "Check the request before the stream starts, and answer 400 or 422.",
}


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    code: str
    message: str
    path: str = ""
    is_fault: bool = True
    """False for a warning, which does not change the exit code."""

    def __str__(self) -> str:
        severity = "error" if self.is_fault else "warning"
        return one_line(
            f"{self.file}:{self.line}: {severity} [{self.code}] {self.message}"
        )


def _mistake(finding: Finding) -> object:
    """Return what the repeats of one mistake share: not their ids, indexes or values."""
    message = _INDEX.sub("/", finding.message)
    if finding.code == "unknown-field":
        message = _INDEX.sub("/", finding.path)  # On whichever event.
    elif finding.code == "invalid-payload":
        message = message.partition(", got ")[0]
    elif finding.code not in ("unknown-event", "unknown-value", "missing-field"):
        message = _PARTICULARS.sub("", message)
    return finding.file, finding.code, finding.is_fault, message


def as_text(findings: list[Finding], events: int) -> str:
    repeats: dict[object, list[Finding]] = {}
    for finding in findings:
        repeats.setdefault(_mistake(finding), []).append(finding)
    lines = []
    for first, *others in repeats.values():
        lines += [str(first), f"    {REMEDIES[first.code]}"]
        if others:
            lines[-2] += f" ({len(others) + 1} times, last on line {others[-1].line})"
    faults = sum(finding.is_fault for finding in findings)
    summary = f"{counted(events, 'event')}, {counted(faults, 'fault') if faults else 'no faults'}"
    if warnings := len(findings) - faults:
        summary += f", {counted(warnings, 'warning')}"
    return "\n".join([*lines, summary + "."])


def as_json(findings: list[Finding]) -> dict[str, Any]:
    def rows(is_fault: bool) -> list[dict[str, Any]]:
        return [
            {
                "file": finding.file,
                "line": finding.line,
                "code": finding.code,
                "path": finding.path,
                "message": finding.message,
                "remedy": REMEDIES[finding.code],
            }
            for finding in findings
            if finding.is_fault == is_fault
        ]

    return {"valid": not rows(True), "faults": rows(True), "warnings": rows(False)}
