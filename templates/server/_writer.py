"""Writes the events of a well-formed run, so that an agent keeps no ids."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Sequence
from typing import Any
from uuid import uuid4

from .. import models
from .._codec import encode, tool_content
from ..models import Event


class RunWriter:
    """Makes the events of one run. The agent yields them.

    ```python
    async def agent(request):
        run = RunWriter(request)
        yield run.start()
        for event in run.text("Hello"):
            yield event
        yield run.finish()
    ```
    """

    def __init__(self, request: models.RunAgentInput) -> None:
        self._request = request
        self._message_id: str | None = None
        self._latest_call_id: str | None = None
        self._unanswered: dict[str, None] = {}
        self._interrupts: list[models.Interrupt] = []

    def start(self) -> models.RunStartedEvent:
        """Open the run."""
        return models.RunStartedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            parent_run_id=self._request.parent_run_id,
            protocol_version=models.PROTOCOL_VERSION,
        )

    def text(self, text: str | Iterable[str]) -> Iterator[Event]:
        """Write an assistant message, from a string or from its pieces."""
        self._message_id = message_id = str(uuid4())
        yield models.TextMessageStartEvent(message_id=message_id, role="assistant")
        for piece in filter(None, [text] if isinstance(text, str) else text):
            yield models.TextMessageContentEvent(message_id=message_id, delta=piece)
        yield models.TextMessageEndEvent(message_id=message_id)

    async def stream_text(self, pieces: AsyncIterable[str]) -> AsyncIterator[Event]:
        """Write an assistant message from pieces as they come, such as a model's."""
        self._message_id = message_id = str(uuid4())
        yield models.TextMessageStartEvent(message_id=message_id, role="assistant")
        async for piece in pieces:
            if piece:
                yield models.TextMessageContentEvent(message_id=message_id, delta=piece)
        yield models.TextMessageEndEvent(message_id=message_id)

    def tool_call(self, name: str, arguments: Any) -> list[Event]:
        """Write a call, as part of the latest message. `arguments` is data or JSON text.

        Follow it with `tool_result`, with `ask_approval`, or with nothing if the client
        runs the tool.
        """
        self._latest_call_id = call_id = str(uuid4())
        self._message_id = self._message_id or str(uuid4())
        self._unanswered[call_id] = None
        return [
            models.ToolCallStartEvent(
                tool_call_id=call_id,
                tool_call_name=name,
                parent_message_id=self._message_id,
            ),
            models.ToolCallArgsEvent(tool_call_id=call_id, delta=_as_text(arguments)),
            models.ToolCallEndEvent(tool_call_id=call_id),
        ]

    def tool_result(
        self, content: Any, tool_call_id: str | None = None
    ) -> models.ToolCallResultEvent:
        """Answer a call, by default the latest, with text, parts or other data."""
        call_id = self._call_id(tool_call_id)
        self._unanswered.pop(call_id, None)
        # What the agent does next is a new turn, and so a new message.
        self._message_id = None
        return models.ToolCallResultEvent(
            message_id=str(uuid4()), tool_call_id=call_id, content=tool_content(content)
        )

    def ask(
        self,
        reason: str,
        message: str | None = None,
        *,
        tool_call_id: str | None = None,
        response_schema: dict[str, Any] | None = None,
        expires_at: str | None = None,
    ) -> models.Interrupt:
        """Add a question, so that `finish` ends the run as interrupted."""
        interrupt = models.Interrupt(
            id=str(uuid4()),
            reason=reason,
            message=message,
            tool_call_id=tool_call_id,
            response_schema=response_schema,
            expires_at=expires_at,
        )
        self._interrupts.append(interrupt)
        return interrupt

    def ask_approval(
        self, message: str, tool_call_id: str | None = None
    ) -> models.Interrupt:
        """Ask whether a call, by default the latest, may go ahead."""
        answer = {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}}
        schema = {"type": "object", "properties": answer, "required": ["approved"]}
        call_id = self._call_id(tool_call_id)
        return self.ask(
            "tool_call", message, tool_call_id=call_id, response_schema=schema
        )

    def finish(
        self, result: Any = None, *, usage: Sequence[models.TokenUsage] = ()
    ) -> models.RunFinishedEvent:
        """Close the run: interrupted if it asked anything, and else a success."""
        event = models.RunFinishedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            result=result,
            usage=list(usage) or None,
        )
        if self._interrupts:
            event.outcome = models.RunFinishedInterruptOutcome(
                interrupts=self._interrupts
            )
        elif pending := list(self._unanswered):
            event.outcome = models.RunFinishedSuccessOutcome(
                pending_tool_call_ids=pending
            )
        return event

    def _call_id(self, given: str | None) -> str:
        call_id = self._latest_call_id if given is None else given
        if call_id is None:
            raise ValueError("this run has made no tool call; pass tool_call_id")
        return call_id


def _as_text(data: Any) -> str:
    return data if isinstance(data, str) else encode(data).decode()
