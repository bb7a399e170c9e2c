"""Messages and tools, to and from Chat Completions."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from uuid import uuid4

from .._codec import decode, encode, to_wire
from .._errors import ProtocolWarning, WarningHandler, WarningLog, show
from .._values import member
from ..models import Message, RunAgentInput, Tool
from ._parts import Data, from_chat_part, present, to_chat_part

_SPOKEN_ROLES = ("system", "developer", "user", "assistant", "tool")
_ACCEPTED_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def to_chat_request(
    request: RunAgentInput, *, on_warning: WarningHandler | None = None
) -> dict[str, Any]:
    """Return `messages` and any `tools`, as keywords for a completion.

    The request's context comes first, as a system message.
    """
    messages = to_chat_messages(request.messages, on_warning=on_warning)
    if request.context:
        facts = "\n\n".join(f"{c.description}:\n{c.value}" for c in request.context)
        messages.insert(0, {"role": "system", "content": facts})
    # OpenAI refuses an empty list of tools.
    return present(messages=messages, tools=to_chat_tools(request.tools) or None)


def to_chat_messages(
    messages: Iterable[object], *, on_warning: WarningHandler | None = None
) -> list[Any]:
    """Convert a conversation, less its reasoning and activities.

    A part that the format cannot carry is left out, with a warning.
    """
    warn = on_warning or WarningLog()
    spoken = (m for m in map(to_wire, messages) if m["role"] in _SPOKEN_ROLES)
    converted = (_to_chat_message(message, warn) for message in spoken)
    return [m for m in converted if m["content"] is not None or "tool_calls" in m]


def from_chat_messages(
    messages: Iterable[object], *, on_warning: WarningHandler | None = None
) -> list[Message]:
    """Convert dicts or the `openai` package's objects. Each message gets a new id.

    Raises:
        DecodeError: A message is malformed, or has a role that AG-UI lacks.
    """
    warn = on_warning or WarningLog()
    return [
        decode(Message, {"id": str(uuid4()), **data})
        for message in messages
        for data in _from_chat_message(message, warn)
    ]


def to_chat_tools(tools: Iterable[object] | None) -> list[Any]:
    """Convert tools to functions that a model may call."""
    return [
        {"type": "function", "function": _signature(tool)}
        for tool in map(to_wire, tools or ())
    ]


def from_chat_tools(tools: Iterable[object] | None) -> list[Tool]:
    """Convert functions to tools. Any other kind of tool is a `DecodeError`."""
    return [decode(Tool, _signature(member(tool, "function"))) for tool in tools or ()]


def reasoning_of(message: object) -> Any:
    """Servers differ on the name, and some send the same text under both."""
    return member(message, "reasoning_content") or member(message, "reasoning")


def arguments_of(call: object) -> str:
    """Some servers send the arguments as data."""
    arguments = member(call, "function", "arguments")
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return encode(arguments).decode()


def _to_chat_message(message: Data, warn: WarningHandler) -> Data:
    role, content = message["role"], message.get("content")
    if role == "tool":
        if not isinstance(content, str):
            content = _joined(_convert(message["content"], _text_only, warn))
        if error := message.get("error"):
            content = f"{content}\nError: {error}" if content else f"Error: {error}"
        return {"role": role, "tool_call_id": message["toolCallId"], "content": content}
    if not isinstance(content, str | None):
        content = _convert(content, to_chat_part, warn) or ""
    name = message.get("name") or ""
    return {"role": role, "content": content} | present(
        name=name if _ACCEPTED_NAME.fullmatch(name) else None,
        tool_calls=_calls(message.get("toolCalls")),
    )


def _from_chat_message(message: object, warn: WarningHandler) -> Iterator[Data]:
    role, content = member(message, "role"), member(message, "content")
    if thought := reasoning_of(message):
        yield {"role": "reasoning", "content": thought}
    if not isinstance(content, str | None):
        parts = _convert(content, from_chat_part, warn)
        if role not in ("user", "tool"):
            content = _joined(_convert(parts, _text_only, warn))
        else:
            content = parts
    yield present(
        role=role,
        name=None if role == "tool" else member(message, "name"),
        content=content or member(message, "refusal") or content,
        toolCalls=_calls(member(message, "tool_calls")),
        toolCallId=member(message, "tool_call_id"),
    )


def _calls(calls: Iterable[object] | None) -> list[Data] | None:
    """A call has one form on both sides. Servers refuse empty arguments."""
    return [
        {
            "id": member(call, "id"),
            "type": "function",
            "function": {
                "name": member(call, "function", "name"),
                "arguments": arguments_of(call) or "{}",
            },
        }
        for call in calls or ()
    ] or None


def _signature(tool: object) -> Data:
    return present(
        name=member(tool, "name"),
        description=member(tool, "description") or "",
        parameters=member(tool, "parameters"),
    )


def _convert(
    parts: Iterable[Any], convert: Callable[[Any], Data | None], warn: WarningHandler
) -> list[Data]:
    kept: list[Data] = []
    for part in parts:
        if converted := convert(part):
            kept.append(converted)
        else:
            kind = show(member(part, "type"))
            problem = f"left out a part of type {kind}, which the message cannot carry"
            warn(ProtocolWarning("unusable-part", problem))
    return kept


def _text_only(part: Data) -> Data | None:
    return part if part["type"] == "text" else None


def _joined(parts: list[Data]) -> str:
    return "".join(part["text"] for part in parts)
