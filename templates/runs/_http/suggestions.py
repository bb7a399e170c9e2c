"""Suggestions: runs that belong to no thread, and end when their client leaves."""

import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic
from uuid import uuid4

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..._errors import DecodeError
from ..._framing import SSE, encode_sse
from ..._values import member
from ...models import Event, RunAgentInput
from ...server._host import error_response
from ...server._http import EventStream
from ...server._relay import AnyAgent, ChannelFull, Relay, Settings
from ...server._repeated_answers import remove_repeated_answers
from ...server.writer._run import RunWriter
from .._conversation.trust import (
    is_instruction,
    refuse_if_invalid,
    written_message,
    written_state,
)
from .._current import CurrentRun, billing_refusal, ended, running
from .._limits import RunLimits, past_limit, time_limit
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
        """Return the response that runs the agent for one suggestion.

        Raises `RunRefused`, or the `HTTPException` of `before_run`.
        """
        # Without a stored thread, the call that it would approve may be forged.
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
            await admission.call_before_run(current, request, key)
        return _Suggestion(self, self.agent, current, request, key)


class _Suggestion(Response):
    """Its agent gets a new thread key, which `on_delete` is given after the run."""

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
            await (await error_response(refusal, scope))(scope, receive, send)
        if self.background:
            await self.background()

    async def _run(self, scope: Scope, receive: Receive, send: Send) -> None:
        served, current, began_at = self._served, self._current, monotonic()
        request, settings = self._request, served.settings
        correction = remove_repeated_answers(request, scope)
        relay = Relay(
            self._agent, request, settings, thread_key=self._key, correction=correction
        )
        stream = _SuggestionStream(send, served, relay, current)
        try:
            with time_limit(relay, served.limits), running(current):
                await stream.carry(relay, scope, receive)
        except HTTPException:  # The agent refused, so there was no run to end.
            raise
        except BaseException:
            served.worker.report(ended(current, relay.ending, began_at))
            raise
        else:
            served.worker.report(ended(current, relay.ending, began_at))
        finally:
            now = datetime.now(UTC)
            ids = current.thread_id, current.agent_id, self._key
            await served.threads.purge(ThreadInfo(*ids, None, False, False, now, now))


class _SuggestionStream(EventStream):
    """An SSE response that keeps to `RunLimits.max_bytes`, and notes the run's usage."""

    def __init__(
        self, send: Send, served: Suggestions, relay: Relay, current: CurrentRun
    ) -> None:
        super().__init__(send, served.settings)
        self._relay, self._reported = relay, current.reported
        self._bytes_left = served.limits.max_bytes

    async def write(self, event: Event, data: bytes) -> None:
        if self._relay.has_ended:
            self._reported.note_ending(event)
        self._bytes_left -= len(data)
        if self._bytes_left < 0 and not self._relay.is_stopped:
            raise ChannelFull(past_limit("RunLimits.max_bytes"))
        await super().write(event, data)
