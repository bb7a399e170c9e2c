"""Two worker processes on one store."""

import asyncio
import json
import os
import random
import signal
import socket
import sqlite3
from contextlib import ExitStack, closing
from itertools import islice

import httpx
import pytest

from tests.helpers import consume
from tests.package.runs.conftest import redis_process
from tests.package.runs.processes import ask, worker_process
from tests.servers import wait_for

SHORT_LEASE = 0.6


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
        yield lambda *how: stack.enter_context(worker_process(agui, tmp_path, *how))


@pytest.fixture(
    params=["", "redis_url", "postgres_url"], ids=["sqlite", "redis", "postgres"]
)
def pair(request, start):
    url = request.param and request.getfixturevalue(request.param)
    return lambda lease=60: (start(lease, url), start(60, url))


@pytest.fixture
def ended(tmp_path):
    (tmp_path / "ended").touch()
    return lambda: (tmp_path / "ended").read_text().splitlines()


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
    said, pair, executed, ended, tmp_path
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
    wait_for(lambda: sorted(ended()) == ["next succeeded", "r INCOMPLETE_STREAM"])


def test_an_agent_that_blocks_past_the_lease_loses_no_run(said, pair, ended, tmp_path):
    one, _ = pair(SHORT_LEASE)
    bystander = ask("u", "other", 15, waitsAt=1)
    with (
        one.http.stream("POST", "run", json=bystander) as waiting,
        one.stream("run", count=20, waitsAt=1, blocksAt=5) as own,
        one.stream("connect") as joined,
    ):
        (tmp_path / "go").touch()
        whole = "".join(f"{number} " for number in range(20)), "succeeded"
        assert said(list(own)) == said(list(joined)) == whole
        assert b"RUN_FINISHED" in waiting.read()
    wait_for(lambda: sorted(ended()) == ["other succeeded", "r succeeded"])


def test_a_redis_that_goes_away_fails_the_run(said, start, executed, ended, tmp_path):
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
    wait_for(lambda: ended() == ["r STORE_UNAVAILABLE"])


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


HOSTS = ["", "--mounted", "--hypercorn", "--hypercorn --mounted"]


@pytest.mark.parametrize("host", HOSTS)
def test_any_host_ends_a_run_that_nobody_reads(said, start, ended, host):
    one = start(60, "", *host.split())
    with one.stream("run") as own:
        list(islice(own, 5))
    one.process.terminate()
    one.process.wait(30)
    assert ended() == ["r server_shutdown"]
    assert said(start(60).whole("connect"))[1] == "server_shutdown"


@pytest.mark.parametrize("host", HOSTS[:3])
def test_a_deploy_lets_a_run_finish(start, ended, host, tmp_path):
    one = start(60, "", "--shutdown-timeout=600", *host.split())
    with one.stream("run", count=30, waitsAt=0) as own:
        next(own)
    one.process.terminate()
    (tmp_path / "go").touch()
    one.process.wait(30)
    assert ended() == ["r succeeded"]


@pytest.mark.parametrize("host", HOSTS[:2])
def test_a_reader_that_stalls_does_not_keep_a_worker(start, executed, ended, host):
    one = start(60, "", *host.split())
    small = [(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)]
    body = ask("t", "r", 30, width=500_000, waitsAt=20)  # More than sockets hold.
    with (
        httpx.Client(transport=httpx.HTTPTransport(socket_options=small)) as http,
        http.stream("POST", one.http.base_url.join("run"), json=body, timeout=60),
    ):
        wait_for(lambda: "waits" in executed())
        one.process.terminate()
        one.process.wait(30)
    assert ended() == ["r server_shutdown"]


def test_a_follower_of_another_workers_run_does_not_keep_a_worker(said, start):
    one, other = start(60), start(60)
    with one.stream("run", waitsAt=0) as own, other.stream("connect") as joined:
        next(joined)
        other.process.terminate()
        other.process.wait(30)
        assert one.http.post("stop/t").json()["stopped"]
        assert said(list(own))[1] == "cancelled"


def test_a_request_that_arrives_during_a_deploy_gets_503(start, executed):
    one = start(60, "", "--shutdown-timeout=600", "--mounted")

    def body():
        yield b" "
        assert one.whole("run", "earlier", 1)
        one.process.terminate()
        assert any(b"Shutting down" in line for line in one.process.stderr)
        yield json.dumps(ask("t", "r", 1)).encode()

    assert one.http.post("run", content=body()).status_code == 503
    assert "begin r" not in executed()
