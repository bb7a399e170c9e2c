"""Finds every fault in a recording: against the schema, the order and the state."""

import json
from typing import Any

from .bindings import Bindings
from .findings import Finding
from .recording import Frame, Recording
from .salvage import salvage

END_MARKER = "[DONE]"
CUT_SHORT = "expected the rest of this event, but the stream ended"

# For other events, a missing target only follows from a fault of order.
_WARNS_OF_TARGET = "REASONING_ENCRYPTED_VALUE"
_DEPEND_ON_VALUES = ("id-mismatch", "chunk-missing-field", "reopened-differently")


def validate_recording(bindings: Bindings, recording: Recording) -> list[Finding]:
    validation = _Validation(bindings, recording)
    for index, frame in enumerate(recording.frames):
        validation.check(index, frame)
    validation.close()
    return sorted([*recording.faults, *validation.findings], key=lambda f: f.line)


class _Validation:
    def __init__(self, bindings: Bindings, recording: Recording) -> None:
        self.findings: list[Finding] = []
        self._bindings = bindings
        self._agui = agui = bindings.agui
        self._recording = recording
        self._line = self._run_line = 1
        self._is_cut = False
        self._is_guess = False
        self._state_is_known = bindings.request is not None
        self._state_is_lost = False
        self._unsettled_activities: set[str] = set()
        self._warnings: list[Any] = []
        self._verifier = agui.Verifier(
            producer=True, request=bindings.request, on_fault=self._report_order
        )
        self._reducer = agui.Reducer(*bindings.start, on_warning=self._warnings.append)

    def check(self, index: int, frame: Frame) -> None:
        self._line = frame.line
        if frame.text.strip() == END_MARKER and self._reducer.run.status != "running":
            return
        event = self._decode(frame)
        self._is_guess = event is None
        if event is None and not self._is_cut:
            event = salvage(self._bindings, self._recording.frames, index)
        if event is not None:
            self._run_line = (
                frame.line if event.type == "RUN_STARTED" else self._run_line
            )
            self._verifier.check(event)
            self._reduce(event)

    def close(self) -> None:
        last_line, self._line, self._is_guess = self._line, self._run_line, False
        try:
            self._verifier.close()
        except self._agui.TruncatedStreamError as error:
            if not (
                self._is_cut
                or any(f.code == "truncated" for f in self._recording.faults)
            ):
                self._line = last_line
                self._report(error.code, error.message)

    def _decode(self, frame: Frame) -> Any:
        limit = self._agui.Limits().max_frame_bytes
        if len(data := frame.data) > limit:
            self._report(
                "limit-exceeded", f"expected an event of at most {limit} bytes"
            )
            return None
        try:
            return self._agui.decode_event(data)
        except self._agui.LimitError as error:
            self._report(error.code, error.message)
        except self._agui.DecodeError as error:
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
        except self._agui.SequenceError:
            pass  # The verifier has reported the chunk.
        except self._agui.LimitError as error:
            self._report(error.code, error.message)
        if event.type in ("STATE_SNAPSHOT", "STATE_DELTA"):
            self._follow_state(event)
        elif event.type in ("ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA"):
            self._follow_activity(event)
        elif not self._is_guess:
            for warning in self._warnings:
                is_opener = warning.code == "id-conflict" and event.type.endswith(
                    "_START"
                )
                if is_opener or event.type == _WARNS_OF_TARGET:
                    self._report(warning.code, warning.message, warning.path, False)

    def _follow_state(self, event: Any) -> None:
        """Report a failed patch, unless the state was already in doubt."""
        if event.type == "STATE_SNAPSHOT":
            self._state_is_known, self._state_is_lost = True, False
        self._state_is_lost |= self._is_guess
        for warning in self._warnings if not self._state_is_lost else ():
            self._report(
                warning.code, warning.message, warning.path, self._state_is_known
            )
            self._state_is_lost = True

    def _follow_activity(self, event: Any) -> None:
        unsettled = self._unsettled_activities
        if event.type == "ACTIVITY_SNAPSHOT":
            unsettled.discard(event.message_id)
        if not self._is_guess and event.message_id not in unsettled:
            for warning in self._warnings:
                is_fault = warning.code == "patch-failed"
                self._report(warning.code, warning.message, warning.path, is_fault)
        if self._is_guess or self._warnings:
            unsettled.add(event.message_id)

    def _report_order(self, error: Any) -> None:
        # A guessed id or name is no evidence of a second fault.
        if not (self._is_guess and error.code in _DEPEND_ON_VALUES):
            self._report(error.code, error.message)

    def _report(
        self, code: str, message: str, path: str = "", is_fault: bool = True
    ) -> None:
        self.findings.append(
            Finding(self._recording.name, self._line, code, message, path, is_fault)
        )
