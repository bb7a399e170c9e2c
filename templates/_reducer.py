"""What events amount to: the messages, the state and the run of a thread."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from . import models
from ._chunks import CHUNK_KINDS, EVENT_CLASSES, ChunkExpander
from ._codec import as_own_event
from ._errors import (
    Faults,
    ProtocolWarning,
    WarningHandler,
    WarningLog,
    name_type,
    show,
)
from ._json import Json
from ._limits import DEFAULT_LIMITS, Limits
from ._message_events import VERBATIM_KEY, Activities, Calls, Conversation, Texts
from ._order import TRACKED, Tracker
from ._patch import (
    AROUND_STATE,
    Budget,
    PatchError,
    apply_patch,
    sendable,
)
from ._run import Run, RunFailure, Subagent
from ._second_pass import as_json
from .models import Event, Message


class SharedState:
    """The state, which events set whole and then patch."""

    def __init__(self, value: object, warn: WarningHandler, limits: Limits) -> None:
        self._warn = warn
        self._budget = Budget("the state", limits, AROUND_STATE)
        self.value: Json = {}
        self.has_drifted = False
        self._budget.reset(self.value)
        if value is not ... and value is not None:
            self.replace(value)

    def replace(self, value: object) -> None:
        data = sendable(value, self._budget.limits, AROUND_STATE)
        self._budget.reset(data)
        self.value, self.has_drifted = data, False

    def take_snapshot(self, event: "models.StateSnapshotEvent") -> None:
        self.replace(event.snapshot)

    def patch(self, event: "models.StateDeltaEvent") -> None:
        try:
            self.value = apply_patch(self.value, event.delta, self._budget)
        except PatchError as error:
            self.has_drifted = True
            path = f"/delta/{error.index}"
            message = (
                f"{name_type(event)} {path}: {error}; the state is unchanged, and may differ"
                " from the agent's until the next snapshot"
            )
            self._warn(ProtocolWarning("patch-failed", message, path))


class Lifecycle:
    """What the events that start and end runs and subagents do to the `Run`."""

    def __init__(
        self, conversation: Conversation, calls: Calls, tracker: Tracker
    ) -> None:
        self._conversation, self._calls, self._tracker = conversation, calls, tracker
        self._max_depth = conversation.limits.max_depth
        self.run = Run()
        self._begin()

    def _begin(self, **fields: Any) -> None:
        self._calls.start_run()
        self._is_of_earlier_stream = False
        self.run = Run(
            interrupts=list(self.run.interrupts),
            _open=self._tracker.open,
            _unanswered=self._tracker.unanswered,
            **fields,
        )

    def start_stream(self) -> None:
        self._is_of_earlier_stream = True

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
        if self._is_of_earlier_stream:  # This run failed before it could start.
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
            self._tracker.break_off()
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


Effect = Callable[[Any, "ThreadView"], Iterable[models.BaseEvent]]
Effects = Mapping[Any, Effect]
"""By an event's class: a function that yields the standard events that it stands for."""


class WritableThread:
    """All that is known of a thread. Users read it through a `ThreadView`."""

    def __init__(
        self,
        messages: Iterable[object],
        state: object,
        warn: WarningHandler,
        limits: Limits,
    ) -> None:
        self.warn, self.limits = warn, limits
        self.conversation = conversation = Conversation(messages, warn, limits)
        self.state = SharedState(state, warn, limits)
        self.tracker = tracker = Tracker(arguments_of=conversation.arguments_of)
        self.calls = calls = Calls(conversation, tracker)
        self.lifecycle = lifecycle = Lifecycle(conversation, calls, tracker)
        texts, activities = Texts(conversation), Activities(conversation, warn)
        # Steps and reasoning spans concern only the tracker. RAW, CUSTOM and whatever
        # a fork adds change nothing, unless a user gives them an effect.
        appliers: dict[str, Callable[[Any], None]] = {
            "RUN_STARTED": lifecycle.start,
            "RUN_FINISHED": lifecycle.finish,
            "RUN_ERROR": lifecycle.fail,
            "SUBAGENT_STARTED": lifecycle.start_subagent,
            "SUBAGENT_FINISHED": lifecycle.finish_subagent,
            "SUBAGENT_ERROR": lifecycle.fail_subagent,
            "TEXT_MESSAGE_START": texts.start,
            "TEXT_MESSAGE_CONTENT": texts.append,
            "TEXT_MESSAGE_END": texts.end,
            "REASONING_MESSAGE_START": texts.start,
            "REASONING_MESSAGE_CONTENT": texts.append,
            "REASONING_MESSAGE_END": texts.end,
            "REASONING_ENCRYPTED_VALUE": conversation.set_encrypted_value,
            "TOOL_CALL_START": calls.start,
            "TOOL_CALL_ARGS": calls.append,
            "TOOL_CALL_END": calls.end,
            "TOOL_CALL_RESULT": calls.add_result,
            "ACTIVITY_SNAPSHOT": activities.take_snapshot,
            "ACTIVITY_DELTA": activities.patch,
            "MESSAGES_SNAPSHOT": conversation.take_snapshot,
            "STATE_SNAPSHOT": self.state.take_snapshot,
            "STATE_DELTA": self.state.patch,
        }
        self.stages = {kind: [applier] for kind, applier in appliers.items()}
        """What takes an explicit event, by its type: its applier, then the tracker."""
        for kind in TRACKED:
            self.stages.setdefault(kind, []).append(self.tracker.note)
        self.made_for: dict[str, list[Event]] = {}
        """By each type that was given an effect: what that made for its latest event."""

    def apply(self, event: Event) -> Sequence[Event]:
        """Apply an event, and return the explicit events that it amounts to."""
        explicit_events = self.tracker.chunks.expand(event)
        for explicit in explicit_events:
            for stage in self.stages.get(explicit.type, ()):
                stage(explicit)
        return explicit_events

    def adopt_snapshots(self) -> None:
        """Copy no messages snapshot from now on: each is decoded for this thread alone."""
        stages = self.stages["MESSAGES_SNAPSHOT"]
        self.stages["MESSAGES_SNAPSHOT"] = [
            self.conversation.adopt_snapshot,
            *stages[1:],
        ]

    def with_effects(self, effects: Effects, thread: "ThreadView") -> "WritableThread":
        """Return a twin that shares this thread, and also has these effects.

        The effects refer to this object and not to the twin, so there is no cycle.
        """
        extended = copy.copy(self)
        extended.stages = dict(self.stages)
        for cls, effect in effects.items():
            kind = next((k for k, known in EVENT_CLASSES.items() if known is cls), None)
            if kind is None or kind in self.stages or kind in CHUNK_KINDS:
                raise TypeError(
                    f"effects: {cls!r} is no event class, or has its own effect"
                )
            extended.stages[kind] = [partial(self._apply_effect, effect, thread)]
            self.made_for[kind] = []
        return extended

    def _apply_effect(self, effect: Effect, thread: "ThreadView", event: Event) -> None:
        """What it makes is no part of the stream, so it opens and closes nothing there."""
        chunks, events = ChunkExpander(Faults()), list[Event]()
        given: Any = effect(event, thread)
        for made in given if issubclass(type(given), Iterator | Sequence) else [given]:
            kind = getattr(made, "type", "")
            if (
                kind not in EVENT_CLASSES
                or kind in self.made_for
                or kind.startswith("RUN_")
            ):
                raise TypeError(
                    f"the effect of {name_type(event)}: expected it to yield standard events"
                    f" that change messages or state, got {show(kind or made)}"
                )
            events += chunks.expand(as_own_event(made))
        self.made_for[event.type] = events = events + chunks.close_all()
        with self.tracker.apart_from_the_stream():
            for made in events:
                for stage in self.stages.get(made.type, ()):
                    stage(made)


class ThreadView:
    """The messages, state and run that events have given so far.

    What it returns is live: later events change it in place. Treat it as read-only,
    and copy what must stay as it is. A text of over 32,768 characters may lag while it
    streams: `messages`, `find_message` and `find_tool_call` bring it up to date.
    """

    def __init__(
        self,
        messages: Iterable[Message | Mapping[str, Any]] = (),
        state: Any = ...,
        *,
        effects: Effects | None = None,
        on_warning: WarningHandler | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        if effects:
            plain = ThreadView(messages, state, on_warning=on_warning, limits=limits)
            self._writable: WritableThread = plain._writable.with_effects(
                effects, plain
            )
        else:
            self._writable = WritableThread(
                messages, state, on_warning or WarningLog(), limits
            )
        self._set_up()

    def _set_up(self) -> None:
        """Add what a subclass needs, so that the arguments are declared only once."""

    @property
    def messages(self) -> list[Message]:
        """The conversation, in order."""
        return self._writable.conversation.messages()

    @property
    def state(self) -> Any:
        """The shared state, as JSON data."""
        return self._writable.state.value

    @property
    def state_drifted(self) -> bool:
        """Whether a patch has failed since the last state snapshot."""
        return self._writable.state.has_drifted

    @property
    def run(self) -> Run:
        """The latest run."""
        return self._writable.lifecycle.run

    def find_message(self, message_id: str) -> Message | None:
        """Return the first message with this id."""
        return self._writable.conversation.find_message(message_id)

    def find_tool_call(self, tool_call_id: str) -> models.ToolCall | None:
        """Return the first tool call with this id."""
        return self._writable.conversation.find_call(tool_call_id)

    def snapshot_events(self) -> list[Event]:
        """Restate the messages and state as events, which a reducer turns back."""
        messages = self._writable.conversation.copies(self.messages)
        state = as_json(self.state, self._writable.limits.max_depth)
        return [
            models.MessagesSnapshotEvent(
                messages=messages, metadata={VERBATIM_KEY: True}
            ),
            models.StateSnapshotEvent(snapshot=state),
        ]


class Reducer(ThreadView):
    """Applies events to a conversation. It checks no order: see `Verifier`.

    It never changes an event, nor an object that it was given.

    Args:
        messages: The history so far, as objects or wire-shaped dicts.
        state: The state so far; `{}` if not given, or None.
        effects: By class, `function(event, thread)` yields what to apply for an event.
        on_warning: Hears of what could not be applied. The default logs it.
        limits: Bounds on the size and nesting of what it holds.
    """

    def apply(self, event: Event) -> None:
        """Apply one event. A malformed chunk raises `SequenceError`."""
        self._writable.apply(as_own_event(event))


writable_of: Callable[[ThreadView], WritableThread] = attrgetter("_writable")
"""Returns the writable side of a view, which is for this package alone."""
