"""Reads a thread back from its store: as it stands, or event by event."""

import logging
from collections.abc import AsyncIterator
from typing import NamedTuple

from .._limits import Limits
from .._wire.sse import encode_sse, frame
from ..models import RunErrorEvent
from ._journal import Journal
from ._store import Store, StoreError, ThreadKey

logger = logging.getLogger(__package__)

KEEP_ALIVE = b": keep-alive\n\n"


class Position(NamedTuple):
    run: int
    after: int
    has_ended: bool


async def load_thread(
    store: Store, key: ThreadKey, last_run: int, limits: Limits
) -> tuple[Journal, Position]:
    """Apply what came after the checkpoint, up to the present of run `last_run`."""
    journal, position = Journal(limits), Position(last_run, 0, False)
    first, after, data = await store.checkpoint(key) or (1, 0, b"")
    for event in data.splitlines():
        journal.take(event)
    # Only a run whose worker was lost leaves events past a checkpoint.
    for run in range(first, max(first, last_run) + 1):
        page = await store.read(key, run, after, wait=0)
        present = page.length if page else 0  # A live run would never let it finish.
        while page:
            for event in page.events:
                journal.take(event)
            after += len(page.events)
            if after >= present:
                break
            page = await store.read(key, run, after, wait=0)
        position, after = Position(run, after, page is None or page.is_last), 0
    return journal, position


async def follow(
    store: Store, key: ThreadKey, run: int, after: int, keep_alive: float
) -> AsyncIterator[bytes]:
    """Yield a run's events as SSE, each with its number as id, until the run ends."""
    while page := await store.read(key, run, after, keep_alive):
        numbered = enumerate(page.events, after + 1)
        after += len(page.events)
        if page.events or not page.is_last:
            yield b"".join(
                frame(event, number) for number, event in numbered
            ) or KEEP_ALIVE
        if page.is_last:
            return
    yield failure("The run's events are no longer kept.", "RUN_EXPIRED")


def failure(message: str, code: str) -> bytes:
    """Return the frame of an error that no log holds, and so has no id."""
    return encode_sse(RunErrorEvent(message=message, code=code))


def store_failure(error: StoreError) -> bytes:
    logger.error("%s", error)
    return failure("The run's events cannot be stored or read.", error.code)
