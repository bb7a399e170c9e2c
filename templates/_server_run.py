"""Runs an agent, and lets out only what makes a legal stream."""

import copy
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import TypeVar

from ._verifier import Verifier
from .models import (
    PROTOCOL_VERSION,
    Event,
    RunAgentInput,
    RunErrorEvent,
    RunStartedEvent,
)

Agent = Callable[[RunAgentInput], AsyncIterator[Event]]

logger = logging.getLogger(f"{__package__}.server")
_T = TypeVar("_T")


async def checked_frames(
    agent: Agent, request: RunAgentInput, encode: Callable[[Event], _T]
) -> AsyncGenerator[_T, None]:
    """Yield the agent's events, encoded. Any fault ends them with RUN_ERROR."""
    verifier = Verifier(producer=True, request=copy.copy(request))
    has_failed = False
    try:
        events = agent(request)
        try:
            async for event in events:
                if (
                    isinstance(event, RunStartedEvent)
                    and event.protocol_version is None
                ):
                    event = copy.copy(event)
                    event.protocol_version = PROTOCOL_VERSION
                frame = encode(event)
                verifier.check(event)
                has_failed = isinstance(event, RunErrorEvent)
                yield frame
        finally:
            if isinstance(events, AsyncGenerator):
                await events.aclose()
        verifier.close()
    except Exception:
        logger.exception(
            "run %r of thread %r failed", request.run_id, request.thread_id
        )
        if not has_failed:
            # The cause may hold secrets, so it goes to the log alone.
            yield encode(RunErrorEvent(message="The agent failed.", code="agent_error"))
