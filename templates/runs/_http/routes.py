"""The routes: those that CopilotKit calls, and a run's raw events."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..._codec import encode
from ..._errors import AguiError, DecodeError
from ..._framing import SSE
from ..._json import JsonObject, load_json
from ..._values import member
from ..._wire.conventions import EVENTS_HEADER
from ...models import PROTOCOL_VERSION
from ...server._http import STREAM_HEADERS
from ...server._refusals import RunRefused
from ...server._relay import AnyAgent, Settings
from ...server._request import bad_request, read_body, read_post
from .._callbacks import call_back
from .._current import CurrentRun, billing_refusal
from .._limits import RunLimits
from .._live.worker import Worker
from .._threads import ThreadBusy, ThreadDamaged, ThreadInfo, Threads
from .._user_threads import PAGE_SIZE, BadArgument, UserThreads
from ..stores._store import Phase, RunRecord, StoreError, digest, logger
from ..stores._thread_handle import ThreadHandle
from .feed import Feed, FeedResponse, error_frame
from .suggestions import Suggestions

Owner = Callable[[Request], str | Awaitable[str]]
Endpoint = Callable[[Request], Awaitable[Response]]

_NO_OWNER = (
    "owner(request) must return a str that is not empty, such as str(user.id), or raise"
    " HTTPException; it returned {}"
)
_STOP_SECONDS = 5
_MOST_DIGITS = 18
_TIME = "%Y-%m-%dT%H:%M:%S.%fZ"
"""CopilotKit sorts times as text, so they have one width."""


class Routes:
    def __init__(
        self,
        agents: Mapping[str, AnyAgent],
        capabilities: Mapping[str, object],
        owner: Owner,
        threads: Threads,
        worker: Worker,
        settings: Settings,
        limits: RunLimits,
        suggest: AnyAgent | None,
    ) -> None:
        if unknown := capabilities.keys() - agents.keys():
            raise ValueError(f"capabilities has ids of no agent: {sorted(unknown)}")
        self._agents = dict(agents)
        self._capabilities = dict(capabilities)
        self._owner = owner
        self._threads = threads
        self._settings = settings
        self._lease_seconds = limits.lease_seconds
        self.worker = worker
        self._suggestions = Suggestions(suggest, worker, threads, settings, limits)

    def table(self) -> list[tuple[str, str, Endpoint]]:
        """Return each route's method, path and endpoint. An id may be a query parameter."""
        agent, thread = "/agent/{agentId}", "{threadId:path}"
        handlers = [
            ("GET", "/info", self._info),
            ("POST", f"{agent}/run", self._run),
            ("POST", f"{agent}/suggest", self._suggest),
            ("POST", f"{agent}/connect", self._connect),
            ("POST", f"{agent}/stop", self._stop),
            ("POST", f"{agent}/stop/{thread}", self._stop),
            ("GET", f"{agent}/events", self._events),
            (
                "GET",
                f"{agent}/threads/{thread}/runs/{{runId:path}}/events",
                self._events,
            ),
            ("GET", "/threads", self._list),
            ("PATCH", "/threads", self._update),
            ("PATCH", f"/threads/{thread}", self._update),
            ("POST", f"/threads/{thread}/archive", self._archive),
            ("DELETE", "/threads", self._delete),
            ("DELETE", f"/threads/{thread}", self._delete),
        ]
        return [
            (method, path, self._as_endpoint(handler))
            for method, path, handler in handlers
        ]

    def _as_endpoint(
        self, handler: Callable[[Request, str], Awaitable[Response]]
    ) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            owner = await call_back(self._owner, request)
            if not (isinstance(owner, str) and owner):
                # Else all the users whom it fails to name would share their threads.
                logger.error(problem := _NO_OWNER.format(type(owner).__name__))
                raise HTTPException(500, problem)
            if request.scope["path"].endswith("\n"):  # A router may drop it.
                raise HTTPException(400, "Give an id with a line break in the query.")
            self.worker.start_upkeep()
            try:
                return await handler(request, owner)
            except BadArgument as error:
                raise HTTPException(400, str(error)) from None
            except ThreadBusy as error:
                raise HTTPException(409, str(error)) from None
            except ThreadDamaged as error:
                raise HTTPException(410, str(error)) from None
            except StoreError as error:
                logger.error("%s", error)
                raise HTTPException(503, "The store of runs is unavailable.") from None
            except AguiError as error:
                return bad_request(error)
            except ClientDisconnect:
                raise HTTPException(400, "The request was cut short.") from None

        endpoint.__name__ = handler.__name__.lstrip("_")
        return endpoint

    async def _info(self, request: Request, owner: str) -> Response:
        agents: dict[str, dict[str, object]] = {
            name: {"name": name, "description": ""} for name in self._agents
        }
        for name, declared in self._capabilities.items():
            description = member(declared, "identity", "description") or ""
            agents[name] |= {"description": description, "capabilities": declared}
        # Were they not offered, CopilotKit would get suggestions from `run`.
        runtime = {"version": PROTOCOL_VERSION, "mode": "sse", "suggestions": True}
        return _json({**runtime, "agents": agents})

    async def _suggest(self, request: Request, owner: str) -> Response:
        name = self._agent_id(request)
        asked = await read_post(request, self._settings)
        ids = asked.thread_id, asked.run_id
        current = CurrentRun(owner, name, *ids, is_suggestion=True)
        try:
            return await self._suggestions.respond(current, asked)
        except RunRefused as error:
            return _error_stream(error)

    async def _run(self, request: Request, owner: str) -> Response:
        name, after = self._agent_id(request), _cursor(request)
        asked = await read_post(request, self._settings)
        ids = asked.thread_id, asked.run_id
        current = CurrentRun(owner, name, *ids)
        try:
            with billing_refusal(current, self.worker.report):
                run, is_new = await self.worker.start(
                    self._agents[name], current, asked
                )
        except (RunRefused, ThreadBusy) as error:
            return _error_stream(error)
        handle = self._threads.handle(owner, name, asked.thread_id)
        if is_new:
            stream = self._stream(self._feed(handle, run).follow(0), *ids)
            stream.wait_for_run = partial(self.worker.wait_until_over, run)
            return stream
        return await self._attach(handle, run, after, *ids)

    async def _events(self, request: Request, owner: str) -> Response:
        thread_id, run_id = _id(request, "threadId"), _id(request, "runId")
        handle = self._threads.handle(owner, self._agent_id(request), thread_id)
        after = _cursor(request)
        if not (run := await handle.ask(handle.store.find_run, digest(run_id))):
            raise HTTPException(404, "There is no such run.")
        return await self._attach(handle, run, after, thread_id, run_id)

    async def _attach(
        self,
        handle: ThreadHandle,
        run: RunRecord,
        after: int,
        thread_id: str,
        run_id: str,
    ) -> Response:
        if after > run.length:
            raise HTTPException(400, "The run has no event with that id.")
        if self._threads.has_expired(run) or not await handle.read(run, after):
            raise HTTPException(
                410, "The run's events are no longer kept. Use connect."
            )
        return self._stream(self._feed(handle, run).follow(after), thread_id, run_id)

    async def _connect(self, request: Request, owner: str) -> Response:
        name = self._agent_id(request)
        thread_id = (await self._json_body(request)).get("threadId")
        if not isinstance(thread_id, str):
            raise DecodeError("/threadId: expected a string", path="/threadId")
        handle = self._threads.handle(owner, name, thread_id)
        thread, _, in_memory, after = await self._threads.load_latest(handle)
        if thread is None:
            return Response(headers=STREAM_HEADERS)
        frames = self._feed(handle, thread.run).catch_up(in_memory, after)
        return self._stream(frames, thread_id, json.loads(thread.label)["runId"])

    async def _stop(self, request: Request, owner: str) -> Response:
        handle = self._threads.handle(
            owner, self._agent_id(request), _id(request, "threadId")
        )
        members = await self._json_body(request)
        run_id = members.get("runId", request.query_params.get("runId"))
        if members.keys() - {"runId"} or not isinstance(run_id, str | None):
            raise HTTPException(400, 'Expected no body, or {"runId": ...}.')
        thread = await self._threads.find(handle)
        run = thread.run if thread else None
        if run_id is not None:
            run = await handle.ask(handle.store.find_run, digest(run_id))
        if run is None or run.phase != Phase.RUNNING:
            message = "The thread has no such live run."
        elif await self._stopped(handle, run):
            error = {
                "type": "RUN_ERROR",
                "code": "STOPPED",
                "message": "The run was stopped.",
            }
            return _json({"stopped": True, "interrupt": error})
        else:
            message = (
                "The run's worker does not answer. The run ends when its lease does."
            )
        return _json({"stopped": False, "message": message})

    async def _stopped(self, handle: ThreadHandle, run: RunRecord) -> bool:
        """Ask a run to stop, and tell whether it has, after a little while."""
        await handle.ask(handle.store.request_stop, run)
        if execution := self.worker.find(run):
            execution.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                while thread := await self._threads.find(handle):
                    if (
                        thread.run.token != run.token
                        or thread.run.phase > Phase.RUNNING
                    ):
                        break
                    await handle.wait(thread.run, 1)
                return True
        return False

    async def _list(self, request: Request, owner: str) -> Response:
        query = request.query_params
        page = await UserThreads(self._threads, owner).list(
            query.get("agentId"),
            include_archived=query.get("includeArchived") == "true",
            cursor=query.get("cursor"),
            limit=_number(query.get("limit", str(PAGE_SIZE)), "a number as the limit"),
        )
        listed = [_listed(thread) for thread in page.threads]
        return _json({"threads": listed, "nextCursor": page.next_cursor})

    async def _update(self, request: Request, owner: str) -> Response:
        body = await self._json_body(request)
        if body.get("name") is None and body.get("archived") is None:
            raise HTTPException(400, "Expected name or archived.")
        return await self._describe(request, owner, body)

    async def _archive(self, request: Request, owner: str) -> Response:
        body = await self._json_body(request)
        return await self._describe(request, owner, body | {"archived": True})

    async def _describe(self, request: Request, owner: str, body: Any) -> Response:
        thread_id, agent_ids = await self._named(request, owner, body)
        for agent_id in agent_ids:
            await UserThreads(self._threads, owner).update(
                agent_id,
                thread_id,
                name=body.get("name"),
                is_archived=body.get("archived"),
            )
        return _json({"threadId": thread_id, "updated": True})

    async def _delete(self, request: Request, owner: str) -> Response:
        body = await self._json_body(request)
        thread_id, agent_ids = await self._named(request, owner, body)
        for agent_id in agent_ids:
            await UserThreads(self._threads, owner).delete(agent_id, thread_id)
        return _json({"threadId": thread_id, "deleted": True})

    async def _named(
        self, request: Request, owner: str, body: JsonObject
    ) -> tuple[str, list[str]]:
        """Return a thread's id, and which of the agents meant have such a thread."""
        ids = {**request.query_params, **body, **request.path_params}
        thread_id, agent_id = ids.get("threadId"), ids.get("agentId")
        if not (isinstance(thread_id, str) and isinstance(agent_id, str | None)):
            raise HTTPException(400, "Expected threadId, and any agentId, as strings.")
        threads, is_free = self._threads, dict[str, bool]()
        for name in self._agents if agent_id is None else [agent_id]:
            if thread := await threads.find(threads.handle(owner, name, thread_id)):
                is_free[name] = thread.run.phase > Phase.RUNNING
        if not is_free:
            raise HTTPException(404, "There is no such thread.")
        # One that is live goes first, so that it refuses before any other is deleted.
        return thread_id, sorted(is_free, key=is_free.__getitem__)

    def _agent_id(self, request: Request) -> str:
        if (name := _id(request, "agentId")) not in self._agents:
            raise HTTPException(404, "There is no such agent.")
        return name

    async def _json_body(self, request: Request) -> JsonObject:
        body = await read_body(request, self._settings)
        with suppress(DecodeError):
            data = load_json(body.strip() or b"{}", self._settings.limits)
            if isinstance(data, dict):
                return data
        raise HTTPException(400, "Expected a JSON object.")

    def _stream(
        self, frames: AsyncIterator[bytes], thread_id: str, run_id: str
    ) -> FeedResponse:
        # Relative, so that it holds behind any prefix. Ids in a path could be "..".
        ids = urlencode({"threadId": thread_id, "runId": run_id}, errors="replace")
        headers = {**STREAM_HEADERS, EVENTS_HEADER: f"events?{ids}"}
        return FeedResponse(frames, headers, self._settings)

    def _feed(self, handle: ThreadHandle, run: RunRecord) -> Feed:
        execution = self.worker.find(run)
        handle.outage_seconds = self._lease_seconds
        recent = execution.recorder.recent if execution else None
        return Feed(self._threads, handle, run, recent, self._settings)


def _id(request: Request, name: str) -> str:
    found: str | None = request.path_params.get(name, request.query_params.get(name))
    if found is None:
        raise HTTPException(400, f"Expected {name}.")
    return found


def _cursor(request: Request) -> int:
    text = (
        request.headers.get("last-event-id") or request.query_params.get("after") or "0"
    )
    return _number(text, "the id of an event, as it was sent")


def _number(text: str, meaning: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS):
        raise HTTPException(400, f"Expected {meaning}.")
    return int(text)


def _listed(thread: ThreadInfo) -> dict[str, object]:
    return {
        "id": thread.id,
        "agentId": thread.agent_id,
        "name": thread.name,
        "archived": thread.is_archived,
        "running": thread.is_running,
        "createdAt": thread.created_at.strftime(_TIME),
        "updatedAt": thread.updated_at.strftime(_TIME),
    }


def _error_stream(error: AguiError) -> Response:
    return Response(error_frame(str(error), error.code), media_type=SSE)


def _json(data: object) -> Response:
    return Response(encode(data), media_type="application/json")
