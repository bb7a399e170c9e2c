"""Each measure yields rows of the report: a label, the peer's figure, and ours."""

import json
import subprocess
import sys
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ag_ui.core
import msgspec
from ag_ui.encoder import EventEncoder
from pydantic import TypeAdapter

from . import workloads
from .timing import Job, best_times, command

ROOT = Path(__file__).parent.parent
Packages = Mapping[str, Any]
Row = list[str]

_READ_BYTES = 16 * 1024
_RAW_EVENT = b',"rawEvent":{"event":"on_chat_model_stream","tags":["step:1"],"data":{}}'

# The peer's compiler keeps improving over the first 50,000 events of `chat`, so that
# stream is reported both early and late.
_ROUNDS_REPORTED = {"chat": (3, 15), "thread": (5,), "state": (3,)}


def _compared(label: str, peer: float, ours: list[float], events: int) -> Row:
    def per_event(seconds: float) -> str:
        return f"{seconds / events * 1e6:,.2f} µs"

    return [
        label,
        per_event(peer),
        *(f"**{peer / t:,.2f}x** ({per_event(t)})" for t in ours),
    ]


def decoding(packages: Packages) -> Iterator[Row]:
    chat = [frame[6:] for frame in workloads.stream("chat").split(b"\n\n")[:-1]]
    with_raw = [frame[:-1] + _RAW_EVENT + b"}" for frame in chat]

    def decode_all(decode: Callable[[bytes], object], frames: list[bytes]) -> None:
        for frame in frames:
            decode(frame)

    decoders = {
        "peer": TypeAdapter[Any](ag_ui.core.Event).validate_json,
        "untyped": msgspec.json.decode,
        **{name: package.decode_event for name, package in packages.items()},
    }
    for label, frames in ("`chat`", chat), ("`chat` with `rawEvent`", with_raw):
        jobs = {n: partial(decode_all, d, frames) for n, d in decoders.items()}
        times = best_times(jobs, 60)
        peer, ours = times["peer"], [times[name] for name in packages]
        yield _compared(f"`decode_event`, {label}", peer, ours, len(frames))
        limit = _compared(
            f"untyped `msgspec.json.decode`, {label}",
            peer,
            [times["untyped"]],
            len(frames),
        )
        yield [*limit[:2], "", "", limit[2]]


def encoding(packages: Packages) -> Iterator[Row]:
    deltas = [word + " " for word in workloads.WORDS] * 500

    def encode_all(cls: Any, encode: Callable[[Any], object]) -> None:
        for delta in deltas:
            encode(cls(message_id="message-1", delta=delta))

    jobs: dict[str, Job] = {
        name: partial(encode_all, package.TextMessageContentEvent, package.encode_sse)
        for name, package in packages.items()
    }
    jobs["peer"] = partial(
        encode_all, ag_ui.core.TextMessageContentEvent, EventEncoder().encode
    )
    times = best_times(jobs, 30)
    ours = [times[name] for name in packages]
    yield _compared(
        "Build a text delta, `encode_sse`", times["peer"], ours, len(deltas)
    )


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
            label = f"`Consumer.stream`, `{workload}`, best of {rounds}"
            best = [min(t[name] for t in our_times[:rounds]) for name in packages]
            yield _compared(
                label, min(peer_times[:rounds]), best, stream.count(b"\n\n")
            )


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


def _folder_of(packages: Packages) -> Path:
    return Path(next(iter(packages.values())).__file__).parent.parent


def starting(packages: Packages) -> Iterator[Row]:
    folder = _folder_of(packages)
    modules = ["ag_ui.core", *(package.__name__ for package in packages.values())]
    command([sys.executable, "-m", "compileall", "-q", "."], folder)()
    jobs = {m: command([sys.executable, "-c", f"import {m}"], folder) for m in modules}
    times = best_times(
        {**jobs, "bare": command([sys.executable, "-c", ""], folder)}, 10
    )
    yield ["Import", *(f"{(times[m] - times['bare']) * 1000:.0f} ms" for m in modules)]


def generating(packages: Packages) -> Iterator[Row]:
    folder = _folder_of(packages)
    schema = folder / "schema.json"  # A copy, so that it is checked as any user's is.
    schema.write_bytes((ROOT / "schema/1.0.json").read_bytes())
    plain = "--input-file-type jsonschema --formatters black --output plain.py"
    ours = [
        sys.executable,
        "-m",
        "agui_codegen",
        "generate",
        str(schema),
        "--out",
        "out",
    ]
    jobs = {
        "peer": command(
            [
                sys.executable,
                "-m",
                "datamodel_code_generator",
                "--input",
                schema,
                *plain.split(),
                "--output-model-type",
                "pydantic_v2.BaseModel",
            ],
            folder,
        ),
        **{name: command([*ours, "--backend", name], folder) for name in packages},
    }
    yield [
        "`generate`",
        *(f"{seconds:.1f} s" for seconds in best_times(jobs, 3).values()),
    ]
