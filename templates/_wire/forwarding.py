"""Forwarding, in a package with no client: no remote agent sends or takes the unknown."""

from typing import Any

from .. import _schema as schema
from .._codec import to_wire
from .._errors import WarningHandler
from .._limits import Limits
from .._second_pass import read_own
from .._versions import decode_input
from ..models import Event, RunAgentInput


def restated(error: object) -> tuple[int, str | None, dict[str, str] | None] | None:
    return None


def request_from(
    body: bytes, on_warning: WarningHandler | None, limits: Limits
) -> RunAgentInput:
    return decode_input(body, on_warning=on_warning, limits=limits)


def event_from(wire: Any) -> Event:
    event: Event = read_own(schema.Event, wire)
    return event


def has_unknown(event: object) -> bool:
    return False


def whole_event(event: Any) -> Any:
    return to_wire(event)
