"""One run, as SSE for one reader. It pulls, so a slow reader holds up nobody."""

from collections.abc import AsyncIterator
from math import inf
from time import monotonic

from .._errors import AguiError
from .._wire.sse import encode_sse, frame
from ..models import RunErrorEvent
from ..server._relay import Settings
from ..server._shutdown import on_shutdown
from ._handover import Handover
from ._journal import Journal
from ._log import Position
from ._store import Page, Store, StoreError, ThreadKey, logger

_KEEP_ALIVE = b": keep-alive\n\n"


class Feed:
    def __init__(
        self,
        store: Store,
        key: ThreadKey,
        run: int,
        handover: Handover | None,
        settings: Settings,
    ) -> None:
        self._store = store
        self._key = key
        self._run = run
        self._handover = handover
        self._settings = settings
        self._leave_at = inf

    def follow(self, after: int) -> AsyncIterator[bytes]:
        """Yield the events past a number, each with its own as id, until the run ends."""
        return _reporting(self._follow(after))

    def catch_up(self, journal: Journal, at: Position) -> AsyncIterator[bytes]:
        """Restate the thread, which `journal` has up to `at`, and follow from there."""
        return _reporting(self._catch_up(journal, at.after, at.has_ended))

    async def _follow(self, after: int) -> AsyncIterator[bytes]:
        with on_shutdown(self._hear_shutdown):
            while monotonic() < self._leave_at:
                events, is_last, _ = await self._read(after)
                frames = [frame(e, n) for n, e in enumerate(events, after + 1)]
                yield b"".join(frames) if events or is_last else _KEEP_ALIVE
                if is_last:
                    return
                after += len(events)

    async def _catch_up(
        self, journal: Journal, after: int, has_ended: bool
    ) -> AsyncIterator[bytes]:
        while not (after or has_ended):  # The run's own start is part of the answer.
            first, has_ended, _ = await self._read(0)
            for event in first:
                journal.take(event)
            if not (after := len(first)):
                yield _KEEP_ALIVE
        *events, last = journal.catch_up()
        # Only its last event has an id, as a part of it is no place to go on from.
        yield b"".join([*map(frame, events), frame(last, after)])
        if not has_ended:
            async for chunk in self._follow(after):
                yield chunk

    async def _read(self, after: int) -> Page:
        wait = self._settings.keep_alive
        page = await self._handover.take(after, wait) if self._handover else None
        page = page or await self._store.read(self._key, self._run, after, wait)
        if page is None:
            raise AguiError("The run's events are no longer kept.", code="RUN_EXPIRED")
        return page

    def _hear_shutdown(self) -> None:
        """Another worker's run would keep this one from stopping. Its own runs end."""
        if not self._handover:
            leave_at = monotonic() + self._settings.shutdown_timeout
            self._leave_at = min(self._leave_at, leave_at)


def failure(message: str, code: str) -> bytes:
    """Return the frame of an error that no log holds, and so has no id."""
    return encode_sse(RunErrorEvent(message=message, code=code))


async def _reporting(frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Once the status is sent, only an event can say what went wrong."""
    try:
        async for chunk in frames:
            yield chunk
    except StoreError as error:
        logger.error("%s", error)
        yield failure("The run's events cannot be stored or read.", error.code)
    except AguiError as error:
        yield failure(str(error), error.code)
