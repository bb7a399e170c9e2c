"""Decoding and encoding, beside the official Python SDK."""

import json
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import ag_ui.core
from ag_ui.encoder import EventEncoder
from pydantic import TypeAdapter
from pydantic.alias_generators import to_snake

from . import traffic
from .report import Packages, Row, compared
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


def _decoding_job(codec: Codec, frames: list[bytes]) -> Job:
    decode = codec.decode

    def job() -> None:
        for frame in frames:
            decode(frame)

    return job


def _encoding_job(codec: Codec, frames: list[bytes]) -> Job:
    encode = codec.encode
    calls = [_call(codec.decode(frame), json.loads(frame)) for frame in frames]

    def job() -> None:
        for cls, keywords in calls:
            encode(cls(**keywords))

    return job


def _call(event: object, wire: dict[str, object]) -> tuple[Any, dict[str, object]]:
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
            means = {c: geometric_mean(t[c] for t in times.values()) for c in codecs}
            yield compared(f"{verb} {kind} traffic", means, 1)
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
