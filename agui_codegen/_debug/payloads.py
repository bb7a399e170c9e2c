"""Checks what events carry against the project's payloads, and that arguments are JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from .._problems import quote
from .package import Package

if TYPE_CHECKING:
    from .package import Carried, Thread, agui

BAD_PAYLOAD = "invalid-payload"
BAD_ARGUMENTS = "invalid-arguments"


class PayloadFault(NamedTuple):
    code: str
    message: str
    path: str = ""
    """A pointer into the payload."""


class PayloadCheck:
    """Follows a reducer, a consumer or a client, from where it stands now."""

    def __init__(
        self,
        package: Package,
        thread: Thread,
        *,
        knows_state: bool,
        request: agui.RunAgentInput | None,
        asked: Iterable[agui.Interrupt] = (),
    ) -> None:
        """`asked` is the interrupts that the request may answer."""
        self._package = package
        self._payloads = package.payloads
        self._request = request
        self._reasons = _reasons_of(asked)
        self._thread = thread
        self._knows_state = knows_state
        self._first_state = deepcopy(thread.state) if self._payloads else None
        self._known_calls = set(_call_ids(thread.messages))
        self._faulty_calls: set[str] = set()

    def skip(self, event: Any) -> None:
        """Note a faulty event, so that what it leaves incomplete is not reported too."""
        if event.type.startswith("STATE_"):
            self._knows_state = False
        elif event.type.startswith("TOOL_CALL_"):
            self._faulty_calls.add(event.tool_call_id)

    def after_all(self, events: Sequence[agui.Event]) -> Iterator[PayloadFault]:
        """Judge the events that one event expands to, unless it cuts a call short."""
        if events and not _breaks_off(events[-1]):
            for event in events:
                yield from self.after(event)

    def after(self, event: Any) -> Iterator[PayloadFault]:
        """Judge an event that has been applied. It is never a chunk."""
        if event.type == "TOOL_CALL_START":
            self._known_calls.add(event.tool_call_id)
        elif event.type == "STATE_SNAPSHOT":
            self._knows_state = True
        elif event.type == "MESSAGES_SNAPSHOT":
            yield from self._in_snapshot(event.messages)
        elif event.type == "RUN_STARTED":
            yield from self._of_answers(self._request or getattr(event, "input", None))
            self._request = None  # It began only the first run.
        elif event.type == "RUN_FINISHED":
            asked = getattr(getattr(event, "outcome", None), "interrupts", ())
            self._reasons = _reasons_of(asked)
        if event.type == "STATE_DELTA" and (
            self._thread.state_drifted or not self._knows_state
        ):
            return  # What we hold is not what the producer has.
        if event.type == "TOOL_CALL_END" and event.tool_call_id in self._faulty_calls:
            return
        if self._payloads and (
            carried := self._payloads.carried_by(event, self._thread)
        ):
            yield from self._of_payload(carried)
        elif event.type == "TOOL_CALL_END":
            yield from self._of_arguments(event.tool_call_id)

    def _in_snapshot(self, messages: list[agui.Message]) -> Iterator[PayloadFault]:
        """Judge its activities and new calls as if each had had an event."""
        for message in messages:
            if message.role == "activity":
                event = SimpleNamespace(type="ACTIVITY_SNAPSHOT", message_id=message.id)
                yield from self.after(event)
        for call_id in _call_ids(messages):
            if call_id not in self._known_calls:
                self._known_calls.add(call_id)
                event = SimpleNamespace(type="TOOL_CALL_END", tool_call_id=call_id)
                yield from self.after(event)

    def _of_payload(self, carried: Carried) -> Iterator[PayloadFault]:
        held = self._first_state if carried.kind == "state" else None
        try:
            carried.payload.check(carried.data(), held)
        except self._package.DecodeError as error:
            yield from _faults(carried.kind, error)

    def _of_answers(self, request: agui.RunAgentInput | None) -> Iterator[PayloadFault]:
        if self._payloads is None:
            return
        for entry in getattr(request, "resume", None) or ():
            reason = self._reasons.get(entry.interrupt_id)
            if reason is None or entry.status != "resolved":
                continue
            try:
                if payload := self._payloads.by_kind_and_name.get(("answer", reason)):
                    payload.check(entry.payload, None)
            except self._package.DecodeError as error:
                yield from _faults("answer", error)

    def _of_arguments(self, call_id: str) -> Iterator[PayloadFault]:
        call = self._thread.find_tool_call(call_id)
        if call is None or not call.function.arguments:
            return
        try:
            self._package.load_json(call.function.arguments, self._package.limits)
        except self._package.DecodeError as error:
            name = quote(call.function.name[:80])
            yield PayloadFault(
                BAD_ARGUMENTS, f"the arguments of {name}: {error.message}"
            )


def _faults(kind: str, error: agui.DecodeError) -> Iterator[PayloadFault]:
    label = "" if kind == "state" else f"{kind} "
    for each in (error, *error.others):
        yield PayloadFault(BAD_PAYLOAD, label + each.message, each.path)


def _reasons_of(interrupts: Iterable[agui.Interrupt]) -> dict[str, str | None]:
    """A fork's interrupts may have no reason."""
    return {one.id: getattr(one, "reason", None) for one in interrupts}


def _breaks_off(event: Any) -> bool:
    outcome = getattr(getattr(event, "outcome", None), "type", None)
    return event.type in ("RUN_ERROR", "SUBAGENT_ERROR") or outcome == "cancelled"


def _call_ids(messages: list[agui.Message]) -> Iterator[str]:
    return (c.id for m in messages for c in getattr(m, "tool_calls", None) or ())
