"""The part of a client that needs no I/O: the thread, and the input of its next run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import jiter

from . import models
from ._client_errors import RequestError
from ._consumer import Consumer
from ._encoder import encode
from ._errors import ProtocolWarning, WarningHandler, WarningLog, show
from ._input import decode_input
from ._limits import DEFAULT_LIMITS, Limits
from ._reconcile import keep_results_with_calls
from ._registry import as_json
from ._run import Run
from .models import Event, Message

Prompt = str | Sequence[models.ContentPart] | models.UserMessage | None


@dataclass(frozen=True)
class Exchange:
    """One request, and the consumer that its answer goes to."""

    url: str
    headers: Mapping[str, str]
    timeout: float | None
    limits: Limits
    run_id: str
    body: bytes
    consumer: Consumer

    @property
    def is_websocket(self) -> bool:
        return self.url.lower().startswith(("ws://", "wss://"))


class Thread:
    """One conversation with an agent, kept from run to run."""

    def __init__(
        self,
        url: str,
        *,
        thread_id: str | None = None,
        messages: Iterable[Message | Mapping[str, Any]] = (),
        state: Any = ...,
        interrupts: Iterable[models.Interrupt] = (),
        tools: Iterable[models.Tool] = (),
        context: Iterable[models.Context] = (),
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 300.0,
        http_client: Any = None,
        send_protocol_version: bool = True,
        on_warning: WarningHandler | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        """Set up a thread. Nothing is sent until `run`.

        Args:
            url: The agent: http(s):// for SSE, ws(s):// for WebSocket.
            thread_id: With `messages`, `state` and `interrupts`, goes on with a thread.
            messages: The history so far, as objects or wire-shaped dicts.
            state: The state so far; `{}` if not given.
            interrupts: Those that the thread waits on.
            tools: The tools that this side runs.
            context: Facts for the model.
            headers: Sent with every run.
            timeout: The longest silence to wait through, in seconds.
            http_client: Your own httpx client. Its timeouts apply, and it stays open.
            send_protocol_version: False for old servers, which refuse that field.
            on_warning: Hears of what was removed or skipped. The default logs it.
            limits: Bounds on the size and nesting of what comes back.
        """
        self.url = url
        self.thread_id = str(uuid4()) if thread_id is None else thread_id
        self.tools = list(tools)
        self.context = list(context)
        self.headers = dict(headers or {})
        self._timeout = timeout
        self._http_client = http_client
        self._send_protocol_version = send_protocol_version
        self._warn = on_warning or WarningLog()
        self._limits = limits
        self._view = self._consumer(messages, state, interrupts)
        self._last_run = self._view.run
        self._must_answer: set[str] = set()

    @property
    def messages(self) -> list[Message]:
        """The conversation so far, up to the event that was last yielded."""
        return self._view.messages

    @property
    def state(self) -> Any:
        """The shared state. Assign to it between runs to change what the agent gets."""
        return self._view.state

    @state.setter
    def state(self, state: Any) -> None:
        self._view._set_state(models.StateSnapshotEvent(snapshot=as_json(state)))

    @property
    def state_drifted(self) -> bool:
        """Whether a patch has failed in this run since the last state snapshot."""
        return self._view.state_drifted

    @property
    def last_run(self) -> Run:
        """The run that is going on, or else the latest."""
        return self._last_run

    @property
    def interrupts(self) -> list[models.Interrupt]:
        """What the next run must answer, in `resume`."""
        return list(self._view.run.interrupts)

    @property
    def pending_tool_calls(self) -> list[models.ToolCall]:
        """The calls of the latest run that have no result."""
        calls = map(self._view.find_tool_call, self._view.run.pending_tool_call_ids)
        return [call for call in calls if call is not None]

    def find_message(self, message_id: str) -> Message | None:
        """Return the first message with this id."""
        return self._view.find_message(message_id)

    def snapshot_events(self) -> list[Event]:
        """Restate the messages and state as events, which a reducer turns back."""
        return self._view.snapshot_events()

    def partial_arguments(self, tool_call_id: str) -> Any:
        """Parse as much of a call's arguments as has come; None if that is nothing.

        It is for display. Act on a call only after its TOOL_CALL_END.
        """
        call = self._view.find_tool_call(tool_call_id)
        text = call.function.arguments if call else ""
        try:
            data = text.encode(errors="ignore")
            return jiter.from_json(
                data, partial_mode="trailing-strings", allow_inf_nan=False
            )
        except ValueError:
            return None

    def _prepare(
        self,
        prompt: Prompt,
        resume: Iterable[models.ResumeEntry],
        tool_results: Iterable[models.ToolMessage],
        forwarded_props: Any,
    ) -> Exchange:
        """Prepare a run. The thread stays as it is until the run's first event."""
        resume, tool_results = list(resume), list(tool_results)
        _check_resume(self.interrupts, resume)
        self._check_tool_results(tool_results)
        messages = [*self.messages, *tool_results, *_user_messages(prompt)]
        consumer = self._consumer(
            keep_results_with_calls(messages), self.state, self.interrupts
        )
        request = self._request(consumer, resume, forwarded_props)
        body = encode(request, limits=self._limits)
        self._last_run = consumer.run
        return Exchange(
            self.url,
            self.headers,
            self._timeout,
            self._limits,
            request.run_id,
            body,
            consumer,
        )

    def _consumer(
        self,
        messages: Iterable[Message | Mapping[str, Any]],
        state: Any,
        interrupts: Iterable[models.Interrupt],
    ) -> Consumer:
        consumer = Consumer(messages, state, on_warning=self._warn, limits=self._limits)
        consumer.run.interrupts = list(interrupts)
        return consumer

    def _request(
        self, consumer: Consumer, resume: list[models.ResumeEntry], forwarded_props: Any
    ) -> models.RunAgentInput:
        # Servers on 0.x require even the empty lists, and forwardedProps.
        fields = {
            "threadId": self.thread_id,
            "runId": str(uuid4()),
            "protocolVersion": (
                models.PROTOCOL_VERSION if self._send_protocol_version else None
            ),
            "state": consumer.state,
            "messages": [m for m in consumer.messages if m.role != "activity"],
            "tools": self.tools,
            "context": self.context,
            "forwardedProps": {} if forwarded_props is None else forwarded_props,
            "resume": resume or None,
        }
        present = {key: value for key, value in fields.items() if value is not None}
        data = as_json(present, self._limits.max_depth + 1)
        return decode_input(data, on_warning=self._warn, limits=self._limits)

    def _check_tool_results(self, results: list[models.ToolMessage]) -> None:
        if self._view.run.status != "succeeded":
            return
        answered = {result.tool_call_id for result in results}
        offered = {tool.name for tool in self.tools}
        for call in self.pending_tool_calls:
            if call.id in answered:
                continue
            problem = (
                f"call {show(call.id)} to {show(call.function.name)} has no result"
            )
            if call.function.name in offered or call.id in self._must_answer:
                raise RequestError(f"{problem}; pass one in tool_results")
            # A call of the agent's own, whose result it chose not to send.
            self._warn(ProtocolWarning("unanswered-call", problem))

    def _observe(self, consumer: Consumer, event: Event) -> None:
        self._view, self._last_run = consumer, consumer.run
        if isinstance(event, models.RunFinishedEvent):
            listed = getattr(event.outcome, "pending_tool_call_ids", None)
            self._must_answer = set(listed or ())


def _user_messages(prompt: Prompt) -> list[models.UserMessage]:
    if prompt is None or isinstance(prompt, models.UserMessage):
        return [] if prompt is None else [prompt]
    content = prompt if isinstance(prompt, str) else list(prompt)
    return [models.UserMessage(id=str(uuid4()), content=content)]


def _check_resume(
    interrupts: list[models.Interrupt], resume: list[models.ResumeEntry]
) -> None:
    waiting = {interrupt.id: interrupt for interrupt in interrupts}
    for entry in resume:
        interrupt = waiting.pop(entry.interrupt_id, None)
        if interrupt is None:
            name = show(entry.interrupt_id)
            raise RequestError(f"interrupt {name} is not open, or is answered twice")
        if entry.status == "resolved" and _has_expired(interrupt):
            raise RequestError(f"interrupt {show(interrupt.id)} has expired; cancel it")
    if waiting:
        names = ", ".join(map(show, waiting))
        raise RequestError(
            f"expected resume to answer or cancel each interrupt, but not {names}"
        )


def _has_expired(interrupt: models.Interrupt) -> bool:
    try:
        expiry = datetime.fromisoformat(interrupt.expires_at or "")
    except ValueError:
        return False
    return expiry.replace(tzinfo=expiry.tzinfo or UTC) <= datetime.now(UTC)
