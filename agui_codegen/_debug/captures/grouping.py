"""Decides which of the events that were found in a capture make one stream."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from .recording import Frame, Recording
from .wrappers import Hit, parse

_INDEX = re.compile(r"/\d+\b")
_ENDS = ("RUN_FINISHED", "RUN_ERROR")


def pieces_of(hits: list[Hit]) -> list[list[Hit]]:
    """Return each body, and the events of each list for each of its requests and names."""
    pieces: list[list[Hit]] = []
    latest: dict[object, list[Hit]] = {}
    for hit in hits:
        key = hit.keys, hit.pointer if hit.is_body else hit.list_pointer
        piece = latest.get(key)
        if piece is None or hit.request not in (None, piece[0].request):
            pieces.append(piece := [])
            latest[key] = piece
        piece.append(hit)
    return [part for piece in pieces for part in _by_name(piece)]


def _by_name(piece: list[Hit]) -> list[list[Hit]]:
    """Split interleaved streams by a label, if each of its values begins with a run's start."""
    for label in piece[0].labels:
        parts: defaultdict[object, list[Hit]] = defaultdict(list)
        for hit in piece:
            part = parts[hit.labels.get(label)]
            if not part and hit.kind != "RUN_STARTED":
                break
            part.append(hit)
        else:
            if len(parts) > 1:
                return list(parts.values())
    return [piece]


@dataclass
class Joiner:
    """Adds a piece to the stream before it, if it has more of that run or thread."""

    streams: list[Recording] = field(default_factory=list)
    _latest: dict[object, tuple[int, set[str]]] = field(default_factory=dict)
    """For each series, its last stream's index and the ids of that stream's runs."""

    def add(self, piece: Recording, series: object = None) -> None:
        """Only pieces of one series are joined."""
        start = _members(piece.frames[0]) if piece.frames else {}
        index, ids = self._latest.get(series, (0, set()))
        if ids and not piece.request and _continues(self.streams[index], ids, start):
            stream = self.streams[index]
            stream.frames.extend(piece.frames)
            stream.faults.extend(piece.faults)
            stream.requests.update(piece.requests)
            if piece.source != stream.source:
                source = _INDEX.sub("/*", piece.source)
                self.streams[index] = replace(stream, source=source)
        else:
            ids = {_id(start, "threadId")}
            if series is not None:
                self._latest[series] = len(self.streams), ids
            self.streams.append(piece)
        ids.add(_id(start, "runId"))


def _continues(stream: Recording, ids: set[str], first: dict[str, object]) -> bool:
    if first.get("type") != "RUN_STARTED":
        return True
    has_ended = any(_members(f).get("type") in _ENDS for f in stream.frames[-2:])
    is_next_run = _id(first, "threadId") in ids and _id(first, "runId") not in ids
    return has_ended and is_next_run


def _id(event: dict[str, object], key: str) -> str:
    return f"{key} {event.get(key)}"


def _members(frame: Frame) -> dict[str, object]:
    return value if isinstance(value := parse(frame), dict) else {}
