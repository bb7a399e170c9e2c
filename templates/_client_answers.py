"""Answers to interrupts and tool calls, for the next run to carry."""

from typing import Any
from uuid import uuid4

from ._encoder import tool_content
from .models import Interrupt, ResumeEntry, ToolCall, ToolMessage


def resolve(interrupt: Interrupt | str, payload: Any = None) -> ResumeEntry:
    """Answer an interrupt with any payload; its `response_schema` says which."""
    return ResumeEntry(interrupt_id=_id(interrupt), status="resolved", payload=payload)


def approve(interrupt: Interrupt | str, edited_arguments: Any = None) -> ResumeEntry:
    """Let a tool call go ahead, with other arguments if they are given."""
    edit = {} if edited_arguments is None else {"editedArgs": edited_arguments}
    return resolve(interrupt, {"approved": True, **edit})


def deny(interrupt: Interrupt | str) -> ResumeEntry:
    """Refuse a tool call."""
    return resolve(interrupt, {"approved": False})


def cancel(interrupt: Interrupt | str) -> ResumeEntry:
    """Give an interrupt up without an answer, as an expired one must be."""
    return ResumeEntry(interrupt_id=_id(interrupt), status="cancelled")


def tool_result(call: ToolCall | str, content: Any) -> ToolMessage:
    """Answer a call with text, with content parts, or with other data as JSON text."""
    content = tool_content(content)
    return ToolMessage(id=str(uuid4()), tool_call_id=_id(call), content=content)


def tool_error(call: ToolCall | str, error: str) -> ToolMessage:
    """Answer a call that failed, or that the user refused."""
    return ToolMessage(
        id=str(uuid4()), tool_call_id=_id(call), content=error, error=error
    )


def _id(subject: Interrupt | ToolCall | str) -> str:
    return subject if isinstance(subject, str) else subject.id
