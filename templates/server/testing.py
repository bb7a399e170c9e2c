"""Tests an agent with no socket, and stands in for one when a client is tested."""

import copy
from collections.abc import (
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from uuid import uuid4

from .. import _schema as schema
from .. import models
from .._codec import as_own_event, encode
from .._consumer import Consumer
from .._errors import WarningHandler
from .._limits import DEFAULT_LIMITS, Limits
from .._message_list import History
from .._reducer import Effects
from .._run import Run
from .._second_pass import as_json, read
from .._shapes import Shape
from .._verifier import Verifier
from .._wire.checks import check_received
from .._wire.request_fields import with_request_fields
from .._wire.tool_output import tool_content
from ..models import Event, Message, RunAgentInput
from ._events import AnyEvent, as_sent, close_events
from ._relay import AnyAgent
from .writer._provisional import SentLedger
from .writer._run import RunWriter

__all__ = ["RunResult", "ScriptedAgent", "run_agent"]

_T = TypeVar("_T")
_Many = Iterable[_T | Mapping[str, Any]]
_Step = str | AnyEvent | Exception | Callable[[RunWriter], object]


@dataclass(frozen=True)
class RunResult:
    """What a client would hold after a run, and the request that the agent got."""

    input: RunAgentInput
    events: list[Event]
    messages: list[Message]
    state: Any
    run: Run


async def run_agent(
    agent: AnyAgent,
    prompt: str | Sequence[models.ContentPart] | None = None,
    *,
    after: RunResult | None = None,
    messages: _Many[Message] | None = None,
    state: Any = None,
    tools: _Many[models.Tool] | None = None,
    context: _Many[models.Context] | None = None,
    resume: _Many[models.ResumeEntry] | Mapping[str, Any] = (),
    tool_results: _Many[models.ToolMessage] | Mapping[str, Any] = (),
    forwarded_props: Any = None,
    request_fields: Mapping[str, Any] | None = None,
    effects: Effects | None = None,
    thread_id: str | None = None,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> RunResult:
    """Run an agent with the server's checks. Raise its exception, or the rule it broke.

    Args:
        prompt: A user message to add to `messages`.
        after: An earlier result. Its thread, messages, state, tools and context are
            the defaults.
        resume: Answers to interrupts: entries, or payloads by interrupt id.
        tool_results: Answers to tool calls: messages, or contents by call id.
        request_fields: The fields that a fork adds to the request.
        effects: What a fork's events do to the messages and state, as in `Consumer`.
    """
    if after is not None:
        messages = after.messages if messages is None else messages
        state = after.state if state is None else state
        tools = after.input.tools if tools is None else tools
        context = after.input.context if context is None else context
        thread_id = thread_id or after.input.thread_id
    history = _history(messages or (), tool_results, prompt)
    if isinstance(resume, Mapping):
        resume = [
            {"interruptId": key, "status": "resolved", "payload": payload}
            for key, payload in cast(Mapping[str, Any], resume).items()
        ]
    fields: dict[str, object] = {
        "threadId": thread_id or str(uuid4()),
        "runId": str(uuid4()),
        "protocolVersion": models.PROTOCOL_VERSION,
        # A client keeps activities to itself.
        "messages": [message for message in history if message.role != "activity"],
        "state": {} if state is None else state,
        "tools": list(tools or ()),
        "context": list(context or ()),
        "resume": list(resume) or None,
        "forwardedProps": {} if forwarded_props is None else forwarded_props,
    }
    given = with_request_fields(fields, request_fields or {})
    request: RunAgentInput = _read(schema.RunAgentInput, given, "input")
    verifier = Verifier(producer=True, request=request, on_warning=on_warning)
    first: dict[str | None, Any] = {None: request.state}
    first |= {m.id: as_json(m.content) for m in history if m.role == "activity"}
    client = Consumer(
        history, request.state, effects=effects, on_warning=on_warning, limits=limits
    )
    events: list[Event] = []
    ledger = SentLedger(verifier.tracker)
    source = aiter(agent(copy.deepcopy(request)))
    try:
        async for yielded in source:
            for event in ledger.complete(as_sent(yielded)):
                data = encode(event, limits=limits)
                for explicit in verifier.follow(as_own_event(event)):
                    ledger.note(explicit)
                for received in client.push(data):
                    check_received(received, client, first)
                    events.append(received)
    finally:
        await close_events(source)
    verifier.close()
    client.close()
    return RunResult(request, events, client.messages, client.state, client.run)


def _history(
    messages: _Many[Message],
    results: _Many[models.ToolMessage] | Mapping[str, Any],
    prompt: str | Sequence[models.ContentPart] | None,
) -> list[Message]:
    history = History(_read(schema.Message, one, "messages") for one in messages)
    if isinstance(results, Mapping):
        results = [
            _message("tool", tool_content(content), toolCallId=key)
            for key, content in cast(Mapping[str, Any], results).items()
        ]
    for result in results:
        history.add_result(_read(schema.ToolMessage, result, "tool_results"))
    if prompt is not None:
        history.append(_read(schema.Message, _message("user", prompt), "prompt"))
    return history.messages


def _message(role: str, content: object, **members: str) -> dict[str, Any]:
    return {"id": str(uuid4()), "role": role, "content": content, **members}


def _read(shape: Shape, value: object, label: str) -> Any:
    return read(shape, as_json(value), label)


class ScriptedAgent:
    """An agent that answers each request with its next script: a step, or a list.

    A step is text, an event, an exception to raise, or a function that is given the
    `RunWriter`. The run is started and finished, unless the script does so itself.
    """

    def __init__(self, *scripts: _Step | Sequence[_Step]) -> None:
        self._scripts = scripts
        self.requests: list[RunAgentInput] = []
        """What it has been asked, in order."""

    async def __call__(self, request: RunAgentInput) -> AsyncIterator[Event]:
        self.requests.append(request)
        if (number := len(self.requests)) > len(self._scripts):
            raise AssertionError(f"there is no script for request {number}")
        script = self._scripts[number - 1]
        is_list = isinstance(script, Sequence) and not isinstance(script, str)
        run, last = RunWriter(request), None
        steps = cast(Sequence[_Step], script if is_list else [script])
        if not steps or _needs_start(steps[0]):
            yield run.start()
        for step in steps:
            for event in map(as_sent, _play(step, run)):
                if isinstance(event, (models.RunStartedEvent, models.RunFinishedEvent)):
                    event = copy.copy(event)
                    event.thread_id, event.run_id = request.thread_id, request.run_id
                last = event.type
                if not (callable(step) or isinstance(step, str)):
                    run.track(event, check=False)
                yield event
        if last not in ("RUN_FINISHED", "RUN_ERROR"):
            yield run.finish()


def _needs_start(first: _Step) -> bool:
    if isinstance(first, Exception):
        return False  # So that an HTTPException can refuse the run.
    if isinstance(first, str) or callable(first):
        return True
    return not isinstance(as_sent(first), models.RunStartedEvent)


def _play(step: _Step, run: RunWriter) -> Iterable[object]:
    if isinstance(step, Exception):
        raise step
    if isinstance(step, str):
        return run.text(step)
    made = step(run) if callable(step) else step
    if isinstance(made, (list, tuple, Iterator)):
        return cast(Iterable[object], made)
    # The writer keeps an interrupt for the run's last event.
    return () if made is None or isinstance(made, models.Interrupt) else [made]
