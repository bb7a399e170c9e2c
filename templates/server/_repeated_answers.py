"""Removes a tool message that only repeats the answer to an interrupt, and is no result.

CopilotKit adds one when its user answers an interrupt about a call. The agent never sees
it, and a snapshot takes it from the client, which would show it in place of the result.
"""

import copy
import json
from contextlib import suppress
from typing import Any, cast

from starlette.types import Scope

from .._json import fingerprint
from .._values import member
from ..models import (
    Event,
    Message,
    MessagesSnapshotEvent,
    RunAgentInput,
    ToolCall,
    ToolMessage,
)

_CORRECTION = f"{__name__}.correction"
"""The key in a request's scope. Another generated package has its own."""


def remove_repeated_answers(request: RunAgentInput, scope: Scope) -> Event | None:
    """Remove the tool results that only repeat an answer to an interrupt.

    Return a snapshot that takes new ones from the client too, if there are any.
    The scope remembers it, as `read_input` may have come first.
    """
    if _CORRECTION not in scope:
        repeats = find_repeated_answers(request)
        request.messages = _one_result_each(
            [m for m in request.messages if not any(m is repeat for repeat in repeats)]
        )
        # A client that sends only its latest messages would lose the others.
        opening = (
            m.role for m in request.messages if m.role not in ("system", "developer")
        )
        scope[_CORRECTION] = None
        if repeats and next(opening, None) == "user":
            messages = copy.deepcopy(request.messages)  # The agent may change its own.
            scope[_CORRECTION] = MessagesSnapshotEvent(messages=messages)
    return cast("Event | None", scope[_CORRECTION])


def find_repeated_answers(request: RunAgentInput) -> list[ToolMessage]:
    """Return, for each answer in `resume`, the message that repeats it, if one does.

    Only the interrupt's id can tell which call was asked about. If it names none, the
    call is one of the agent's own, in its last message.
    """
    calls: dict[str, ToolCall] = {}
    results: dict[str, ToolMessage] = {}
    latest: list[ToolCall] = []
    for message in request.messages:
        if message.role == "tool":
            results[message.tool_call_id] = message
        elif message.role == "assistant":
            latest = message.tool_calls or []
            for call in latest:
                calls[call.id] = call
                results.pop(call.id, None)
    frontend = {tool.name for tool in member(request, "tools") or ()}
    own = [call.id for call in latest if call.function.name not in frontend]
    repeats: list[ToolMessage] = []
    for entry in member(request, "resume") or ():
        named = [i for i in calls if f"-{entry.interrupt_id}".endswith(f"-{i}")]
        is_bare = entry.payload is None or entry.status != "resolved"
        answer = {"status": entry.status} if is_bare else entry.payload
        for call_id in reversed(named or own):
            if _says(results.get(call_id), answer):
                repeats.append(results.pop(call_id))
                break
    return repeats


def _says(message: ToolMessage | None, answer: Any) -> bool:
    with suppress(ValueError, RecursionError):
        if message and isinstance(message.content, str):
            return fingerprint(json.loads(message.content)) == fingerprint(answer)
    return False


def _one_result_each(messages: list[Message]) -> list[Message]:
    """Drop the repeated answers of earlier turns, which a client may hold with the results.

    It puts a result last of those beside the call, and a repeat at the thread's end.
    """
    kept: list[Message] = []
    answered: dict[str, int] = {}
    last_spoken = 0
    for message in messages:
        if message.role == "tool":
            position = answered.setdefault(message.tool_call_id, len(kept))
            if position < len(kept):
                if position > last_spoken:
                    kept[position] = message
                continue
        elif message.role not in ("activity", "reasoning"):
            last_spoken = len(kept)
            for call in member(message, "tool_calls") or ():
                answered.pop(call.id, None)  # Some models use an id again.
        kept.append(message)
    return kept
