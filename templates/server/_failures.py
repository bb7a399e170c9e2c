"""Decides what a client is told when its agent raises."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from starlette.exceptions import HTTPException

from .._codec import encode, encode_event
from .._errors import name_type
from .._limits import Limits
from .._wire.forwarding import restated
from ..models import RunErrorEvent
from ._events import as_sent

_T = TypeVar("_T")
_Chosen = str | RunErrorEvent | None
ErrorHandler = Callable[[Exception], _Chosen | Awaitable[_Chosen]]
"""Gives a message for the client, a whole RUN_ERROR, or None for the default."""

logger = logging.getLogger(f"{__package__}.server")

_MESSAGES = {
    # The cause may hold secrets, so it goes to the log alone.
    "agent_error": "The agent failed.",
    "server_shutdown": "The server stopped the run.",
}


def default_error(code: str) -> RunErrorEvent:
    """Return a RUN_ERROR that gives nothing away."""
    return RunErrorEvent(message=_MESSAGES[code], code=code)


def refusal_error(refusal: HTTPException, limits: Limits) -> RunErrorEvent:
    """Restate a refusal as RUN_ERROR, for a client that can no longer get a status."""
    detail = cast(object, refusal.detail)  # FastAPI's may be any JSON.
    try:
        message = detail if isinstance(detail, str) else encode(detail).decode()
        event = RunErrorEvent(message=message, code=f"http_{refusal.status_code}")
        return _sendable(event, limits)
    except ValueError:
        logger.exception("the detail of an HTTPException cannot be sent")
        return default_error("agent_error")


async def chosen_error(
    on_error: ErrorHandler, error: Exception, seconds: float, limits: Limits
) -> RunErrorEvent:
    """Return the RUN_ERROR that the hook chooses, or the default if it fails to."""
    try:
        async with asyncio.timeout(seconds):
            chosen = await awaited(on_error(error))
        if isinstance(chosen, str):
            chosen = RunErrorEvent(message=chosen, code="agent_error")
        if chosen is not None:
            if not isinstance(event := as_sent(chosen), RunErrorEvent):
                raise TypeError(f"expected RUN_ERROR, got {name_type(event)}")
            for mask in getattr(error, "agui_masks", ()):  # `redact` leaves these.
                event = mask(event)
            return _sendable(event, limits)
    except Exception:
        logger.exception("on_error failed")
    return default_error("agent_error")


def _sendable(event: RunErrorEvent, limits: Limits) -> RunErrorEvent:
    """Raise now, while the default can still take its place, if it cannot be encoded."""
    encode_event(event, limits)
    return event


def passed_on(error: BaseException) -> BaseException:
    """Make a remote agent's refusal our own, with only what concerns our caller."""
    if not (refusal := restated(error)):
        return error
    logger.warning("the upstream agent refused a run: %s", error)
    return HTTPException(*refusal)


def sole_cause(error: BaseException) -> BaseException:
    """Take an exception out of the groups that hold nothing else, as a task group's."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    group = cast(BaseExceptionGroup[BaseException], error)
    return sole_cause(group.exceptions[0]) if len(group.exceptions) == 1 else group


async def awaited(result: _T | Awaitable[_T]) -> _T:
    """Return the result of a function that may be async."""
    return cast(_T, await result if inspect.isawaitable(result) else result)
