"""Worker processes on a store that answers nothing, and behind a real PgBouncer.

The trouble lasts until the worker has exited, so whatever waits for the store fails a test.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice

import httpx
import psycopg
import pytest

from tests.package.runs import troubles
from tests.package.runs.conftest import redis_process
from tests.package.runs.processes import ask, worker_process
from tests.servers import wait_for


def latest_table(url, name):
    """Return the full name of a table in the schema that was made last."""
    query = "SELECT max(oid)::regnamespace::text FROM pg_namespace"
    return f"{troubles.execute(url, query)[0][0]}.{name}"


@pytest.fixture(
    params=[
        "frozen postgres",
        "locked runs",
        "locked batches",
        "frozen redis",
        "sqlite",
    ]
)
def troubled(request, tmp_path):
    """A store's URL, what brings on its trouble, and what the log then says."""
    if request.param == "sqlite":
        yield "", partial(troubles.locked_file, tmp_path / "runs.sqlite"), "is locked"
    elif request.param == "frozen redis":
        with redis_process(tmp_path) as (redis, url):
            yield url, partial(troubles.frozen, redis.pid), "Redis has not answered"
    else:
        postgres = request.getfixturevalue("postgres")
        kind, name = request.param.split()

        def trouble():
            if kind == "frozen":
                return troubles.frozen_postgres(postgres)
            return troubles.locked_table(postgres.url, latest_table(postgres.url, name))

        yield postgres.url, trouble, "PostgreSQL has not answered"


def is_ready(worker):
    """On a busy machine, creating the store may outlast a deadline that is scaled down."""
    return worker.http.get(worker.http.base_url.join("/threads")).status_code == 200


def post(worker, route, thread, count=1):
    return worker.http.post(route, json=ask(thread, "r", count))


def test_a_request_a_run_and_a_shutdown_end(agui, troubled, tmp_path):
    url, trouble, complaint = troubled
    start = partial(worker_process, agui, tmp_path)
    with (
        start(2, url, "--silence=0.5") as one,
        start(3600, url, "--silence=0.5") as stopping,
    ):
        wait_for(lambda: is_ready(one) and is_ready(stopping))
        with (
            one.stream("run") as own,
            stopping.http.stream("POST", "run", json=ask("u", "r", 10**6)) as other,
        ):
            assert len(list(islice(own, 5))) == 5
            assert other.status_code == 200
            with trouble():
                stopping.process.terminate()
                # Reads need no lock on SQLite, and a new run does not need `batches`.
                asked = ("connect", "t") if url else ("run", "new")
                assert post(one, *asked).status_code == 503
                assert list(own)[-1]["code"] == "STORE_UNAVAILABLE"
                stopping.process.wait(30)
        wait_for(lambda: "RUN_FINISHED" in post(one, "run", "afterwards").text)
        ended = tmp_path / "ended"
        wait_for(lambda: ended.read_text().count("r STORE_UNAVAILABLE") == 2)
    assert complaint in (tmp_path / "log").read_text()


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_four_workers_behind_pgbouncer(agui, postgres, mode, tmp_path):
    async def crowd(worker, name):
        async with httpx.AsyncClient(timeout=60, verify=False) as http:
            route = worker.http.base_url.join("run")
            asked = (
                http.post(route, json=ask(f"{name} {n}", "r", 2)) for n in range(30)
            )
            return ["RUN_FINISHED" in one.text for one in await asyncio.gather(*asked)]

    with ExitStack() as stack:
        url = stack.enter_context(troubles.pgbouncer(postgres.url, mode))
        threads = stack.enter_context(ThreadPoolExecutor(4))
        starts = [worker_process(agui, tmp_path, 60, url) for _ in range(4)]
        workers = list(threads.map(stack.enter_context, starts))
        wait_for(lambda: is_ready(workers[0]))
        answers = threads.map(asyncio.run, map(crowd, workers, "abcd"))
        assert list(answers) == [[True] * 30] * 4

        own = stack.enter_context(workers[0].stream("run"))
        next(own)
        for worker in workers[1:]:
            assert (
                len(list(islice(stack.enter_context(worker.stream("connect")), 9))) == 9
            )
        if mode == "transaction":  # In the other, the pooler resets a connection.
            assert leaks_to_other_applications(url) == set()

        with troubles.stopped_postgres(postgres):
            refused = threads.map(lambda worker: post(worker, "run", "new"), workers)
            assert [response.status_code for response in refused] == [503] * 4
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.process.wait(30)
    assert "PostgreSQL" in (tmp_path / "log").read_text()
    assert "r STORE_UNAVAILABLE" in (tmp_path / "ended").read_text()


def leaks_to_other_applications(url):
    """Look at all of the pooler's connections, for whatever outlasts a transaction."""
    query = """SELECT * FROM pg_listening_channels()
        UNION SELECT name FROM pg_prepared_statements
        UNION SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'"""
    with ExitStack() as stack:
        others = [stack.enter_context(psycopg.connect(url)) for _ in range(20)]
        return {row for other in others for row in other.execute(query)}
