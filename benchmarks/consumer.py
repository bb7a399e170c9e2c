"""Consuming a stream: beside the TypeScript client and our first release, and as it grows."""

import importlib
import json
import subprocess
import tarfile
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from . import workloads
from .report import ROOT, Packages, Row, compared, folder_of
from .timing import Job, best_times

_READ_BYTES = 16 * 1024
_FIRST_RELEASE = "9cb02c8"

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


def since_first_release(packages: Packages) -> Iterator[Row]:
    """Each backend's peer is the first release's package on that backend."""
    stream = workloads.stream("chat")
    row = [f"Consume `chat`, against {_FIRST_RELEASE}", ""]
    for backend, package in packages.items():
        sides = {"peer": _first_release(backend, folder_of(packages)), "ours": package}
        jobs = {side: partial(_consume, p, stream) for side, p in sides.items()}
        times = best_times(jobs, 30)
        row.append(f"{times['peer'] / times['ours']:.2f}x")
    yield row


def _first_release(backend: str, folder: Path) -> Any:
    """Unpack and import its package. Other backends are files to lay over pydantic's."""
    name = f"first_{backend}"
    for part in ["agui"] if backend == "pydantic" else ["agui", f"backends/{backend}"]:
        tree = f"{_FIRST_RELEASE}:generated/{part}"
        archive = subprocess.check_output(["git", "archive", tree], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(archive)) as tar:
            tar.extractall(folder / name, filter="data")
    importlib.invalidate_caches()
    return importlib.import_module(name)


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
