"""Removes the events of a thread's old runs, and the pieces that only they used."""

from collections import defaultdict

from ._pieces import digests_in, digests_listed_in, rounds_in
from ._store import RunRecord, StoreError
from ._thread_handle import ThreadHandle


async def forget_old_runs(
    handle: ThreadHandle, holder: RunRecord, seconds: float
) -> None:
    """`holder` has stored all its events, and still holds the thread.

    So nobody can be about to refer to a piece that looks unused.
    """
    if not await handle.ask(handle.store.forget_runs, seconds):
        return
    texts = await handle.ask(handle.store.packed_events)
    if checkpoint := await handle.ask(handle.store.checkpoint):
        texts.append(checkpoint.data)
    await handle.ask(
        handle.store.keep_only_pieces, holder, await _used_by(handle, texts)
    )


async def _used_by(handle: ThreadHandle, texts: list[bytes]) -> set[str]:
    """Return all the pieces of some texts. A list that they share is read only once."""
    by_round = defaultdict[int, set[str]](set)
    for text in texts:
        by_round[rounds_in(text)].update(digests_in(text))
    for number in range(max(by_round, default=0), 1, -1):
        lists = await handle.ask(handle.store.pieces, list(by_round[number]))
        if len(lists) < len(by_round[number]):
            raise StoreError("the store has lost a part of a thread")
        by_round[number - 1].update(*map(digests_listed_in, lists.values()))
    return set[str]().union(*by_round.values())
