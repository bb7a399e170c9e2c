"""Reads what a request says to the questions and the calls of the run before."""

import copy
from dataclasses import dataclass
from typing import Any

from ... import models
from ..._codec import encode
from ..._json import load_json
from ..._limits import DEFAULT_LIMITS
from ..._order import calls_of, unanswered_calls
from ..._second_pass import as_json
from ..._values import member
from .._refusals import check_approval


@dataclass(frozen=True)
class Answer:
    """The answer to an interrupt."""

    is_cancelled: bool
    payload: Any

    @property
    def is_approved(self) -> bool:
        """Whether it is a plain yes. Nothing else counts as consent."""
        return not self.is_cancelled and _member(self.payload, "approved") is True


@dataclass(frozen=True)
class Approval(Answer):
    """The answer to `ask_approval`, with the call that it is about."""

    call: models.ToolCall
    """It has the user's edits, if there are any."""

    @property
    def arguments(self) -> Any:
        """The call's arguments, as data. Bad JSON is a `DecodeError`."""
        return load_json(self.call.function.arguments or "{}", DEFAULT_LIMITS)


@dataclass(frozen=True)
class ToolAnswer:
    """A call that the client ran, and the message that holds its result or error."""

    call: models.ToolCall
    message: models.ToolMessage


def approval_id(call_id: str) -> str:
    """Name the interrupt after its call, so that an agent need store nothing."""
    return f"approve-{call_id}"


def read_answers(request: models.RunAgentInput) -> dict[str, Answer]:
    return {
        entry.interrupt_id: Answer(entry.status != "resolved", entry.payload)
        for entry in member(request, "resume") or ()
    }


def read_approvals(request: models.RunAgentInput) -> list[Approval]:
    """Raises `RunRefused` for an answer that is malformed."""
    answers = read_answers(request)
    waiting = unanswered_calls(request.messages if answers else ())
    return [
        _approval(answer, call)
        for call in waiting.values()
        if (answer := answers.get(approval_id(call.id)))
    ]


def read_tool_answers(request: models.RunAgentInput) -> list[ToolAnswer]:
    frontend_tools = {tool.name for tool in member(request, "tools") or ()}
    calls: dict[str, models.ToolCall] = {}
    answers: list[ToolAnswer] = []
    for message in request.messages:
        calls |= {call.id: call for call in calls_of(message)}
        if isinstance(message, models.ToolMessage):
            call = calls.get(message.tool_call_id)
            if call and call.function.name in frontend_tools:
                answers.append(ToolAnswer(call, message))
        elif isinstance(message, models.AssistantMessage):
            answers.clear()
    return answers


def _approval(answer: Answer, call: models.ToolCall) -> Approval:
    if not answer.is_cancelled:
        check_approval(approval_id(call.id), answer.payload)
        if (edit := _member(answer.payload, "editedArgs")) is not None:
            call = copy.deepcopy(call)
            call.function.arguments = encode(edit).decode()
    return Approval(answer.is_cancelled, answer.payload, call)


def _member(payload: Any, key: str) -> Any:
    data = as_json(payload)
    return data.get(key) if isinstance(data, dict) else None
