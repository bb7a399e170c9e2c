"""Chat Completions: a model's chunks to events, and a history to a request."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any

import ag_ui.core
from openai.types.chat import ChatCompletionChunk

from . import traffic, workloads
from .report import Packages, Row, compared, feature
from .timing import Job, best_times


def chatting(packages: Packages) -> Iterator[Row]:
    words = islice(cycle(workloads.WORDS), 2000)
    chunks = [*(_chunk({"content": f"{word} "}) for word in words), _chunk({}, "stop")]
    jobs: dict[str, Job] = {"peer": partial(_by_hand, chunks)}
    for name, package in packages.items():
        jobs[name] = partial(_by_reply, feature(package, "openai"), chunks)
    yield compared("The `openai` package's chunks", best_times(jobs, 15), len(chunks))

    body = traffic.request(traffic.history(1000))
    official = ag_ui.core.RunAgentInput.model_validate_json(body)
    jobs = {"peer": official.model_dump}
    for name, package in packages.items():
        convert = feature(package, "openai").to_chat_request
        jobs[name] = partial(convert, package.decode_input(body))
    yield compared("`to_chat_request`, 3,000 messages", best_times(jobs, 15), 1)


def _chunk(delta: dict[str, str], reason: str | None = None) -> ChatCompletionChunk:
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    header = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    return ChatCompletionChunk.model_validate({**header, "choices": [choice]})


def _by_hand(chunks: list[ChatCompletionChunk]) -> None:
    """The least that an agent could do: it takes the text, and looks for nothing else."""
    for chunk in chunks:
        if text := chunk.choices[0].delta.content:
            ag_ui.core.TextMessageContentEvent(message_id="m", delta=text)


def _by_reply(openai: Any, chunks: list[ChatCompletionChunk]) -> None:
    deque(openai.Reply().stream(chunks), maxlen=0)
