"""Suggestions: runs that belong to no thread, and end when their client leaves."""

import asyncio
import copy
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic
from uuid import uuid4

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ..._errors import DecodeError
from ..._framing import SSE, encode_sse
from ..._json import load_json
from ..._values import member
from ..._wire.forwarding import event_from
from ...models import Event, RunAgentInput
from ...server._host import answer
from ...server._http import serve_http
from ...server._relay import AnyAgent, Settings, data_of
from ...server.writer._run import RunWriter
from .._conversation.state import refuse_if_invalid
from .._conversation.trust import is_instruction, written_message, written_state
from .._current import CurrentRun, billing_refusal, ended, running
from .._limits import RunLimits, past_limit
from .._live.worker import Worker
from .._threads import ThreadInfo, Threads


@dataclass(frozen=True)
class Suggestions:
    """Serves `/suggest`, with the agent that was given for it."""

    agent: AnyAgent | None
    worker: Worker
    threads: Threads
    settings: Settings
    limits: RunLimits

    async def respond(self, current: CurrentRun, sent: RunAgentInput) -> Response:
        """Raises `Refused`, or the `HTTPException` of `before_run`."""
        # No thread vouches for the call that it would approve.
        if member(sent, "resume"):
            raise DecodeError("/resume: a suggestion answers nothing", path="/resume")
        if self.agent is None:
            run = RunWriter(sent)
            frames = encode_sse(run.start()) + encode_sse(run.finish())
            return Response(frames, media_type=SSE)
        admission, request = self.worker.admission, copy.copy(sent)
        request.messages = [
            written_message(admission.trust, m) if m.role == "user" else m
            for m in sent.messages
            if admission.trust.instructions or not is_instruction(m)
        ]
        if sent.state is not None:
            # It is judged whole, since the payload may require a key that is not trusted.
            refuse_if_invalid(sent.state, {})
            request.state = written_state(admission.trust, {}, sent.state)
        key = str(uuid4())
        with billing_refusal(current, self.worker.report):
            await admission.screen(current, request, key)
        return _Suggestion(self, self.agent, current, request, key)


class _Suggestion(Response):
    """Its agent gets a new thread key, under which the app then purges its memory."""

    def __init__(
        self,
        served: Suggestions,
        agent: AnyAgent,
        current: CurrentRun,
        request: RunAgentInput,
        key: str,
    ) -> None:
        super().__init__()
        self._served, self._agent = served, agent
        self._current, self._request, self._key = current, request, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        worker = self._served.worker
        try:
            with billing_refusal(self._current, worker.report), worker.room_for_run():
                await self._run(scope, receive, send)
        except HTTPException as refusal:
            await (await answer(refusal, scope))(scope, receive, send)
        if self.background:
            await self.background()

    async def _run(self, scope: Scope, receive: Receive, send: Send) -> None:
        served, current, began_at = self._served, self._current, monotonic()
        stream = _LimitedStream(receive, send, served, current)
        # With no Accept, nothing is negotiated.
        sse_only: Scope = {**scope, "headers": []}
        try:
            with running(current):
                await serve_http(
                    self._agent,
                    self._request,
                    served.settings,
                    sse_only,
                    stream.receive,
                    stream.send,
                    thread_key=self._key,
                )
            await stream.end_if_cut()
        except HTTPException:  # The agent refused, so there was no run to end.
            raise
        except BaseException:
            served.worker.report(ended(current, stream.ending, began_at))
            raise
        else:
            served.worker.report(ended(current, stream.ending, began_at))
        finally:
            now = datetime.now(UTC)
            ids = current.thread_id, current.agent_id, self._key
            await served.threads.purge(ThreadInfo(*ids, None, False, False, now, now))


class _LimitedStream:
    """Holds a response to `RunLimits`. Past one, it tells the relay that the client left."""

    def __init__(
        self, receive: Receive, send: Send, served: Suggestions, current: CurrentRun
    ) -> None:
        self.ending: Event | None = None
        self._receive, self._send = receive, send
        self._json_limits, self._reported = served.settings.limits, current.reported
        self._bytes_left = served.limits.max_bytes
        self._deadline = monotonic() + served.limits.max_seconds
        self._waiting: asyncio.Timeout | None = None
        self._last_words: bytes | None = None
        """What is left to send, once the stream is cut."""

    async def receive(self) -> Message:
        if self._last_words is None:
            try:
                with suppress(TimeoutError):
                    seconds = self._deadline - monotonic()
                    async with asyncio.timeout(seconds) as self._waiting:
                        return await self._receive()
            finally:
                self._waiting = None
            self._cut("RunLimits.max_seconds")
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        frame: bytes = message.get("body", b"")
        if frame.startswith(b"data: "):
            self._follow(data_of(frame))
        if self._last_words is None or message["type"] == "http.response.start":
            await self._send(message)

    async def end_if_cut(self) -> None:
        """The relay leaves a stream open when it believes that its client has left."""
        if self._last_words is not None:
            with suppress(OSError):
                await self._send(
                    {"type": "http.response.body", "body": self._last_words}
                )

    def _follow(self, data: bytes) -> None:
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            self._cut("RunLimits.max_bytes")
        event = event_from(load_json(data, self._json_limits))
        if event.type in ("RUN_FINISHED", "RUN_ERROR"):
            self._reported.note_ending(event)
            if self._last_words is None:
                self.ending = event

    def _cut(self, limit: str) -> None:
        if self._last_words is not None:
            return
        self._last_words = b""
        if self.ending is None:
            self.ending = past_limit(limit)
            self._last_words = encode_sse(self.ending)
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)
