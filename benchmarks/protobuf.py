"""The binary binding, beside the official TypeScript codec."""

import importlib
import json
import subprocess
from collections.abc import Iterator
from typing import Any

from . import traffic
from .report import ROOT, Packages, Row, compared
from .timing import Job, best_times

_PEER = ROOT / "tests/reference/protobuf.js"
_ROUNDS = 20


def _jobs(package: Any, frames: list[bytes]) -> tuple[Job, Job]:
    codec = importlib.import_module(f"{package.__name__}.protobuf")
    events = list(map(package.decode_event, frames))
    messages = list(map(codec.encode_event, events))
    return (
        lambda: list(map(codec.encode_event, events)),
        lambda: list(map(codec.decode_event, messages)),
    )


def protobuf(packages: Packages) -> Iterator[Row]:
    for producer, frames in traffic.recorded().items():
        command = ["node", str(_PEER), "time"]
        peer = json.loads(subprocess.check_output(command, input=b"\n".join(frames)))
        jobs = {name: _jobs(package, frames) for name, package in packages.items()}
        for index, verb in enumerate(["Encode", "Decode"]):
            times = best_times({n: pair[index] for n, pair in jobs.items()}, _ROUNDS)
            label = f"{verb} protobuf, {producer}"
            yield compared(label, times | {"peer": peer[index]}, len(frames))
