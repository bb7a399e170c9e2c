"""Finds every fault in a recording: against the schema, the order and the state."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._problems import quote
from .captures.recording import END_MARKER, Frame, Recording
from .drift import DriftedPlaces
from .findings import Finding
from .mending import mended_event
from .package import Package, start_of
from .payloads import BAD_PAYLOAD, PayloadCheck
from .turns import Turn, turns_of, with_activities

if TYPE_CHECKING:
    from .package import agui

CUT_SHORT = "expected the rest of this event, but the stream ended"

# For other events, a missing target only follows from a fault of order.
_WARNS_OF_TARGET = "REASONING_ENCRYPTED_VALUE"
_CLASHES = ("id-conflict", "tool-renamed")
_NAMES_AN_ITEM = re.compile(
    r'"(\w+(Id|_id)|step_?[Nn]ame)"|_START|_END|_FINISHED|_ERROR'
)
_DEPEND_ON_VALUES = ("id-mismatch", "chunk-missing-field", "reopened-differently")


def validate_recording(
    package: Package, recording: Recording, given: agui.RunAgentInput | None = None
) -> list[Finding]:
    findings = list(recording.faults)
    held: list[agui.Message] = []
    asked: list[agui.Interrupt] = []
    for turn in turns_of(recording, package, given):
        request = with_activities(turn.request, held)
        validation = _Validation(package, replace(turn, request=request), asked)
        for frame in turn.frames:
            validation.check(frame)
        validation.close()
        findings += validation.findings
        held, asked = validation.messages, validation.interrupts
    return sorted(findings, key=lambda f: f.line)


def _may_open_or_close(frame: Frame) -> bool:
    return '"delta"' not in frame.text and bool(_NAMES_AN_ITEM.search(frame.text))


def _is_clash(event: Any, warning: agui.ProtocolWarning) -> bool:
    """Tell whether a reducer's warning is the first about an id that is used again."""
    is_opener = event.type.endswith(("_START", "TOOL_CALL_CHUNK"))
    return warning.code == "call-reused" or (is_opener and warning.code in _CLASHES)


class _Validation:
    def __init__(
        self, package: Package, turn: Turn, asked: list[agui.Interrupt]
    ) -> None:
        self.findings: list[Finding] = []
        self._package = package
        self._turn = turn
        self._line = self._run_line = turn.first_line
        self._last_frame_line = 0
        self._is_cut = False
        self._unread_events = 0
        """Unreadable events that may have opened or closed an item, in this run.

        Each is taken for the cause of one later fault of order.
        """
        self._is_mended = self._has_read_one = False
        self._is_out_of_order = self._was_skipped = False
        self._state_is_known = turn.request is not None
        self._drifted: defaultdict[str | None, DriftedPlaces] = defaultdict(
            DriftedPlaces
        )
        """By the id of an activity, or None for the state."""
        self._warnings: list[agui.ProtocolWarning] = []
        self._verifier = package.Verifier(
            producer=True,
            request=turn.request,
            on_fault=self._report_order,
            on_warning=self._report_producer_warning,
        )
        self._reducer = package.Reducer(
            *start_of(turn.request), on_warning=self._warnings.append
        )
        self._payloads = PayloadCheck(
            package,
            self._reducer,
            knows_state=self._state_is_known,
            request=turn.request,
            asked=asked,
        )

    @property
    def messages(self) -> list[agui.Message]:
        return list(self._reducer.messages)

    @property
    def interrupts(self) -> list[agui.Interrupt]:
        return list(self._reducer.run.interrupts)

    def check(self, frame: Frame) -> None:
        self._line = self._last_frame_line = frame.line
        if frame.text.strip() == END_MARKER and self._reducer.run.status != "running":
            return
        event = self._decode(frame)
        self._is_mended = event is None
        if event is None and not self._is_cut:
            event = mended_event(self._package, frame.text)
            if event is None and _may_open_or_close(frame):
                self._unread_events += 1
        if event is not None:
            self._has_read_one = True
            self._run_line = (
                frame.line if event.type == "RUN_STARTED" else self._run_line
            )
            self._is_out_of_order = self._was_skipped = False
            explicit_events = self._verifier.follow(event)
            self._reduce(event)
            self._check_payloads(explicit_events)
            if event.type in ("RUN_STARTED", "RUN_FINISHED", "RUN_ERROR"):
                self._unread_events = 0

    def close(self) -> None:
        last_line, self._line, self._is_mended = self._line, self._run_line, False
        try:
            self._verifier.close()
        except self._package.TruncatedStreamError as error:
            faults = [*self._turn.faults, *self.findings]
            is_explained = (faults and not self._has_read_one) or any(
                fault.code == "truncated" for fault in faults
            )
            # A fault of framing may have kept the rest from being read.
            is_unread = any(
                f.line > self._last_frame_line and f.code != "invalid-sse"
                for f in self._turn.faults
            )
            if not (is_explained or self._unread_events or is_unread):
                self._line = last_line
                self._report(error.code, error.message)

    def _decode(self, frame: Frame) -> agui.Event | None:
        limit = self._package.limits.max_frame_bytes
        if len(data := frame.data) > limit:
            self._report(
                "limit-exceeded", f"expected an event of at most {limit} bytes"
            )
            return None
        try:
            return self._package.decode_event(data)
        except self._package.LimitError as error:
            self._report(error.code, error.message)
        except self._package.DecodeError as error:
            if error.code == "invalid-json" and frame.is_cut:
                self._is_cut = True
                self._report("truncated", CUT_SHORT)
            elif error.code == "unknown-event" and (
                kind := json.loads(frame.text)["type"]
            ).startswith("THINKING_"):
                self._report("retired-shape", f"{kind} belongs to AG-UI 0.x", "/type")
            else:
                for fault in (error, *error.others):
                    self._report(fault.code, fault.message, fault.path)
        return None

    def _reduce(self, event: Any) -> None:
        self._warnings.clear()
        try:
            self._reducer.apply(event)
        except self._package.SequenceError:
            pass  # The verifier has reported the chunk.
        except self._package.LimitError as error:
            self._report(error.code, error.message)
            self._was_skipped = True
        if event.type == "STATE_SNAPSHOT":
            self._state_is_known = True
            self._follow_document(None, None)
        elif event.type == "STATE_DELTA":
            self._follow_document(None, event.delta)
        elif event.type in ("ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA"):
            self._follow_document(event.message_id, getattr(event, "patch", None))
        elif not (self._is_mended or self._is_out_of_order):
            for warning in self._warnings:
                if _is_clash(event, warning) or event.type == _WARNS_OF_TARGET:
                    self._report(warning.code, warning.message, warning.path, False)
            if event.type == "TEXT_MESSAGE_START" and not self._warnings:
                self._check_role(event)

    def _check_payloads(self, events: Sequence[agui.Event]) -> None:
        if self._is_mended or self._is_out_of_order or self._was_skipped:
            for event in events:
                self._payloads.skip(event)
        else:
            for code, message, path in self._payloads.after_all(events):
                self._report(code, message, path, code == BAD_PAYLOAD)

    def _check_role(self, event: agui.TextMessageStartEvent) -> None:
        """Warn of text that a consumer adds to an earlier message of another role."""
        held = self._reducer.find_message(event.message_id)
        if held is not None and held.role != (event.role or "assistant"):
            message = (
                f"{event.type}: {quote(held.id[:80])} is already a message of role"
                f" {quote(held.role)}, to which the text is added"
            )
            self._report("id-conflict", message, "/messageId", False)

    def _follow_document(
        self, key: str | None, patch: list[agui.JsonPatchOperation] | None
    ) -> None:
        """Report a failed patch, unless it concerns a place that had already drifted."""
        if patch is None:
            self._drifted.pop(key, None)
        drifted = self._drifted[key]
        if self._is_mended or self._was_skipped:
            drifted.add_everything()
            return
        for warning in self._warnings:
            is_known = key is not None or self._state_is_known
            is_fault = is_known and warning.code == "patch-failed"
            if not drifted.are_touched_by(patch or ()):
                self._report(warning.code, warning.message, warning.path, is_fault)
            if is_fault:
                drifted.add(patch or ())
            else:
                drifted.add_everything()

    def _report_order(self, error: agui.SequenceError) -> None:
        self._is_out_of_order = True
        if self._unread_events:
            self._unread_events -= 1
        # An emptied field is no evidence of a second fault.
        elif not (self._is_mended and error.code in _DEPEND_ON_VALUES):
            self._report(error.code, error.message)

    def _report_producer_warning(self, warning: agui.ProtocolWarning) -> None:
        """Report as a fault what a server only warns of."""
        if not self._is_mended:
            self._report(warning.code, warning.message, warning.path)
        if warning.code == "missing-snapshot":
            self._was_skipped = True

    def _report(
        self, code: str, message: str, path: str = "", is_fault: bool = True
    ) -> None:
        self.findings.append(
            Finding(self._turn.name, self._line, code, message, path, is_fault)
        )
