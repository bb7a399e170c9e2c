"""Reads a thread back from its store, as it stands."""

from typing import NamedTuple

from .._limits import Limits
from ._journal import Journal
from ._store import Store, ThreadKey


class Position(NamedTuple):
    run: int
    after: int
    has_ended: bool


async def load_thread(
    store: Store, key: ThreadKey, last_run: int, limits: Limits
) -> tuple[Journal, Position]:
    """Apply what came after the checkpoint, up to the present of run `last_run`."""
    journal, position = Journal(limits), Position(last_run, 0, False)
    if not last_run:
        return journal, position
    first, after, data = await store.checkpoint(key) or (1, 0, b"")
    for event in data.splitlines():
        journal.take(event)
    # A run that was lost leaves no checkpoint at its end.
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
