"""Reduces events to messages, state and the facts of the run."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import models
from .._errors import ProtocolWarning, WarningHandler, WarningLog
from .._limits import DEFAULT_LIMITS, Limits
from .._order.chunks import ChunkExpander
from .._order.faults import Faults
from .._run import Run
from .._shapes import as_json, without_dicts
from ..models import Event, EventType, Message
from .budget import AROUND_STATE, Budget, sendable
from .conversation import VERBATIM_KEY, Conversation
from .patch import PatchError, apply_patch
from .run_tracker import RunTracker


class ThreadView:
    """The messages, state and run that events have given so far.

    What it returns is live: later events change it in place. Treat it as read-only,
    and copy what must stay as it is.
    """

    def __init__(
        self,
        messages: Iterable[Message | Mapping[str, Any]] = (),
        state: Any = ...,
        *,
        on_warning: WarningHandler | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self._warn = on_warning or WarningLog()
        self._limits = limits
        self._conversation = Conversation(messages, self._warn, limits)
        self._tracker = RunTracker(self._warn, limits)
        self._budget = Budget("the state", limits, AROUND_STATE)
        is_absent = state is ... or state is None
        self._state: Any = {} if is_absent else sendable(state, limits, AROUND_STATE)
        self._budget.reset(self._state)
        self._state_drifted = False
        self._expander = ChunkExpander(Faults())
        self._effects = self._list_effects()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle from before the state had a limit, too."""
        vars(self).update(state)
        if "_budget" not in state:
            self._budget = Budget("the state", self._limits, AROUND_STATE)
            self._budget.adopt([self._state])
            self._effects = self._list_effects()

    def _list_effects(self) -> dict[str, Callable[[Any], None]]:
        conversation, tracker = self._conversation, self._tracker
        # Chunks are expanded first. RAW, CUSTOM, REASONING_START, REASONING_END and
        # whatever a newer schema adds have no effect.
        return {
            EventType.RUN_STARTED: self._start_run,
            EventType.RUN_FINISHED: self._finish_run,
            EventType.RUN_ERROR: self._fail_run,
            EventType.STEP_STARTED: tracker.start_step,
            EventType.STEP_FINISHED: tracker.finish_step,
            EventType.SUBAGENT_STARTED: tracker.start_subagent,
            EventType.SUBAGENT_FINISHED: tracker.finish_subagent,
            EventType.SUBAGENT_ERROR: tracker.fail_subagent,
            EventType.TEXT_MESSAGE_START: conversation.start_text,
            EventType.TEXT_MESSAGE_CONTENT: conversation.append_text,
            EventType.TEXT_MESSAGE_END: conversation.end_message,
            EventType.REASONING_MESSAGE_START: conversation.start_reasoning,
            EventType.REASONING_MESSAGE_CONTENT: conversation.append_text,
            EventType.REASONING_MESSAGE_END: conversation.end_message,
            EventType.REASONING_ENCRYPTED_VALUE: conversation.set_encrypted_value,
            EventType.TOOL_CALL_START: self._start_call,
            EventType.TOOL_CALL_ARGS: conversation.append_arguments,
            EventType.TOOL_CALL_END: self._end_call,
            EventType.TOOL_CALL_RESULT: self._add_result,
            EventType.ACTIVITY_SNAPSHOT: conversation.set_activity,
            EventType.ACTIVITY_DELTA: conversation.patch_activity,
            EventType.MESSAGES_SNAPSHOT: self._set_messages,
            EventType.STATE_SNAPSHOT: self._set_state,
            EventType.STATE_DELTA: self._patch_state,
        }

    @property
    def messages(self) -> list[Message]:
        """The conversation, in order."""
        return self._conversation.history.messages

    @property
    def state(self) -> Any:
        """The shared state, as JSON data."""
        return self._state

    @property
    def state_drifted(self) -> bool:
        """Whether a patch has failed since the last state snapshot."""
        return self._state_drifted

    @property
    def run(self) -> Run:
        """The latest run."""
        return self._tracker.run

    def find_message(self, message_id: str) -> Message | None:
        """Return the first message with this id."""
        return self._conversation.history.by_id.get(message_id)

    def find_tool_call(self, tool_call_id: str) -> models.ToolCall | None:
        """Return the first tool call with this id."""
        return self._conversation.history.calls.get(tool_call_id)

    def snapshot_events(self) -> list[Event]:
        """Restate the messages and state as events, which a reducer turns back."""
        messages = self._conversation.copies(self.messages)
        state = as_json(self._state, self._limits.max_depth)
        return [
            models.MessagesSnapshotEvent(
                messages=messages, metadata={VERBATIM_KEY: True}
            ),
            models.StateSnapshotEvent(snapshot=state),
        ]

    def _start_run(self, event: models.RunStartedEvent) -> None:
        self._tracker.start(event)
        self._conversation.start_run(event)

    def _finish_run(self, event: models.RunFinishedEvent) -> None:
        sendable(event.outcome, self._limits, 1)  # Its interrupts stay with the thread.
        self._tracker.finish(event)
        if self.run.status == "cancelled":
            self._mark_cut_calls()

    def _fail_run(self, event: models.RunErrorEvent) -> None:
        self._tracker.fail(event)
        self._mark_cut_calls()

    def _mark_cut_calls(self) -> None:
        """An end proves nothing here: producers close what is open when they stop."""
        for call_id in self.run.pending_tool_call_ids:
            text = self._arguments(call_id)
            if text.lstrip().startswith(("{", "[", '"')) and not is_whole_json(text):
                self._tracker.mark_call(call_id, "cut")

    def _arguments(self, call_id: str) -> str:
        call = self.find_tool_call(call_id)
        return call.function.arguments if call else ""

    def _start_call(self, event: models.ToolCallStartEvent) -> None:
        is_new = event.tool_call_id not in self._conversation.calls_of_run
        self._conversation.start_call(event)
        if is_new:
            self._tracker.start_call(event.tool_call_id)
        else:
            self._tracker.mark_call(event.tool_call_id, "unended")
        self._expander.cut_off_calls.discard(event.tool_call_id)

    def _end_call(self, event: models.ToolCallEndEvent) -> None:
        self._conversation.end_call(event)
        call_id = event.tool_call_id
        is_made_up = call_id in self._expander.cut_off_calls
        is_cut = is_made_up and not is_whole_json(self._arguments(call_id))
        self._tracker.mark_call(call_id, "cut" if is_cut else None)

    def _add_result(self, event: models.ToolCallResultEvent) -> None:
        self._conversation.add_result(event)
        self._tracker.answer_call(event.tool_call_id)

    def _set_messages(self, event: models.MessagesSnapshotEvent) -> None:
        self._conversation.take_snapshot(event)
        for call_id in self.run.pending_tool_call_ids:
            if self._conversation.history.is_answered(call_id):
                self._tracker.answer_call(call_id)

    def _set_state(self, event: models.StateSnapshotEvent) -> None:
        state = sendable(event.snapshot, self._limits, AROUND_STATE)
        self._budget.reset(state)
        self._state, self._state_drifted = state, False

    def _patch_state(self, event: models.StateDeltaEvent) -> None:
        try:
            self._state = apply_patch(self._state, event.delta, self._budget)
        except PatchError as error:
            self._state_drifted = True
            path = f"/delta/{error.index}"
            message = (
                f"{event.type} {path}: {error}; the state is unchanged, and may differ"
                " from the agent's until the next snapshot"
            )
            self._warn(ProtocolWarning("patch-failed", message, path))


class Reducer(ThreadView):
    """Applies events to a conversation. It checks no order: see `Verifier`.

    It never changes an event, nor an object that it was given.

    Args:
        messages: The history so far, as objects or wire-shaped dicts.
        state: The state so far; `{}` if not given, or None.
        on_warning: Hears of what could not be applied. The default logs it.
        limits: Bounds on the size and nesting of what it holds.
    """

    def apply(self, event: Event) -> None:
        """Apply one event. A malformed chunk raises `SequenceError`."""
        for explicit in self._expander.expand(without_dicts(event)):
            effect = self._effects.get(explicit.type)
            if effect is not None:
                effect(explicit)


def is_whole_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
