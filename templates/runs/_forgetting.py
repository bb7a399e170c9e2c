"""Removes the events of a thread's old runs, and the pieces that only they used."""

from collections.abc import AsyncIterator

from ._log import Log
from ._pieces import digests_in, is_nested, unpack_once
from .stores._store import Run, StoreError


async def forget_old_runs(log: Log, holder: Run, seconds: float) -> None:
    """`holder` has stored all its events, and still holds the thread.

    So nobody can be about to refer to a piece that looks unused.
    """
    if not await log.ask(log.store.forget_runs, seconds):
        return
    used: set[str] = set()
    async for texts in _stored_texts(log, holder):
        while True:
            used.update(*map(digests_in, texts))
            if not (texts := [text for text in texts if is_nested(text)]):
                break
            wanted = {digest for text in texts for digest in digests_in(text)}
            pieces = await log.ask(log.store.pieces, list(wanted))
            if len(pieces) < len(wanted):
                raise StoreError("the store has lost a part of a thread")
            texts = [unpack_once(text, pieces) for text in texts]
    await log.ask(log.store.keep_only_pieces, holder, used)


async def _stored_texts(log: Log, latest: Run) -> AsyncIterator[list[bytes]]:
    if checkpoint := await log.ask(log.store.checkpoint):
        yield [checkpoint.data]
    for number in range(latest.number, 0, -1):
        run, after = await log.ask(log.store.find_run, number), 0
        while run and after < run.length:
            found = await log.ask(log.store.read, run, after)
            if not (found and found[1]):
                return  # The runs before it are forgotten too.
            after = found[1][-1][0]
            yield [line for _, lines in found[1] for line in lines.split(b"\n")]
