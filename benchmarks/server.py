"""Serving a run, beside Starlette's `StreamingResponse` with the official encoder."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any

import ag_ui.core
import httpx
from ag_ui.encoder import EventEncoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from . import workloads
from .report import Packages, Row, compared
from .timing import best_times

_DELTAS = [f"{word} " for word in islice(cycle(workloads.WORDS), 5000)]
_REQUEST = {"threadId": "t", "runId": "r", "messages": []}


async def _agent(agui: Any, request: Any) -> AsyncIterator[Any]:
    ids = {"thread_id": request.thread_id, "run_id": request.run_id}
    yield agui.RunStartedEvent(**ids)
    yield agui.TextMessageStartEvent(message_id="message-1", role="assistant")
    async for delta in _model():
        yield agui.TextMessageContentEvent(message_id="message-1", delta=delta)
    yield agui.TextMessageEndEvent(message_id="message-1")
    yield agui.RunFinishedEvent(**ids)


async def _model() -> AsyncIterator[str]:
    for delta in _DELTAS:
        yield delta


async def _writing_agent(server: Any, request: Any) -> AsyncIterator[Any]:
    run = server.RunWriter(request)
    yield run.start()
    async for event in run.stream_text(_model()):
        yield event
    yield run.finish()


async def _peer_endpoint(request: Request) -> StreamingResponse:
    run = ag_ui.core.RunAgentInput.model_validate_json(await request.body())
    encoder = EventEncoder()
    frames = (encoder.encode(event) async for event in _agent(ag_ui.core, run))
    return StreamingResponse(frames, media_type=encoder.get_content_type())


async def _post(app: Starlette) -> None:
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        response = await http.post("http://agent.invalid/", json=_REQUEST)
    if b'"RUN_FINISHED"' not in response.content[-200:]:
        raise SystemExit(f"the run did not finish: {response.text[-200:]}")


def serving(packages: Packages) -> Iterator[Row]:
    peer = Starlette(routes=[Route("/", _peer_endpoint, methods=["POST"])])
    by_hand, with_writer = {"peer": peer}, {"peer": peer}
    for name, package in packages.items():
        server = importlib.import_module(f"{package.__name__}.server")
        by_hand[name] = server.agent_app(partial(_agent, package))
        with_writer[name] = server.agent_app(partial(_writing_agent, server))
    yield _row("Serve 5,000 deltas", by_hand)
    yield _row("Serve 5,000 deltas through `RunWriter`", with_writer)


def _row(work: str, apps: dict[str, Starlette]) -> Row:
    def serve(app: Starlette) -> None:
        asyncio.run(_post(app))

    times = best_times({name: partial(serve, app) for name, app in apps.items()}, 25)
    return compared(work, times, len(_DELTAS))
