"""A thread: what each event does to it, what users see of it, and the reducer."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from .. import models
from .._codec.own_objects import without_dicts
from .._errors import WarningHandler, WarningLog, name_type, show
from .._limits import DEFAULT_LIMITS, Limits
from .._order.chunks import CHUNK_KINDS, EVENT_CLASSES, ChunkExpander
from .._order.faults import Faults
from .._order.tracker import TRACKED
from .._run import Run
from .._shapes import as_json
from ..models import Event, Message
from .calls import Calls
from .conversation import VERBATIM_KEY, Conversation
from .documents import Activities, SharedState
from .lifecycle import Lifecycle
from .texts import Texts

Effect = Callable[[Any, "ThreadView"], Iterable[models.BaseEvent]]
Effects = Mapping[Any, Effect]
"""By an event's class: a function that yields the standard events that it stands for."""


class Store:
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
        self.calls = calls = Calls(conversation)
        self.tracker = calls.tracker
        self.lifecycle = lifecycle = Lifecycle(conversation, calls)
        texts, activities = Texts(conversation), Activities(conversation, warn)
        # Steps and reasoning spans concern only the tracker. RAW, CUSTOM and whatever
        # a fork adds have no effect of their own.
        effects: dict[str, Callable[[Any], None]] = {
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
        self.stages = {kind: [effect] for kind, effect in effects.items()}
        """What takes an explicit event, by its type: its effect, then the tracker."""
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
        """Copy no messages snapshot from now on: each is decoded for this store alone."""
        stages = self.stages["MESSAGES_SNAPSHOT"]
        self.stages["MESSAGES_SNAPSHOT"] = [
            self.conversation.adopt_snapshot,
            *stages[1:],
        ]

    def with_effects(self, effects: Effects, thread: "ThreadView") -> "Store":
        """Return a store of the same thread that also has these effects.

        They refer to this one, which does not refer to them, so there is no cycle.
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
            if kind not in EVENT_CLASSES or kind in self.made_for or kind[:4] == "RUN_":
                raise TypeError(
                    f"the effect of {name_type(event)}: expected it to yield standard events"
                    f" that change messages or state, got {show(kind or made)}"
                )
            events += chunks.expand(without_dicts(made))
        self.made_for[event.type] = events = events + chunks.close_all()
        was_open, self.tracker.open = self.tracker.open, {}
        try:
            for made in events:
                for stage in self.stages.get(made.type, ()):
                    stage(made)
        finally:
            self.tracker.open = was_open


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
            self._store: Store = plain._store.with_effects(effects, plain)
        else:
            self._store = Store(messages, state, on_warning or WarningLog(), limits)
        self._set_up()

    def _set_up(self) -> None:
        """Add what a subclass needs, so that the arguments are declared only once."""

    @property
    def messages(self) -> list[Message]:
        """The conversation, in order."""
        return self._store.conversation.messages()

    @property
    def state(self) -> Any:
        """The shared state, as JSON data."""
        return self._store.state.value

    @property
    def state_drifted(self) -> bool:
        """Whether a patch has failed since the last state snapshot."""
        return self._store.state.has_drifted

    @property
    def run(self) -> Run:
        """The latest run."""
        return self._store.lifecycle.run

    def find_message(self, message_id: str) -> Message | None:
        """Return the first message with this id."""
        return self._store.conversation.find_message(message_id)

    def find_tool_call(self, tool_call_id: str) -> models.ToolCall | None:
        """Return the first tool call with this id."""
        return self._store.conversation.find_call(tool_call_id)

    def snapshot_events(self) -> list[Event]:
        """Restate the messages and state as events, which a reducer turns back."""
        messages = self._store.conversation.copies(self.messages)
        state = as_json(self.state, self._store.limits.max_depth)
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
        self._store.apply(without_dicts(event))


store_of: Callable[[ThreadView], Store] = attrgetter("_store")
"""Returns the writable side of a view, which is for this package alone."""
