"""Starts `worker.py` as a process, and talks to it."""

import json
from contextlib import contextmanager

import httpx

from tests.helpers import message
from tests.servers import server_process

FOREVER = 10**6


class Worker:
    def __init__(self, process, http):
        self.process, self.http = process, http

    @contextmanager
    def stream(self, route, run="r", count=FOREVER, **props):
        body = ask("t", run, count, **props)
        with self.http.stream("POST", route, json=body) as response:
            assert response.status_code == 200
            lines = response.iter_lines()
            yield (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    def whole(self, route, run="r", count=FOREVER):
        with self.stream(route, run, count) as events:
            return list(events)


def ask(thread, run, count, **props):
    ids = {"threadId": thread, "runId": run}
    props["count"] = count
    return {**ids, "messages": [message("q")], "forwardedProps": props}


@contextmanager
def worker_process(agui, folder, lease, url="", *options):
    program = "-m", "tests.package.runs.worker", *agui.__path__, folder
    with (
        server_process(*program, lease, url, *options) as (process, address),
        httpx.Client(base_url=f"http://{address}/agent/a/", timeout=60) as http,
    ):
        yield Worker(process, http)
