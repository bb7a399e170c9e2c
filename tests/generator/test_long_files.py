"""A long file is read a line at a time, with the result of reading it whole."""

import json
import tracemalloc

import pytest

from agui_codegen._config import Options
from agui_codegen._debug.captures import long_files
from agui_codegen._debug.captures.reading import read_capture
from agui_codegen._debug.captures.recording import REQUEST_COMMENT
from agui_codegen._debug.listing import listings
from agui_codegen._debug.loading import load_package
from agui_codegen._debug.replay import all_as_json, replay_recording
from agui_codegen._debug.validation import validate_recording
from tests.helpers import FINISH, START, event, message, patch, run, sse, text

EVENTS = run(*text("m", *["é "] * 30), patch("add", "/a", value=1))
SSE = sse(EVENTS).decode()
LINES = "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in EVENTS)
REQUEST = json.dumps({"threadId": "t", "runId": "r", "messages": [message("u")]})
ASKED = f"{REQUEST_COMMENT}{REQUEST}\n\n"
BARE = {
    "sse": SSE,
    "lines": LINES,
    "sse from Windows": "\ufeff" + SSE.replace("\n", "\r\n"),
    "lines from Windows": "\ufeff" + LINES.replace("\n", "\r\n"),
    "cut sse": SSE[:-20],
    "cut lines": LINES[:-20],
    "indented": SSE + " data: {}\n\n",
    "no blank line": SSE + SSE.replace("\n\n", "\n"),
    "not UTF-8": LINES + '{"type":"CUSTOM","name":"\udcff","value":1}\n',
    "turns": ASKED + SSE + ASKED + ASKED + SSE + ASKED,
    "late request": SSE + ASKED + SSE,
}
MIXED = {
    "Markdown": f"{SSE}```\n{LINES}```\n",
    "a request": f"{LINES}{REQUEST}\n{LINES}",
    "sse after lines": LINES + SSE,
    "an array": json.dumps(EVENTS),
    "indented objects": "\n".join(json.dumps(one, indent=1) for one in EVENTS),
}


@pytest.fixture(scope="module")
def package():
    return load_package(Options("1.0"))


def results(recordings, package):
    replays = [replay_recording(package, one) for one in recordings]
    findings = [validate_recording(package, one) for one in recordings]
    counts = [len(one.frames) for one in recordings]
    found = [replay.findings for replay in replays]
    return all_as_json(replays), found, findings, counts, listings(recordings)


@pytest.mark.parametrize("name", [*BARE, *MIXED])
def test_the_result_is_that_of_reading_it_whole(package, tmp_path, monkeypatch, name):
    path = tmp_path / "saved"
    path.write_bytes((BARE | MIXED)[name].encode(errors="surrogateescape"))
    whole = results(read_capture(path, package), package)
    monkeypatch.setattr(long_files, "HEAD_SIZE", 600)
    recordings = read_capture(path, package)
    assert (type(recordings[0].frames) is list) == (name in MIXED)
    assert results(recordings, package) == whole


@pytest.mark.parametrize("opening", ["", ASKED])
def test_memory_does_not_follow_the_file(package, tmp_path, monkeypatch, opening):
    events = [START, *[event("RAW", event="x" * 10_000)] * 400, FINISH]
    (path := tmp_path / "saved").write_bytes(opening.encode() + sse(events))
    monkeypatch.setattr(long_files, "HEAD_SIZE", 30_000)
    tracemalloc.start()
    try:
        [recording] = read_capture(path, package)
        validate_recording(package, recording)
        replay_recording(package, recording)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4
