"""A store for many hosts: Redis or Valkey, through redis-py. `Store` explains each method."""

import asyncio
import json
import re
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain
from typing import Any
from weakref import WeakValueDictionary

from ..._extras import naming_extra
from ._redis_script import SCRIPT
from ._shared_writes import Append
from ._store import (
    FORMAT_VERSION,
    Batch,
    Batches,
    Checkpoint,
    Claim,
    Outage,
    Phase,
    Pieces,
    RunRecord,
    StoreError,
    ThreadKey,
    ThreadRecord,
    agent_of,
    default_name,
    logger,
    newer_format,
    packed_among,
    run_ids,
)
from ._watching import WatchedStore

_CONNECTIONS = 32
_SOCKET_SECONDS = 5
_CLOSING_SECONDS = 1
_READER_PAUSE_SECONDS = 1  # How soon a reader finds news that the listener has missed.
_LONGEST_SECONDS = 5e9  # Lua counts its microseconds exactly.
_PASSING = re.compile(r"READONLY|MASTERDOWN|NOREPLICAS|^BUSY |^UNBLOCKED")


class RedisStore(WatchedStore):
    """Keeps threads in Redis 6.2 or later, or in Valkey. It is as durable as they are set."""

    def __init__(self, url: str, *, prefix: str = "agui") -> None:
        super().__init__("Redis")
        with naming_extra("redis", "redis"):
            self._redis: Any = import_module("redis.asyncio")
        self._url, self._prefix = url, prefix
        self._root, self._format = f"{prefix}:{FORMAT_VERSION}:", f"{prefix}:format"
        self._reset()

    def _reset(self) -> None:
        options = {"socket_timeout": _SOCKET_SECONDS, "max_connections": _CONNECTIONS}
        options |= self._redis.connection.parse_url(self._url)
        options |= {"decode_responses": False, "protocol": 2}
        self._pool = self._redis.BlockingConnectionPool(**options)
        # Calls queue here, so that only the server's own time counts as its silence.
        # One connection is for the listener.
        self._slots = asyncio.Semaphore(max(self._pool.max_connections - 1, 1))
        self._client = self._redis.Redis.from_pool(self._pool)
        self._script = self._client.register_script(SCRIPT)
        self._opening, self._is_open = asyncio.Lock(), False
        self._waiting = WeakValueDictionary[str, asyncio.Event]()
        self._listener: asyncio.Task[None] | None = None
        self._last_change_id = b"0"
        self._loop: asyncio.AbstractEventLoop | None = None

    def _follow_loop(self) -> None:
        """Connections die with their loop, and a test client has one for each request."""
        if self._loop and self._loop.is_closed():
            self._reset()
        self._loop = asyncio.get_running_loop()

    async def thread(self, key: ThreadKey, /) -> ThreadRecord | None:
        found = await self._step("thread", key.thread)
        return _thread(*found) if found else None

    async def threads(
        self,
        owner: str,
        agent: str | None,
        is_archived: bool,
        before: tuple[float, str],
        limit: int,
        /,
    ) -> list[ThreadRecord]:
        listing = owner, agent or "", int(is_archived)
        place = f"{_micro(before[0]):016}:{before[1]}"
        found = await self._step("threads", "", *listing, place, limit)
        return [_thread(*one) for one in found]

    async def idle_threads(self, seconds: float, limit: int, /) -> list[ThreadRecord]:
        found = await self._step("idle_threads", "", _micro(seconds), limit)
        return [_thread(*one) for one in found]

    async def describe(
        self, key: ThreadKey, name: bytes | None, is_archived: bool | None, /
    ) -> None:
        archived = "" if is_archived is None else int(is_archived)
        await self._step("describe", key.thread, name or "", archived)

    async def delete(self, key: ThreadKey, run: RunRecord, /) -> bool:
        return bool(await self._step("delete", key.thread, run.token))

    async def checkpoint(self, key: ThreadKey, /) -> Checkpoint | None:
        fields = "checkpoint_run", "checkpoint_after", "checkpoint"
        run, after, data = await self._fields(key, fields)
        return None if data is None else Checkpoint(int(run), int(after), data)

    async def pieces(self, key: ThreadKey, digests: Sequence[str], /) -> Pieces:
        found = await self._fields(key, [f"piece:{one}" for one in digests])
        pairs = zip(digests, found, strict=True)
        return {one: piece for one, piece in pairs if piece is not None}

    async def piece_sizes(
        self, key: ThreadKey, digests: Sequence[str], /
    ) -> Mapping[str, int]:
        return dict(
            json.loads(await self._step("piece_sizes", key.thread, " ".join(digests)))
        )

    async def packed_events(self, key: ThreadKey, /) -> list[bytes]:
        events, last = list[bytes](), b"0-0"
        while last:
            batches, last = await self._step("packed_batches", key.thread, last)
            events += packed_among(batches)
        return events

    async def find_changed(self, expected: str, /) -> list[int]:
        return list(await self._step("find_changed", "", expected))

    async def find_run(self, key: ThreadKey, wanted: str | int, /) -> RunRecord | None:
        found = await self._step("find_run", key.thread, wanted)
        return _run(*found) if found else None

    async def read(
        self, key: ThreadKey, run: RunRecord, after: int, /
    ) -> tuple[RunRecord, Batches] | None:
        if not (found := await self._step("read", *run_ids(key, run), after)):
            return None
        batches = [(int(i.partition(b"-")[2]), lines) for i, (_, lines) in found[1]]
        # A stream that was removed under a live run begins again in its middle.
        has_gap = batches and batches[0][0] - batches[0][1].count(b"\n") > after + 1
        return _run(*found[0]), [] if has_gap else batches

    async def wait(self, key: ThreadKey, run: RunRecord, seconds: float, /) -> None:
        await self._open()
        changed = self._waiting.get(key.thread)
        if not changed or changed.is_set():
            changed = self._waiting[key.thread] = asyncio.Event()
        if await self._step("watch", *run_ids(key, run), run.length, int(run.phase)):
            if not self._listener or self._listener.done():
                self._listener = asyncio.create_task(self._listen())
            await self.watch(key, run, changed, seconds, _READER_PAUSE_SECONDS)

    async def claim(self, claim: Claim, /) -> bool:
        reply = await self._step(
            "claim",
            *run_ids(claim.key, claim.run),
            claim.previous.run.token if claim.previous else "",
            _micro(claim.run.lease_left),
            claim.run_key,
            claim.key.owner,
            claim.agent,
            claim.label,
            claim.name or "",
            claim.checkpoint,
            *chain(*claim.pieces.items()),
        )
        return bool(reply)

    async def withdraw(self, claim: Claim, checkpoint: Checkpoint | None, /) -> None:
        before: list[object] = []
        if old := claim.previous:
            before += old.run.number, old.label, old.name or "", _micro(old.updated_at)
            before += checkpoint or (0, 0, "")
        ids = run_ids(claim.key, claim.run)
        await self._step(
            "withdraw", *ids, claim.run_key, " ".join(claim.added), *before
        )

    async def append_alone(
        self, key: ThreadKey, run: RunRecord, batch: Batch, /
    ) -> RunRecord | None:
        rest = batch.checkpoint or "", *chain(*batch.pieces.items())
        found = await self._step("append", *_appending(key, run, batch), *rest)
        return _run(*found) if found else None

    async def append_together(
        self, appends: Sequence[Append], /
    ) -> list[RunRecord | None]:
        arguments = chain(*(_appending(*one) for one in appends))
        found = await self._step("append_together", *arguments)
        runs = (line.split() for line in found.split(b"\n"))
        return [_run(*one) if one else None for one in runs]

    async def request_stop(self, key: ThreadKey, run: RunRecord, /) -> None:
        await self._step("request_stop", *run_ids(key, run))

    async def end_lapsed(self, key: ThreadKey, run: RunRecord, /) -> None:
        await self._step("end_lapsed", *run_ids(key, run))

    async def forget_runs(self, key: ThreadKey, seconds: float, /) -> bool:
        return bool(await self._step("forget_runs", key.thread, _micro(seconds)))

    async def keep_only_pieces(
        self, key: ThreadKey, run: RunRecord, digests: set[str], /
    ) -> None:
        await self._step("keep_only_pieces", *run_ids(key, run), " ".join(digests))

    async def aclose(self) -> None:
        self._follow_loop()
        client, listener = self._client, self._listener
        self._reset()
        with suppress(self._redis.RedisError, OSError):  # A timeout is one too.
            async with asyncio.timeout(_CLOSING_SECONDS):
                if listener and listener.cancel():
                    await asyncio.wait([listener])
                await client.aclose()

    async def _listen(self) -> None:
        """Wake all of this worker's readers, over one connection."""
        with suppress(StoreError):  # Each reader gets the error when it next polls.
            while self._waiting:
                changes = {f"{self._root}bell": self._last_change_id}
                reply = await self._ask(self._client.xread(changes, block=1000))
                for _, entries in reply:
                    for entry_id, entry in entries:
                        self._last_change_id = entry_id
                        if changed := self._waiting.pop(
                            entry[b"thread"].decode(), None
                        ):
                            changed.set()

    async def _fields(self, key: ThreadKey, fields: Sequence[str]) -> Any:
        await self._open()
        name = f"{self._root}thread:{key.thread}"
        async with self._slots:
            return await self._ask(self._client.hmget(name, fields)) if fields else []

    async def _step(self, *arguments: object) -> Any:
        await self._open()
        async with self._slots:
            return await self._run_script(*arguments)

    async def _run_script(self, *arguments: object) -> Any:
        return await self._ask(self._script([self._format], [self._root, *arguments]))

    async def _ask(self, reply: Awaitable[Any]) -> Any:
        redis = self._redis
        try:
            with self.health.round_trip():
                return await reply
        except (redis.RedisError, OSError) as error:
            if newer := re.match(r"FORMAT (\S+)", str(error)):
                raise newer_format(f"Redis at {self._format}", newer[1]) from None
            passing = redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError
            may_pass = isinstance(error, (*passing, OSError)) or _PASSING.search(
                str(error)
            )
            if not may_pass or isinstance(error, redis.AuthenticationError):
                raise StoreError(f"Redis failed: {error}") from error
            with suppress(redis.RedisError, OSError):
                # After a failover, the address leads to another server.
                await self._pool.disconnect(inuse_connections=False)
            raise Outage(f"Redis failed: {error}") from error

    async def _open(self) -> None:
        self._follow_loop()
        if not self._is_open:
            async with self._opening:
                if not self._is_open:
                    await self._ask(self._check_server())
                    await self._migrate()
                    self._is_open = True

    async def _check_server(self) -> None:
        try:
            info = await self._client.info()  # Hosted servers forbid CONFIG.
        except self._redis.ResponseError as error:
            logger.warning("Redis does not tell its maxmemory-policy: %s", error)
            return
        if info.get("cluster_enabled"):
            raise StoreError("RedisStore does not support Redis Cluster")
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise StoreError(
                f"Redis may evict threads under its maxmemory-policy, {policy};"
                " set it to noeviction or to a volatile one"
            )

    async def _migrate(self) -> None:
        """Move each thread of format 1 in a step of its own, which any worker may take."""
        if version := await self._ask(self._client.get(self._format)):
            if version != b"%d" % FORMAT_VERSION:
                raise newer_format(f"Redis at {self._format}", version.decode())
            return
        pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", self._prefix) + ":1:{*}:thread:*"
        cursor = 0
        while True:
            cursor, names = await self._ask(self._client.scan(cursor, pattern, 1000))
            for name in names:
                await self._migrate_thread(name)
            if not cursor:
                break
        await self._ask(self._client.setnx(self._format, FORMAT_VERSION))

    async def _migrate_thread(self, name: bytes) -> None:
        index, _, key = name.decode().rpartition(":thread:")
        label, checkpoint = await self._ask(
            self._client.hmget(name, "label", "checkpoint")
        )
        if label:
            owner = index.rpartition("{")[2].removesuffix("}")
            described = owner, agent_of(label), default_name(checkpoint) or ""
            await self._run_script("migrate", key, index, *described)


def _micro(seconds: float) -> int:
    return round(max(0, min(seconds, _LONGEST_SECONDS)) * 1e6)


def _appending(key: ThreadKey, run: RunRecord, batch: Batch) -> tuple[object, ...]:
    events = batch.after, len(batch.events), b"\n".join(batch.events)
    return *run_ids(key, run), *events, int(batch.phase), _micro(batch.lease_seconds)


def _run(number: bytes, token: bytes, *state: Any) -> RunRecord:
    length, phase, is_stopping, left = map(int, state)
    progress = length, Phase(phase), bool(is_stopping), left / 1e6
    return RunRecord(int(number), token.decode(), *progress)


def _thread(key: bytes, run: Any, *fields: Any) -> ThreadRecord:
    owner, label, name, archived, created_at, updated_at = fields
    ids = ThreadKey(owner.decode(), key.decode())
    times = float(created_at) / 1e6, float(updated_at) / 1e6
    return ThreadRecord(ids, label, name, archived == b"1", *times, _run(*run))
