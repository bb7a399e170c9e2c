"""One run, as SSE for one reader. It pulls, so a slow reader holds up nobody."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ..._errors import AguiError
from ..._framing import encode_sse
from ...models import RunErrorEvent
from ...server._http import KEEP_ALIVE
from ...server._relay import Settings
from ...server._shutdown import cut_at_shutdown
from .._conversation.in_memory import Journal
from .._live.recent_events import RecentEvents
from .._threads import Threads
from ..stores._store import BYTES_A_PAGE, Outage, Phase, Run, StoreError, logger
from ..stores._stored_thread import Log, Page

_MOST_BYTES_A_WRITE = 2 * BYTES_A_PAGE


class Feed:
    def __init__(
        self,
        threads: Threads,
        log: Log,
        run: Run,
        recent: RecentEvents | None,
        settings: Settings,
    ) -> None:
        self._threads = threads
        self._log = log
        self._run = run
        self._recent = recent
        self._settings = settings

    def follow(self, after: int) -> AsyncIterator[bytes]:
        """Yield the events past a number, each with its own as id, until the run ends."""
        return _reporting(self._follow(after))

    def catch_up(self, journal: Journal, after: int) -> AsyncIterator[bytes]:
        """Restate the thread, which `journal` has up to a number, and follow from there."""
        has_ended = self._run.phase >= Phase.CLOSED and after >= self._run.length
        return _reporting(self._catch_up(journal, after, has_ended))

    async def _follow(self, after: int) -> AsyncIterator[bytes]:
        is_last = False
        while not is_last:
            events, is_last = await self._read(after)
            if events or not is_last:
                frames = _frames(enumerate(events, after + 1))
                after += len(events)
                del events  # A reader may stall here for good.
                yield frames or KEEP_ALIVE
                del frames

    async def _catch_up(
        self, journal: Journal, after: int, has_ended: bool
    ) -> AsyncIterator[bytes]:
        while not (after or has_ended):  # The run's own start is part of the answer.
            after, has_ended = await self._take_first_page(journal)
            if not after:
                yield KEEP_ALIVE
        frames = _restated(journal, after)
        del journal  # The run may go on for long, and the thread may be large.
        yield frames
        del frames
        if not has_ended:
            async for chunk in self._follow(after):
                yield chunk

    async def _take_first_page(self, journal: Journal) -> tuple[int, bool]:
        events, is_last = await self._read(0)
        for event in events:
            journal.take(event)
        return len(events), is_last

    async def _read(self, after: int) -> Page:
        wait = self._settings.keep_alive
        page = await self._recent.read(after, wait) if self._recent else None
        page = page or await self._threads.read(self._log, self._run, after, wait)
        self._log.stored_digests.clear()  # Only a writer needs them, and they add up.
        if page is None:
            raise AguiError("The run's events are no longer kept.", code="RUN_EXPIRED")
        return page


class FeedResponse(StreamingResponse):
    """It does not keep a worker from stopping. Its client goes on at another."""

    def __init__(
        self, frames: AsyncIterator[bytes], headers: dict[str, str], settings: Settings
    ) -> None:
        super().__init__(frames, headers=headers)
        self._shutdown_timeout = settings.shutdown_timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # From ASGI 2.4 on, Starlette would not listen for a reader that leaves.
        listening = {**scope, "asgi": {"version": "3.0", "spec_version": "2.3"}}
        with cut_at_shutdown(scope, self._shutdown_timeout):
            await super().__call__(listening, receive, send)

    async def stream_response(self, send: Send) -> None:
        # That is how ASGI 2.4 says that the reader has left. The background still runs.
        with suppress(OSError):
            await super().stream_response(send)


def failure(message: str, code: str) -> bytes:
    """Return the frame of an error that no log holds, and so has no id."""
    return encode_sse(RunErrorEvent(message=message, code=code))


def _restated(journal: Journal, number: int) -> bytes:
    *events, last = journal.catch_up()
    # Only its last event has an id, as a part of it is no place to go on from.
    return _frames([*((None, event) for event in events), (number, last)])


async def _reporting(frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Once the status is sent, only an event can say what went wrong."""
    try:
        async for chunk in frames:
            # A server copies what it cannot send yet, so a large event goes in parts.
            for start in range(0, len(chunk), _MOST_BYTES_A_WRITE):
                yield chunk[start : start + _MOST_BYTES_A_WRITE]
            del chunk
    except Outage as error:
        # The run may well be going on, so the stream is cut, and the client comes back.
        logger.error("%s", error)
    except StoreError as error:
        logger.error("%s", error)
        yield failure("The run's events cannot be stored or read.", error.code)
    except AguiError as error:
        yield failure(str(error), error.code)


def _frames(events: Iterable[tuple[int | None, bytes]]) -> bytes:
    """Frame encoded events, each with its id. They may be large, so copy them only once."""
    parts: list[bytes] = []
    for number, data in events:
        head = b"data: " if number is None else b"id: %d\ndata: " % number
        parts += head, data, b"\n\n"
    return b"".join(parts)
