import json

import pytest

from agui_codegen import CodegenError
from agui_codegen._config import Options
from agui_codegen._debug.captures.reading import read_capture
from agui_codegen._debug.findings import REMEDIES
from agui_codegen._debug.loading import load_package
from agui_codegen._debug.replay import as_json, replay_recording
from agui_codegen._debug.transcript import transcript
from agui_codegen._debug.validation import validate_recording
from tests.helpers import (
    ERROR,
    FINISH,
    START,
    call,
    cli,
    event,
    load,
    message,
    patch,
    quick_cli,
    result,
    run,
    save,
    shared_files,
    sse,
    text,
)
from tests.package.order.test_verifier import ILLEGAL, ILLEGAL_TO_SEND, WARNED_OF

GOOD = run(*text("m", "a\u2028b"))
OPEN, CONTENT, END = text("m", "x")


def json_lines(events):
    return "".join(
        (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False)) + "\n"
        for e in events
    )


@pytest.fixture(scope="module")
def package():
    return load_package(Options("1.0"))


@pytest.fixture
def recorded(tmp_path, package):
    def record(content):
        (tmp_path / "stream").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        [recording] = read_capture(tmp_path / "stream", package)
        return recording

    return record


FORMS = {
    "sse": sse(GOOD).decode() + "data: [DONE]\n\n",
    "lines": json_lines(GOOD),
    "spaced lines": "\n" + json_lines(GOOD).replace("\n", " \n\n  "),
    "array": json.dumps(GOOD),
    "indented array": json.dumps(GOOD, indent="\t"),
    "indented objects": "\n".join(json.dumps(e, indent=2) for e in GOOD),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_as_people_save_it(package, recorded, content):
    for saved in content, "\ufeff" + content.replace("\n", "\r\n"), content.rstrip():
        recording = recorded(saved)
        assert validate_recording(package, recording) == []
        assert as_json(replay_recording(package, recording))["messages"] == [
            message("m", "assistant", "a\u2028b")
        ]
    cut = recorded(content[: content.index("RUN_FINISHED")])
    for found in (
        validate_recording(package, cut),
        replay_recording(package, cut).findings,
    ):
        assert [finding.code for finding in found] == ["truncated"]


@pytest.mark.parametrize(("code", "events"), ILLEGAL + ILLEGAL_TO_SEND + WARNED_OF)
def test_a_fault_of_order_is_reported_once(package, recorded, code, events):
    found = validate_recording(package, recorded(json_lines(events)))
    assert [finding.code for finding in found] == [code] and code in REMEDIES


SNAPSHOT = event("STATE_SNAPSHOT", snapshot={})


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (
            run({**OPEN, "role": 5, "new": 1}, CONTENT, END),
            [(2, "invalid-value"), (2, "unknown-field")],
        ),
        (run(event("TEXT_MESSAGE_START"), CONTENT, END), [(2, "missing-field")]),
        (
            run(OPEN, {**CONTENT, "delta": None}, {**END, "messageId": 5}),
            [(3, "invalid-value"), (4, "invalid-value")],
        ),
        (
            run(event("TEXT_MESSAGE_START", message_id="m"), CONTENT, END),
            [(2, "missing-field")],
        ),
        (
            run({**OPEN, "type": "TEXT_MESAGE_START"}, CONTENT, END),
            [(2, "unknown-event")],
        ),
        (run(json.dumps(OPEN)[:-1], CONTENT, END), [(2, "invalid-json")]),
        (
            [event("RUN_STARTED", threadId="t"), *text("m"), FINISH],
            [(1, "missing-field")],
        ),
        (
            run(event("TOOL_CALL_START", toolCallId="c"), *call("c", "x")[1:]),
            [(2, "missing-field")],
        ),
        (
            run(event("THINKING_START"), "[]", "[" * 5000),
            [(2, "retired-shape"), (3, "invalid-value"), (4, "limit-exceeded")],
        ),
        (
            run(SNAPSHOT, patch("remove", "/a"), patch("remove", "/a")),
            [(3, "patch-failed")],
        ),
        (
            run(SNAPSHOT, patch("add", "a", value=1), patch("remove", "/a")),
            [(3, "invalid-value")],
        ),
        (
            run(SNAPSHOT, *(patch("remove", p) for p in ["/a/0", "/b", "/a/1/c"])),
            [(3, "patch-failed"), (4, "patch-failed")],
        ),
        (
            run(
                {"subagentRunId": "s", "name": "n"},
                *text("m", subagentRunId="s"),
                event("SUBAGENT_FINISHED", subagentRunId="s"),
            ),
            [(2, "missing-field")],
        ),
        (
            [
                START,
                *call("c", "{}")[1:],
                {**FINISH, "outcome": {"type": "success", "pendingToolCallIds": ["c"]}},
            ],
            [(2, "not-open")],
        ),
        (run(CONTENT, *text("n"), call("c")[1]), [(2, "not-open"), (5, "not-open")]),
        (
            run({**OPEN, "type": None, "role": "user"}, CONTENT, END),
            [(2, "invalid-value")],
        ),
        (run({"messageId": "m"}, CONTENT, END), [(2, "missing-field")]),
        ([START, OPEN, END, {**FINISH, "type": 5}], [(4, "invalid-value")]),
        ([START, OPEN, FINISH, END], [(3, "still-open")]),
        (run(CONTENT, OPEN), [(2, "not-open"), (4, "still-open")]),
        ([START, OPEN], [(2, "truncated")]),
    ],
)
def test_every_fault_and_no_cascade(package, recorded, events, expected):
    found = validate_recording(package, recorded(json_lines(events)))
    assert [(finding.line, finding.code) for finding in found] == expected
    assert all(finding.is_fault and finding.code in REMEDIES for finding in found)


def test_bytes_that_are_not_events(package, recorded):
    def codes(content):
        return [f.code for f in validate_recording(package, recorded(content))]

    lines = json_lines(GOOD).encode()
    assert codes(lines[: lines.index(b"\x80")]) == ["truncated"]
    assert codes(lines.replace(b"\x80", b"\xff")) == ["invalid-json"]
    assert codes(b"# A note\n" + lines) == ["invalid-json"]
    assert codes(b"[INFO] starting\n" + lines) == ["invalid-json"]
    assert codes("# A note\n" + FORMS["indented array"]) == ["invalid-json"]
    with pytest.raises(CodegenError, match="save it as UTF-8"):
        codes(FORMS["sse"].encode("utf-16"))


BROKEN_ITEM = json.dumps(run(SNAPSHOT, END), indent=2).replace('"snapshot"', "snapshot")


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        (sse(GOOD).replace(b"\n\n", b"\n"), ["invalid-sse"]),
        (b" " + sse(GOOD), ["invalid-sse"]),
        (json.dumps(GOOD).replace("}, {", "} {", 1), ["invalid-json"]),
        (json.dumps(GOOD)[:-1], ["truncated"]),
        (BROKEN_ITEM, ["invalid-json", "not-open"]),
        (
            json.dumps(run(SNAPSHOT, END)).replace('"snapshot"', "snapshot"),
            ["invalid-json", "not-open"],
        ),
        (json.dumps(GOOD).replace("[", "[,"), ["invalid-json"]),
        (json.dumps(GOOD).replace("]", ",]"), ["invalid-json"]),
    ],
    ids=range(8),
)
def test_faults_of_framing(package, recorded, content, codes):
    recording = recorded(content)
    assert [f.code for f in validate_recording(package, recording)] == codes
    replay = replay_recording(package, recording)
    assert (replay.findings[-1].code, replay.runs[-1].status) == (codes[0], "truncated")


def test_an_id_of_an_earlier_run_that_is_used_otherwise(package, recorded):
    events = [
        *run(*text("m", role="user"), *call("c")),
        *run(*text("m"), *call("c", name="other")),
    ]
    found = validate_recording(package, recorded(json_lines(events)))
    assert [(f.line, f.code, f.is_fault) for f in found] == [
        (8, "id-conflict", False),
        (10, "tool-renamed", False),
    ]


@pytest.mark.parametrize("parent", [{"parentMessageId": "other"}, {}])
def test_a_call_id_that_a_later_run_uses_again(package, recorded, parent):
    answer = event("TOOL_CALL_RESULT", messageId="t", toolCallId="c", content="ok")
    chunk = event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="tool", delta="[2]")
    for again in call("c", "[2]", **parent), [chunk | parent]:
        events = [*run(*call("c", "[1]"), answer), *run(*again)]
        found = validate_recording(package, recorded(json_lines(events)))
        assert [finding.code for finding in found] == ["call-reused"]


def test_replay_shows_how_each_run_ended(package, recorded):
    helper = event("SUBAGENT_STARTED", subagentRunId="s", name="helper")
    events = [START, helper, ERROR, *({**e, "runId": "r2"} for e in run())]
    replay = replay_recording(package, recorded(json_lines(events)))
    assert transcript(replay).splitlines() == [
        "subagent helper (abandoned)",
        "",
        "run r",
        "| outcome: failed: boom",
        "run r2",
        "| outcome: succeeded",
    ]


@pytest.mark.parametrize("path", shared_files("recordings/*.sse"))
def test_recordings(package, path):
    request = package.decode_input(path.with_suffix(".input.json").read_bytes())
    [recording] = read_capture(path, package)
    expected = load(path.with_suffix(".expected.json"))
    assert (
        as_json(replay_recording(package, recording, request))["state"]
        == expected["state"]
    )
    assert bool(validate_recording(package, recording, request)) == bool(
        expected["warnings"] or expected["error"]
    )


def test_validate_from_the_command_line(tmp_path):
    resumed = json_lines(run(patch("remove", "/a")))
    assert (
        "warning [patch-failed]" in (done := cli("validate", "-", stdin=resumed)).stdout
    )
    assert done.returncode == 0
    (tmp_path / "good").write_text(resumed)
    (tmp_path / "bad.sse").write_bytes(b": hi\n\n" + sse(run(END)))
    save(
        tmp_path / "request",
        {"threadId": "t", "runId": "r", "messages": [], "state": {"a": 1}},
    )
    done = quick_cli(
        "validate",
        "good",
        "bad.sse",
        "--input",
        "request",
        "--format",
        "json",
        cwd=tmp_path,
    )
    [fault] = json.loads(done.stdout)["faults"]
    assert (done.returncode, fault["file"], fault["line"], fault["code"]) == (
        1,
        "bad.sse",
        5,
        "not-open",
    )
    for unusable in ["absent"], ["good", "--input", "good"], ["."]:
        assert quick_cli("validate", *unusable, cwd=tmp_path).returncode == 2


def test_replay_shows_what_it_had_and_interprets_nothing():
    nasty = "\x1b[2J[bold]\x9b\u202e\ud83d\noutcome: succeeded"
    events = [
        START,
        *text("m", nasty),
        *call("c", "{}", name="a\nb"),
        result("r", "c"),
        END,
    ]
    done = cli("replay", "-", stdin=sse(events).decode())
    assert done.stdout.splitlines() == [
        "assistant: \\x1b[2J[bold]\\x9b\\u202e\\ud83d",
        "    outcome: succeeded",
        "assistant calls a\\nb: {}",
        "result of a\\nb: ok",
        "",
        "outcome: truncated",
    ]
    assert (
        done.returncode == 1 and "<stdin>:17: error [not-open] event 9" in done.stderr
    )
    data = json.loads(
        cli("replay", "-", "--format", "json", stdin=sse(events).decode()).stdout
    )
    assert (list(data), data["messages"][0]["content"]) == (
        ["messages", "state", "run"],
        nasty,
    )
