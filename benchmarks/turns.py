"""What one turn writes and computes, as its thread grows."""

import asyncio
import importlib
import json
import random
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import ag_ui.core
import httpx
import redis

from .report import BACKENDS, Packages, Row, compared
from .runs import redis_server
from .timing import best_times

_LENGTHS = 10, 100, 1_000
_COMPARED_LENGTH = 400
_TURNS = 10
_ROUNDS = 5
_WORDS_A_PROMPT = 20
_WORDS_AN_ANSWER = 100

Message = dict[str, str]


class Manner(NamedTuple):
    """How the agent answers."""

    sends_snapshot: bool = False
    delta_length: int = 5


class Spent(NamedTuple):
    written: float
    seconds: float


def _spent_on_sqlite() -> Spent:
    lines = Path("/proc/self/io").read_text().splitlines()
    counters = dict(line.split(": ") for line in lines)
    return Spent(int(counters["wchar"]), time.process_time())


def _spent_on_redis(url: str) -> Spent:
    with redis.Redis.from_url(url) as server:
        info: Any = server.info()
    theirs = info["used_cpu_sys"] + info["used_cpu_user"]
    return Spent(info["aof_current_size"], time.process_time() + theirs)


def _conversation(turns: int) -> list[Message]:
    """No two messages are alike, since a store keeps repeated text only once."""
    chance = random.Random(turns)
    return [
        {
            "id": str(UUID(int=chance.getrandbits(128))),
            "role": role,
            "content": " ".join(chance.randbytes(2).hex() for _ in range(words)),
        }
        for _ in range(turns)
        for role, words in (("user", _WORDS_A_PROMPT), ("assistant", _WORDS_AN_ANSWER))
    ]


def _agent(agui: Any, conversation: list[Message], manner: Manner) -> Any:
    async def agent(request: Any) -> AsyncIterator[Any]:
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        answer = conversation[len(request.messages)]
        yield agui.RunStartedEvent(**ids)
        yield agui.TextMessageStartEvent(message_id=answer["id"])
        for at in range(0, len(answer["content"]), manner.delta_length):
            delta = answer["content"][at : at + manner.delta_length]
            yield agui.TextMessageContentEvent(message_id=answer["id"], delta=delta)
        yield agui.TextMessageEndEvent(message_id=answer["id"])
        if manner.sends_snapshot:
            said = agui.AssistantMessage(id=answer["id"], content=answer["content"])
            yield agui.MessagesSnapshotEvent(messages=[*request.messages, said])
        yield agui.RunFinishedEvent(**ids)

    return agent


async def _post(app: Any, bodies: list[str]) -> None:
    """Closing the app makes the store finish its writes, so that they are counted."""
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        for body in bodies:
            response = await client.post("http://bench/agent/a/run", content=body)
            if b"RUN_FINISHED" not in response.content[-200:]:
                raise SystemExit(f"the run did not finish: {response.text[-200:]}")
    await app.aclose()


def _turn(
    agui: Any,
    open_store: Callable[[Any, str], Any],
    spent: Callable[[], Spent],
    length: int,
    manner: Manner,
) -> Spent:
    runs = importlib.import_module(f"{agui.__name__}.runs")
    conversation, thread_id = _conversation(length + _TURNS), uuid4().hex
    agents = {"a": _agent(agui, conversation, manner)}
    history, *turns = (
        json.dumps(
            {"threadId": thread_id, "runId": str(end), "messages": conversation[:end]}
        )
        for end in range(2 * length - 1, len(conversation), 2)
    )
    first, second = (
        runs.runs_app(
            agents, owner=runs.anonymous, store=open_store(runs, thread_id), trust=trust
        )
        for trust in (runs.Trust(history=True), runs.Trust())
    )
    asyncio.run(_post(first, [history]))
    before = spent()
    asyncio.run(_post(second, turns))
    return Spent(*((b - a) / _TURNS for a, b in zip(before, spent(), strict=True)))


def _beside_the_sdk(packages: Packages, folder: str) -> Row:
    """The least that any server would do is to read the thread and write it again."""
    messages = _conversation(_COMPARED_LENGTH)
    body = json.dumps({"threadId": "t", "runId": "r", "messages": messages})

    def read_and_write() -> None:
        request = ag_ui.core.RunAgentInput.model_validate_json(body)
        request.model_dump_json(by_alias=True, exclude_none=True)

    def open_store(runs: Any, name: str) -> Any:
        return runs.SQLiteStore(Path(folder, name))

    at_once = Manner(delta_length=sys.maxsize)
    best = dict.fromkeys(["peer", *packages], inf)
    for _ in range(_ROUNDS):
        times = best_times({"peer": read_and_write}, _TURNS)
        for backend, agui in packages.items():
            cost = _turn(agui, open_store, _spent_on_sqlite, _COMPARED_LENGTH, at_once)
            times[backend] = cost.seconds
        best = {side: min(best[side], times[side]) for side in best}
    return compared(f"A stored turn after {_COMPARED_LENGTH}", best, 1)


def turns(packages: Packages) -> Iterator[Row]:
    with redis_server() as url, tempfile.TemporaryDirectory() as folder:
        yield _beside_the_sdk(packages, folder)
        stores: dict[str, tuple[Callable[[Any, str], Any], Callable[[], Spent]]] = {
            "SQLite": (
                lambda runs, name: runs.SQLiteStore(Path(folder, name)),
                _spent_on_sqlite,
            ),
            "Redis": (
                lambda runs, name: runs.RedisStore(url),
                partial(_spent_on_redis, url),
            ),
        }
        for store, sends_snapshot, length in product(stores, (False, True), _LENGTHS):
            costs = (
                _turn(packages[backend], *stores[store], length, Manner(sends_snapshot))
                for backend in BACKENDS
            )
            kind = ", with snapshots" if sends_snapshot else ""
            yield [
                f"A turn after {length:,}, {store}{kind}",
                "",
                *(
                    f"{c.written / 1024:,.0f} KiB, {c.seconds * 1e3:,.0f} ms"
                    for c in costs
                ),
            ]
