"""What each event does to the messages."""

import copy
from collections.abc import Iterable
from typing import Any

from .. import models
from .._codec import schema
from .._errors import ProtocolWarning, WarningHandler, show
from .._limits import Limits
from .._shapes import Tagged, make, read
from .._wire.legacy import Translator
from ..models import Message
from .budget import (
    AROUND_CALL_FIELD,
    AROUND_MESSAGE,
    AROUND_MESSAGE_FIELD,
    Budget,
    sendable,
)
from .history import History
from .patch import PatchError, apply_patch
from .reconcile import reconcile

VERBATIM_KEY = "agui-codegen/verbatim"
"""Marks a snapshot as the whole conversation, to be taken just as it is."""

assert isinstance(schema.Message, Tagged)
_TEXT_MESSAGES = {
    role: shape
    for role, shape in schema.Message.objects().items()
    if "content" in shape.fields and set(shape.required) <= {"id", "role", "content"}
}


class Conversation:
    """Owns its messages: whatever comes from an event or a caller is copied."""

    def __init__(
        self, messages: Iterable[object], warn: WarningHandler, limits: Limits
    ) -> None:
        self._warn = warn
        self._limits = limits
        self._activities = _activity_budget(limits)
        self.history = History(self.copies(messages))
        self._exchange_activities([], self.history.messages)
        self.calls_of_run: set[str] = set()
        self._calls_to_restate: set[str] = set()
        self.growing: Any = None
        """The message that the latest text or reasoning delta went to, if any."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle from before activities had a limit, too."""
        vars(self).update(state)
        if "_activities" not in state:
            held = [m.content for m in self.history.messages if m.role == "activity"]
            self._activities = _activity_budget(self._limits)
            self._activities.adopt(held)

    def copies(self, messages: Iterable[object]) -> list[Message]:
        data = [sendable(m, self._limits, AROUND_MESSAGE) for m in messages]
        # Translating loses nothing, and stored history is no producer's fault.
        Translator(lambda warning: None).translate_messages(data)
        copies = (
            read(schema.Message, item, f"message {index}", self._warn)
            for index, item in enumerate(data)
        )
        return [message for message in copies if message is not None]

    def start_run(self, event: models.RunStartedEvent) -> None:
        self.calls_of_run.clear()
        self._calls_to_restate.clear()
        new: dict[str, Message] = {}
        for message in self.copies(event.input.messages if event.input else ()):
            if message.id not in self.history.by_id:
                new.setdefault(message.id, message)
        self._exchange_activities([], list(new.values()))
        for message in new.values():
            self.history.append(message)

    def take_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        messages = self.copies(event.messages)
        if (event.metadata or {}).get(VERBATIM_KEY) is not True:
            messages = reconcile(self.history.messages, messages)
        self._exchange_activities(self.history.messages, messages)
        self.history.reset(messages)

    def _exchange_activities(self, old: list[Message], new: list[Message]) -> None:
        """Account for the activities that go and come. Those that stay cost nothing."""
        staying = set(map(id, old)) & set(map(id, new))
        gone, come = (
            [m.content for m in part if m.role == "activity" and id(m) not in staying]
            for part in (old, new)
        )
        self._activities.exchange(gone, come)

    def start_text(self, event: models.TextMessageStartEvent) -> None:
        self._start_message(event, event.role or "assistant", event.name)

    def start_reasoning(self, event: models.ReasoningMessageStartEvent) -> None:
        self._start_message(event, "reasoning", None)

    def _start_message(self, event: Any, role: str, name: str | None) -> None:
        metadata = self._metadata(event)
        if event.message_id not in self.history.by_id:
            shape = _TEXT_MESSAGES.get(role)
            if shape is None:
                self._skip(
                    event, f"the schema has no text message of role {show(role)}"
                )
                return
            given = {"name": name, "subagent_run_id": event.subagent_run_id}
            values = {
                a: v
                for a, v in given.items()
                if v is not None and a in shape.keys_by_attribute
            }
            self.history.append(
                make(shape.cls, id=event.message_id, content="", **values)
            )
        _merge_metadata(self._writable(event), metadata)

    def append_text(self, event: Any) -> None:
        metadata = event.metadata and self._metadata(event)
        message: Any = self.history.by_id.get(event.message_id)
        if type(getattr(message, "content", None)) is not str:
            if self._writable(event) is None:
                self.growing = None
                return
            message.content = ""
        self.growing = growing = message
        text, delta = growing.content, event.delta
        if "\udc00" <= delta < "\ue000":
            text, delta = _join_surrogates(text, delta)
        # With no other reference to it, CPython grows the string without copying it.
        growing.content = ""
        text += delta
        growing.content = text
        if metadata is not None:
            _merge_metadata(message, metadata)

    def end_message(self, event: Any) -> None:
        _merge_metadata(self._writable(event), self._metadata(event))

    def _writable(self, event: Any) -> Message | None:
        message = self.history.by_id.get(event.message_id)
        if message is None:
            self._skip(event, f"there is no message {show(event.message_id)}")
        elif message.role == "activity" or not hasattr(message, "content"):
            self._skip(
                event, f"{show(message.id)} is not a text message", "id-conflict"
            )
        else:
            return message
        return None

    def start_call(self, event: models.ToolCallStartEvent) -> None:
        metadata = self._metadata(event, AROUND_CALL_FIELD)
        call_id, name = event.tool_call_id, event.tool_call_name
        call = self.history.calls.get(call_id)
        if call is None:
            function = make(models.FunctionCall, name=name, arguments="")
            call = make(models.ToolCall, id=call_id, function=function)
            self._place_call(call, event)
        else:
            if call_id not in self.calls_of_run:
                # A resumed run sends the arguments again, from their start.
                self._calls_to_restate.add(call_id)
            if call.function.name != name:
                problem = f"call {show(call_id)} was to {show(call.function.name)}"
                message = f"{event.type}: {problem}; renamed to {show(name)}"
                self._warn(ProtocolWarning("tool-renamed", message, "/toolCallName"))
                call.function.name = name
        self.calls_of_run.add(call_id)
        _merge_metadata(call, metadata)

    def _place_call(
        self, call: models.ToolCall, event: models.ToolCallStartEvent
    ) -> None:
        holder_id = event.parent_message_id or call.id
        parent = self.history.by_id.get(holder_id) if event.parent_message_id else None
        if parent is not None:
            if parent.role == "assistant":
                self.history.add_call(parent, call)
                return
            problem = f"the parent {show(parent.id)} is not an assistant message"
            message = f"{event.type}: {problem}; the call gets a message of its own"
            self._warn(ProtocolWarning("id-conflict", message, "/parentMessageId"))
            holder_id = call.id
        tag = None if holder_id in self.history.by_id else event.subagent_run_id
        self.history.append(
            make(
                models.AssistantMessage,
                id=holder_id,
                tool_calls=[call],
                subagent_run_id=tag,
            )
        )

    def append_arguments(self, event: models.ToolCallArgsEvent) -> None:
        call = self._call(event.tool_call_id, event)
        if call is None:
            return
        if event.metadata is not None:
            _merge_metadata(call, self._metadata(event, AROUND_CALL_FIELD))
        function = call.function
        text, delta = function.arguments, event.delta
        if call.id in self._calls_to_restate:
            self._calls_to_restate.remove(call.id)
            text = ""
        elif "\udc00" <= delta < "\ue000":
            text, delta = _join_surrogates(text, delta)
        function.arguments = ""  # As in `append_text`.
        text += delta
        function.arguments = text

    def end_call(self, event: models.ToolCallEndEvent) -> None:
        metadata = self._metadata(event, AROUND_CALL_FIELD)
        self._calls_to_restate.discard(event.tool_call_id)
        _merge_metadata(self._call(event.tool_call_id, event), metadata)

    def _call(self, call_id: str, event: Any) -> models.ToolCall | None:
        call = self.history.calls.get(call_id)
        if call is None:
            self._skip(event, f"there is no tool call {show(call_id)}")
        return call

    def add_result(self, event: models.ToolCallResultEvent) -> None:
        metadata = self._metadata(event)
        result = make(
            models.ToolMessage,
            id=event.message_id,
            tool_call_id=event.tool_call_id,
            content=event.content,
            subagent_run_id=event.subagent_run_id,
        )
        if not isinstance(result.content, str):
            sendable(result.content, self._limits, AROUND_MESSAGE_FIELD)
            result.content = copy.deepcopy(result.content)
        held = self.history.results.get((result.id, result.tool_call_id))
        if held is None:
            self.history.add_result(result)
        else:
            new, result = result, self.history.detached(held)
            result.content, result.subagent_run_id = new.content, new.subagent_run_id
            self._overwrite(held, result)
        _merge_metadata(result, metadata)

    def set_activity(self, event: models.ActivitySnapshotEvent) -> None:
        metadata = self._metadata(event)
        held = self.history.by_id.get(event.message_id)
        if held is not None and event.replace is False:
            if held.role == "activity":
                _merge_metadata(held, metadata)
            return
        content = sendable(event.content, self._limits, AROUND_MESSAGE_FIELD)
        if held is not None and held.role == "activity":
            self._activities.exchange([held.content], [content])
            activity = self.history.detached(held)
            activity.activity_type, activity.content = event.activity_type, content
        else:
            self._activities.exchange([], [content])
            activity = make(
                models.ActivityMessage,
                id=event.message_id,
                activity_type=event.activity_type,
                content=content,
            )
        activity.subagent_run_id = event.subagent_run_id
        _merge_metadata(activity, metadata)
        if held is None:
            self.history.append(activity)
        else:
            self._overwrite(held, activity)

    def _overwrite(self, held: Message, new: Message) -> None:
        """Put a message in another's place. Only ids that clash lead here."""
        if new is not held:
            messages = list(self.history.messages)
            messages[next(i for i, m in enumerate(messages) if m is held)] = new
            self.history.reset(messages)

    def patch_activity(self, event: models.ActivityDeltaEvent) -> None:
        held = self.history.by_id.get(event.message_id)
        if held is None or held.role != "activity":
            self._skip(event, f"there is no activity {show(event.message_id)}")
            return
        metadata = self._metadata(event)
        activity = self.history.detached(held)
        try:
            content = apply_patch(activity.content, event.patch, self._activities, dict)
        except PatchError as error:
            path = f"/patch/{error.index}"
            message = f"{event.type} {path}: {error}; {show(activity.id)} is unchanged"
            self._warn(ProtocolWarning("patch-failed", message, path))
        else:
            activity.activity_type, activity.content = event.activity_type, content
            self._overwrite(held, activity)
            if activity is not held:
                _merge_metadata(activity, self._metadata(event))
        _merge_metadata(held, metadata)

    def set_encrypted_value(self, event: models.ReasoningEncryptedValueEvent) -> None:
        history = self.history
        holders: dict[str, Any] = {"tool-call": history.calls, "message": history.by_id}
        target: Any = holders.get(event.subtype, {}).get(event.entity_id)
        if not hasattr(target, "encrypted_value"):
            self._skip(event, f"no {event.subtype} {show(event.entity_id)} can hold it")
            return
        target.encrypted_value = event.encrypted_value
        if hasattr(target, "encrypted_value_type"):  # From AG-UI 1.1 on.
            target.encrypted_value_type = getattr(event, "encrypted_value_type", None)

    def _metadata(self, event: Any, around: int = AROUND_MESSAGE_FIELD) -> Any:
        """Copy an event's metadata. Doing so first lets a refusal change nothing."""
        if event.metadata is None:
            return None
        return sendable(event.metadata, self._limits, around)

    def _skip(self, event: Any, problem: str, code: str = "missing-target") -> None:
        self._warn(ProtocolWarning(code, f"{event.type}: {problem}; skipped"))


def _activity_budget(limits: Limits) -> Budget:
    return Budget("all activities", limits, AROUND_MESSAGE_FIELD)


def _merge_metadata(target: Any, metadata: dict[str, Any] | None) -> None:
    if metadata is None or not hasattr(target, "metadata"):
        return
    if target.metadata is None:
        target.metadata = {}
    target.metadata.update(metadata)


def _join_surrogates(text: str, delta: str) -> tuple[str, str]:
    """Mend a character that a JavaScript producer cut in two between deltas."""
    if not "\ud800" <= text[-1:] < "\udc00":
        return text, delta
    halves = (text[-1] + delta[0]).encode("utf-16", "surrogatepass")
    return text[:-1], halves.decode("utf-16") + delta[1:]
