"""`validate`, `replay` and `run` with a project's contract, and over several turns."""

import asyncio
import json

import pytest
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from agui_codegen._config import Options, load_options
from agui_codegen._debug.captures.reading import parse_capture
from agui_codegen._debug.loading import load_package
from agui_codegen._debug.replay import replay_recording
from agui_codegen._debug.validation import validate_recording
from agui_codegen._resources import BUNDLED_SCHEMAS
from tests.helpers import ERROR, START, cli, event, quick_cli, run, snapshot, sse, text
from tests.servers import serving

COUNT = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}
CONFIG = """[tool.agui-codegen.payloads]
state = "count.json"
custom.tick = "count.json"
activities.plan = "count.json"
tools.add = "count.json"
"""
GOOD, BAD = {"n": 1}, {"n": "one"}
PLAN = {"messageId": "p", "activityType": "plan"}
SPOIL = [{"op": "add", "path": "/n", "value": "one"}]


def chunk(arguments, name="add"):
    return event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName=name, delta=arguments)


def listed_call(arguments):
    function = {"name": "add", "arguments": json.dumps(arguments)}
    call = {"id": "c", "type": "function", "function": function}
    return {"id": "m", "role": "assistant", "toolCalls": [call]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "count.json").write_text(json.dumps(COUNT))
    (folder / "pyproject.toml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def package(project):
    return load_package(load_options(project / "pyproject.toml"))


def judged(package, events):
    [recording] = parse_capture("s", sse(events).decode(), package)
    found = validate_recording(package, recording)
    warned = replay_recording(package, recording).findings
    return [[(f.code, f.path, f.is_fault) for f in each] for each in (found, warned)]


@pytest.mark.parametrize(
    "events",
    [
        [event("STATE_SNAPSHOT", snapshot=BAD)],
        [event("STATE_SNAPSHOT", snapshot=GOOD), event("STATE_DELTA", delta=SPOIL)],
        [event("CUSTOM", name="tick", value=BAD)],
        [event("ACTIVITY_SNAPSHOT", content=BAD, **PLAN)],
        [
            event("ACTIVITY_SNAPSHOT", content=GOOD, **PLAN),
            event("ACTIVITY_DELTA", patch=SPOIL, **PLAN),
        ],
        [chunk(json.dumps(BAD))],
        [snapshot(listed_call(BAD)), snapshot(listed_call(BAD))],
        [
            snapshot(
                {"id": "p", "role": "activity", "activityType": "plan", "content": BAD}
            )
        ],
    ],
)
def test_what_breaks_a_payload(package, events):
    fault, warning = ("invalid-payload", "/n", True), ("invalid-payload", "/n", False)
    assert judged(package, run(*events)) == [[fault], [warning]]


@pytest.mark.parametrize(
    "events",
    [
        run(event("STATE_SNAPSHOT", snapshot=GOOD), chunk(json.dumps(GOOD))),
        run(event("CUSTOM", name="other", value=BAD), chunk("", "other")),
        run(event("STATE_DELTA", delta=[{"op": "add", "path": "/m", "value": 1}])),
        [START, chunk('{"n":'), ERROR],
    ],
)
def test_what_is_not_known_to_break_one(package, events):
    assert judged(package, events) == [[], []]


def test_arguments_that_are_not_json(package):
    twice, warning = '{"n":1}{"n":1}', ("invalid-arguments", "", False)
    plain = load_package(Options())
    assert judged(plain, run(chunk(twice))) == [[warning], [warning]]
    assert judged(package, run(chunk(twice)))[0] == [("invalid-payload", "", True)]


def test_own_types_are_checked(tmp_path):
    model = "from pydantic import BaseModel\nclass Count(BaseModel):\n    n: int\n"
    (tmp_path / "mine.py").write_text(model)
    (tmp_path / "pyproject.toml").write_text(CONFIG.replace("count.json", "mine:Count"))
    events = [event("STATE_SNAPSHOT", snapshot=each) for each in (GOOD, BAD)]
    (tmp_path / "s").write_bytes(sse(run(*events, chunk("{}"))))
    done = quick_cli("validate", "s", "--format", "json", cwd=tmp_path)
    faults = json.loads(done.stdout)["faults"]
    assert [(f["line"], f["path"]) for f in faults] == [(5, "/n"), (9, "/n")]


def test_the_schema_is_the_projects_unless_a_flag_says_otherwise(tmp_path):
    old = next(version for version in BUNDLED_SCHEMAS if version != "1.0")
    packages = "".join(
        f'[[tool.agui-codegen.packages]]\nout = "{out}"\nschema = "{schema}"\n'
        for out, schema in {"a": old, "b": "fork.json"}.items()
    )
    (tmp_path / "pyproject.toml").write_text(packages)
    (tmp_path / "s").write_bytes(sse(run()))
    for command in "validate", "replay":
        refused = quick_cli(command, "s", cwd=tmp_path)
        assert refused.returncode == 2
        assert "--package with one of a, b" in refused.stderr
        missing = quick_cli(command, "s", "--package", "b", cwd=tmp_path)
        assert "fork.json" in missing.stderr
    assert quick_cli("validate", "s", "--schema", "1.0", cwd=tmp_path).returncode == 0


def test_a_file_that_cannot_be_read_hides_no_other(tmp_path):
    (tmp_path / "faulty").write_bytes(sse([START]))
    (tmp_path / "empty").touch()
    done = quick_cli("validate", "empty", "faulty", "--format", "json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, result["valid"]) == (2, False)
    assert [fault["file"] for fault in result["faults"]] == ["faulty"]
    assert [error["file"] for error in result["errors"]] == ["empty"]


def test_replay_shows_custom_events_and_lists_events(tmp_path):
    custom = event("CUSTOM", name="a\n\x1b", value="\x9b")
    events = run(*text("m", "one"), custom, *text("n", "two"))
    (file := tmp_path / "s").write_bytes(sse(events))
    assert quick_cli("replay", file).stdout.splitlines()[:3] == [
        "assistant: one",
        'custom a\\n\\x1b: "\\x9b"',
        "assistant: two",
    ]
    lines = quick_cli("replay", file, "--events").stdout.splitlines()
    assert [line.split()[1] for line in lines] == [e["type"] for e in events]
    assert all(line.isprintable() for line in lines)
    as_json = quick_cli("replay", file, "--events", "--format", "json").stdout
    assert json.loads(as_json)["events"] == events


async def counter(request):
    body = await request.json()
    turn = len(body["messages"])
    bump = [{"op": "replace", "path": "/n", "value": turn}]
    first, *middle, last = run(
        (
            event("ACTIVITY_DELTA", patch=bump, **PLAN)
            if turn > 1
            else event("ACTIVITY_SNAPSHOT", content=GOOD, **PLAN)
        ),
        event("STATE_DELTA", delta=bump),
        event("CUSTOM", name="tick", value=BAD),
        *text(f"m{turn}", "ok"),
    )
    ids = {key: body[key] for key in ("threadId", "runId")}
    content = sse([first | ids, *middle, last | ids])
    return Response(content, media_type="text/event-stream")


async def endless(request):
    async def chunks():
        yield sse([START])
        while True:
            yield b": alive\n\n"
            await asyncio.sleep(0.05)

    return StreamingResponse(chunks(), media_type="text/event-stream")


@pytest.fixture(scope="module")
def url():
    routes = [Route(f"/{f.__name__}", f, methods=["POST"]) for f in (counter, endless)]
    with serving(Starlette(routes=routes)) as address:
        yield f"http://{address}"


def test_a_recording_gives_the_same_conversation(url, tmp_path):
    request = {"threadId": "t", "runId": "r", "messages": [], "state": {"n": 0, "k": 1}}
    given, file = tmp_path / "request.json", tmp_path / "chat.sse"
    given.write_text(json.dumps(request | {"forwardedProps": {"key": "sesame"}}))
    options = "--input", given, "--record", file, "-H", "X-Key: sesame"
    address = f"{url}/counter?key=sesame"
    done = cli("run", address, *options, "--format", "json", stdin="one\ntwo\n")
    live = json.loads(done.stdout)
    roles = ["user", "activity", "assistant", "user", "assistant"]
    assert [message["role"] for message in live["messages"]] == roles
    assert live["state"] == {"n": 3, "k": 1} and len(live["custom"]) == 2
    assert "sesame" not in file.read_text()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert json.loads(quick_cli("replay", file, "--format", "json").stdout) == live
    assert quick_cli("validate", file).stdout == "16 events, no faults.\n"


def test_run_warns_of_a_broken_payload(url, project):
    done = quick_cli("run", f"{url}/counter", "hi", cwd=project)
    assert done.returncode == 0 and 'custom tick: {"n": "one"}' in done.stdout
    assert "warning: [invalid-payload] custom tick /n" in done.stderr


def test_a_run_that_never_ends_times_out(url):
    done = quick_cli("run", f"{url}/endless", "hi", "--timeout", "1", "--events")
    assert done.returncode == 2 and "had not ended after 1 s" in done.stderr
    assert done.stdout.startswith("1: RUN_STARTED {")
