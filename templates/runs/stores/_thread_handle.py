"""One thread in its store: packs and unpacks what is long, and rides out outages."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import accumulate
from math import inf
from time import monotonic
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from ._deadline import Deadline
from ._pieces import digests_in, pack, unpack_once
from ._store import BYTES_A_PAGE, Outage, Phase, RunRecord, Store, ThreadKey, logger

_T = TypeVar("_T")
_P = ParamSpec("_P")

_RETRY_SECONDS = 0.05
_MOST_RETRY_SECONDS = 0.25
_CHEAP_TO_REPEAT_BYTES = 16 * 1024


class Page(NamedTuple):
    """Some events of a run, in order."""

    events: Sequence[bytes]
    is_last: bool
    """Whether the run has no events after these, and will have none."""


class ThreadHandle:
    """The way to call the store about one thread. It holds none of its data."""

    def __init__(self, store: Store, key: ThreadKey, outage_seconds: float) -> None:
        self.store = store
        self.key = key
        self.outage_seconds = outage_seconds
        self.stored_digests: set[str] = set()
        self._give_up_at = inf

    def give_up_in(self, seconds: float) -> None:
        """After so many seconds, wait for the store no longer than a request does."""
        self._give_up_at = min(self._give_up_at, monotonic() + seconds)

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
        deadline, pause = Deadline(self.store.health, self._is_enough), 0.0
        async with deadline:
            while True:
                try:
                    return await call()
                except Outage as error:
                    if self._is_enough(deadline.waited):
                        raise
                    if not pause:
                        logger.warning("%s; trying again", error)
                await asyncio.sleep(pause)
                pause = min(pause + _RETRY_SECONDS, _MOST_RETRY_SECONDS)

    def _is_enough(self, waited: float) -> bool:
        is_stopping = monotonic() >= self._give_up_at
        is_over = is_stopping and waited >= self.store.health.silence_seconds
        return is_over or waited >= self.outage_seconds

    async def wait(self, run: RunRecord, seconds: float) -> None:
        """Return once a run may have changed. The next call tells of any outage."""
        try:
            async with Deadline(self.store.health):
                await self.store.wait(self.key, run, seconds)
        except Outage:
            await asyncio.sleep(min(seconds, _MOST_RETRY_SECONDS))

    async def read(self, run: RunRecord, after: int) -> tuple[RunRecord, Page] | None:
        """Return a run as it stands, and a page of events past a number. None if they are gone."""
        if not (found := await self.ask(self.store.read, run, after)):
            return None
        run, batches = found
        if after < run.length and not batches:
            return None
        lines = [line for _, batch in batches for line in batch.split(b"\n")]
        last = batches[-1][0] if batches else after
        if (events := await self._unpack_page(lines[after - last :])) is None:
            return None
        is_last = run.phase >= Phase.CLOSED and after + len(events) >= run.length
        return run, Page(events, is_last)

    async def pack(
        self, texts: Sequence[bytes]
    ) -> tuple[list[bytes], dict[str, bytes]]:
        """Return texts as they are to be stored, and the pieces to store with them."""
        new: dict[str, bytes] = {}
        packed = [self._pack_into(new, text) for text in texts]
        if sum(map(len, new.values())) > _CHEAP_TO_REPEAT_BYTES:
            for digest in await self.ask(self.store.piece_sizes, list(new)):
                del new[digest]
        return packed, new

    async def pack_claim(
        self, text: bytes
    ) -> tuple[bytes, dict[str, bytes], list[str]]:
        """Do what `pack` does, and also return which of the pieces the store lacks.

        A piece that the store has is sent again, as the claim that added it may be withdrawn.
        """
        new: dict[str, bytes] = {}
        packed = self._pack_into(new, text)
        held = await self.ask(self.store.piece_sizes, list(new)) if new else ()
        return packed, new, [digest for digest in new if digest not in held]

    async def unpack(self, texts: list[bytes]) -> list[bytes] | None:
        """Return None if the thread has been deleted meanwhile."""
        while any(map(digests_in, texts)):
            if (unpacked := await self._unpack_once(texts)) is None:
                return None
            texts = unpacked
        return texts

    def _pack_into(self, new: dict[str, bytes], text: bytes) -> bytes:
        """Pack a text. Keep only the pieces that are new, as the rest may be large."""
        pieces: dict[str, bytes] = {}
        packed = pack(text, pieces)
        new |= {d: piece for d, piece in pieces.items() if d not in self.stored_digests}
        self.stored_digests.update(pieces)
        return packed

    async def _unpack_page(self, texts: list[bytes]) -> list[bytes] | None:
        """Unpack only as many texts as fill a page."""
        while any(needs := [digests_in(text) for text in texts]):
            if len(texts) > 1:
                wanted = list({digest for need in needs for digest in need})
                sizes = await self.ask(self.store.piece_sizes, wanted)
                grown = (
                    len(text) + sum(sizes.get(digest, 0) for digest in need)
                    for text, need in zip(texts, needs, strict=True)
                )
                texts = texts[: page_length(grown)]
            if (unpacked := await self._unpack_once(texts)) is None:
                return None
            texts = unpacked
        return texts[: page_length(map(len, texts))]

    async def _unpack_once(self, texts: list[bytes]) -> list[bytes] | None:
        digests = {digest for text in texts for digest in digests_in(text)}
        pieces = await self.ask(self.store.pieces, list(digests))
        if len(pieces) < len(digests):
            return None
        self.stored_digests |= digests
        return [unpack_once(text, pieces) for text in texts]


def page_length(sizes: Iterable[int]) -> int:
    """Count the events that a page takes: up to the one that fills it."""
    count = 0
    for total in accumulate(sizes):
        count += 1
        if total >= BYTES_A_PAGE:
            break
    return count
