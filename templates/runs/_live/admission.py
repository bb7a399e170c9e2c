"""What an application takes from its clients, and what it refuses."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from ..._limits import Limits
from ...models import RunAgentInput
from .._callbacks import call_back
from .._conversation.merging import merge
from .._conversation.trust import Trust
from .._current import CurrentRun, running
from .._threads import LoadedThread
from ..stores._thread_handle import ThreadHandle
from .old_approvals import find_old_approvals
from .prepared_run import PreparedRun, prepare

BeforeRunHook = Callable[[RunAgentInput], object]


@dataclass(frozen=True)
class Admission:
    """Judges each request, before anything is stored."""

    trust: Trust
    before_run: BeforeRunHook | None
    limits: Limits
    lease_seconds: float

    async def admit(
        self,
        current: CurrentRun,
        request: RunAgentInput,
        handle: ThreadHandle,
        loaded: LoadedThread,
    ) -> PreparedRun:
        """Merge a request into its thread, and return the run if it may start.

        Raises `RunRefused`, or the `HTTPException` of `before_run`.
        """
        if loaded.thread and not loaded.in_memory.has_verdicts:
            latest, in_memory = loaded.thread.run, loaded.in_memory
            in_memory.verdicts = await find_old_approvals(handle, latest, in_memory)
        merged = merge(loaded.in_memory, request, self.trust)
        prepared = await prepare(
            current, request, merged, handle, loaded, self.limits, self.lease_seconds
        )
        await self.call_before_run(current, prepared.request, prepared.thread_key)
        return prepared

    async def call_before_run(
        self, current: CurrentRun, request: RunAgentInput, thread_key: str
    ) -> None:
        """Show `before_run` the request as the agent would get it."""
        if self.before_run:
            shown = copy.copy(request)
            shown.thread_id = thread_key
            with running(current):
                await call_back(self.before_run, shown)
