"""The part of a client that needs no I/O: the thread, and the input of its next run."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

import jiter

from . import models
from ._client_answers import check_resume
from ._client_calls import CallLedger
from ._client_errors import RequestError
from ._client_exchange import Exchange
from ._consumer import Consumer
from ._decoder import decode
from ._encoder import encode
from ._errors import WarningHandler, WarningLog
from ._input import decode_input
from ._limits import DEFAULT_LIMITS, Limits
from ._reconcile import keep_results_with_calls
from ._registry import as_json
from ._run import Run
from .models import Event, Message

_T = TypeVar("_T")

Prompt = str | Sequence[models.ContentPart] | models.UserMessage | None


class Thread:
    """One conversation with an agent, kept from run to run."""

    def __init__(
        self,
        url: str,
        *,
        thread_id: str | None = None,
        messages: Iterable[Message | Mapping[str, Any]] = (),
        state: Any = ...,
        interrupts: Iterable[models.Interrupt | Mapping[str, Any]] = (),
        tools: Iterable[models.Tool | Mapping[str, Any]] = (),
        context: Iterable[models.Context | Mapping[str, Any]] = (),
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
        self.headers = dict(headers or {})
        self._timeout = timeout
        self._http_client = http_client
        self._send_protocol_version = send_protocol_version
        self._warn = on_warning or WarningLog()
        self._limits = limits
        self.tools = self._objects(models.Tool, tools)
        self.context = self._objects(models.Context, context)
        waiting = self._objects(models.Interrupt, interrupts)
        self._view = self._consumer(messages, state, waiting)
        self._latest = self._view
        self._calls = CallLedger(self._warn)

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
        return self._latest.run

    @property
    def interrupts(self) -> list[models.Interrupt]:
        """What the next run must answer, in `resume`."""
        return list(self._view.run.interrupts)

    @property
    def pending_tool_calls(self) -> list[models.ToolCall]:
        """The calls with no result: the latest run's, and any earlier ones to `tools`.

        A call is left out until its end has come, since its arguments may be cut short.
        """
        return self._calls.pending(self._view, self.tools)

    def find_message(self, message_id: str) -> Message | None:
        """Return the first message with this id."""
        return self._view.find_message(message_id)

    def find_tool_call(self, tool_call_id: str) -> models.ToolCall | None:
        """Return the first tool call with this id."""
        return self._view.find_tool_call(tool_call_id)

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

    def _objects(self, cls: type[_T], items: Iterable[object]) -> list[_T]:
        read = partial(decode, cls, strict=False, on_warning=self._warn)
        objects = (i if isinstance(i, cls) else read(as_json(i)) for i in items)
        return [item for item in objects if item is not None]

    def _prepare(
        self,
        prompt: Prompt,
        resume: Iterable[models.ResumeEntry],
        tool_results: Iterable[models.ToolMessage],
        forwarded_props: Any,
    ) -> Exchange:
        """Prepare a run. The thread stays as it is until the run's first event."""
        resume = list(resume)
        check_resume(self.interrupts, resume)
        # After a failed run, the same call may bring what the thread already holds.
        given: list[Message] = [*tool_results, *_user_messages(prompt)]
        new = [message for message in given if not self.find_message(message.id)]
        results = [m for m in new if isinstance(m, models.ToolMessage)]
        self._calls.check_results(self._view, self.tools, results)
        messages = [*self.messages, *new]
        consumer = self._consumer(
            keep_results_with_calls(messages), self.state, self.interrupts
        )
        request = self._request(consumer, resume, forwarded_props)
        body = encode(request, limits=self._limits)
        self._latest = consumer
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

    def _observe(self, consumer: Consumer, event: Event) -> None:
        if consumer is not self._latest:
            raise RequestError(
                "a later run has started on this thread, which has one at a time"
            )
        self._view = consumer
        self._calls.observe(event)


def _user_messages(prompt: Prompt) -> list[models.UserMessage]:
    if prompt is None or isinstance(prompt, models.UserMessage):
        return [] if prompt is None else [prompt]
    content = prompt if isinstance(prompt, str) else list(prompt)
    return [models.UserMessage(id=str(uuid4()), content=content)]
