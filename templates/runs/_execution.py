"""Executes one run, in a task that no request owns, and stores its events in batches."""

import asyncio
from contextlib import suppress
from time import monotonic

from starlette.types import Message

from .. import models
from .._codec import encode
from .._errors import AguiError
from .._wire.sse import data_of
from ..models import Event
from ..server._run import AnyAgent, Relay, Settings
from ._journal import Journal, run_started
from ._limits import RunLimits
from ._log import load_thread, logger
from ._store import Lease, LeaseLost, Store, StoreError

_POLL_SECONDS = 0.25  # How soon a stop from another worker is heard.
_MOST_REST_SECONDS = 0.05
_MOST_UNSTORED_BYTES = 256 * 1024
_LEAST_BYTES_A_CHECKPOINT = 256 * 1024
_STOPPED = "The run was stopped."


class Execution:
    """The agent's channel. To the relay, an early end looks like a client that has left."""

    def __init__(
        self,
        request: models.RunAgentInput,
        lease: Lease,
        store: Store,
        settings: Settings,
        limits: RunLimits,
    ) -> None:
        self.store_error: asyncio.Future[StoreError] = asyncio.Future()
        """Set if not even an error could be stored."""
        self._request = request
        self._lease = lease
        self._store = store
        self._settings = settings
        self._limits = limits
        self._journal = Journal(settings.limits)
        self._unstored: list[bytes] = []
        self._bytes = self._stored_bytes = self._next_checkpoint = 0
        self._has_ended = False
        self._is_due = asyncio.Event()
        self._has_room = asyncio.Event()
        self._is_cut_short = asyncio.Event()

    async def run(self, agent: AnyAgent) -> None:
        relay = None
        try:
            await self._load()
            relay = asyncio.create_task(self._relay(agent))
            await self._store_until_ended()
        except LeaseLost:
            logger.warning(
                "run %r lost its lease, and is cancelled", self._request.run_id
            )
        except StoreError as error:
            if not await self._abandon(
                "The run's events cannot be stored.", error.code
            ):
                self.store_error.set_result(error)
        except AguiError as error:  # The thread cannot hold the request.
            await self._abandon(str(error), error.code)
        except asyncio.CancelledError:
            await self._abandon("The server stopped the run.", "server_shutdown")
            raise
        else:
            await relay  # The agent may still be finishing its work.
        finally:
            self._has_ended = True
            self._is_cut_short.set()
            self._has_room.set()
            if relay:
                await asyncio.wait([relay])

    def stop(self) -> None:
        """Close what is open, and finish as cancelled."""
        finished = models.RunFinishedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            outcome=models.RunFinishedCancelledOutcome(),
        )
        events = self._journal.closers(_STOPPED)
        open_run = self._journal.run_id if self._bytes else None
        if open_run != self._request.run_id:
            if open_run is not None:  # The agent is replaying an earlier run.
                events.append(models.RunErrorEvent(message=_STOPPED))
            events.append(run_started(self._request))
        self._cut_short(*events, finished)

    def fail(self, message: str, code: str) -> None:
        if self._journal.has_failed:  # No error may follow another.
            self._cut_short()
        else:
            self._cut_short(models.RunErrorEvent(message=message, code=code))

    async def write(self, frame: bytes) -> None:
        data = data_of(frame)
        if self._bytes + len(data) > self._limits.max_bytes:
            self._exceed("max_bytes")
        self._add(data)
        if (
            self._bytes - self._stored_bytes > _MOST_UNSTORED_BYTES
            and not self._has_ended
        ):
            self._has_room.clear()
            await self._has_room.wait()

    async def close(self, is_shutdown: bool) -> None:
        self.fail("The agent ended before its run did.", "INCOMPLETE_STREAM")

    async def _relay(self, agent: AnyAgent) -> None:
        if self._has_ended:
            return
        loop = asyncio.get_running_loop()
        timer = loop.call_later(self._limits.max_seconds, self._exceed, "max_seconds")
        try:
            await Relay(agent, self._request, self._settings, self).run(self._receive)
        finally:
            timer.cancel()

    async def _receive(self) -> Message:
        await self._is_cut_short.wait()
        return {"type": "http.disconnect"}

    def _exceed(self, limit: str) -> None:
        self.fail(f"The run went past RunLimits.{limit}.", "limit-exceeded")

    def _cut_short(self, *events: Event) -> None:
        if not self._has_ended:
            self._is_cut_short.set()
            for event in events:
                self._add(encode(event))
            self._has_ended = True
            self._is_due.set()

    def _add(self, data: bytes) -> None:
        if self._has_ended:
            return
        is_requested = self._journal.run_id in (self._request.run_id, None)
        event = self._journal.take(data)
        # The thread is free as soon as anyone can see the end.
        self._has_ended = is_requested and event.type in ("RUN_FINISHED", "RUN_ERROR")
        self._unstored.append(data)
        self._bytes += len(data)
        self._is_due.set()

    async def _load(self) -> None:
        key, limits = self._lease.key, self._settings.limits
        journal, _ = await load_thread(self._store, key, self._lease.run - 1, limits)
        journal.begin(self._request)
        self._journal = journal
        checkpoint = self._checkpoint()  # The request's messages are in no event.
        for data in self._unstored:  # The run was ended meanwhile.
            journal.take(data)
        if await self._store.append(self._lease, [], checkpoint):
            self.stop()

    async def _store_until_ended(self) -> None:
        """Store whatever has come meanwhile, so that batches grow with the load."""
        is_last = False
        while not is_last:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_POLL_SECONDS, self._lease.seconds / 3)):
                    await self._is_due.wait()
            self._is_due.clear()
            events, self._unstored = self._unstored, []
            self._stored_bytes, is_last = self._bytes, self._has_ended
            is_due = is_last or self._bytes >= self._next_checkpoint
            checkpoint = self._checkpoint() if is_due else None
            self._has_room.set()
            start = monotonic()
            if await self._store.append(self._lease, events, checkpoint, is_last):
                self.stop()
            if events and not self._has_ended and self._has_room.is_set():
                # A slow write means a busy worker or store, which fewer writes relieve.
                await asyncio.sleep(min(2 * (monotonic() - start), _MOST_REST_SECONDS))

    def _checkpoint(self) -> bytes:
        """Take one when as much has come as the last one took, so their cost is linear."""
        checkpoint = self._journal.checkpoint()
        self._next_checkpoint = self._bytes + max(
            len(checkpoint), _LEAST_BYTES_A_CHECKPOINT
        )
        return checkpoint

    async def _abandon(self, message: str, code: str) -> bool:
        """Try to end the log after what it holds. Otherwise its lease will lapse."""
        logger.exception("run %r is abandoned", self._request.run_id)
        self._has_ended = True
        self._is_cut_short.set()
        error = encode(models.RunErrorEvent(message=message, code=code))
        with suppress(StoreError, LeaseLost):
            await self._store.append(self._lease, [error], is_last=True)
            return True
        return False
