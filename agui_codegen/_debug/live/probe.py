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
from .endpoint import Endpoint
from .reply import LINGER_SECONDS, MAX_BODY_BYTES, Caller, Reply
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
    reply = caller.post(data)
    flaws = list(_of_head(reply))
    recording = Recording(name, [])
    found: list[Finding] = []
    if reply.is_success:
        if reply.arrivals:
            recording, found = _judge_events(package, request, name, reply)
            flaws += [*_of_line_ends(reply), *_of_timing(reply)]
        if reply.arrivals or not flaws:
            flaws += _of_ending(reply, seconds)
            flaws += _of_malformed_request(caller, data)
    if reply.outcome == "failed":
        flaws.append(_Flaw("run-failed", f"the run failed: {quote(reply.error[:200])}"))
    of_http = [Finding(name, 1, f.code, f.message, "", f.is_fault) for f in flaws]
    return recording, [*of_http, *found], reply.outcome or "none"


def _judge_events(
    package: Package, request: agui.RunAgentInput, name: str, reply: Reply
) -> tuple[Recording, list[Finding]]:
    text = reply.body.decode("utf-8-sig", "surrogateescape")
    try:
        recording = parse_recording(name, text, package)
    except CodegenError:
        problem = f"expected AG-UI events, got {_start(reply)}"
        return Recording(name, []), [Finding(name, 1, "invalid-json", problem)]
    # Only the request that was sent counts, whatever the reply's comments say.
    found = validate_recording(package, replace(recording, requests={}), request)
    if reply.ending in ("timeout", "size"):  # The cut is ours.
        found = [finding for finding in found if finding.code != "truncated"]
    return recording, found


def _start(reply: Reply) -> str:
    return quote(reply.start[:200]) if reply.start else "an empty body"


def _of_head(reply: Reply) -> Iterator[_Flaw]:
    if reply.status != 200:
        detail = "" if reply.arrivals else f": {_start(reply)}"
        yield _Flaw("http-status", f"expected HTTP 200, got {reply.status}{detail}")
        return
    given = reply.headers.get("content-type", "")
    if given.partition(";")[0].strip().lower() != "text/event-stream":
        detail = "" if reply.arrivals else f", with {_start(reply)}"
        problem = f"expected text/event-stream, got {quote(given[:80])}{detail}"
        yield _Flaw("wrong-content-type", problem)


def _of_line_ends(reply: Reply) -> Iterator[_Flaw]:
    if b"\r" in reply.body:
        yield _Flaw(
            "line-ends", "lines end with CR or CRLF, which not all clients read"
        )


def _of_timing(reply: Reply) -> Iterator[_Flaw]:
    """Look at the first events: RUN_STARTED has no model to wait for."""
    wait = reply.arrivals[0].seconds
    burst = [a for a in reply.arrivals if a.seconds - wait <= _BURST_SECONDS]
    if wait < _DELAY_SECONDS or len(burst) < 2:
        return
    seen = f"{len(burst)} events arrived together after {wait:.1f} s"
    if encoding := reply.headers.get("content-encoding"):
        seen += f", encoded as {quote(encoding[:80])}"
    stamps = [a.stamp for a in burst if a.stamp is not None]
    span = max(stamps, default=0) - min(stamps, default=0)
    # A span that is longer than the wait is of a replay, or made up.
    if _DELAY_SECONDS <= span <= wait + _BURST_SECONDS:
        yield _Flaw("buffered", f"{seen}, though they were made over {span:.1f} s")
    elif len(burst) == len(reply.arrivals) > 2:
        were_made_together = len(stamps) == len(burst) and span < _BURST_SECONDS
        if not were_made_together:
            doubt = "they were held back, unless the agent made them all at once"
            yield _Flaw("buffered", f"all {seen}: {doubt}", is_fault=False)


def _of_ending(reply: Reply, seconds: float) -> Iterator[_Flaw]:
    if reply.ending == "size":
        limit = MAX_BODY_BYTES >> 20
        yield _Flaw("unfinished", f"the stream had not ended after {limit} MiB")
    elif reply.ending == "timeout" and reply.has_run_ended:
        problem = f"the response was still open {LINGER_SECONDS} s after the run's end"
        yield _Flaw("not-closed", problem)
    elif reply.ending == "timeout":
        yield _Flaw("unfinished", f"the run had not ended after {seconds:g} s")
    elif reply.ending == "broken" and reply.has_run_ended:
        yield _Flaw("not-closed", "the connection broke after the run's end")
    elif not reply.arrivals:
        code = "invalid-sse" if reply.body.strip() else "truncated"
        yield _Flaw(code, f"expected server-sent events, got {_start(reply)}")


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
