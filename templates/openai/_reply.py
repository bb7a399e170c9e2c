"""Turns the chunks of one completion into events."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from typing import Any
from uuid import uuid4

from .. import models
from .._codec import to_wire
from .._errors import WarningHandler, WarningLog
from .._sdk import token_usage
from .._values import member
from ..models import Event
from . import _provider_fields as provider_fields
from ._calls import ReplyCalls
from ._deltas import citations_of, counts_of, pieces_of, usage_of
from ._failures import (
    ModelError,
    failure,
    is_abnormal,
    is_at_limit,
    judge_ending,
    other_format,
)
from ._parts import present


class Reply:
    """One answer of a model, as events for the inside of a run.

    Args:
        messages: The conversation so far. A call gets a new id if its own is used there.
        provider: Whom `usage` names, and whom `to_chat_messages` gives its own fields back.
        on_warning: Hears of what was left out. The default logs it.
    """

    def __init__(
        self,
        messages: Iterable[object] = (),
        *,
        provider: str | None = None,
        on_warning: WarningHandler | None = None,
    ) -> None:
        self._id = str(uuid4())
        self._provider = provider
        self._warn = on_warning or WarningLog()
        self._kept, messages = provider_fields.ProviderFields(), list(messages)
        self._calls = ReplyCalls(self._id, _call_ids(messages), provider, self._kept)
        self._follows_call = any(member(m, "role") == "tool" for m in messages[-1:])
        self._thought: list[str] = []
        self._text: list[str] = []
        self._reasoning_id: str | None = None
        self._model: str | None = None
        self._usage: object = None
        self.finish_reason: str | None = None
        """Why the model stopped, such as "length", once it has said so."""
        self.error: ModelError | None = None
        """Why the answer failed, if it did. It is final once the reply is closed."""
        self._citations: list[Any] = []
        self._metadata: dict[str, Any] | None = None
        self._is_closed = False

    @property
    def message(self) -> models.AssistantMessage:
        """The text so far, and the calls once the reply is closed without an error."""
        return models.AssistantMessage(
            id=self._id,
            content="".join(self._text) or None,
            tool_calls=list(self._calls.finished) or None,
            metadata=self._metadata,
        )

    @property
    def usage(self) -> list[models.TokenUsage]:
        """One entry, or none if the server sent no counts."""
        entry = token_usage(self._provider, self._model, **counts_of(self._usage))
        return [entry] if entry else []

    def stream(self, chunks: Iterable[object]) -> Generator[Event, None, None]:
        """Yield the events. If the answer fails, close what is open and then raise.

        Raises:
            ModelError: The answer failed, or was filtered, empty or cut off in a call.
        """
        try:
            for chunk in chunks:
                yield from self.feed(chunk)
        except Exception as error:
            yield from self.close(error)
            raise
        yield from self.close()
        if self.error:
            raise self.error

    async def astream(
        self, chunks: AsyncIterable[object]
    ) -> AsyncGenerator[Event, None]:
        """Do what `stream` does, with an asynchronous source."""
        try:
            async for chunk in chunks:
                for event in self.feed(chunk):
                    yield event
        except Exception as error:
            for event in self.close(error):
                yield event
            raise
        for event in self.close():
            yield event
        if self.error:
            raise self.error

    def feed(self, chunk: object) -> list[Event]:
        """Take a chunk or a whole completion, as a dict or an object.

        Raises:
            ModelError: The chunk reports an error, or is of another format.
            TypeError: It is no chunk.
        """
        if isinstance(chunk, (str, bytes, tuple)):
            raise TypeError("expected a parsed chunk of a completion with stream=True")
        if member(chunk, "type") == "chunk":  # From `chat.completions.stream`.
            chunk = member(chunk, "chunk")
        choices: list[object] = [
            c for c in member(chunk, "choices") or () if not member(c, "index")
        ]
        choice = choices[0] if choices else None
        self._model = member(chunk, "model") or self._model
        self._usage = usage_of(chunk, choice) or self._usage  # It is a running total.
        holders = chunk, choice, member(chunk, "x_groq")
        report = next(
            (error for one in holders if (error := member(one, "error"))), None
        )
        if report or member(chunk, "object") == "error":
            self.error = failure(report or chunk)
        elif not choices:
            self.error = self.error or other_format(chunk)
        if self.error:
            raise self.error
        # Perplexity repeats the whole list in each chunk.
        if listed := member(chunk, "search_results") or member(chunk, "citations"):
            self._citations = to_wire(listed)
        return [event for choice in choices for event in self._read(choice)]

    def close(self, cause: BaseException | None = None) -> list[Event]:
        """End whatever is open, and judge the answer. Pass what the source raised.

        If the answer has failed, each of its calls gets a result that says it was not run.
        """
        if self._is_closed:
            return []
        self._is_closed, calls = True, self._calls
        facts = bool(self._text), calls.has_any(), calls.has_cut_one()
        self.error = self.error or (
            failure(cause) if cause else judge_ending(self.finish_reason, *facts)
        )
        events = [*self._end_reasoning()]
        if self._text:
            metadata = present(
                citations=self._citations or None,
                finishReason=(
                    self.finish_reason if is_at_limit(self.finish_reason) else None
                ),
            )
            if not (self.error or calls.has_any()):
                kept = self._kept.fields(self._follows_call)
                metadata |= provider_fields.as_metadata(self._provider, message=kept)
            self._metadata = metadata or None
            events.append(
                models.TextMessageEndEvent(message_id=self._id, metadata=self._metadata)
            )
        return [*events, *(calls.give_up() if self.error else calls.close(self._warn))]

    def _read(self, choice: object) -> Iterator[Event]:
        reason = member(choice, "finish_reason")
        if reason and not is_abnormal(self.finish_reason):  # A proxy may add a "stop".
            self.finish_reason = reason
        if (delta := member(choice, "delta")) is None:
            delta = member(choice, "message")
        self._kept.feed(delta)
        self._citations += citations_of(delta)
        for is_reasoning, text in pieces_of(delta, self._thought):
            if text and is_reasoning:
                yield from self._reason(text)
            elif text:
                yield from self._end_reasoning()
                yield from self._say(text)
        older = member(delta, "function_call")
        for fragment in member(delta, "tool_calls") or (
            [{"function": older}] if older else ()
        ):
            yield from self._end_reasoning()
            yield from self._calls.feed(fragment)

    def _say(self, text: str) -> Iterator[Event]:
        if not self._text:
            yield models.TextMessageStartEvent(message_id=self._id, role="assistant")
        self._text.append(text)
        yield models.TextMessageContentEvent(message_id=self._id, delta=text)

    def _reason(self, text: str) -> Iterator[Event]:
        if (message_id := self._reasoning_id) is None:
            self._reasoning_id = message_id = str(uuid4())
            yield models.ReasoningStartEvent(message_id=message_id)
            yield models.ReasoningMessageStartEvent(message_id=message_id)
        self._thought.append(text)
        yield models.ReasoningMessageContentEvent(message_id=message_id, delta=text)

    def _end_reasoning(self) -> Iterator[Event]:
        if message_id := self._reasoning_id:
            self._reasoning_id, self._thought = None, []
            yield models.ReasoningMessageEndEvent(message_id=message_id)
            yield models.ReasoningEndEvent(message_id=message_id)


def _call_ids(messages: Iterable[object]) -> Iterator[str]:
    for message in messages:
        for call in member(message, "tool_calls") or member(message, "toolCalls") or ():
            yield member(call, "id")
