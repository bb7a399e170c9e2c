"""Two worker processes on one store."""

import asyncio
import json
import os
import random
import signal
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from itertools import islice

import httpx
import pytest

from tests.helpers import consume, message
from tests.package.runs.conftest import redis_process
from tests.servers import server_process, wait_for

FOREVER = 10**6
SHORT_LEASE = 2


class Worker:
    def __init__(self, process, http):
        self.process, self.http = process, http

    @contextmanager
    def stream(self, route, run="r", count=FOREVER):
        with self.http.stream("POST", route, json=ask("t", run, count)) as response:
            assert response.status_code == 200
            lines = response.iter_lines()
            yield (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    def whole(self, route, run="r", count=FOREVER):
        with self.stream(route, run, count) as events:
            return list(events)


def ask(thread, run, count):
    ids = {"threadId": thread, "runId": run}
    return {**ids, "messages": [message("q")], "forwardedProps": {"count": count}}


@pytest.fixture
def said(agui):
    def said(events):
        """Return the reply of a stream, which must be legal, and how its run ended."""
        consumed = consume(agui, events)
        assert consumed.error is None
        ending = consumed.run.error.code if consumed.run.error else consumed.run.status
        return consumed.messages[-1]["content"], ending

    return said


@pytest.fixture
def start(agui, tmp_path):
    with ExitStack() as stack:

        def start(lease, *redis):
            program = "-m", "tests.package.runs.worker", *agui.__path__, tmp_path
            process, address = stack.enter_context(
                server_process(*program, lease, *redis)
            )
            http = httpx.Client(base_url=f"http://{address}/agent/a/", timeout=60)
            return Worker(process, stack.enter_context(http))

        yield start


@pytest.fixture(params=["sqlite", "redis"])
def pair(request, start):
    redis = [request.getfixturevalue("redis_url")] if request.param == "redis" else []
    return lambda lease=60: (start(lease, *redis), start(60, *redis))


@pytest.fixture
def executed(tmp_path):
    return lambda: (tmp_path / "executed").read_text().splitlines()


def test_runs_that_are_cut_at_random_lose_and_double_nothing(said, pair, executed):
    urls, count = [worker.http.base_url for worker in pair()], 30

    async def read_some(http, name, events, chance):
        """Read from either worker, by either route. Tell whether the run has ended."""
        url, headers = chance.choice(urls), {"last-event-id": str(len(events))}
        if events and chance.random() < 0.5:
            route = url.join(f"threads/{name}/runs/{name}/events")
            opened = http.stream("GET", route, headers=headers)
        else:
            body = ask(name, name, count)
            opened = http.stream("POST", url.join("run"), json=body, headers=headers)
        cut = len(events) + chance.randrange(20)
        async with opened as response:
            assert response.status_code == 200
            async for line in response.aiter_lines():
                if len(events) == cut:
                    return False
                if line.startswith("id:"):
                    assert int(line[3:]) == len(events) + 1
                elif line.startswith("data:"):
                    events.append(json.loads(line[5:]))
        return True

    async def follow(name):
        events, chance = [], random.Random(name)
        # There is no TLS here, and loading certificates 200 times is slow.
        async with httpx.AsyncClient(timeout=120, verify=False) as http:
            while not await read_some(http, name, events, chance):
                pass
        return said(events)

    async def follow_all():
        return await asyncio.gather(*map(follow, names))

    names = [f"n{number}" for number in range(200)]
    whole = "".join(f"{number} " for number in range(count)), "succeeded"
    assert asyncio.run(follow_all()) == [whole] * len(names)
    begun = [line[6:] for line in executed() if line.startswith("begin")]
    assert sorted(begun) == sorted(names)


def test_a_run_is_followed_and_stopped_from_the_other_worker(said, pair, executed):
    one, other = pair()
    with one.stream("run") as own:
        seen = list(islice(own, 5))
        with other.stream("connect") as joined:
            followed = list(islice(joined, 10))
            assert other.http.post("stop/t").json()["stopped"]
            text, ending = said([*seen, *own])
            assert said([*followed, *joined]) == (text, ending)
    assert text.startswith("0 1 2 3 ") and ending == "cancelled"
    wait_for(lambda: executed() == ["begin r", "end r"])


def test_a_killed_worker_loses_nothing_that_was_seen(said, pair, executed):
    one, other = pair(SHORT_LEASE)
    with one.stream("run") as own:
        seen = list(islice(own, 10))
        one.process.kill()
        with pytest.raises(httpx.TransportError):
            seen.extend(own)
    log = other.whole("run")
    assert log[: len(seen)] == seen and said(log)[1] == "INCOMPLETE_STREAM"
    assert said(other.whole("connect")) == said(log)
    assert said(other.whole("run", "next", 1)) == ("0 ", "succeeded")
    assert [line for line in executed() if "begin" in line] == ["begin r", "begin next"]


def test_a_stop_after_a_kill_frees_the_thread(said, pair):
    one, other = pair(SHORT_LEASE)
    with one.stream("run") as own:
        next(own)
        one.process.kill()
    wait_for(lambda: other.http.post("stop/t").json()["stopped"] or not is_live(other))
    assert said(other.whole("run", "next", 1)) == ("0 ", "succeeded")


def is_live(worker):
    listed = worker.http.get(worker.http.base_url.join("/threads")).json()
    return listed["threads"][0]["running"]


def test_a_worker_that_wakes_after_its_lease_cannot_write(
    said, pair, executed, tmp_path
):
    one, other = pair(SHORT_LEASE)
    with one.stream("run") as own:
        seen = list(islice(own, 5))
        # Paused inside a write, it would keep SQLite's lock from the other worker.
        with closing(sqlite3.connect(tmp_path / "runs.sqlite", 60)) as db:
            db.execute("BEGIN IMMEDIATE")
            one.process.send_signal(signal.SIGSTOP)
            os.waitpid(one.process.pid, os.WUNTRACED)
        log = other.whole("run")
        following = other.whole("run", "next", 2)
        one.process.send_signal(signal.SIGCONT)
        assert [*seen, *own] == log and said(log)[1] == "INCOMPLETE_STREAM"
    wait_for(lambda: "end r" in executed())
    assert (one.whole("run"), one.whole("run", "next")) == (log, following)
    assert said(one.whole("connect")) == ("0 1 ", "succeeded")


def test_a_redis_that_goes_away_fails_the_run(said, start, executed, tmp_path):
    with redis_process(tmp_path) as (redis, url):
        one, other = start(1, url), start(1, url)
        with one.stream("run") as own:
            seen = list(islice(own, 5))
            with other.stream("connect") as joined:
                followed = list(islice(joined, 5))
                redis.kill()
                assert said([*seen, *own])[1] == "STORE_UNAVAILABLE"
                # Another worker cannot know how the run ended, so it only cuts.
                assert not any("code" in data for data in [*followed, *joined])
    wait_for(lambda: "end r" in executed())
    assert other.http.post("run", json=ask("t", "next", 1)).status_code == 503


@pytest.mark.parametrize("client_stays", [True, False])
def test_a_worker_that_is_told_to_stop_ends_its_runs(
    said, pair, executed, client_stays
):
    one, other = pair()
    with one.stream("run") as own:
        seen = list(islice(own, 5))
        if client_stays:
            one.process.terminate()
            assert said([*seen, *own])[1] == "server_shutdown"
    if not client_stays:
        one.process.terminate()
    one.process.wait(60)
    assert said(other.whole("connect"))[1] == "server_shutdown"
    assert executed() == ["begin r", "end r"]
