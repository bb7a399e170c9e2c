"""What events do to the messages.

`Conversation` holds them. `Texts`, `Calls` and `Activities` each write one kind.
"""

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from io import StringIO
from typing import Any, TypeAlias, cast

from . import _schema as schema
from . import models
from ._backend import assign, parse
from ._codec import first_pass, write_any
from ._errors import (
    DecodeError,
    LimitError,
    ProtocolWarning,
    WarningHandler,
    name_type,
    show,
)
from ._json import JsonObject, is_cut_json
from ._limits import Limits
from ._message_list import History, reconcile
from ._order import Tracker, calls_of
from ._patch import (
    AROUND_CALL_FIELD,
    AROUND_MESSAGE_FIELD,
    Budget,
    PatchError,
    apply_patch,
    sendable,
)
from ._second_pass import read
from ._shapes import MISMATCHES, Object, Tagged, class_shape, make
from ._versions import Translator
from .models import Event, Message, ToolCall

SHORT = 32 * 1024
_BATCH_SHARE = 1 / 8
_FIRST_LOW_SURROGATE = "\udc00"
"""A delta that sorts before it does not begin with the second half of a character."""


class GrowingTexts:
    """Grows one attribute of objects, each known by an id, at a linear cost.

    Adding to a string copies it. A short text can afford that for each delta. A long one
    collects its deltas, and takes them in once they are worth the copy, or when it is read.
    """

    def __init__(self, attribute: str) -> None:
        self._attribute = attribute
        self._backlogs: dict[str, tuple[object, StringIO]] = {}

    def append(self, key: str, holder: object, text: str, delta: str) -> None:
        """Take a delta to the text that the holder has."""
        if len(text) < SHORT:
            assign(holder, self._attribute, _joined(text, delta))
            return
        if key not in self._backlogs:
            self._backlogs[key] = holder, StringIO()
        _, backlog = self._backlogs[key]
        backlog.write(delta)
        if backlog.tell() > len(text) * _BATCH_SHARE:
            self.flush(key)

    def flush(self, key: str) -> None:
        """Bring one text up to date."""
        if key in self._backlogs:
            holder, backlog = self._backlogs.pop(key)
            text = getattr(holder, self._attribute)
            assign(holder, self._attribute, _joined(text, backlog.getvalue()))

    def flush_all(self) -> None:
        for key in list(self._backlogs):
            self.flush(key)


def _joined(text: str, more: str) -> str:
    """Join texts, and mend each character that a JavaScript producer cut in two."""
    if more.isascii():
        return text + more
    units = (text[-1:] + more).encode("utf-16-le", "surrogatepass")
    return text[:-1] + units.decode("utf-16-le", "surrogatepass")


VERBATIM_KEY = "agui-codegen/verbatim"
"""Marks a snapshot as the whole conversation, to be taken just as it is."""
_KEYS_WITH_RULES = {
    *("timestamp", "rawEvent", "metadata", "subagentRunId", "content", "toolCalls")
}


class Conversation:
    """Owns its messages: whatever comes from an event or a caller is copied."""

    def __init__(
        self, messages: Iterable[object], warn: WarningHandler, limits: Limits
    ) -> None:
        self._warn = warn
        self.limits = limits
        self.activity_budget = Budget("all activities", limits, AROUND_MESSAGE_FIELD)
        self.contents = GrowingTexts("content")
        self.arguments = GrowingTexts("arguments")
        self.history = History(self.copies(messages))
        self._exchange_activities([], self.history.messages)

    def messages(self) -> list[Message]:
        self.flush()
        return self.history.messages

    def count_ids(self) -> int:
        return len(self.history.by_id)

    def find_message(self, message_id: str) -> Message | None:
        message = self.history.by_id.get(message_id)
        self.contents.flush(message_id)
        if message and calls_of(message):
            self.arguments.flush_all()
        return message

    def find_call(self, call_id: str) -> ToolCall | None:
        self.arguments.flush(call_id)
        return self.history.calls.get(call_id)

    def arguments_of(self, call_id: str) -> str:
        call = self.find_call(call_id)
        return call.function.arguments if call else ""

    def flush(self) -> None:
        """Bring every growing text up to date."""
        self.contents.flush_all()
        self.arguments.flush_all()

    def copies(self, messages: Iterable[object]) -> list[Message]:
        """Copy objects or wire-shaped dicts: by the first pass, if that takes them."""
        messages, depth = list(messages), self.limits.max_depth - AROUND_MESSAGE_FIELD
        text = first_pass(write_any, messages, replace(self.limits, max_depth=depth))
        read_message: Any = schema.Message.compiled
        if text and read_message:
            with suppress(*MISMATCHES):
                return list(map(read_message, parse(text)))
        data = [sendable(m, self.limits, AROUND_MESSAGE_FIELD - 1) for m in messages]
        # Retired shapes are normal in stored history, so they give no warning.
        Translator(lambda warning: None).translate_messages(data)
        copies = (
            read(schema.Message, item, f"message {index}", self._warn)
            for index, item in enumerate(data)
        )
        return [message for message in copies if message is not None]

    def add_missing(self, messages: Iterable[Message]) -> None:
        new: dict[str, Message] = {}
        for message in self.copies(messages):
            if message.id not in self.history.by_id:
                new.setdefault(message.id, message)
        self._exchange_activities([], list(new.values()))
        for message in new.values():
            self.history.append(message)

    def take_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        self._merge_snapshot(event, self.copies(event.messages))

    def adopt_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        """Take a snapshot that nobody else holds, and so needs no copy."""
        self._merge_snapshot(event, event.messages)

    def adopt(self, messages: list[Message]) -> None:
        """Hold just these messages, which nobody else may change."""
        self._exchange_activities(self.messages(), messages)
        self.history.reset(messages)

    def overwrite(self, held: Message, new: Message) -> None:
        """Put a message in another's place. Only ids that clash lead here."""
        if new is not held:
            messages = list(self.messages())
            messages[next(i for i, m in enumerate(messages) if m is held)] = new
            self.history.reset(messages)

    def set_encrypted_value(self, event: "models.ReasoningEncryptedValueEvent") -> None:
        finders = {"tool-call": self.find_call, "message": self.find_message}
        find = finders.get(event.subtype)
        target: Any = find(event.entity_id) if find else None
        if not hasattr(target, "encrypted_value"):
            self.skip(event, f"no {event.subtype} {show(event.entity_id)} can hold it")
            return
        target.encrypted_value = event.encrypted_value
        if hasattr(target, "encrypted_value_type"):  # From AG-UI 1.1 on.
            target.encrypted_value_type = getattr(event, "encrypted_value_type", None)

    def metadata(
        self, event: Event, around: int = AROUND_MESSAGE_FIELD
    ) -> JsonObject | None:
        """Copy an event's metadata. Doing so first lets a refusal change nothing."""
        if event.metadata is None:
            return None
        return cast(JsonObject, sendable(event.metadata, self.limits, around))

    def carry_additions(self, event: Event, target: object) -> None:
        """Copy the fields that a fork gave to both an opener and what it opens."""
        classes: tuple[type, type] = event.__class__, target.__class__
        around = (
            AROUND_CALL_FIELD if isinstance(target, ToolCall) else AROUND_MESSAGE_FIELD
        )
        for key in _shared_keys(*classes):
            source, shape = (cast(Object, class_shape(cls)) for cls in classes)
            given, field = source.members(event), shape.fields[key]
            try:
                if key in given:
                    data = sendable(given[key], self.limits, around)
                    setattr(target, field.attribute, read(field.shape, data, key))
            except (DecodeError, LimitError) as error:
                self.warn(event, "unknown-value", f"{error}; not kept", f"/{key}")

    def warn(self, event: Event, code: str, problem: str, path: str = "") -> None:
        self._warn(ProtocolWarning(code, f"{name_type(event)}: {problem}", path))

    def skip(self, event: Event, problem: str, code: str = "missing-target") -> None:
        self.warn(event, code, f"{problem}; skipped")

    def _merge_snapshot(self, event: Event, messages: list[Message]) -> None:
        is_verbatim = (event.metadata or {}).get(VERBATIM_KEY) is True
        self.adopt(messages if is_verbatim else reconcile(self.messages(), messages))

    def _exchange_activities(self, old: list[Message], new: list[Message]) -> None:
        """Account for the activities that go and come. Those that stay cost nothing."""
        staying = set(map(id, old)) & set(map(id, new))
        gone, come = (
            [m.content for m in part if m.role == "activity" and id(m) not in staying]
            for part in (old, new)
        )
        self.activity_budget.exchange(gone, come)


@cache
def _shared_keys(event: type, target: type) -> list[str]:
    source, shape = class_shape(event), class_shape(target)
    if source is None or shape is None:
        return []
    keys = source.fields.keys() & shape.fields.keys() - _KEYS_WITH_RULES
    if issubclass(event, models.TextMessageStartEvent):
        keys.discard("name")
    return sorted(keys.difference(shape.required))


def merge_metadata(target: Any, metadata: JsonObject | None) -> None:
    """Add to the metadata of a message or a call, if its class has any."""
    if metadata is None or not hasattr(target, "metadata"):
        return
    if target.metadata is None:
        target.metadata = dict(metadata)
    else:
        target.metadata.update(metadata)


_Start: TypeAlias = "models.TextMessageStartEvent | models.ReasoningMessageStartEvent"
_Content: TypeAlias = (
    "models.TextMessageContentEvent | models.ReasoningMessageContentEvent"
)
_End: TypeAlias = "models.TextMessageEndEvent | models.ReasoningMessageEndEvent"

assert isinstance(schema.Message, Tagged)
_TEXT_MESSAGES = {
    role: shape
    for role, shape in schema.Message.objects().items()
    if "content" in shape.fields and set(shape.required) <= {"id", "role", "content"}
}


class Texts:
    """What text and reasoning events do to the messages."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._contents = conversation.contents

    def start(self, event: _Start) -> None:
        role, name = "reasoning", None
        if isinstance(event, models.TextMessageStartEvent):
            role, name = event.role or "assistant", event.name
        metadata = self._conversation.metadata(event)
        if event.message_id not in self._history.by_id:
            shape = _TEXT_MESSAGES.get(role)
            if shape is None:
                problem = f"the schema has no text message of role {show(role)}"
                self._conversation.skip(event, problem)
                return
            given = {"name": name, "subagent_run_id": event.subagent_run_id}
            values = {
                attribute: value
                for attribute, value in given.items()
                if value is not None and attribute in shape.keys_by_attribute
            }
            self._history.append(
                make(shape.cls, id=event.message_id, content="", **values)
            )
        message = self._writable(event)
        merge_metadata(message, metadata)
        self._conversation.carry_additions(event, message)

    def append(self, event: _Content) -> None:
        message_id = event.message_id
        message: Any = self._history.by_id.get(message_id)
        if event.metadata is not None:
            metadata = self._conversation.metadata(event)
            merge_metadata(message if _takes_text(message) else None, metadata)
        text = getattr(message, "content", None)
        if type(text) is not str:
            if self._writable(event) is None:
                return
            message.content = text = ""
        delta = event.delta
        if len(text) < SHORT and delta < _FIRST_LOW_SURROGATE:
            assign(message, "content", text + delta)
        else:
            self._contents.append(message_id, message, text, delta)

    def end(self, event: _End) -> None:
        metadata = self._conversation.metadata(event)
        merge_metadata(self._writable(event), metadata)

    def _writable(self, event: "_Start | _Content | _End") -> Message | None:
        """Return an event's message, up to date, or warn that it has none."""
        self._contents.flush(event.message_id)
        message = self._history.by_id.get(event.message_id)
        if message is None:
            problem = f"there is no message {show(event.message_id)}"
            self._conversation.skip(event, problem)
        elif not _takes_text(message):
            problem = f"{show(message.id)} is not a text message"
            self._conversation.skip(event, problem, "id-conflict")
        else:
            return message
        return None


def _takes_text(message: Message) -> bool:
    return hasattr(message, "content") and message.role != "activity"


class Calls:
    """What tool events do to the messages, and which calls are whole."""

    def __init__(self, conversation: Conversation, tracker: Tracker) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._arguments = conversation.arguments
        self._tracker = tracker
        self.whole: set[str] = set()
        """The calls that a run has finished with, whatever their arguments."""
        self._cut_earlier: set[str] = set()
        self._statuses = tracker.unanswered
        """Kept here, since the rules of order may start the tracker's next run first."""
        self._to_restate: set[str] = set()
        self._answered_arguments: dict[str, str] = {}
        """What each call had when it was answered, while this run states it again."""

    def is_cut(self, call: ToolCall) -> bool:
        """Tell whether a call with no result, of any run, is cut or still streams."""
        if (
            call.id in self._cut_earlier
            or self._statuses.get(call.id, "ended") != "ended"
        ):
            return True
        self._arguments.flush(call.id)
        return call.id not in self.whole and is_cut_json(call.function.arguments)

    def accept(self, call_id: str) -> None:
        """Take a call as whole, and as an earlier run's."""
        self.whole.add(call_id)
        self._cut_earlier.discard(call_id)
        self._statuses.pop(call_id, None)

    def start_run(self) -> None:
        self._cut_earlier.update(c for c, s in self._statuses.items() if s != "ended")
        self._to_restate.clear()
        self._answered_arguments.clear()
        self._tracker.start_run()
        self._statuses = self._tracker.unanswered

    def finish_run(self, event: models.RunFinishedEvent) -> None:
        listed = getattr(event.outcome, "pending_tool_call_ids", None) or ()
        self.whole.update(
            listed, (c for c, s in self._statuses.items() if s == "ended")
        )
        self._cut_earlier.difference_update(listed)

    def start(self, event: models.ToolCallStartEvent) -> None:
        metadata = self._conversation.metadata(event, AROUND_CALL_FIELD)
        call_id, name = event.tool_call_id, event.tool_call_name
        call = self._conversation.find_call(call_id)
        if call is None:
            function = make(models.FunctionCall, name=name, arguments="")
            call = make(ToolCall, id=call_id, function=function)
            self._place(call, event)
        else:
            if call_id not in self._tracker.calls:
                # A resumed run sends the arguments again, from their start.
                self._to_restate.add(call_id)
                if self._history.has_result(call_id):
                    self._start_answered(call, event)
            if call.function.name != name:
                problem = f"call {show(call_id)} was to {show(call.function.name)}"
                problem += f"; renamed to {show(name)}"
                self._conversation.warn(event, "tool-renamed", problem, "/toolCallName")
                call.function.name = name
        merge_metadata(call, metadata)
        self._conversation.carry_additions(event, call)
        self.whole.discard(call_id)
        self._cut_earlier.discard(call_id)

    def append(self, event: models.ToolCallArgsEvent) -> None:
        call_id, call = event.tool_call_id, self._target(event)
        if call is None:
            return
        function = call.function
        if call_id in self._to_restate:
            self._to_restate.remove(call_id)
            function.arguments = ""
        self._arguments.append(call_id, function, function.arguments, event.delta)

    def end(self, event: models.ToolCallEndEvent) -> None:
        call_id = event.tool_call_id
        call = self._target(event)
        self._arguments.flush(call_id)
        self._to_restate.discard(call_id)
        answered = self._answered_arguments.pop(call_id, None)
        if call is not None and answered not in (None, call.function.arguments):
            self._warn_of_reuse(event, "with other arguments")

    def add_result(self, event: models.ToolCallResultEvent) -> None:
        conversation, history = self._conversation, self._history
        metadata, content = conversation.metadata(event), event.content
        if not isinstance(content, str):
            sendable(content, conversation.limits, AROUND_MESSAGE_FIELD)
            content = copy.deepcopy(content)
        conversation.contents.flush(event.message_id)
        held = history.results.get((event.message_id, event.tool_call_id))
        if held is None:
            result = make(
                models.ToolMessage,
                id=event.message_id,
                tool_call_id=event.tool_call_id,
                content=content,
                subagent_run_id=event.subagent_run_id,
            )
            history.add_result(result)
        else:
            result = history.detached(held)
            result.content, result.subagent_run_id = content, event.subagent_run_id
            conversation.overwrite(held, result)
        merge_metadata(result, metadata)
        conversation.carry_additions(event, result)

    def _start_answered(self, call: ToolCall, event: models.ToolCallStartEvent) -> None:
        """Tell a call that is merely repeated from another call that has its id."""
        parent_id = event.parent_message_id
        if parent_id and not self._history.is_in_turn_of(call.id, parent_id):
            self._warn_of_reuse(event, f"under {show(parent_id)}")
        else:
            self._answered_arguments[call.id] = call.function.arguments

    def _warn_of_reuse(
        self, event: models.ToolCallStartEvent | models.ToolCallEndEvent, how: str
    ) -> None:
        problem = f"the answered call {show(event.tool_call_id)} comes again {how}"
        problem += "; it is overwritten"
        self._conversation.warn(event, "call-reused", problem, "/toolCallId")

    def _target(
        self, event: models.ToolCallArgsEvent | models.ToolCallEndEvent
    ) -> ToolCall | None:
        """Return an event's call, with the event's metadata, or warn that it has none."""
        call = self._history.calls.get(event.tool_call_id)
        if call is None:
            problem = f"there is no tool call {show(event.tool_call_id)}"
            self._conversation.skip(event, problem)
        elif event.metadata is not None:
            merge_metadata(call, self._conversation.metadata(event, AROUND_CALL_FIELD))
        return call

    def _place(self, call: ToolCall, event: models.ToolCallStartEvent) -> None:
        history, holder_id = self._history, event.parent_message_id or call.id
        parent = history.by_id.get(holder_id) if event.parent_message_id else None
        if parent is not None:
            if parent.role == "assistant":
                history.add_call(parent, call)
                return
            problem = f"the parent {show(parent.id)} is not an assistant message"
            problem += "; the call gets a message of its own"
            self._conversation.warn(event, "id-conflict", problem, "/parentMessageId")
            holder_id = call.id
        tag = None if holder_id in history.by_id else event.subagent_run_id
        holder = models.AssistantMessage
        history.append(
            make(holder, id=holder_id, tool_calls=[call], subagent_run_id=tag)
        )


class Activities:
    """The messages whose content is set whole and then patched."""

    def __init__(self, conversation: Conversation, warn: WarningHandler) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._budget = conversation.activity_budget
        self._warn = warn

    def take_snapshot(self, event: "models.ActivitySnapshotEvent") -> None:
        metadata = self._conversation.metadata(event)
        held = self._history.by_id.get(event.message_id)
        if held is not None and event.replace is False:
            if held.role == "activity":
                merge_metadata(held, metadata)
            return
        data = sendable(event.content, self._budget.limits, AROUND_MESSAGE_FIELD)
        content = cast(JsonObject, data)
        if held is not None and held.role == "activity":
            self._budget.exchange([held.content], [content])
            activity = self._history.detached(held)
            activity.activity_type, activity.content = event.activity_type, content
        else:
            self._budget.exchange([], [content])
            activity = make(
                models.ActivityMessage,
                id=event.message_id,
                activity_type=event.activity_type,
                content=content,
            )
        activity.subagent_run_id = event.subagent_run_id
        merge_metadata(activity, metadata)
        self._conversation.carry_additions(event, activity)
        if held is None:
            self._history.append(activity)
        else:
            self._conversation.overwrite(held, activity)

    def patch(self, event: "models.ActivityDeltaEvent") -> None:
        conversation = self._conversation
        held = self._history.by_id.get(event.message_id)
        if held is None or held.role != "activity":
            conversation.skip(event, f"there is no activity {show(event.message_id)}")
            return
        metadata = conversation.metadata(event)
        activity = self._history.detached(held)
        try:
            content = apply_patch(activity.content, event.patch, self._budget, dict)
        except PatchError as error:
            path = f"/patch/{error.index}"
            message = (
                f"{name_type(event)} {path}: {error}; {show(activity.id)} is unchanged"
            )
            self._warn(ProtocolWarning("patch-failed", message, path))
        else:
            activity.activity_type = event.activity_type
            activity.content = cast(JsonObject, content)
            conversation.overwrite(held, activity)
            if activity is not held:
                merge_metadata(activity, conversation.metadata(event))
        merge_metadata(held, metadata)
