"""A run that belongs to no thread, and ends when its client leaves."""

from datetime import UTC, datetime
from uuid import uuid4

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..models import RunAgentInput
from ..server._host import answer
from ..server._http import serve_http
from ..server._relay import AnyAgent, Settings
from ._current import CURRENT, CurrentRun
from ._threads import ThreadInfo, Threads


class UnstoredRun(Response):
    """Its agent gets a new thread key, under which the app then purges its memory."""

    def __init__(
        self,
        agent: AnyAgent,
        request: RunAgentInput,
        settings: Settings,
        current: CurrentRun,
        threads: Threads,
    ) -> None:
        super().__init__()
        self._run = agent, request, settings
        self._current = current
        self._threads = threads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        run, key, now = self._current, str(uuid4()), datetime.now(UTC)
        token = CURRENT.set(run)
        try:
            await serve_http(*self._run, scope, receive, send, thread_key=key)
        except HTTPException as refusal:
            await (await answer(refusal, scope))(scope, receive, send)
        finally:
            CURRENT.reset(token)
            await self._threads.purge(
                ThreadInfo(
                    run.thread_id, run.agent_id, key, None, False, False, now, now
                )
            )
