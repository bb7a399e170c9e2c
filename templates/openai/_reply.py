"""Turns the chunks of one completion into events."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from typing import Any
from uuid import uuid4

from .. import models
from .._errors import WarningHandler, WarningLog, show
from .._usage import as_count, token_usage
from .._values import member
from ..models import Event
from ._calls import Calls
from ._messages import reasoning_of


class Reply:
    """One answer of a model, as events for the inside of a run.

    Args:
        messages: The conversation so far. A call gets a new id if its own is used there.
        provider: Whom `usage` names.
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
        self._calls = Calls(self._id, _call_ids(messages))
        self._text: list[str] = []
        self._text_is_open = False
        self._reasoning_id: str | None = None
        self._model: str | None = None
        self._usage: object = None
        self.finish_reason: str | None = None
        """Why the model stopped, such as "length", once it has said so."""

    @property
    def message(self) -> models.AssistantMessage:
        """The text so far, and the calls once the reply is closed."""
        return models.AssistantMessage(
            id=self._id,
            content="".join(self._text) or None,
            tool_calls=list(self._calls.finished) or None,
        )

    @property
    def usage(self) -> list[models.TokenUsage]:
        """One entry, or none if the server sent no counts."""
        entry = token_usage(self._provider, self._model, **_counts(self._usage))
        return [entry] if entry else []

    def stream(self, chunks: Iterable[object]) -> Generator[Event, None, None]:
        """Yield the events. If the source raises, close what is open and raise again."""
        try:
            for chunk in chunks:
                yield from self.feed(chunk)
        except Exception:
            yield from self.close()
            raise
        yield from self.close()

    async def astream(
        self, chunks: AsyncIterable[object]
    ) -> AsyncGenerator[Event, None]:
        """Do what `stream` does, with an asynchronous source."""
        try:
            async for chunk in chunks:
                for event in self.feed(chunk):
                    yield event
        except Exception:
            for event in self.close():
                yield event
            raise
        for event in self.close():
            yield event

    def feed(self, chunk: object) -> list[Event]:
        """Take a chunk or a whole completion, as a dict or an object.

        Raises:
            RuntimeError: The chunk is the server's report of an error.
            TypeError: It is no chunk.
        """
        if error := member(chunk, "error"):
            problem = member(error, "message") or error
            raise RuntimeError(f"the model's server failed: {show(problem)}")
        if isinstance(chunk, (str, bytes, tuple)):
            raise TypeError("expected a parsed chunk of a completion with stream=True")
        self._model = member(chunk, "model") or self._model
        self._usage = member(chunk, "usage") or self._usage  # It is a running total.
        events: list[Event] = []
        for choice in member(chunk, "choices") or ():
            if not member(choice, "index"):
                events += self._read(choice)
        return events

    def close(self) -> list[Event]:
        """End whatever is open."""
        events = [*self._end_reasoning()]
        if self._text_is_open:
            self._text_is_open = False
            events.append(models.TextMessageEndEvent(message_id=self._id))
        return [*events, *self._calls.close(self._warn)]

    def _read(self, choice: object) -> Iterator[Event]:
        self.finish_reason = member(choice, "finish_reason") or self.finish_reason
        delta = member(choice, "delta") or member(choice, "message")
        thought = reasoning_of(delta)
        text = member(delta, "content") or member(delta, "refusal")
        if not isinstance(thought or "", str) or not isinstance(text or "", str):
            raise TypeError("expected the content and reasoning of a chunk as text")
        if thought:
            yield from self._reason(thought)
        if text:
            yield from self._end_reasoning()
            yield from self._say(text)
        for fragment in member(delta, "tool_calls") or ():
            yield from self._end_reasoning()
            yield from self._calls.feed(fragment)

    def _say(self, text: str) -> Iterator[Event]:
        if not self._text_is_open:
            self._text_is_open = True
            yield models.TextMessageStartEvent(message_id=self._id, role="assistant")
        self._text.append(text)
        yield models.TextMessageContentEvent(message_id=self._id, delta=text)

    def _reason(self, text: str) -> Iterator[Event]:
        if (message_id := self._reasoning_id) is None:
            self._reasoning_id = message_id = str(uuid4())
            yield models.ReasoningStartEvent(message_id=message_id)
            yield models.ReasoningMessageStartEvent(message_id=message_id)
        yield models.ReasoningMessageContentEvent(message_id=message_id, delta=text)

    def _end_reasoning(self) -> Iterator[Event]:
        if message_id := self._reasoning_id:
            self._reasoning_id = None
            yield models.ReasoningMessageEndEvent(message_id=message_id)
            yield models.ReasoningEndEvent(message_id=message_id)


def _call_ids(messages: Iterable[object]) -> Iterator[str]:
    for message in messages:
        for call in member(message, "tool_calls") or member(message, "toolCalls") or ():
            yield member(call, "id")


def _counts(usage: object) -> dict[str, Any]:
    """Count as AG-UI does: reasoning is part of the output, and the total is the sum."""
    prompt, output, total = (
        as_count(member(usage, f"{name}_tokens"))
        for name in ("prompt", "completion", "total")
    )
    reasoning = as_count(member(usage, "completion_tokens_details", "reasoning_tokens"))
    if prompt is not None and output is not None:
        if reasoning and total == prompt + output + reasoning:
            output += reasoning  # This server counts it apart.
        total = prompt + output
    cache = member(usage, "prompt_tokens_details")
    return {
        "inputTokens": prompt,
        "outputTokens": output,
        "totalTokens": total,
        "reasoningTokens": reasoning,
        "cachedInputTokens": member(cache, "cached_tokens"),
        "cacheWriteInputTokens": member(cache, "cache_write_tokens"),
    }
