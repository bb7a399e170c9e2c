"""`validate URL`: runs an endpoint, and judges its events and its HTTP side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from ..._problems import CodegenError, failure, quote
from ..._terminal import print_status
from ..captures.recording import Recording, parse_recording
from ..findings import Finding
from ..package import Package
from ..validation import validate_recording
from .answer import LINGER_SECONDS, MAX_BODY_BYTES, Answer, Caller
from .endpoint import Endpoint
from .request import decode_plain_request, request_data

if TYPE_CHECKING:
    from ..package import agui

_BURST_SECONDS = 0.1
"""Events that arrive within this time came together."""
_DELAY_SECONDS = 0.5
"""A shorter wait is no sign of buffering."""


class _Flaw(NamedTuple):
    code: str
    message: str
    is_fault: bool = True


def validate_endpoint(
    package: Package,
    endpoint: Endpoint,
    seconds: float,
    request: agui.RunAgentInput | None = None,
) -> tuple[Recording, list[Finding], str]:
    """Return one real run's stream, all that is wrong with the endpoint, and the outcome."""
    name = endpoint.name
    if endpoint.is_websocket:
        raise failure(name, "validate judges HTTP endpoints", "use an http(s) URL")
    data = request_data(package, request)
    request = request or decode_plain_request(package, data)
    print_status(f"Starting a real run at {name}, then sending a malformed request.")
    caller = Caller(package, endpoint, seconds)
    answer = caller.post(data)
    flaws = list(_of_head(answer))
    recording = Recording(name, [])
    found: list[Finding] = []
    if answer.is_success:
        if answer.arrivals:
            recording, found = _judge_events(package, request, name, answer)
            flaws += [*_of_line_ends(answer), *_of_timing(answer)]
        if answer.arrivals or not flaws:
            flaws += _of_ending(answer, seconds)
            flaws += _of_malformed_request(caller, data)
    if answer.outcome == "failed":
        flaws.append(
            _Flaw("run-failed", f"the run failed: {quote(answer.error[:200])}")
        )
    of_http = [Finding(name, 1, f.code, f.message, "", f.is_fault) for f in flaws]
    return recording, [*of_http, *found], answer.outcome or "none"


def _judge_events(
    package: Package, request: agui.RunAgentInput, name: str, answer: Answer
) -> tuple[Recording, list[Finding]]:
    text = answer.body.decode("utf-8-sig", "surrogateescape")
    try:
        recording = parse_recording(name, text, package)
    except CodegenError:
        problem = f"expected AG-UI events, got {_start(answer)}"
        return Recording(name, []), [Finding(name, 1, "invalid-json", problem)]
    # Only the request that was sent counts, whatever the answer's comments say.
    found = validate_recording(package, replace(recording, requests={}), request)
    if answer.ending in ("timeout", "size"):  # The cut is ours.
        found = [finding for finding in found if finding.code != "truncated"]
    return recording, found


def _start(answer: Answer) -> str:
    return quote(answer.start[:200]) if answer.start else "an empty body"


def _of_head(answer: Answer) -> Iterator[_Flaw]:
    if answer.status != 200:
        detail = "" if answer.arrivals else f": {_start(answer)}"
        yield _Flaw("http-status", f"expected HTTP 200, got {answer.status}{detail}")
        return
    given = answer.headers.get("content-type", "")
    if given.partition(";")[0].strip().lower() != "text/event-stream":
        detail = "" if answer.arrivals else f", with {_start(answer)}"
        problem = f"expected text/event-stream, got {quote(given[:80])}{detail}"
        yield _Flaw("wrong-content-type", problem)


def _of_line_ends(answer: Answer) -> Iterator[_Flaw]:
    if b"\r" in answer.body:
        yield _Flaw(
            "line-ends", "lines end with CR or CRLF, which not all clients read"
        )


def _of_timing(answer: Answer) -> Iterator[_Flaw]:
    """Look at the first events: RUN_STARTED has no model to wait for."""
    wait = answer.arrivals[0].seconds
    burst = [a for a in answer.arrivals if a.seconds - wait <= _BURST_SECONDS]
    if wait < _DELAY_SECONDS or len(burst) < 2:
        return
    seen = f"{len(burst)} events arrived together after {wait:.1f} s"
    if encoding := answer.headers.get("content-encoding"):
        seen += f", encoded as {quote(encoding[:80])}"
    stamps = [a.stamp for a in burst if a.stamp is not None]
    span = max(stamps, default=0) - min(stamps, default=0)
    # A span that is longer than the wait is of a replay, or made up.
    if _DELAY_SECONDS <= span <= wait + _BURST_SECONDS:
        yield _Flaw("buffered", f"{seen}, though they were made over {span:.1f} s")
    elif len(burst) == len(answer.arrivals) > 2:
        were_made_together = len(stamps) == len(burst) and span < _BURST_SECONDS
        if not were_made_together:
            doubt = "they were held back, unless the agent made them all at once"
            yield _Flaw("buffered", f"all {seen}: {doubt}", is_fault=False)


def _of_ending(answer: Answer, seconds: float) -> Iterator[_Flaw]:
    if answer.ending == "size":
        limit = MAX_BODY_BYTES >> 20
        yield _Flaw("unfinished", f"the stream had not ended after {limit} MiB")
    elif answer.ending == "timeout" and answer.has_run_ended:
        problem = f"the response was still open {LINGER_SECONDS} s after the run's end"
        yield _Flaw("not-closed", problem)
    elif answer.ending == "timeout":
        yield _Flaw("unfinished", f"the run had not ended after {seconds:g} s")
    elif answer.ending == "broken" and answer.has_run_ended:
        yield _Flaw("not-closed", "the connection broke after the run's end")
    elif not answer.arrivals:
        code = "invalid-sse" if answer.body.strip() else "truncated"
        yield _Flaw(code, f"expected server-sent events, got {_start(answer)}")


def _of_malformed_request(caller: Caller, data: dict[str, Any]) -> Iterator[_Flaw]:
    ids = {"threadId": str(uuid4()), "runId": str(uuid4())}
    expected = "expected a 4xx status for a request whose messages are a number"
    try:
        status = caller.post({**data, **ids, "messages": 0}, reads_body=False).status
    except CodegenError as error:
        yield _Flaw("not-refused", f"{expected}: {error.problems[0].message}", False)
        return
    if not 400 <= status < 500:
        yield _Flaw("not-refused", f"{expected}, got {status}", is_fault=status < 500)
