"""Runs an agent's events through a stage, which has no I/O and sees no chunks."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

from ..._codec import as_own_event
from ..._order import Tracker
from ..._wire.forwarding import event_from, whole_event
from ...models import Event, RunAgentInput
from .._events import as_event, close_events, throw_into
from .._relay import Agent, AnyAgent
from ..writer._provisional import SentLedger

Middleware = Callable[[AnyAgent], Agent]

DELTAS = ("TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT", "TOOL_CALL_ARGS")


class Stage:
    """Turns the events of one stream into others. This one leaves them as they are."""

    def take(self, event: Any) -> Iterable[Event]:
        """Return what is to be sent now."""
        return (event,)

    def flush(self) -> Iterable[Event]:
        """Return what was held back, since the agent has returned or failed."""
        return ()

    def fail(self, error: BaseException) -> None:
        """See the agent's error before the server does."""


def without_raw(event: Any) -> Any:
    """Drop a provider's own events, which repeat in any form what a stage hides."""
    if event.type == "RAW" and whole_event(event)["type"] == "RAW":
        return None
    if event.raw_event is None:
        return event
    return event_from({k: v for k, v in whole_event(event).items() if k != "rawEvent"})


def middleware(new_stage: Callable[[RunAgentInput], Stage]) -> Middleware:
    """Return middleware that gives each request a stage of its own."""
    return lambda agent: lambda request: staged(agent, request, new_stage(request))


async def staged(
    agent: AnyAgent, request: RunAgentInput, stage: Stage
) -> AsyncGenerator[Event, None]:
    try:
        events = aiter(agent(request))
    except Exception as error:
        stage.fail(error)
        raise
    # A writer's events must fit what its agent yields, not what the stage makes of it.
    ledger, ready = SentLedger(Tracker()), deque[Event]()
    step = anext(events)
    try:
        while True:
            try:
                for event in _explicit(await step, ledger):
                    ready += stage.take(event)
            except (Exception, BaseExceptionGroup) as error:
                for event in (*ready, *stage.flush()):
                    yield event
                if isinstance(error, StopAsyncIteration):
                    return
                stage.fail(error)
                raise
            try:
                while ready:
                    yield ready.popleft()
            except asyncio.CancelledError as cancellation:
                # It is meant for the agent, whose timeout or task group knows why.
                step = throw_into(events, cancellation)
            else:
                step = anext(events)
    finally:
        await close_events(events)


def _explicit(yielded: object, ledger: SentLedger) -> Iterable[Event]:
    for event in ledger.complete(as_event(yielded)):
        if event.type == "RUN_ERROR":
            ledger.tracker.chunks.close_all()  # An end would pass a cut call off as whole.
        for explicit in ledger.tracker.follow(as_own_event(event)):
            ledger.note(explicit)
            yield explicit
