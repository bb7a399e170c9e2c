"""Consuming a stream: beside the official clients, and as it grows."""

import json
import subprocess
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ag_ui.core
import httpx
from pydantic import TypeAdapter

from . import traffic, workloads
from .report import ROOT, Packages, Row, compared, feature
from .timing import Job, best_times

_READ_BYTES = 16 * 1024

# The peer's compiler keeps improving over the first 50,000 events of `chat`, so that
# stream is reported both early and late.
_ROUNDS_REPORTED = {"chat": (3, 15), "thread": (5,), "state": (3,)}


def _consume(package: Any, stream: bytes) -> Any:
    consumer = package.Consumer()
    starts = range(0, len(stream), _READ_BYTES)
    deque(consumer.stream(stream[at : at + _READ_BYTES] for at in starts), maxlen=0)
    return consumer


def consuming(packages: Packages) -> Iterator[Row]:
    for workload, reported in _ROUNDS_REPORTED.items():
        stream = workloads.stream(workload)
        jobs = {name: partial(_consume, p, stream) for name, p in packages.items()}
        peer_times, our_times = [], []
        with _typescript_client() as peer:
            for _ in range(max(reported)):
                theirs = peer(stream)
                peer_times.append(theirs["cpuSeconds"])
                our_times.append(best_times(jobs, 3))
        for name, package in packages.items():
            consumer = jobs[name]()
            ours = package.to_wire(consumer.messages), consumer.state
            if ours != (theirs["messages"], theirs["state"]):
                raise SystemExit(f"{name} and the peer disagree on {workload}")
        for rounds in reported:
            label = f"Consume `{workload}`, best of {rounds}"
            best = {n: min(t[n] for t in our_times[:rounds]) for n in packages}
            best["peer"] = min(peer_times[:rounds])
            yield compared(label, best, stream.count(b"\n\n"))


@contextmanager
def _typescript_client() -> Iterator[Callable[[bytes], Any]]:
    """Keep one process for all rounds, so that its compiler warms up."""
    arguments = ["node", str(ROOT / "tests/reference/consume.js")]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as node:

        def consume(stream: bytes) -> Any:
            assert node.stdin is not None and node.stdout is not None
            node.stdin.write(json.dumps({"sse": stream.decode()}).encode() + b"\n")
            node.stdin.flush()
            return json.loads(node.stdout.readline())

        yield consume


def receiving(packages: Packages) -> Iterator[Row]:
    """A live stream comes a frame at a time. The peer only decodes each frame."""
    payloads = traffic.frames(workloads.stream("chat"))
    chunks = [b"data: %b\n\n" % payload for payload in payloads]
    decode = TypeAdapter[Any](ag_ui.core.Event).validate_json

    def peer() -> None:
        deque(map(decode, payloads), maxlen=0)

    def consume(package: Any) -> None:
        deque(package.Consumer().stream(chunks), maxlen=0)

    def answer(request: httpx.Request) -> httpx.Response:
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, content=iter(chunks))

    def call(package: Any) -> None:
        with httpx.Client(transport=httpx.MockTransport(answer)) as http:
            client = feature(package, "client").Client(
                "http://agent.invalid/", http_client=http
            )
            deque(client.run("Hello"), maxlen=0)

    for label, job in ("`Consumer`", consume), ("`Client`", call):
        jobs = {name: partial(job, package) for name, package in packages.items()}
        times = best_times({"peer": peer, **jobs}, 15)
        yield compared(f"{label}, a frame in each chunk", times, len(chunks))


def scaling(packages: Packages) -> Iterator[Row]:
    for workload in workloads.WORKLOADS:
        small, large = workloads.stream(workload), workloads.stream(workload, 10)
        row = [f"Time for 10x the events, `{workload}`", ""]
        for package in packages.values():
            # Ten small runs against one large, so that both see as much of any noise.
            ten_small = partial(_repeat, partial(_consume, package, small), 10)
            times = best_times(
                {"small": ten_small, "large": partial(_consume, package, large)}, 7
            )
            row.append(f"{10 * times['large'] / times['small']:.1f}x")
        yield row


def _repeat(job: Job, times: int) -> None:
    for _ in range(times):
        job()


def memory(packages: Packages) -> Iterator[Row]:
    for workload in workloads.WORKLOADS:
        stream = workloads.stream(workload)
        row = [f"Peak memory, `{workload}`", ""]
        for package in packages.values():
            tracemalloc.start()
            _consume(package, stream)
            row.append(f"{tracemalloc.get_traced_memory()[1] / 2**20:.1f} MiB")
            tracemalloc.stop()
        yield row
