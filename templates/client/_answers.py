"""Answers to interrupts and tool calls, for the next run to carry."""

from typing import Any
from uuid import uuid4

from .._errors import show
from .._wire.conventions import has_expired
from .._wire.tool_output import tool_content
from ..models import Interrupt, ResumeEntry, ToolCall, ToolMessage
from ._errors import RequestError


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


def check_resume(interrupts: list[Interrupt], resume: list[ResumeEntry]) -> None:
    """Refuse answers that do not cover the open interrupts, each exactly once."""
    waiting = {interrupt.id: interrupt for interrupt in interrupts}
    for entry in resume:
        interrupt = waiting.pop(entry.interrupt_id, None)
        if interrupt is None:
            name = show(entry.interrupt_id)
            raise RequestError(f"interrupt {name} is not open, or is answered twice")
        if entry.status == "resolved" and has_expired(interrupt):
            raise RequestError(f"interrupt {show(interrupt.id)} has expired; cancel it")
    if waiting:
        names = ", ".join(map(show, waiting))
        raise RequestError(
            f"expected resume to answer or cancel each interrupt, but not {names}"
        )


def _id(subject: Interrupt | ToolCall | str) -> str:
    return subject if isinstance(subject, str) else subject.id
