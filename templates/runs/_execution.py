"""Executes one run, and stores its events in batches."""

import asyncio
from contextlib import suppress
from time import monotonic

from starlette.types import Message

from .. import models
from .._codec import encode
from .._errors import AguiError
from .._wire.sse import data_of
from ..models import Event
from ..server._relay import AnyAgent, Relay, Settings
from ._handover import Handover
from ._journal import Journal, run_started
from ._limits import RunLimits
from ._log import load_thread
from ._store import Lease, LeaseLost, Store, StoreError, logger

_POLL_SECONDS = 0.25  # How soon a stop from another worker is heard.
_MOST_REST_SECONDS = 0.05
_MOST_UNSTORED_BYTES = 256 * 1024
_LEAST_BYTES_A_CHECKPOINT = 256 * 1024
_STOPPED = "The run was stopped."
_SHUTDOWN = "The server stopped the run.", "server_shutdown"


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
        self.handover = Handover()
        self._request = request
        self._lease = lease
        self._store = store
        self._settings = settings
        self._limits = limits
        self._journal = Journal(settings.limits)
        self._relaying: asyncio.Task[None] | None = None
        self._unstored: list[bytes] = []
        self._bytes = self._stored_bytes = self._next_checkpoint = 0
        self._has_ended = False
        self._is_due = asyncio.Event()
        self._has_room = asyncio.Event()
        self._is_cut_short = asyncio.Event()

    async def run(self, agent: AnyAgent) -> None:
        """Return once the run's end is stored, or cannot be."""
        unstorable = None
        try:
            await self._load()
            self._relaying = asyncio.create_task(self._relay(agent))
            await self._store_until_ended()
        except LeaseLost:
            logger.warning("run %r lost its lease", self._request.run_id)
            self._cut_off()
        except StoreError as error:
            message = "The run's events cannot be stored."
            unstorable = await self._abandon(message, error.code)
        except AguiError as error:  # The thread is too large to restate.
            unstorable = await self._abandon(str(error), error.code)
        except BaseException:
            unstorable = await self._abandon(*_SHUTDOWN)
            raise
        finally:
            self.handover.close(unstorable)

    async def await_agent(self) -> None:
        """The agent may go on for a while after its run has ended."""
        if self._relaying:
            await self._relaying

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

    def shut_down(self) -> None:
        self._fail(*_SHUTDOWN)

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
        self._fail("The agent ended before its run did.", "INCOMPLETE_STREAM")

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
        self._fail(f"The run went past RunLimits.{limit}.", "limit-exceeded")

    def _fail(self, message: str, code: str) -> None:
        if self._journal.has_failed:  # No error may follow another.
            self._cut_short()
        else:
            self._cut_short(models.RunErrorEvent(message=message, code=code))

    def _cut_short(self, *events: Event) -> None:
        if not self._has_ended:
            for event in events:
                self._add(encode(event))
            self._cut_off()

    def _cut_off(self) -> None:
        """Take no more events, and have the relay cancel the agent."""
        self._has_ended = True
        self._is_cut_short.set()
        self._is_due.set()
        self._has_room.set()

    def _add(self, data: bytes) -> None:
        if self._has_ended:
            return
        is_requested = self._journal.run_id == self._request.run_id
        self._journal.take(data)
        # The thread is free as soon as anyone can see the end.
        self._has_ended = is_requested and self._journal.has_ended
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
            self.handover.give(events, is_last)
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

    async def _abandon(self, message: str, code: str) -> StoreError | None:
        """End the log after what it holds, or say why not. Its lease then lapses."""
        logger.exception("run %r is abandoned", self._request.run_id)
        self._cut_off()
        ending = encode(models.RunErrorEvent(message=message, code=code))
        try:
            with suppress(LeaseLost):
                await self._store.append(self._lease, [ending], is_last=True)
        except StoreError as error:
            return error
        return None
