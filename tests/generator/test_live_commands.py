"""`run` and `validate URL`, against servers on loopback."""

import asyncio
import gzip
import io
import json
import socket
import time

import pytest
from starlette.applications import Starlette
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from agui_codegen import CodegenError
from agui_codegen._config import Options
from agui_codegen._debug.findings import REMEDIES
from agui_codegen._debug.live import reply
from agui_codegen._debug.live.chat import Chat
from agui_codegen._debug.live.endpoint import parse_endpoint
from agui_codegen._debug.live.probe import validate_endpoint
from agui_codegen._debug.loading import load_package
from examples.notes_agent import agent as notes
from generated.agui.server import agent_app
from tests.helpers import ERROR, START, cli, event, message, run, snapshot, sse, text
from tests.servers import serving

SSE = "text/event-stream"
REPLIES = snapshot(*(message(name, "assistant", name) for name in "mn"))
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CALLS = snapshot(
    {"id": "m", "role": "assistant", "toolCalls": [CALL]},
    {"id": "n", "role": "tool", "toolCallId": "c", "content": "done"},
)
PLAN = {"messageId": "p", "activityType": "plan"}
QUIET = [
    CALLS,
    CALLS,
    event("ACTIVITY_SNAPSHOT", content={"step": 1}, **PLAN),
    event("ACTIVITY_DELTA", patch=[{"op": "add", "path": "/step", "value": 2}], **PLAN),
]
REQUESTS = []


async def scripted(request):
    case, body = request.path_params["case"], await request.json()
    REQUESTS.append((request.headers, body))
    if case == "moved":
        return RedirectResponse("/script/instant")
    if case == "denied":
        return Response(f"bad {request.headers.get('authorization')}", 401)
    if case != "lax" and not isinstance(body["messages"], list):
        return Response(status_code=422)
    ids = {} if case == "ids" else {key: body[key] for key in ("threadId", "runId")}
    first, *middle, last = run(*text("m", "\ud83d", "\ude42\x1b\nx"), REPLIES, REPLIES)
    events = [first | ids, *(QUIET if case == "quiet" else middle), last | ids]
    if case in ("held", "late"):
        now = int(time.time() * 1000)
        await asyncio.sleep(0.8)
        if case == "held":
            events[0]["timestamp"], events[-1]["timestamp"] = now, now + 700
    if case == "gzip":
        headers = {"content-encoding": "gzip"}
        return Response(gzip.compress(sse(events)), headers=headers, media_type=SSE)
    if case in ("open", "endless"):

        async def chunks():
            yield sse(events if case == "open" else events[:2])
            await asyncio.sleep(60)

        return StreamingResponse(chunks(), media_type=SSE)
    content = {
        "cut": sse(events)[:-9],
        "failing": sse([START | ids, ERROR]),
        "crlf": sse(events).replace(b"\n", b"\r\n"),
        "lines": sse(events).replace(b"data: ", b""),
        "page": b"<html>",
        "empty": b"",
    }.get(case, sse(events))
    return Response(content, media_type="text/html" if case == "page" else SSE)


@pytest.fixture(scope="module")
def url():
    app = Starlette(routes=[Route("/script/{case}", scripted, methods=["POST"])])
    app.mount("/", agent_app(notes, websocket=True))
    with serving(app) as address:
        yield f"http://{address}"


@pytest.fixture(scope="module")
def package():
    return load_package(Options("1.0"), with_client=True)


def talk(package, url, prompt="hi", record=None):
    chat = Chat(package, parse_endpoint(url, ()))
    chat.talk(prompt, None, record)
    return chat.has_faults, chat.was_unserved


def test_a_chat_asks_for_approval_and_its_recording_is_valid(url, tmp_path):
    file = tmp_path / "chat.sse"
    file.write_text("an older recording")
    done = cli("run", url, "--record", file, stdin="add milk\nclear\nno\nhi\n")
    assert (done.returncode, done.stderr) == (0, "")
    for said in "calls add_note", "Delete all notes?", "I kept them.", "so far: 1.":
        assert said in done.stdout
    assert file.read_text().count("RUN_FINISHED") == 4
    checked = cli("validate", file, url)
    assert checked.returncode == 0 and "no faults" in checked.stdout
    assert "real run" in checked.stderr


@pytest.mark.parametrize("case", ["instant", "gzip", "moved"])
def test_each_reply_is_shown_once_and_as_text(package, url, capsys, tmp_path, case):
    file = tmp_path / "run.sse"
    assert talk(package, f"{url}/script/{case}", record=file) == (False, False)
    assert capsys.readouterr().out == "assistant: 🙂\\x1b\n    x\nassistant: n\n"
    assert file.read_text().split("\n\n")[1].startswith('data: {"type": "RUN_STARTED"')


def test_how_a_run_fails(package, url, tmp_path, monkeypatch):
    file = tmp_path / "run.sse"
    assert talk(package, f"{url}/script/failing", record=file) == (True, False)
    assert talk(package, f"{url}/script/denied", record=file) == (False, True)
    assert "RUN_ERROR" in file.read_text()
    monkeypatch.setattr("sys.stdin", io.StringIO("one\ntwo\n"))
    assert talk(package, f"{url}/script/cut", None, file) == (True, False)
    assert file.read_text().count('\n\ndata: {"type": "RUN_STARTED"') == 2
    with pytest.raises(CodegenError, match="cannot write it"):
        talk(package, url, record=tmp_path)


def test_what_comes_only_in_a_snapshot_or_a_patch_is_shown(package, url, capsys):
    assert talk(package, f"{url}/script/quiet") == (False, False)
    assert capsys.readouterr().out.splitlines() == [
        "assistant calls f: {}",
        "result of f: done",
        'activity plan: {"step": 1}',
        'activity plan: {"step": 2}',
    ]


def test_a_recording_never_replaces_its_input(url, tmp_path):
    request = json.dumps({"threadId": "t", "runId": "r", "messages": []})
    (file := tmp_path / "request.json").write_text(request)
    done = cli("run", url, "hi", "--input", file, "--record", file)
    assert (done.returncode, file.read_text()) == (2, request)
    assert "also the --input" in done.stderr


def test_the_protocol_version_can_be_left_out(url):
    for options, is_sent in ((), True), (["--no-protocol-version"], False):
        assert cli("run", f"{url}/script/instant", "hi", *options).returncode == 0
        assert ("protocolVersion" in REQUESTS[-1][1]) == is_sent


def test_a_request_file_and_headers_are_sent(url, tmp_path):
    request = {
        "threadId": "t",
        "runId": "r",
        "messages": [message("u")],
        "state": {"a": 1},
        "forwardedProps": {"b": 2},
        "resume": [{"interruptId": "i", "status": "cancelled"}],
    }
    (file := tmp_path / "request.json").write_text(json.dumps(request))
    arguments = f"{url}/script/instant", "--input", file, "-H", "X-Team: a: b"
    assert cli("run", *arguments, stdin="more\n").returncode == 0
    (headers, first), (_, second) = REQUESTS[-2:]
    assert headers["x-team"] == "a: b"
    assert first == {"tools": [], "context": [], **request}
    assert second["runId"] != "r" and "resume" not in second
    assert (second["threadId"], second["forwardedProps"]) == ("t", {"b": 2})


def judge(package, url, seconds=30):
    endpoint = parse_endpoint(url, ["Authorization: Bearer opensesame"])
    found = validate_endpoint(package, endpoint, seconds)[1]
    assert all(f.code in REMEDIES and "opensesame" not in str(f) for f in found)
    return {f.code if f.is_fault else f"{f.code}?" for f in found}


@pytest.mark.parametrize(
    ("case", "codes"),
    [
        ("instant?key=opensesame", ""),
        ("moved", ""),
        ("denied?key=opensesame", "http-status"),
        ("page", "wrong-content-type"),
        ("lines", "invalid-sse"),
        ("empty", "truncated"),
        ("cut", "truncated"),
        ("crlf", "line-ends"),
        ("failing", "run-failed"),
        ("ids", "id-mismatch"),
        ("lax", "not-refused"),
        ("held", "buffered"),
        ("late", "buffered?"),
        ("open", "not-closed"),
    ],
)
def test_what_is_wrong_with_an_endpoint(package, url, monkeypatch, case, codes):
    monkeypatch.setattr(reply, "LINGER_SECONDS", 5 if case != "open" else 0.2)
    assert judge(package, f"{url}/script/{case}") == set(codes.split())


@pytest.mark.parametrize(
    ("case", "outcome", "code"), [("failing", "failed", 1), ("instant", "succeeded", 0)]
)
def test_validate_shows_the_outcome(url, case, outcome, code):
    done = cli("validate", f"{url}/script/{case}")
    assert done.returncode == code and f": outcome: {outcome}\n" in done.stdout
    assert (ERROR["message"] in done.stdout) == bool(code)


def test_time_and_size_are_bounded(package, url, monkeypatch):
    assert judge(package, f"{url}/script/endless", seconds=1) == {"unfinished"}
    monkeypatch.setattr(reply, "MAX_BODY_BYTES", 200)
    assert judge(package, f"{url}/script/instant") == {"unfinished"}


def test_an_agent_that_cannot_be_reached(package):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert talk(package, url) == (False, True)
        with pytest.raises(CodegenError, match="cannot reach the agent"):
            judge(package, url)


@pytest.mark.parametrize(("url", "header"), [("host:80", "a: b"), ("http://h", "ab")])
def test_bad_arguments(url, header):
    with pytest.raises(CodegenError):
        parse_endpoint(url, [header])
