"""A real server fails in the middle of ten runs, which another worker follows."""

import asyncio
import json
import socket
import time
from contextlib import AsyncExitStack, ExitStack
from uuid import uuid4

import httpx
import psycopg
import pytest
import redis

from tests.package.runs.conftest import free_port, redis_process
from tests.programs.chatting import open_store

pytestmark = pytest.mark.anyio

RUNS = 10
SPELL_SECONDS = 0.4


class Postgres:
    def __init__(self, server):
        self.server, self.url = server, server.url

    def restart(self):
        self.server.crash()
        self.server.start()

    def drop_connections(self):
        for _ in range(5):
            self._execute("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()""")
            time.sleep(SPELL_SECONDS / 5)

    def refuse_writes(self):
        reload = "SELECT pg_reload_conf()"
        self._execute("ALTER SYSTEM SET default_transaction_read_only = on", reload)
        time.sleep(SPELL_SECONDS)
        self._execute("ALTER SYSTEM RESET default_transaction_read_only", reload)

    def _execute(self, *statements):
        with psycopg.connect(self.url, autocommit=True) as admin:
            for statement in statements:
                admin.execute(statement)


class Redis(ExitStack):
    def __init__(self, folder):
        super().__init__()
        port = str(free_port())
        self.url = f"redis://127.0.0.1:{port}"
        self._options = folder, "--port", port, "--appendonly", "yes"
        self.restart()

    def restart(self):
        self.close()
        self.enter_context(redis_process(*self._options))

    def drop_connections(self):
        with redis.from_url(self.url) as admin:
            for _ in range(5):
                admin.client_kill_filter(_type="normal", skipme=True)
                time.sleep(SPELL_SECONDS / 5)

    def refuse_writes(self):
        silent_primary = socket.create_server(("127.0.0.1", 0))
        with silent_primary, redis.from_url(self.url) as admin:
            admin.replicaof(*silent_primary.getsockname())
            time.sleep(SPELL_SECONDS)
            admin.replicaof("NO", "ONE")


@pytest.fixture(params=["postgres", "redis"])
def server(request, tmp_path):
    if request.param == "postgres":
        yield Postgres(request.getfixturevalue("postgres"))
    else:
        with Redis(tmp_path) as server:
            yield server


@pytest.mark.parametrize("outage", ["restart", "drop_connections", "refuse_writes"])
async def test_runs_and_followers_ride_out(agui, runs, server, outage, caplog):
    said, is_over, name = {}, asyncio.Event(), uuid4().hex
    attached = set()

    async def agent(request):
        ids = {"thread_id": request.thread_id, "run_id": request.run_id}
        yield agui.RunStartedEvent(**ids)
        deltas = said.setdefault(runs.current_run().thread_id, [])
        while not is_over.is_set():
            deltas.append(f"{len(deltas)} ")
            yield agui.TextMessageChunkEvent(message_id="m", delta=deltas[-1])
            await asyncio.sleep(0.02)
        yield agui.RunFinishedEvent(**ids)

    async def worker(stack):
        def wait(key, *arguments):
            attached.add(key)
            return type(store).wait(store, key, *arguments)

        store = open_store(agui, server.url, name)
        store.wait = wait
        app = runs.runs_app({"a": agent}, owner=runs.anonymous, store=store)
        stack.push_async_callback(app.aclose)
        transport = httpx.ASGITransport(app)
        http = httpx.AsyncClient(transport=transport, base_url="http://test/agent/a")
        return await stack.enter_async_context(http)

    def ask(http, method, route, place, **fields):
        return asyncio.gather(
            *(
                http.request(method, route, **{place: ids | fields})
                for ids in ({"threadId": str(n), "runId": "r"} for n in range(RUNS))
            )
        )

    async with asyncio.timeout(120), AsyncExitStack() as stack:
        one, other = await worker(stack), await worker(stack)
        own = ask(one, "POST", "run", "json", messages=[])
        while len(said) < RUNS:
            await asyncio.sleep(0.01)
        followed = ask(other, "GET", "events", "params")
        while len(attached) < RUNS:  # A request that is still new waits less long.
            await asyncio.sleep(0.01)
        await asyncio.to_thread(getattr(server, outage))
        await asyncio.sleep(0.2)
        is_over.set()
        views = await own, await followed, await ask(other, "GET", "events", "params")

    assert "trying again" in caplog.text or outage == "drop_connections"
    for responses in views:
        for thread, response in enumerate(responses):
            lines = response.text.splitlines()
            events = [json.loads(x[5:]) for x in lines if x.startswith("data:")]
            start, *chunks, finish = events
            assert (start["type"], finish["type"]) == ("RUN_STARTED", "RUN_FINISHED")
            assert [chunk["delta"] for chunk in chunks] == said[str(thread)]
