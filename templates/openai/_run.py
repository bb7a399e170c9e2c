"""A whole run that is one answer of a model."""

import logging
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator

from .. import models
from ..models import Event, RunAgentInput
from ._reply import Reply

logger = logging.getLogger(__package__)


def stream_run(
    request: RunAgentInput, chunks: Iterable[object], *, provider: str | None = None
) -> Generator[Event, None, None]:
    """Yield a run from its start to its end. The client is left to answer the calls.

    An answer that fails ends the run with a RUN_ERROR that names the cause, and leaves no
    call pending. What the source raised or reported is then raised, for the log.
    """
    reply = Reply(request.messages, provider=provider)
    yield _started(request)
    try:
        for chunk in chunks:
            yield from reply.feed(chunk)
    except Exception as error:
        yield from _ending(request, reply, error)
        if reply.error and reply.error.code == "model_error":
            raise
    else:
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
    except Exception as error:
        for event in _ending(request, reply, error):
            yield event
        if reply.error and reply.error.code == "model_error":
            raise
    else:
        for event in _ending(request, reply):
            yield event


def _started(request: RunAgentInput) -> Event:
    return models.RunStartedEvent(
        thread_id=request.thread_id,
        run_id=request.run_id,
        parent_run_id=request.parent_run_id,
        protocol_version=models.PROTOCOL_VERSION,
    )


def _ending(
    request: RunAgentInput, reply: Reply, cause: Exception | None = None
) -> Iterator[Event]:
    closing, usage = reply.close(cause), reply.usage or None
    if error := reply.error:
        # A client may act on a call at its end, and RUN_ERROR needs none.
        yield from (event for event in closing if event.type != "TOOL_CALL_END")
        logger.warning("run %r: %s", request.run_id, error)
        yield models.RunErrorEvent(message=error.message, code=error.code, usage=usage)
        return
    yield from closing
    finished = models.RunFinishedEvent(
        thread_id=request.thread_id, run_id=request.run_id, usage=usage
    )
    if pending := [call.id for call in reply.message.tool_calls or ()]:
        finished.outcome = models.RunFinishedSuccessOutcome(
            pending_tool_call_ids=pending
        )
    yield finished
