"""A store for many hosts: Redis or Valkey Streams, through redis-py.

A thread is a hash and a stream. An entry of the stream is a batch of events, whose id is
the run's number and then its last event's. A sorted set has an owner's threads, by when
they expire. Scripts keep each step atomic, and go by the server's clock.
"""

from collections.abc import Awaitable, Sequence
from importlib import import_module
from time import monotonic
from typing import Any, Literal
from uuid import uuid4

from ._store import (
    FORMAT_VERSION,
    LAPSED,
    Checkpoint,
    Lease,
    LeaseLost,
    Page,
    StoreError,
    ThreadKey,
    ThreadRecord,
    events_after,
)

_BLOCK_SECONDS = 1.0  # Then a reader looks whether the lease has lapsed.
_SILENCE_SECONDS = 10
_LONGEST_SECONDS = 10**10  # Redis has no infinite expiry.
_BATCHES_A_PAGE = 64

# Every script starts so: it ends the latest run if its lease has lapsed.
_PROLOGUE = f"""
local thread, log, index = unpack(KEYS)
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function get(field) return redis.call('HGET', thread, field) end
local function set(...) redis.call('HSET', thread, ...) end
local run = tonumber(get('run') or 0)
local function add(count, lines)
    local length = redis.call('HINCRBY', thread, 'length:' .. run, count)
    redis.call('XADD', log, run .. '-' .. length, 'lines', lines)
    redis.call('PEXPIRE', log, redis.call('PTTL', thread))
end
local function renew(milliseconds, retention)
    local expiry = now + milliseconds + retention
    set('lease_end', now + milliseconds, 'updated_at', now, 'expiry:' .. run, expiry)
    redis.call('PEXPIREAT', thread, expiry)
    redis.call('PEXPIREAT', log, expiry)
    redis.call('ZADD', index, expiry, thread)
    redis.call('PEXPIREAT', index, redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2])
end
local live = get('token')
if live and tonumber(get('lease_end')) <= now then
    add(1, '{LAPSED.decode()}')
    redis.call('HDEL', thread, 'token')
    live = false
end
"""
_SCRIPTS = {
    "claim": """
        local run_key, label, token, milliseconds, retention = unpack(ARGV)
        local known = get('run:' .. run_key)
        if known or live then return {known and 'known' or 'busy', tonumber(known)} end
        local oldest = tonumber(get('oldest') or 1)
        while oldest <= run and tonumber(get('expiry:' .. oldest)) <= now do
            redis.call('HDEL', thread, 'expiry:' .. oldest, 'length:' .. oldest)
            oldest = oldest + 1
        end
        redis.call('XTRIM', log, 'MINID', oldest .. '-0')
        redis.call('ZREMRANGEBYSCORE', index, 0, now)
        run = run + 1
        set('run', run, 'run:' .. run_key, run, 'length:' .. run, 0, 'oldest', oldest)
        set('label', label, 'token', token, 'is_stopping', 0)
        renew(milliseconds, retention)
        return {'claimed', run}
    """,
    "append": """
        local token, milliseconds, retention, count, lines, checkpoint = unpack(ARGV)
        if live ~= token then return false end
        if count ~= '0' then add(count, lines) end
        if checkpoint ~= '' then
            set('checkpoint', checkpoint, 'checkpoint_run', run)
            set('checkpoint_after', get('length:' .. run))
        end
        if milliseconds == '0' then redis.call('HDEL', thread, 'token') end
        renew(milliseconds, retention)
        return tonumber(get('is_stopping'))
    """,
    "read": """
        local wanted, after, most = unpack(ARGV)
        if tonumber(get('expiry:' .. wanted) or 0) <= now then return false end
        local first = '(' .. wanted .. '-' .. after
        local batches = redis.call('XRANGE', log, first, wanted, 'COUNT', most)
        local is_live = live and tonumber(wanted) == run
        return {batches, tonumber(get('length:' .. wanted)), is_live and 1 or 0}
    """,
    "thread": """
        return run > 0 and {get('label'), run, live and 1 or 0, tonumber(get('updated_at'))}
    """,
    "stop": """
        if not live or tonumber(ARGV[1]) ~= run then return 0 end
        set('is_stopping', 1)
        return 1
    """,
    "delete": """
        if live then return 0 end
        redis.call('DEL', thread, log)
        redis.call('ZREM', index, thread)
        return 1
    """,
}


class RedisStore:
    """Keeps runs in Redis 6.2 or later, or in Valkey. It is as durable as they are set."""

    def __init__(self, url: str, *, prefix: str = "agui") -> None:
        redis: Any = import_module("redis.asyncio")
        self._errors = redis.RedisError, OSError
        # A waiting reader has a connection of its own. A step that is tried again
        # might store its events twice, so none is.
        pool = redis.ConnectionPool.from_url(
            url, max_connections=2**31, socket_timeout=_SILENCE_SECONDS, protocol=2
        )
        self._client = redis.Redis.from_pool(pool)
        self._prefix = f"{prefix}:{FORMAT_VERSION}"
        self._scripts = {
            name: self._client.register_script(_PROLOGUE + text)
            for name, text in _SCRIPTS.items()
        }

    async def claim(
        self,
        key: ThreadKey,
        run_key: str,
        label: bytes,
        seconds: float,
        retention: float,
    ) -> Lease | int | Literal["busy"]:
        token = uuid4().hex
        times = _milliseconds(seconds), _milliseconds(retention)
        verdict, *run = await self._run("claim", key, run_key, label, token, *times)
        if verdict == b"claimed":
            return Lease(key, run[0], token, seconds, retention)
        return int(run[0]) if verdict == b"known" else "busy"

    async def append(
        self,
        lease: Lease,
        events: Sequence[bytes],
        checkpoint: bytes | None = None,
        is_last: bool = False,
    ) -> bool:
        renewal = 0 if is_last else _milliseconds(lease.seconds)
        times = renewal, _milliseconds(lease.retention)
        content = len(events), b"\n".join(events), checkpoint or b""
        reply = await self._run("append", lease.key, lease.token, *times, *content)
        if reply is None:
            raise LeaseLost
        return bool(reply)

    async def read(
        self, key: ThreadKey, run: int, after: int, wait: float
    ) -> Page | None:
        deadline = monotonic() + wait
        while reply := await self._run("read", key, run, after, _BATCHES_A_PAGE):
            entries, length, is_live = reply
            batches = [(int(i.partition(b"-")[2]), lines) for i, (_, lines) in entries]
            events = events_after(after, batches)
            is_last = not is_live and length <= after + len(events)
            left = min(deadline - monotonic(), _BLOCK_SECONDS)
            if events or is_last or left <= 0:
                return Page(events, is_last, length)
            position = {self._keys(key)[1]: f"{run}-{after}"}
            await self._ask(self._client.xread(position, 1, _milliseconds(left)))
        return None

    async def find_run(self, key: ThreadKey, run_key: str) -> int | None:
        number = await self._ask(
            self._client.hget(self._keys(key)[0], f"run:{run_key}")
        )
        return None if number is None else int(number)

    async def thread(self, key: ThreadKey) -> ThreadRecord | None:
        if not (reply := await self._run("thread", key)):
            return None
        label, run, is_live, updated_at = reply
        return ThreadRecord(label, run, bool(is_live), updated_at / 1000)

    async def checkpoint(self, key: ThreadKey) -> Checkpoint | None:
        fields = "checkpoint_run", "checkpoint_after", "checkpoint"
        run, after, data = await self._ask(
            self._client.hmget(self._keys(key)[0], fields)
        )
        return None if data is None else Checkpoint(int(run), int(after), data)

    async def request_stop(self, key: ThreadKey, run: int) -> bool:
        return bool(await self._run("stop", key, run))

    async def threads(self, owner: str) -> list[ThreadRecord]:
        names = await self._ask(self._client.zrange(self._index(owner), 0, -1))
        keys = (ThreadKey(owner, name.decode().rpartition(":")[2]) for name in names)
        return [record for key in keys if (record := await self.thread(key))]

    async def delete(self, key: ThreadKey) -> bool:
        return bool(await self._run("delete", key))

    async def aclose(self) -> None:
        await self._client.aclose()

    def _index(self, owner: str) -> str:
        return f"{self._prefix}:{{{owner}}}"

    def _keys(self, key: ThreadKey) -> tuple[str, str, str]:
        index = self._index(key.owner)
        return f"{index}:thread:{key.thread}", f"{index}:log:{key.thread}", index

    async def _run(self, script: str, key: ThreadKey, *arguments: object) -> Any:
        return await self._ask(self._scripts[script](self._keys(key), arguments))

    async def _ask(self, reply: Awaitable[Any]) -> Any:
        try:
            return await reply
        except self._errors as error:
            raise StoreError(f"Redis failed: {error}") from error


def _milliseconds(seconds: float) -> int:
    return max(1, round(min(seconds, _LONGEST_SECONDS) * 1000))
