"""Serving a run, beside Starlette's `StreamingResponse` with the official encoder."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import partial
from itertools import cycle, islice
from typing import Any

import ag_ui.core
import httpx
from ag_ui.encoder import EventEncoder
from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from . import traffic, workloads
from .codec import constructor_call
from .report import Packages, Row, compared, feature, means
from .timing import best_times

Agent = Callable[[Any], AsyncIterator[Any]]

_EMAIL = r"[\w.]+@\w+\.\w+"
_STATE, _SNAPSHOTS = traffic.state(660), 10
_RESULT = json.dumps(_STATE, separators=(",", ":"))
_DELTAS = [f"{word} " for word in islice(cycle(workloads.WORDS), 5000)]
_REQUEST: dict[str, object] = {"threadId": "t", "runId": "r", "messages": []}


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


async def _stating_agent(agui: Any, request: Any) -> AsyncIterator[Any]:
    ids = {"thread_id": request.thread_id, "run_id": request.run_id}
    yield agui.RunStartedEvent(**ids)
    for _ in range(_SNAPSHOTS):
        yield agui.StateSnapshotEvent(snapshot=_STATE)
    yield agui.RunFinishedEvent(**ids)


async def _reporting_agent(agui: Any, request: Any) -> AsyncIterator[Any]:
    ids = {"thread_id": request.thread_id, "run_id": request.run_id}
    yield agui.RunStartedEvent(**ids)
    yield agui.ToolCallStartEvent(tool_call_id="c", tool_call_name="rows")
    yield agui.ToolCallEndEvent(tool_call_id="c")
    yield agui.ToolCallResultEvent(message_id="m", tool_call_id="c", content=_RESULT)
    yield agui.RunFinishedEvent(**ids)


def _replaying_agent(decode: Callable[[bytes], Any], frames: list[bytes]) -> Agent:
    """Return an agent that builds recorded events anew, with the decoder's classes."""
    calls = [constructor_call(decode(frame), json.loads(frame)) for frame in frames]

    async def agent(request: Any) -> AsyncIterator[Any]:
        for cls, keywords in calls:
            yield cls(**keywords)

    return agent


def _peer_app(agent: Agent) -> Starlette:
    async def endpoint(request: Request) -> StreamingResponse:
        run = ag_ui.core.RunAgentInput.model_validate_json(await request.body())
        encoder = EventEncoder()
        frames = (encoder.encode(event) async for event in agent(run))
        return StreamingResponse(frames, media_type=encoder.get_content_type())

    return Starlette(routes=[Route("/", endpoint, methods=["POST"])])


def serving(packages: Packages) -> Iterator[Row]:
    peer = partial(_agent, ag_ui.core)
    agents = {name: partial(_agent, package) for name, package in packages.items()}
    yield _row("Serve 5,000 deltas", packages, peer, agents)
    agents = {
        name: partial(_writing_agent, feature(package, "server"))
        for name, package in packages.items()
    }
    yield _row("Serve 5,000 deltas through `RunWriter`", packages, peer, agents)
    agents = dict.fromkeys(packages, peer)
    yield _row("Serve 5,000 deltas, as SDK objects", packages, peer, agents)


def serving_recorded(packages: Packages) -> Iterator[Row]:
    official = TypeAdapter[Any](ag_ui.core.Event).validate_json
    ours, theirs = list[dict[str, float]](), list[dict[str, float]]()
    for frames in traffic.recorded().values():
        ids = json.loads(frames[-1])
        request = _REQUEST | {key: ids[key] for key in ("threadId", "runId")}
        peer = _replaying_agent(official, frames)
        own = {n: _replaying_agent(p.decode_event, frames) for n, p in packages.items()}
        for found, agents in (ours, own), (theirs, dict.fromkeys(packages, peer)):
            times = _times(packages, peer, agents, request)
            found.append({side: time / len(frames) for side, time in times.items()})
    yield compared("Serve recorded traffic", means(ours), 1)
    yield compared("Serve recorded traffic, as SDK objects", means(theirs), 1)


def redacting(packages: Packages) -> Iterator[Row]:
    """The peer masks nothing."""
    cases = [
        ("5,000 deltas", _agent, len(_DELTAS)),
        ("a state of 47 KB", _stating_agent, _SNAPSHOTS),
        ("a result of 47 KB of JSON", _reporting_agent, 1),
    ]
    for label, agent, events in cases:
        agents = {
            name: feature(package, "server.middleware").redact(_EMAIL)(
                partial(agent, package)
            )
            for name, package in packages.items()
        }
        peer = partial(agent, ag_ui.core)
        yield _row(f"Serve {label} through `redact`", packages, peer, agents, events)


def _row(
    work: str,
    packages: Packages,
    peer: Agent,
    agents: Mapping[str, Agent],
    events: int = len(_DELTAS),
) -> Row:
    return compared(work, _times(packages, peer, agents, _REQUEST), events)


def _times(
    packages: Packages, peer: Agent, agents: Mapping[str, Agent], request: object
) -> dict[str, float]:
    apps = {"peer": _peer_app(peer)}
    for name, package in packages.items():
        apps[name] = feature(package, "server").agent_app(agents[name])

    def serve(app: Starlette) -> None:
        asyncio.run(_post(app, request))

    return best_times({name: partial(serve, app) for name, app in apps.items()}, 25)


async def _post(app: Starlette, request: object) -> None:
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        response = await http.post("http://agent.invalid/", json=request)
    if b'"RUN_FINISHED"' not in response.content.rpartition(b"data: ")[2]:
        raise SystemExit(f"the run did not finish: {response.text[-200:]}")
