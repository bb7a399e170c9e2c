"""Finds the payload that an event has set."""

from typing import Any, NamedTuple, Protocol

from .. import models
from ._payload import Payload
from ._table import PAYLOADS


class Conversation(Protocol):
    """A `Reducer`, a `Consumer` or a client."""

    @property
    def state(self) -> Any: ...
    def find_message(self, message_id: str) -> models.Message | None: ...
    def find_tool_call(self, tool_call_id: str) -> models.ToolCall | None: ...


class Carried(NamedTuple):
    kind: str
    payload: Payload
    source: Any

    def data(self) -> Any:
        """Raises `DecodeError` for arguments that are not JSON."""
        return self.payload.parse(self.source) if self.kind == "tool" else self.source


def carried_by(event: Any, conversation: Conversation) -> Carried | None:
    """Return what an event has set or completed, now that the conversation has it."""
    match event.type:
        case "STATE_SNAPSHOT" | "STATE_DELTA":
            return _carried("state", "state", conversation.state)
        case "CUSTOM":
            return _carried("custom", event.name, event.value)
        case "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA":
            message = conversation.find_message(event.message_id)
            if isinstance(message, models.ActivityMessage):
                return _carried("activity", message.activity_type, message.content)
        case "TOOL_CALL_END" if call := conversation.find_tool_call(event.tool_call_id):
            return _carried("tool", call.function.name, call.function.arguments)
        case _:
            pass
    return None


def _carried(kind: str, name: str, source: object) -> Carried | None:
    payload = PAYLOADS.get((kind, name))
    return Carried(kind, payload, source) if payload else None
