"""Parts a recording of `run` at the requests that it holds."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from .._problems import failure
from .captures.recording import Frame, Recording
from .findings import Finding
from .package import Package

if TYPE_CHECKING:
    from .package import agui


@dataclass(frozen=True)
class Turn:
    """One request, if it is known, and the stream that answered it."""

    name: str
    first_line: int
    request: agui.RunAgentInput | None
    frames: Iterable[Frame]
    """They can be read once, and only until the next turn is asked for."""

    faults: list[Finding]


def turns_of(
    recording: Recording, package: Package, given: agui.RunAgentInput | None
) -> Iterator[Turn]:
    """Yield each request with its answer. One that is `given` replaces the first."""
    lines = sorted(recording.requests)
    faults: defaultdict[int, list[Finding]] = defaultdict(list)
    for fault in recording.faults:
        faults[bisect(lines, fault.line)].append(fault)
    answers = groupby(recording.frames, lambda frame: bisect(lines, frame.line))
    answered, frames = next(answers, (None, ()))
    for index, line in enumerate([1, *lines]):
        if index == 0 and lines and answered != 0 and not faults[0]:
            continue  # The file opens with a request.
        request = _decoded(recording, line, package) if index else recording.request
        request, given = request if given is None else given, None
        answer = frames if answered == index else ()
        yield Turn(recording.name, line, request, answer, faults[index])
        if answered == index:
            answered, frames = next(answers, (None, ()))


def with_activities(
    request: agui.RunAgentInput | None, held: list[agui.Message]
) -> agui.RunAgentInput | None:
    """Put back the activities, which a client keeps but does not send."""
    if request is None:
        return None
    sent = {message.id for message in request.messages}
    following: defaultdict[str | None, list[agui.Message]] = defaultdict(list)
    previous = None
    for message in held:
        if message.id in sent:
            previous = message.id
        elif message.role == "activity":
            following[previous].append(message)
    messages = following.pop(None, [])
    for message in request.messages:
        messages += [message, *following.pop(message.id, ())]
    whole = copy(request)
    whole.messages = messages
    return whole


def _decoded(recording: Recording, line: int, package: Package) -> agui.RunAgentInput:
    try:
        return package.read_request(recording.requests[line], lambda _: None)
    except package.AguiError as error:
        raise failure(
            f"{recording.name}:{line}",
            f"the recorded request cannot be read: {error}",
            "use the schema that it was recorded with, or remove the line",
        ) from None
