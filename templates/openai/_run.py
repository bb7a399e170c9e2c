"""A whole run that is one answer of a model."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable

from .. import models
from ..models import Event, RunAgentInput
from ._reply import Reply


def stream_run(
    request: RunAgentInput, chunks: Iterable[object], *, provider: str | None = None
) -> Generator[Event, None, None]:
    """Yield a run from its start to its end. The client is left to answer the calls.

    If the source raises, the run ends with RUN_ERROR, and the error is raised again.
    A call that was cut short gets no end, so that no client acts on it.
    """
    reply = Reply(request.messages, provider=provider)
    yield _started(request)
    try:
        for chunk in chunks:
            yield from reply.feed(chunk)
    except Exception:
        yield _failed(reply)
        raise
    yield from _ending(request, reply)


async def astream_run(
    request: RunAgentInput,
    chunks: AsyncIterable[object],
    *,
    provider: str | None = None,
) -> AsyncGenerator[Event, None]:
    """Do what `stream_run` does, with an asynchronous source."""
    reply = Reply(request.messages, provider=provider)
    yield _started(request)
    try:
        async for chunk in chunks:
            for event in reply.feed(chunk):
                yield event
    except Exception:
        yield _failed(reply)
        raise
    for event in _ending(request, reply):
        yield event


def _started(request: RunAgentInput) -> Event:
    return models.RunStartedEvent(
        thread_id=request.thread_id,
        run_id=request.run_id,
        parent_run_id=request.parent_run_id,
        protocol_version=models.PROTOCOL_VERSION,
    )


def _failed(reply: Reply) -> Event:
    # The cause may hold secrets.
    return models.RunErrorEvent(
        message="The model failed.", code="model_error", usage=reply.usage or None
    )


def _ending(request: RunAgentInput, reply: Reply) -> list[Event]:
    closing = reply.close()
    finished = models.RunFinishedEvent(
        thread_id=request.thread_id, run_id=request.run_id, usage=reply.usage or None
    )
    if pending := [call.id for call in reply.message.tool_calls or ()]:
        finished.outcome = models.RunFinishedSuccessOutcome(
            pending_tool_call_ids=pending
        )
    return [*closing, finished]
