"""What an application takes from its clients, and what it refuses."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

from ..._limits import Limits
from ...models import RunAgentInput
from .._callbacks import call_back
from .._conversation.in_memory import Journal
from .._conversation.merging import has_news, merge
from .._conversation.trust import Trust
from .._current import CurrentRun, running
from .._threads import Loaded
from ..stores._stored_thread import Log
from .old_approvals import find_old_approvals
from .start import Start, prepare

BeforeRunHook = Callable[[RunAgentInput], object]


@dataclass(frozen=True)
class Admission:
    """Judges each request, before anything is stored."""

    trust: Trust = field(default_factory=Trust)
    before_run: BeforeRunHook | None = None

    def has_news(self, thread: Journal, request: RunAgentInput) -> bool:
        """Tell whether a request brings anything that the thread has not taken."""
        return has_news(thread, request, self.trust)

    async def admit(
        self,
        current: CurrentRun,
        request: RunAgentInput,
        log: Log,
        loaded: Loaded,
        limits: Limits,
        lease_seconds: float,
    ) -> Start:
        """Raises `Refused`, or the `HTTPException` of `before_run`."""
        if loaded.thread and not loaded.journal.has_verdicts:
            latest, journal = loaded.thread.run, loaded.journal
            journal.verdicts = await find_old_approvals(log, latest, journal)
        turn = merge(loaded.journal, request, self.trust)
        start = await prepare(
            current, request, turn, log, loaded, limits, lease_seconds
        )
        await self.screen(current, start.request, start.thread_key)
        return start

    async def screen(
        self, current: CurrentRun, request: RunAgentInput, thread_key: str
    ) -> None:
        """Show `before_run` the request as the agent would get it."""
        if self.before_run:
            shown = copy.copy(request)
            shown.thread_id = thread_key
            with running(current):
                await call_back(self.before_run, shown)
