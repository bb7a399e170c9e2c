"""The last stage: hands each explicit event to the part of the thread that it changes."""

from collections.abc import Iterable

from .. import models
from .._errors import WarningHandler
from .._limits import Limits
from .._order.handlers import Handlers, by_type
from ..models import EventType
from .budget import sendable
from .calls import Calls
from .conversation import Conversation
from .documents import Activities, SharedState
from .run_tracker import RunTracker
from .texts import Texts


class Store:
    """All that is known of a thread. Users read it through a `ThreadView`."""

    def __init__(
        self,
        messages: Iterable[object],
        state: object,
        warn: WarningHandler,
        limits: Limits,
    ) -> None:
        self.limits = limits
        self.conversation = conversation = Conversation(messages, warn, limits)
        self.state = SharedState(state, warn, limits)
        self.tracker = tracker = RunTracker(warn, limits)
        self.calls = calls = Calls(conversation, tracker)
        texts, activities = Texts(conversation), Activities(conversation, warn)
        # RAW, CUSTOM, REASONING_START, REASONING_END and whatever a newer schema adds
        # have no effect.
        effects: Handlers = {
            EventType.RUN_STARTED: self._start_run,
            EventType.RUN_FINISHED: self._finish_run,
            EventType.RUN_ERROR: self._fail_run,
            EventType.STEP_STARTED: tracker.start_step,
            EventType.STEP_FINISHED: tracker.finish_step,
            EventType.SUBAGENT_STARTED: tracker.start_subagent,
            EventType.SUBAGENT_FINISHED: tracker.finish_subagent,
            EventType.SUBAGENT_ERROR: tracker.fail_subagent,
            EventType.TEXT_MESSAGE_START: texts.start_text,
            EventType.TEXT_MESSAGE_CONTENT: texts.append,
            EventType.TEXT_MESSAGE_END: texts.end,
            EventType.REASONING_MESSAGE_START: texts.start_reasoning,
            EventType.REASONING_MESSAGE_CONTENT: texts.append,
            EventType.REASONING_MESSAGE_END: texts.end,
            EventType.REASONING_ENCRYPTED_VALUE: conversation.set_encrypted_value,
            EventType.TOOL_CALL_START: calls.start,
            EventType.TOOL_CALL_ARGS: calls.append,
            EventType.TOOL_CALL_END: calls.end,
            EventType.TOOL_CALL_RESULT: calls.add_result,
            EventType.ACTIVITY_SNAPSHOT: activities.take_snapshot,
            EventType.ACTIVITY_DELTA: activities.patch,
            EventType.MESSAGES_SNAPSHOT: self._take_messages,
            EventType.STATE_SNAPSHOT: self.state.take_snapshot,
            EventType.STATE_DELTA: self.state.patch,
        }
        self.effects = by_type(effects)

    def break_off(self) -> None:
        """Note that the stream was cut or rejected."""
        self.conversation.flush()
        if self.tracker.run.status != "failed":
            self.tracker.run.status = "truncated"

    def _start_run(self, event: models.RunStartedEvent) -> None:
        self.tracker.start(event)
        self.calls.start_run()
        self.conversation.add_missing(event.input.messages if event.input else ())

    def _finish_run(self, event: models.RunFinishedEvent) -> None:
        sendable(event.outcome, self.limits, 1)  # Its interrupts stay with the thread.
        self.conversation.flush()
        self.tracker.finish(event)
        if self.tracker.run.status == "cancelled":
            self.calls.mark_cut()

    def _fail_run(self, event: models.RunErrorEvent) -> None:
        self.conversation.flush()
        self.tracker.fail(event)
        self.calls.mark_cut()

    def _take_messages(self, event: models.MessagesSnapshotEvent) -> None:
        self.conversation.take_snapshot(event)
        self.calls.drop_answered()
