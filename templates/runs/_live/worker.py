"""The runs that this process executes, in tasks that no request owns."""

import asyncio
import logging
from collections.abc import Coroutine, Generator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from ..._wire.conventions import RefusalCode
from ...models import RunAgentInput
from ...server._refusals import RunRefused
from ...server._relay import AnyAgent, Settings
from ...server._shutdown import is_stopping
from .._callbacks import call_back
from .._conversation.merging import has_news
from .._current import CurrentRun, EndedRun, RunEndHook
from .._limits import RunLimits
from .._threads import ThreadBusy, Threads
from ..stores._store import Outage, Phase, RunRecord, StoreError, digest
from .admission import Admission
from .execution import Execution
from .prepared_run import PreparedRun

logger = logging.getLogger(__name__.rsplit(".", 2)[0])  # Such as "agui.runs".

_T = TypeVar("_T")

_HOOKS_AT_ONCE = 16
"""Hooks that block must not take all the threads that requests need."""


class Worker:
    def __init__(
        self,
        threads: Threads,
        settings: Settings,
        limits: RunLimits,
        admission: Admission,
        on_run_end: RunEndHook | None,
    ) -> None:
        self.admission = admission
        self._on_run_end = on_run_end
        self._hook_slots = asyncio.Semaphore(_HOOKS_AT_ONCE)
        self._threads = threads
        self._settings = settings
        self._limits = limits
        self._executions: dict[str, Execution] = {}
        self._reserved = 0
        self._is_draining = False
        self._tasks: set[asyncio.Task[Any]] = set()
        self._hooks: set[asyncio.Task[None]] = set()
        self._withdrawals: set[asyncio.Task[None]] = set()
        self._sweeper: asyncio.Task[None] | None = None

    def find(self, run: RunRecord) -> Execution | None:
        """Return a run's execution, if it is here."""
        return self._executions.get(run.token)

    def start_upkeep(self) -> None:
        """Start deleting expired threads. A mounted app has no lifespan, so requests call it."""
        if not self._sweeper or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._threads.sweep())

    async def start(
        self, agent: AnyAgent, current: CurrentRun, request: RunAgentInput
    ) -> tuple[RunRecord, bool]:
        """Execute a run unless the thread has had it. Return it, and whether it is new.

        Raises:
            RunRefused, ThreadBusy, HTTPException: The thread is as it was.
        """
        threads = self._threads
        while True:  # Another worker may get in between the merge and the claim.
            handle = threads.handle(current.owner, current.agent_id, current.thread_id)
            thread = await threads.find_after_cleanup(handle)
            if thread and (
                run := await handle.ask(handle.store.find_run, digest(request.run_id))
            ):
                in_memory = (await threads.load_latest(handle)).in_memory
                if has_news(in_memory, request, self.admission.trust):
                    message = "Another request of the thread has had this run id."
                    raise RunRefused(message, code=RefusalCode.RUN_ID_REUSED.value)
                return run, False
            if thread and not thread.run.is_free:
                raise ThreadBusy("The thread has a run already.")
            if loaded := await threads.load(handle, thread):
                prepared = await self.admission.admit(current, request, handle, loaded)
                self._reserve()
                # A claim that was made and then dropped would hold the thread for a lease.
                if execution := await asyncio.shield(
                    _spawn(self._claim(agent, prepared), self._tasks)
                ):
                    await execution.begin()
                    return prepared.claim.run, True

    async def drain(self) -> None:
        """Let the live runs finish for a while, end the rest, and wait for their hooks."""
        self._is_draining = True
        if self._sweeper:
            self._sweeper.cancel()
        # After a signal, each run's relay has been counting since then.
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self._settings.shutdown_timeout)
        for execution in self._executions.values():
            execution.shut_down()
        while self._tasks:
            await asyncio.wait(self._tasks)
        for withdrawal in self._withdrawals:
            withdrawal.cancel()
        await self._await_hooks()
        self._is_draining = False

    async def wait_until_over(self, run: RunRecord) -> None:
        """Keep a run's request open: a server waits for those, also on a bare mount."""
        if execution := self.find(run):
            await execution.is_over.wait()
        if is_stopping():
            await self._await_hooks()

    @contextmanager
    def room_for_run(self) -> Generator[None, None, None]:
        """Count a run that is not stored among the live ones, or raise `HTTPException`."""
        self._reserve()
        try:
            yield
        finally:
            self._reserved -= 1

    def report(self, run: EndedRun) -> None:
        """Call `on_run_end`, in a task that only a shutdown waits for."""
        if self._on_run_end:
            _spawn(self._call_hook(self._on_run_end, run), self._hooks)

    async def _await_hooks(self) -> None:
        if self._hooks:
            await asyncio.wait(self._hooks, timeout=self._settings.cleanup_timeout)

    def _reserve(self) -> None:
        phases = [one.recorder.phase for one in self._executions.values()]
        live = phases.count(Phase.RUNNING)
        if self._is_draining or is_stopping():
            raise HTTPException(503, "The server is stopping.", {"retry-after": "1"})
        if live + self._reserved >= self._limits.max_live_runs:
            raise HTTPException(503, "Too many runs are live.", {"retry-after": "1"})
        self._reserved += 1

    async def _claim(self, agent: AnyAgent, prepared: PreparedRun) -> Execution | None:
        handle, token = prepared.handle, prepared.claim.run.token
        try:
            if not await handle.retried(lambda: handle.store.claim(prepared.claim)):
                return None
        except Outage:
            _spawn(_withdraw(prepared), self._withdrawals)
            raise
        finally:
            self._reserved -= 1
            handle.outage_seconds = self._limits.lease_seconds
        execution = Execution(agent, prepared, self._settings, self._limits)
        if self._is_draining:
            execution.shut_down()
        self._executions[token] = execution
        self._threads.own_tokens.add(token)
        _spawn(self._execute(execution, token), self._tasks)
        return execution

    async def _execute(self, execution: Execution, token: str) -> None:
        is_cancelled = True
        try:
            await execution.run()
            is_cancelled = False
        finally:
            del self._executions[token]
            self._threads.own_tokens.remove(token)
            execution.is_over.set()
            if run := execution.summary():
                self.report(run)
            if is_cancelled:  # The loop is closing, and waits for no task that is new.
                await self._await_hooks()

    async def _call_hook(self, hook: RunEndHook, run: EndedRun) -> None:
        try:
            async with self._hook_slots:
                await call_back(hook, run)
        except Exception:  # The hook may raise anything.
            logger.exception("on_run_end failed for %r", run)


async def _withdraw(prepared: PreparedRun) -> None:
    """Free the thread of a claim that was given up, in case it took effect all the same."""
    handle, claim = prepared.handle, prepared.claim
    with suppress(StoreError):  # Then its lease lapses.
        run = await handle.ask(handle.store.find_run, claim.run.number)
        if run and run.token == claim.run.token:
            await handle.retried(
                lambda: handle.store.withdraw(claim, prepared.replaced_checkpoint)
            )


def _spawn(
    work: Coroutine[Any, Any, _T], tasks: set[asyncio.Task[Any]]
) -> asyncio.Task[_T]:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task
