import base64
import json
import re
import subprocess
import sys

import pytest

from agui_codegen import CodegenError
from agui_codegen._config import Options
from agui_codegen._debug.captures.following import GrowingText
from agui_codegen._debug.captures.reading import parse_capture
from agui_codegen._debug.findings import as_text
from agui_codegen._debug.loading import load_package
from agui_codegen._debug.validation import validate_recording
from tests.helpers import FINISH, ROOT, START, cli, event, patch, run, sse, text

OPEN, CONTENT, END = text("m", 'a {"b"} ```')
GOOD = run(OPEN, CONTENT, END)
REQUEST = {"threadId": "t", "runId": "r", "messages": [], "state": {"a": 1}}


@pytest.fixture(scope="module")
def package():
    return load_package(Options("1.0"))


def lines(events, form="%s"):
    return "".join(form % json.dumps(e) + "\n" for e in events)


def entry(body, request=REQUEST, **content):
    return {
        "request": {"method": "POST", "postData": {"text": json.dumps(request)}},
        "response": {"content": {"text": body, **content}},
    }


def har(*entries):
    script = entry('if (e.type == "RUN_STARTED") { go({"a": 1}) }', {})
    return json.dumps({"log": {"entries": [script, *entries]}}, indent=2)


WRAPPERS = {
    "har": lambda es: har(entry(sse(es).decode())),
    "base64 har": lambda es: har(
        entry(base64.b64encode(sse(es)).decode(), encoding="base64")
    ),
    "event lines": lambda es: '{"meta": 1}\n' + lines(es, '{"seq": 1, "event": %s}'),
    "event items": lambda es: json.dumps([{"event": e} for e in es], indent=1),
    "string lines": lambda es: lines({"data": json.dumps(e)} for e in es),
    "batches": lambda es: lines({"events": [e]} for e in es),
    "typed envelopes": lambda es: lines({"type": e["type"], "data": e} for e in es),
    "quoted lines": lambda es: lines(map(json.dumps, es)),
    "network chunks": lambda es: json.dumps(
        {"chunks": re.findall(r"(?s).{1,40}", sse(es).decode())}
    ),
    "last event too": lambda es: json.dumps({"events": es, "lastEvent": es[-1]}),
    "wrapped sse": lambda es: sse([{"payload": e} for e in es]).decode(),
    "events key": lambda es: json.dumps({"name": "n", "events": es}),
    "array of runs": lambda es: json.dumps([es], indent="\t"),
    "tab": lambda es: "Id\tType\tData\tTime\n" + lines(es, "message\t%s\t10:00:00.000"),
    "tab cells": lambda es: lines(es, "message\n%s\n10:00:00.000"),
    "log": lambda es: lines(es, "[INFO] sent %s"),
    "fence": lambda es: f"It {{fails}}:\n```py\nx = 1\n```\n```json\n{lines(es)}```\nWhy?",
    "sse fence": lambda es: f"Output:\n\n~~~\n{sse(es).decode()}~~~\n",
}


def codes(package, content):
    return [
        [finding.code for finding in validate_recording(package, recording)]
        for recording in parse_capture("f", content, package)
    ]


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_the_events_are_judged_and_not_their_wrapper(package, wrap):
    for saved in wrap(GOOD), "\ufeff" + wrap(GOOD).replace("\n", "\r\n"):
        [recording] = parse_capture("f", saved, package)
        assert [json.loads(frame.text) for frame in recording.frames] == GOOD
        assert recording.source and codes(package, saved) == [[]]
    misspelt = run({**OPEN, "type": "TEXT_MESAGE_START"}, CONTENT, END)
    assert codes(package, wrap(misspelt)) == [["unknown-event"]]


def test_a_fault_has_the_line_of_its_event(package):
    content = json.dumps({"events": run(END)}, indent=2)
    [recording] = parse_capture("f", content, package)
    [fault] = validate_recording(package, recording)
    assert "TEXT_MESSAGE_END" in content.split("\n")[fault.line]


def test_a_broken_line_among_wrapped_ones_is_a_fault(package):
    content = WRAPPERS["event lines"](GOOD)
    assert codes(package, content[:-20]) == [["truncated"]]


def test_each_entry_of_a_har_is_judged_with_its_own_request(package):
    body = sse(run(patch("remove", "/a"))).decode()
    refused = entry('{"detail": [{"type": "missing"}]}', {**REQUEST, "runId": "x"})
    content = har(entry(body), refused, entry(body, {**REQUEST, "state": {}}))
    assert codes(package, content) == [[], ["patch-failed"]]


def test_runs_of_a_thread_are_one_stream_and_others_are_apart(package):
    second = [{**e, "runId": "r2"} for e in run()]
    assert codes(package, json.dumps([GOOD, second])) == [[]]
    for streams in {"a": GOOD[:2], "b": GOOD}, [{"e": GOOD[:2]}, {"e": GOOD}]:
        assert codes(package, json.dumps(streams)) == [["truncated"], []]


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"detail": [{"type": "missing", "loc": ["body", "runId"]}]}',
        '{"type": "about:blank", "status": 404}',
        "<html><body>502 Bad Gateway</body></html>",
        json.dumps(REQUEST),
        har(),
        'data: {"choices": []}\n\ndata: [DONE]\n\n',
        '{"plan": {"type": "CUSTOM"}}',
    ],
    ids=range(8),
)
def test_a_file_without_events_is_refused(package, content):
    with pytest.raises(CodegenError, match="holds no AG-UI events"):
        parse_capture("f", content, package)


def test_a_repeated_fault_is_shown_once(package):
    custom = [event("CUSTOM", name="n", value=n) for n in range(9)]
    events = [{**e, "_index": 0} for e in run(*custom, END)]
    [recording] = parse_capture("f", lines(events), package)
    found = validate_recording(package, recording)
    first, _, second, _, summary = as_text(found, 12).split("\n")
    assert first.endswith("(12 times, last on line 12)") and "[not-open]" in second
    assert summary == "12 events, 13 faults."


def test_replay_says_what_it_read_and_gives_every_stream():
    named = json.dumps({"a": run(), "b": GOOD})
    done = cli("replay", "-", "--format", "json", stdin=named)
    assert done.stderr.splitlines() == [
        "<stdin>: read 2 events at /a.",
        "<stdin>: read 5 events at /b.",
    ]
    assert [len(s["messages"]) for s in json.loads(done.stdout)["streams"]] == [0, 1]


def test_replay_shows_text_before_its_input_ends():
    command = [sys.executable, "-m", "agui_codegen", "replay", "-"]
    opening, first, second, closing = text("m", "Hel", "lo")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        process.stdin.write(sse([START, opening, first]))
        process.stdin.flush()
        assert process.stdout.read(14) == b"assistant: Hel"
        rest, _ = process.communicate(sse([second, closing, FINISH]))
    assert (rest, process.returncode) == (b"lo\n\noutcome: succeeded\n", 0)


def test_a_line_that_changes_is_printed_again(capsys):
    screen = GrowingText()
    screen.show("a (running)\nb")
    screen.finish("a (done)\nb\n\nb")
    assert capsys.readouterr().out == "a (running)\nb\na (done)\n\nb\n"


def test_interleaved_streams_are_parted_by_their_label(package):
    mixed = [{"tab": tab, "event": e} for e in GOOD for tab in "ab"]
    assert codes(package, lines(mixed)) == [[], []]


@pytest.mark.parametrize(
    "form", ["%s\n%s", "Sent:\n```json\n%s\n```\nGot:\n```\n%s```\n"]
)
def test_a_request_just_before_a_stream_is_its_input(package, form):
    events = lines(run(patch("remove", "/a")))
    for state, expected in ({"a": 1}, []), ({}, ["patch-failed"]):
        request = json.dumps({**REQUEST, "state": state})
        assert codes(package, form % (request, events)) == [expected]


def test_a_fault_in_markdown_has_the_line_of_the_file(package):
    blocks = lines([START]), lines([END, FINISH])
    content = "First:\n```\n{}```\nThen:\n```\n{}```\n".format(*blocks)
    [recording] = parse_capture("f", content, package)
    [fault] = validate_recording(package, recording)
    assert "TEXT_MESSAGE_END" in content.split("\n")[fault.line - 1]


@pytest.mark.parametrize("name", ["har", "events key", "array of runs"])
def test_a_wrapper_that_is_cut_is_not_blamed_on_the_producer(package, name):
    with pytest.raises(CodegenError, match="the JSON around its events is broken"):
        parse_capture("f", WRAPPERS[name](GOOD)[:-30], package)


def test_a_stream_that_a_user_pasted_into_a_chat_is_not_judged(package):
    pasted = {"id": "u", "role": "user", "content": sse([END]).decode()}
    content = har(entry(sse(GOOD).decode(), {**REQUEST, "messages": [pasted]}))
    assert codes(package, content) == [[]]
