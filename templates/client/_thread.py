"""The part of a client that needs no I/O: the thread, and the input of its next run."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from .. import models
from .._bindings import FRAMERS
from .._codec import decode, encode
from .._errors import TruncatedStreamError, WarningHandler, WarningLog, show
from .._json import dump_json
from .._limits import DEFAULT_LIMITS, Limits
from .._reducer.reconcile import keep_results_with_calls
from .._run import Run
from .._shapes import as_json
from .._wire.bindings import PROTOBUF, SSE
from .._wire.requests import decode_input
from ..models import Event, Message
from ._answers import check_resume
from ._errors import RequestError
from ._exchange import Exchange
from ._replays import ReplayJudge
from ._resumption import UnknownThread
from ._route import sibling
from ._turn import Ask, Prompt, Stage, Turn, user_message
from ._view import View

_T = TypeVar("_T")
_BUSY = "THREAD_ALREADY_RUNNING"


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
        reconnects: int = 10,
        resync_state: bool = False,
        protobuf: bool = False,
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
            state: The state so far; `{}` if not given, or None.
            interrupts: Those that the thread waits on.
            tools: The tools that this side runs.
            context: Facts for the model.
            headers: Sent with every run.
            timeout: The longest silence to wait through, in seconds.
            reconnects: The most attempts in a row to resume a run whose connection
                broke, if the server offers that. 0 turns it off.
            resync_state: If a patch has failed, take the server's state at the run's end.
            protobuf: Ask for the binary binding over HTTP, and take SSE too.
            http_client: Your own httpx client. Its timeouts apply, and it stays open.
            send_protocol_version: False for old servers, which refuse that field.
            on_warning: Hears of what was removed or skipped. The default logs it.
            limits: Bounds on the size and nesting of what comes back.
        """
        if protobuf and PROTOBUF not in FRAMERS:
            raise ValueError("protobuf needs a package generated --with protobuf")
        self._media_types = (PROTOBUF, SSE) if protobuf else (SSE,)
        self.url = url
        self.thread_id = str(uuid4()) if thread_id is None else thread_id
        self.headers = dict(headers or {})
        self._timeout = timeout
        self._reconnects = reconnects
        self._resync_state = resync_state
        self._http_client = http_client
        self._send_protocol_version = send_protocol_version
        self._warn = on_warning or WarningLog()
        self._limits = limits
        self.tools = self._objects(models.Tool, tools)
        self.context = self._objects(models.Context, context)
        waiting = self._objects(models.Interrupt, interrupts)
        self._stage = Stage(self._new_view(messages, state, waiting))
        self._turn: Turn | None = None
        self._joining: Turn | None = None
        self._replays = ReplayJudge()

    @property
    def _view(self) -> View:
        return self._stage.view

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
        data = {} if state is None else as_json(state)
        self._view.replace_state(data)
        if self._turn is not None:  # It holds for a retry too.
            self._turn.before.view.replace_state(data)

    @property
    def state_drifted(self) -> bool:
        """Whether a patch has failed in this run since the last state snapshot."""
        return self._view.state_drifted

    @property
    def last_run(self) -> Run:
        """The run that is going on, or else the latest."""
        return (self._turn.after if self._turn else self._stage).view.run

    @property
    def interrupts(self) -> list[models.Interrupt]:
        """What the next run must answer, in `resume`."""
        return list(self._view.run.interrupts)

    @property
    def pending_tool_calls(self) -> list[models.ToolCall]:
        """The calls with no result: the latest run's, and any earlier ones to `tools`.

        A call is left out until its end has come, and for good if it was cut short.
        """
        return self._stage.calls.pending(self._offered())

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

        It is for display, and read-only. Act only on `pending_tool_calls`.
        """
        return self._stage.arguments.read(tool_call_id)

    def _offered(self) -> set[str]:
        return {tool.name for tool in self.tools}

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
    ) -> tuple[Turn, Exchange]:
        """Prepare a run. The same call after a failure takes the failed run's place."""
        ask = Ask(
            user_message(prompt), list(resume), list(tool_results), forwarded_props
        )
        last = self._turn
        if (
            last
            and last.ask
            and last.has_failed
            and (again := last.ask.repeated_by(prompt, ask))
        ):
            return self._begin(again, last.before)
        return self._begin(ask, self._stage)

    def _prepare_retry(self) -> tuple[Turn, Exchange]:
        if self._turn is None or self._turn.ask is None:
            raise RequestError("there is no run to retry")
        return self._begin(self._turn.ask, self._turn.before)

    def _prepare_connect(self) -> tuple[Turn, Exchange]:
        """Prepare a catch-up. It becomes the thread's turn with its first event."""
        view = self._new_view(self.messages, self.state, ())
        exchange = self._catch_up(view)
        self._joining = Turn(
            None, None, self._stage, Stage.for_catch_up(view, self._stage)
        )
        return self._joining, exchange

    def _catch_up(self, view: View) -> Exchange:
        body = dump_json({"threadId": self.thread_id})
        return self._exchange(sibling(self.url, "connect"), None, body, view)

    def _prepare_stop(self) -> Exchange:
        """Name the run whose end we have not seen, so that no later one is stopped."""
        run_id, turn = None, self._turn
        if turn and turn.after.view.run.status in ("idle", "running", "truncated"):
            run_id = turn.run_id or turn.after.view.run.run_id
        body = dump_json({} if run_id is None else {"runId": run_id})
        return self._exchange(sibling(self.url, "stop"), run_id, body, self._view)

    def _needs_resync(self, event: Event) -> bool:
        """Only at a run's end is the server's state that of the event in hand."""
        return (
            self._resync_state
            and self.state_drifted
            and event.type in ("RUN_FINISHED", "RUN_ERROR")
        )

    def _prepare_resync(self) -> Exchange:
        return self._catch_up(self._new_view((), None, ()))

    def _resync_with(self, event: Event) -> bool:
        """Take the state from an event of a catch-up, if it is the one that has it."""
        if isinstance(event, models.StateSnapshotEvent):
            self._view.replace_state(event.snapshot)
        return not self.state_drifted

    def _begin(self, ask: Ask, before: Stage) -> tuple[Turn, Exchange]:
        """Make the request. The thread stays as it is until the run's first event."""
        before.settle()
        view = before.view
        check_resume(view.run.interrupts, ask.resume)
        # After a failed run, a call may bring what the thread already holds.
        given: list[Message] = [*ask.results, *([ask.message] if ask.message else ())]
        new = [message for message in given if not view.find_message(message.id)]
        results = [m for m in new if isinstance(m, models.ToolMessage)]
        before.calls.check_results(self._offered(), results, self._warn)
        messages = keep_results_with_calls(list(before.calls.history_with(new)))
        consumer = self._new_view(messages, view.state, view.run.interrupts)
        request = self._request(consumer, ask.resume, ask.forwarded_props)
        body = encode(request, limits=self._limits)
        self._turn = Turn(ask, request.run_id, before, Stage(consumer, before))
        self._joining = None
        return self._turn, self._exchange(self.url, request.run_id, body, consumer)

    def _exchange(
        self, url: str, run_id: str | None, body: bytes, view: View
    ) -> Exchange:
        return Exchange(
            url,
            self.headers,
            self._timeout,
            self._limits,
            run_id,
            body,
            view,
            self._reconnects,
            self._media_types if run_id is not None else (SSE,),
        )

    def _new_view(
        self,
        messages: Iterable[Message | Mapping[str, Any]],
        state: Any,
        interrupts: Iterable[models.Interrupt],
    ) -> View:
        state = {} if state is None else state
        consumer = View(messages, state, on_warning=self._warn, limits=self._limits)
        consumer.run.interrupts = list(interrupts)
        return consumer

    def _request(
        self, consumer: View, resume: list[models.ResumeEntry], forwarded_props: Any
    ) -> models.RunAgentInput:
        # Servers on 0.x require even the empty lists, and forwardedProps.
        fields: dict[str, object] = {
            "threadId": self.thread_id,
            "runId": self._replays.new_run_id(),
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

    def _observe(self, turn: Turn, event: Event) -> None:
        if turn is self._joining:
            self._turn, self._joining = turn, None
        if turn is not self._turn:
            raise RequestError(
                "a later run has started on this thread, which has one at a time"
            )
        self._replays.observe(turn, event)
        is_refusal = (
            isinstance(event, models.RunErrorEvent)
            and event.code == _BUSY
            and turn.ask is not None
            and turn.after.view.run.run_id is None
        )
        self._stage = turn.before if is_refusal else turn.after
        turn.after.observe(event, turn.is_replaying)

    @contextmanager
    def _following(self, turn: Turn) -> Generator[None, None, None]:
        """Leave the thread whole, however the stream ends."""
        try:
            with suppress(UnknownThread):
                yield
        finally:
            turn.after.settle()
            run = turn.after.view.run
            if turn.is_replaying and run.status != "failed":
                run.status = "truncated"
            if turn.is_replaying and self._stage is turn.after:
                self._stage = turn.before
        if turn.is_replaying and run.status != "failed" and not turn.is_stopped:
            raise TruncatedStreamError(
                f"expected run {show(turn.run_id)}, but the stream ended after"
                f" replaying run {show(run.run_id)}"
            )

    def _leave(self) -> None:
        if self._turn is not None:
            self._turn.is_stopped = True
            self._turn.after.settle()
