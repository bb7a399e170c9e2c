"""Decoding and encoding, beside the official Python SDK."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import ag_ui.core
from ag_ui.encoder import EventEncoder
from pydantic import TypeAdapter
from pydantic.alias_generators import to_snake

from . import traffic, workloads
from .report import Packages, Row, compared, means
from .timing import Job, best_times

# Many short rounds: on a busy machine, some of them still run undisturbed.
_BYTES_PER_ROUND = 40_000
_ROUNDS = 60


class Codec(NamedTuple):
    decode: Callable[[bytes], Any]
    encode: Callable[[Any], object]


JobMaker = Callable[[Codec, list[bytes]], Job]

_PEER = Codec(TypeAdapter[Any](ag_ui.core.Event).validate_json, EventEncoder().encode)


def decoding(packages: Packages) -> Iterator[Row]:
    return _rows("Decode", _decoding_job, packages)


def encoding(packages: Packages) -> Iterator[Row]:
    return _rows("Build and encode", _encoding_job, packages)


def requests(packages: Packages) -> Iterator[Row]:
    readers = {name: package.decode_input for name, package in packages.items()}
    readers["peer"] = ag_ui.core.RunAgentInput.model_validate_json
    for name, body in traffic.requests().items():
        jobs = {side: partial(read, body) for side, read in readers.items()}
        yield compared(f"`decode_input`, {name}", best_times(jobs, _ROUNDS), 1)


def converting(packages: Packages) -> Iterator[Row]:
    """Objects that are there already: ours to plain data, and the SDK's to a frame."""
    frames = traffic.frames(workloads.stream("chat"))[:2000]
    official = list(map(_PEER.decode, frames))

    def dump(event: Any) -> object:
        return event.model_dump(mode="json", by_alias=True)

    to_wire = {"peer": _each(dump, official)}
    encode = {"peer": _each(_PEER.encode, official)}
    for name, package in packages.items():
        to_wire[name] = _each(package.to_wire, list(map(package.decode_event, frames)))
        encode[name] = _each(package.encode_sse, official)
    for label, jobs in ("`to_wire`", to_wire), ("`encode_sse`, SDK objects", encode):
        yield compared(label, best_times(jobs, _ROUNDS), len(frames))


def _each(function: Callable[[Any], object], values: list[Any]) -> Job:
    def job() -> None:
        for value in values:
            function(value)

    return job


def _decoding_job(codec: Codec, frames: list[bytes]) -> Job:
    return _each(codec.decode, frames)


def _encoding_job(codec: Codec, frames: list[bytes]) -> Job:
    encode = codec.encode
    calls = [
        constructor_call(codec.decode(frame), json.loads(frame)) for frame in frames
    ]

    def job() -> None:
        for cls, keywords in calls:
            encode(cls(**keywords))

    return job


def constructor_call(
    event: object, wire: dict[str, object]
) -> tuple[Any, dict[str, object]]:
    """Return a class, and what a producer would pass to it: objects inside as dicts."""
    del wire["type"]
    return type(event), {to_snake(key): value for key, value in wire.items()}


def _rows(verb: str, make_job: JobMaker, packages: Packages) -> Iterator[Row]:
    codecs = {name: Codec(p.decode_event, p.encode_sse) for name, p in packages.items()}
    codecs["peer"] = _PEER

    def seconds_per_event(frames: list[bytes]) -> dict[str, float]:
        # Old producers send some retired events, which strict decoding refuses.
        frames = [f for f in frames if all(_accepts(c, f) for c in codecs.values())]
        frames *= max(1, _BYTES_PER_ROUND // sum(map(len, frames)))
        jobs = {name: make_job(codec, frames) for name, codec in codecs.items()}
        return {n: t / len(frames) for n, t in best_times(jobs, _ROUNDS).items()}

    for kind, producers in ("recorded", traffic.recorded()), (
        "shared",
        traffic.shared(),
    ):
        times = {name: seconds_per_event(frames) for name, frames in producers.items()}
        if times:
            yield compared(f"{verb} {kind} traffic", means(list(times.values())), 1)
        for name, seconds in times.items():
            yield compared(f"{verb} {kind} {name}", seconds, 1)
    for name, frames in traffic.made_up().items():
        yield compared(f"{verb} {name}", seconds_per_event(frames), 1)


def _accepts(codec: Codec, frame: bytes) -> bool:
    try:
        codec.decode(frame)
    except ValueError:
        return False
    return True
