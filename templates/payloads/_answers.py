"""Typed answers to interrupts."""

from typing import Any, Protocol

from .. import models
from .._errors import DecodeError, EncodeError, show
from ._payload import Payload


class Answer(Protocol):
    """What `RunWriter.answers` gives for an interrupt."""

    @property
    def is_cancelled(self) -> bool: ...
    @property
    def payload(self) -> Any: ...


def answer_in(entry: models.ResumeEntry | Answer, payload: Payload) -> Any:
    """Return the data of an answer. A cancelled interrupt has none."""
    if isinstance(entry, models.ResumeEntry):
        is_cancelled = entry.status != "resolved"
    else:
        is_cancelled = entry.is_cancelled
    if is_cancelled:
        message = f"{payload.name}: expected an answer, but the interrupt was cancelled"
        raise DecodeError(message, code="cancelled")
    return entry.payload


def answer_to(
    interrupt: models.Interrupt | str, payload: Payload, value: object
) -> models.ResumeEntry:
    """Return the entry that answers an interrupt, which may be given by its id."""
    if not isinstance(interrupt, str) and interrupt.reason != payload.name:
        raise EncodeError(
            f"expected an interrupt with the reason {show(payload.name)},"
            f" got one with {show(interrupt.reason)}"
        )
    return models.ResumeEntry(
        interrupt_id=interrupt if isinstance(interrupt, str) else interrupt.id,
        status="resolved",
        payload=payload.write(value),
    )
