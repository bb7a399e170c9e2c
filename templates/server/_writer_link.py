"""Joins a server to the writers that its agent makes, with no word from the agent."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextvars import ContextVar
from typing import Any

from ..models import Event, RunAgentInput
from ._events import as_event
from ._writer_ledger import Ledger

_served: ContextVar[tuple[str, list[Ledger]]] = ContextVar("served")


def join_server(request: RunAgentInput, ledger: Ledger) -> None:
    """Have the events of this run reported to a ledger, if the run is being served."""
    run_id, ledgers = _served.get((None, list[Ledger]()))
    if run_id == request.run_id and ledger not in ledgers:
        ledgers.append(ledger)


async def with_writers(
    events: AsyncIterator[Any], request: RunAgentInput
) -> AsyncGenerator[Any, None]:
    """Pass events on and report each. Ahead of a writer's finish, close what is open."""
    ledgers: list[Ledger] = []
    _served.set((request.run_id, ledgers))
    step = anext(events)
    try:
        while True:
            try:
                event = await step
            except StopAsyncIteration:
                return
            try:
                for outgoing in *_closers(event, ledgers), event:
                    try:
                        yield outgoing
                    except asyncio.CancelledError:
                        _report(outgoing, ledgers)
                        raise
                    _report(outgoing, ledgers)
            except asyncio.CancelledError as cancellation:
                if (throw := getattr(events, "athrow", None)) is None:
                    raise
                step = throw(cancellation)  # The agent's timeout may want it.
            else:
                step = anext(events)
    finally:
        if isinstance(events, AsyncGenerator):
            await events.aclose()


def _closers(event: object, ledgers: list[Ledger]) -> list[Event]:
    if getattr(event, "type", None) != "RUN_FINISHED":
        return []
    finishing = next((ledger for ledger in ledgers if ledger.is_finishing), None)
    return [] if finishing is None else finishing.close(None)


def _report(event: Any, ledgers: list[Ledger]) -> None:
    for ledger in ledgers:
        ledger.hear(as_event(event))
