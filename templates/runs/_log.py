"""One thread in its store: packs and unpacks what is long, and rides out outages."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from ._pieces import digests_in, pack, unpack_once
from .stores._store import Outage, Phase, Run, Store, ThreadKey, logger

_T = TypeVar("_T")
_P = ParamSpec("_P")

_RETRY_SECONDS = 0.05
_MOST_RETRY_SECONDS = 0.25
_CHEAP_TO_REPEAT_BYTES = 16 * 1024


class Page(NamedTuple):
    events: Sequence[bytes]
    is_last: bool
    """Whether the run has no events after these, and will have none."""


class Log:
    def __init__(self, store: Store, key: ThreadKey, outage_seconds: float) -> None:
        self.store = store
        self.key = key
        self.outage_seconds = outage_seconds
        self.stored_digests: set[str] = set()

    async def ask(
        self,
        method: Callable[Concatenate[ThreadKey, _P], Awaitable[_T]],
        /,
        *arguments: _P.args,
        **options: _P.kwargs,
    ) -> _T:
        """Call a method of the store about this thread."""
        return await self.retried(lambda: method(self.key, *arguments, **options))

    async def retried(self, call: Callable[[], Awaitable[_T]]) -> _T:
        """Repeat a call for as long as an outage may last, which can shrink meanwhile."""
        began, pause = monotonic(), 0.0
        while True:
            try:
                return await call()
            except Outage as error:
                if monotonic() - began >= self.outage_seconds:
                    raise
                if not pause:
                    logger.warning("%s; trying again", error)
            await asyncio.sleep(pause)
            pause = min(pause + _RETRY_SECONDS, _MOST_RETRY_SECONDS)

    async def read(self, run: Run, after: int) -> tuple[Run, Page] | None:
        """Return a run as it stands, and some events past a number. None if they are gone."""
        if not (found := await self.ask(self.store.read, run, after)):
            return None
        run, batches = found
        if after < run.length and not batches:
            return None
        lines = [line for _, batch in batches for line in batch.split(b"\n")]
        last = batches[-1][0] if batches else after
        events = await self.unpack(lines[after - last :])
        is_last = run.phase >= Phase.CLOSED and last >= run.length
        return None if events is None else (run, Page(events, is_last))

    async def pack(
        self, texts: Sequence[bytes]
    ) -> tuple[list[bytes], dict[str, bytes]]:
        """Return texts as they are to be stored, and the pieces to store with them."""
        pieces: dict[str, bytes] = {}
        packed = [pack(text, pieces) for text in texts]
        new = {d: piece for d, piece in pieces.items() if d not in self.stored_digests}
        if sum(map(len, new.values())) > _CHEAP_TO_REPEAT_BYTES:
            for digest in await self.ask(self.store.pieces, list(new)):
                del new[digest]
        self.stored_digests.update(pieces)
        return packed, new

    async def unpack(self, texts: list[bytes]) -> list[bytes] | None:
        """Return None if the thread has been deleted meanwhile."""
        while digests := {digest for text in texts for digest in digests_in(text)}:
            pieces = await self.ask(self.store.pieces, list(digests))
            if len(pieces) < len(digests):
                return None
            self.stored_digests |= digests
            texts = [unpack_once(text, pieces) for text in texts]
        return texts
