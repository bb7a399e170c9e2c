"""A run that belongs to no thread, and ends when its client leaves."""

from collections.abc import Callable
from datetime import UTC, datetime
from time import monotonic
from uuid import uuid4

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from .._json import load_json
from .._wire.forwarding import event_from
from ..models import Event, RunAgentInput
from ..server._host import answer
from ..server._http import serve_http
from ..server._relay import AnyAgent, Settings, data_of
from ._current import CurrentRun, EndedRun, ended, running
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
        on_end: Callable[[EndedRun], None],
    ) -> None:
        super().__init__()
        self._run = agent, request, settings
        self._limits = settings.limits
        self._current = current
        self._threads = threads
        self._on_end = on_end
        self._ending: Event | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            if b'"RUN_' in (frame := message.get("body", b"")):
                event = event_from(load_json(data_of(frame), self._limits))
                if event.type in ("RUN_FINISHED", "RUN_ERROR"):
                    self._ending = event
                    self._current.reported.note_ending(event)
            await send(message)

        run, key, began = self._current, str(uuid4()), monotonic()
        # With no Accept, nothing is negotiated.
        sse_only: Scope = {**scope, "headers": []}
        try:
            with running(run):
                await serve_http(*self._run, sse_only, receive, noting, thread_key=key)
        except HTTPException as refusal:
            await (await answer(refusal, scope))(scope, receive, send)
        else:
            self._on_end(ended(run, self._ending, began))
        finally:
            now = datetime.now(UTC)
            ids = run.thread_id, run.agent_id, key
            await self._threads.purge(ThreadInfo(*ids, None, False, False, now, now))
