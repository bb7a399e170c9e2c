"""What text and reasoning events do to the messages."""

from typing import Any, TypeAlias

from .. import _schema as schema
from .. import models
from .._engine import assign
from .._errors import show
from .._shapes import Tagged, make
from ..models import Message
from .conversation import Conversation, merge_metadata
from .growth import SHORT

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
        if len(text) < SHORT and delta < "\udc00":  # No half of a character to mend.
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
