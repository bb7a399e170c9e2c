"""Runs an agent for one client, and lets out only what makes a legal stream."""

import asyncio
import copy
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing

from starlette.types import Receive

from ._verifier import Verifier
from .models import (
    PROTOCOL_VERSION,
    Event,
    RunAgentInput,
    RunErrorEvent,
    RunStartedEvent,
)

Agent = Callable[[RunAgentInput], AsyncIterator[Event]]

logger = logging.getLogger(f"{__package__}.server")


class Relay:
    """Sends each frame before it asks for the next, so a slow reader holds the agent back."""

    def __init__(
        self, agent: Agent, request: RunAgentInput, encode: Callable[[Event], bytes]
    ) -> None:
        self.client_is_gone = False
        self._agent = agent
        self._request = request
        self._encode = encode
        self._last_type: str | None = None
        self._run_id: str | None = None
        self._is_closing = False

    async def run(
        self, write: Callable[[bytes], Awaitable[None]], receive: Receive
    ) -> None:
        """Relay until the agent returns. Cancel it if the client leaves before the end."""
        tasks = [
            asyncio.create_task(job)
            for job in (self._relay(write), self._watch(receive))
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if self._has_answered() or self._is_closing or tasks[0].done():
                await tasks[0]  # It may still be saving the thread, or cleaning up.
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _has_answered(self) -> bool:
        """Tell whether the requested run has ended. Earlier ones may be sent first."""
        has_ended = self._last_type in ("RUN_FINISHED", "RUN_ERROR")
        return has_ended and self._run_id in (None, self._request.run_id)

    async def _watch(self, receive: Receive) -> None:
        while not (await receive())["type"].endswith(".disconnect"):
            pass
        self.client_is_gone = True

    async def _relay(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        async with aclosing(self._frames()) as frames:
            async for frame in frames:
                if self.client_is_gone:
                    return
                await write(frame)
                # An agent that never waits must still give way to other tasks.
                await asyncio.sleep(0)

    async def _frames(self) -> AsyncGenerator[bytes, None]:
        """Yield the agent's events, encoded. Any fault ends them with RUN_ERROR."""
        request = self._request
        verifier = Verifier(producer=True, request=copy.copy(request))
        try:
            events = self._agent(request)
            try:
                async for event in events:
                    frame = self._encode(_with_version(event))
                    verifier.check(event)
                    self._last_type = event.type
                    if isinstance(event, RunStartedEvent):
                        self._run_id = event.run_id
                    yield frame
            finally:
                self._is_closing = True
                if isinstance(events, AsyncGenerator):
                    await events.aclose()
            verifier.close()
        except (Exception, asyncio.CancelledError):
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            logger.exception(
                "run %r of thread %r failed", request.run_id, request.thread_id
            )
            if self._last_type != "RUN_ERROR":
                # The cause may hold secrets, so it goes to the log alone.
                yield self._encode(
                    RunErrorEvent(message="The agent failed.", code="agent_error")
                )


def _with_version(event: Event) -> Event:
    if isinstance(event, RunStartedEvent) and event.protocol_version is None:
        event = copy.copy(event)
        event.protocol_version = PROTOCOL_VERSION
    return event
