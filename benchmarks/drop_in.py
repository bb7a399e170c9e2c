"""A drop-in beside the official SDK: the same calls, on each one's classes."""

import importlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import ag_ui
from pydantic import TypeAdapter

import agui_codegen

from . import server, traffic
from .codec import constructor_call
from .report import Packages, Row, compared, feature, folder_of, means
from .timing import Job, best_times

_ROUNDS = 60


def drop_in(packages: Packages) -> Iterator[Row]:
    # Inside another package, so that the SDK can be imported beside it.
    out = folder_of(packages) / "drop_in/ag_ui"
    agui_codegen.generate(out=out, drop_in=True, extras=["server"])
    importlib.invalidate_caches()
    sides = {"peer": ag_ui, "pydantic": importlib.import_module("drop_in.ag_ui")}
    works: dict[str, Callable[[Any, list[bytes]], Job]] = {
        "`EventEncoder`": _encoding,
        "build and encode": _building,
        "`validate_json`": _validating,
    }
    for label, make_job in works.items():
        runs = []
        for frames in traffic.recorded().values():
            jobs = {side: make_job(sdk, frames) for side, sdk in sides.items()}
            times = best_times(jobs, _ROUNDS)
            runs.append({side: time / len(frames) for side, time in times.items()})
        yield compared(f"Drop-in: {label}", means(runs), 1)
    _, *figures = next(server.serving({"pydantic": sides["pydantic"]}))
    yield ["Drop-in: `agent_app`, 5,000 deltas", *figures]


def _reader(sdk: Any) -> Callable[[bytes], Any]:
    core = feature(sdk, "core")
    return TypeAdapter[Any](core.Event).validate_json


def _encoding(sdk: Any, frames: list[bytes]) -> Job:
    encode = feature(sdk, "encoder").EventEncoder().encode
    events = list(map(_reader(sdk), frames))
    return lambda: list(map(encode, events))


def _building(sdk: Any, frames: list[bytes]) -> Job:
    encode, read = feature(sdk, "encoder").EventEncoder().encode, _reader(sdk)
    calls = [constructor_call(read(frame), json.loads(frame)) for frame in frames]
    return lambda: [encode(cls(**keywords)) for cls, keywords in calls]


def _validating(sdk: Any, frames: list[bytes]) -> Job:
    read = _reader(sdk)
    return lambda: list(map(read, frames))
