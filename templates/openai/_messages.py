"""Messages and tools, from Chat Completions."""

from collections.abc import Iterable, Iterator
from typing import Any
from uuid import uuid4

from .._codec import decode, encode
from .._errors import ProtocolWarning, WarningHandler, WarningLog, show
from .._values import member
from ..models import Message, Tool
from . import _provider_fields as provider_fields
from ._deltas import pieces_of
from ._parts import Data, from_chat_part, present
from ._requests import signature_of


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


def from_chat_tools(tools: Iterable[object] | None) -> list[Tool]:
    """Convert functions to tools. Any other kind of tool is a `DecodeError`."""
    return [decode(Tool, signature_of(member(t, "function"))) for t in tools or ()]


def name_and_arguments(call: object) -> tuple[Any, str]:
    """A custom tool takes free text, and some servers send the arguments as data."""
    body = member(call, "function") or member(call, "custom")
    arguments = member(body, "arguments")
    arguments = member(body, "input") if arguments is None else arguments
    if not isinstance(arguments, str | None):
        arguments = encode(arguments).decode()
    return member(body, "name"), arguments or ""


def _from_chat_message(message: object, warn: WarningHandler) -> Iterator[Data]:
    role, content = member(message, "role"), member(message, "content")
    pieces = list(pieces_of(message))
    if thought := "".join(text for is_reasoning, text in pieces if is_reasoning):
        yield {"role": "reasoning", "content": thought}
    if role not in ("user", "tool"):
        said = "".join(text for is_reasoning, text in pieces if not is_reasoning)
        content = said or (None if content is None else "")
    elif not isinstance(content, str | None):
        content = list(_parts(content, warn))
    calls = list(map(_call, member(message, "tool_calls") or ()))
    kept = provider_fields.ProviderFields()
    kept.feed(message)
    yield present(
        role=role,
        name=None if role == "tool" else member(message, "name"),
        content=content,
        toolCalls=calls or None,
        toolCallId=member(message, "tool_call_id"),
        metadata=provider_fields.as_metadata(None, message=kept.fields(bool(calls)))
        or None,
    )


def _call(call: object) -> Data:
    name, arguments = name_and_arguments(call)
    is_custom = bool(member(call, "custom"))
    metadata = provider_fields.as_metadata(
        None, call=provider_fields.call_fields(call), custom=is_custom
    )
    return present(
        id=member(call, "id"),
        type="function",
        function={
            "name": name,
            "arguments": arguments if is_custom else arguments or "{}",
        },
        metadata=metadata or None,
    )


def _parts(parts: Iterable[object], warn: WarningHandler) -> Iterator[Data]:
    for part in parts:
        if converted := from_chat_part(part):
            yield converted
        else:
            kind = show(member(part, "type"))
            problem = f"left out a part of type {kind}, which AG-UI has no form for"
            warn(ProtocolWarning("unusable-part", problem))
