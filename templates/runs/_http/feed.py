"""One run, as SSE for one reader. It pulls, so a slow reader holds up nobody."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress

from starlette.background import BackgroundTask
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ..._errors import AguiError
from ..._framing import encode_sse
from ...models import RunErrorEvent
from ...server._http import KEEP_ALIVE
from ...server._relay import Settings
from ...server._shutdown import cut_at_shutdown
from .._conversation.in_memory import ThreadInMemory
from .._live.recent_events import RecentEvents
from .._threads import Threads
from ..stores._store import BYTES_A_PAGE, Outage, Phase, RunRecord, StoreError, logger
from ..stores._thread_handle import Page, ThreadHandle

_MOST_BYTES_A_WRITE = 2 * BYTES_A_PAGE


class Feed:
    """Reads a run's events from its worker's memory if it can, and else from the store."""

    def __init__(
        self,
        threads: Threads,
        handle: ThreadHandle,
        run: RunRecord,
        recent: RecentEvents | None,
        settings: Settings,
    ) -> None:
        self._threads = threads
        self._handle = handle
        self._run = run
        self._recent = recent
        self._settings = settings

    def follow(self, after: int) -> AsyncIterator[bytes]:
        """Yield the events past a number, each with its own as id, until the run ends."""
        return _with_errors_as_events(self._follow(after))

    def catch_up(self, in_memory: ThreadInMemory, after: int) -> AsyncIterator[bytes]:
        """Restate the thread, which `in_memory` has up to a number, and follow from there."""
        has_ended = self._run.phase >= Phase.CLOSED and after >= self._run.length
        return _with_errors_as_events(self._catch_up(in_memory, after, has_ended))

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
        self, in_memory: ThreadInMemory, after: int, has_ended: bool
    ) -> AsyncIterator[bytes]:
        while not (after or has_ended):  # The run's own start is part of the answer.
            after, has_ended = await self._take_first_page(in_memory)
            if not after:
                yield KEEP_ALIVE
        frames = _restated(in_memory, after)
        del in_memory  # The run may go on for long, and the thread may be large.
        yield frames
        del frames
        if not has_ended:
            async for chunk in self._follow(after):
                yield chunk

    async def _take_first_page(self, in_memory: ThreadInMemory) -> tuple[int, bool]:
        events, is_last = await self._read(0)
        for event in events:
            in_memory.take(event)
        return len(events), is_last

    async def _read(self, after: int) -> Page:
        wait = self._settings.keep_alive
        page = await self._recent.read(after, wait) if self._recent else None
        page = page or await self._threads.read(self._handle, self._run, after, wait)
        self._handle.stored_digests.clear()  # Only a writer needs them, and they add up.
        if page is None:
            raise AguiError("The run's events are no longer kept.", code="RUN_EXPIRED")
        return page


class FeedResponse(StreamingResponse):
    """A response that is cut at a shutdown, so that its client resumes at another worker."""

    background: BackgroundTask | None

    def __init__(
        self, frames: AsyncIterator[bytes], headers: dict[str, str], settings: Settings
    ) -> None:
        super().__init__(frames, headers=headers)
        self.wait_for_run: Callable[[], Awaitable[None]] | None = None
        """Keeps the request open. As a background task, it would displace FastAPI's."""
        self._shutdown_timeout = settings.shutdown_timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # From ASGI 2.4 on, Starlette would not listen for a reader that leaves.
        listening = {**scope, "asgi": {"version": "3.0", "spec_version": "2.3"}}
        # Starlette would run the background tasks before `wait_for_run`.
        background, self.background = self.background, None
        with cut_at_shutdown(scope, self._shutdown_timeout):
            await super().__call__(listening, receive, send)
        if self.wait_for_run:
            await self.wait_for_run()
        if background:
            await background()

    async def stream_response(self, send: Send) -> None:
        # That is how ASGI 2.4 says that the reader has left. The background still runs.
        with suppress(OSError):
            await super().stream_response(send)


def error_frame(message: str, code: str) -> bytes:
    """Return the frame of an error that is not stored, and so has no id."""
    return encode_sse(RunErrorEvent(message=message, code=code))


def _restated(in_memory: ThreadInMemory, number: int) -> bytes:
    *events, last = in_memory.catch_up()
    # Only its last event has an id, since a client cannot resume in the middle of it.
    return _frames([*((None, event) for event in events), (number, last)])


async def _with_errors_as_events(frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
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
        yield error_frame("The run's events cannot be stored or read.", error.code)
    except AguiError as error:
        yield error_frame(str(error), error.code)


def _frames(events: Iterable[tuple[int | None, bytes]]) -> bytes:
    """Frame encoded events, each with its id. They may be large, so copy them only once."""
    parts: list[bytes] = []
    for number, data in events:
        head = b"data: " if number is None else b"id: %d\ndata: " % number
        parts += head, data, b"\n\n"
    return b"".join(parts)
