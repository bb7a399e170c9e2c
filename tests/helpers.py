"""What the tests share: paths, the command line, and shorthand for events."""

import importlib
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("AGUI_SHARED", ROOT.parent / "shared"))
REFERENCE = ROOT / "tests/reference"
PAYLOADS_CONFIG = ROOT / "examples/typed_payloads/pyproject.toml"

needs_shared = pytest.mark.skipif(
    not (SHARED / "spec").is_dir(),
    reason="the official AG-UI files are absent; set AGUI_SHARED to their folder",
)
needs_node = pytest.mark.skipif(
    not shutil.which("node"), reason="Node is not installed"
)
needs_reference = pytest.mark.skipif(
    not (shutil.which("node") and (REFERENCE / "node_modules").is_dir()),
    reason="the official client is absent; run `npm install` in tests/reference",
)


def shared_files(pattern):
    """Return parameters for a test, which is skipped once if there are none."""
    paths = sorted(SHARED.glob(pattern))
    return [pytest.param(p, id=p.stem) for p in paths] or [
        pytest.param(None, marks=needs_shared)
    ]


def load(path):
    return json.loads(Path(path).read_text("utf-8"))


def bundled_schema(version="1.0"):
    return load(ROOT / f"schema/{version}.json")


def save(path, data):
    path.write_text(json.dumps(data), "utf-8")
    return path


def add_event(schema, name, kind, properties=None, required=()):
    definitions = schema["$defs"]
    definitions["EventType"]["enum"].append(kind)
    definitions["Event"]["oneOf"].append({"$ref": f"#/$defs/{name}"})
    definitions[name] = {
        "type": "object",
        "allOf": [{"$ref": "#/$defs/BaseEvent"}],
        "properties": {"type": {"const": kind}, **(properties or {})},
        "required": ["type", *required],
        "unevaluatedProperties": False,
    }
    return schema


def submodule(package, name):
    return importlib.import_module(f"{package.__name__}.{name}")


def python(*arguments, cwd=ROOT, stdin="", **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def cli(*arguments, **options):
    result = python("-m", "agui_codegen", *arguments, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def quick_cli(*arguments, cwd=ROOT):
    """As `cli`, in this process. It has no stdin, and warnings go to `caplog`."""
    from agui_codegen._cli import main

    argv, out, err = (
        ["agui-codegen", *map(str, arguments)],
        io.StringIO(),
        io.StringIO(),
    )
    with (
        chdir(cwd),
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch.object(sys, "argv", argv),
        pytest.raises(SystemExit) as end,
    ):
        main()
    status = end.value.code or 0
    return subprocess.CompletedProcess(argv, status, out.getvalue(), err.getvalue())


def event(kind, **fields):
    return {"type": kind, **fields}


START = event("RUN_STARTED", threadId="t", runId="r")
FINISH = event("RUN_FINISHED", threadId="t", runId="r")
ERROR = event("RUN_ERROR", message="boom")


def run(*events):
    return [START, *events, FINISH]


def text(message_id, *deltas, family="TEXT_MESSAGE", **fields):
    opener = {"role": "reasoning"} if family == "REASONING_MESSAGE" else {}
    return [
        event(f"{family}_START", messageId=message_id, **opener, **fields),
        *(event(f"{family}_CONTENT", messageId=message_id, delta=d) for d in deltas),
        event(f"{family}_END", messageId=message_id),
    ]


def call(call_id, *deltas, name="tool", **fields):
    return [
        event("TOOL_CALL_START", toolCallId=call_id, toolCallName=name, **fields),
        *(event("TOOL_CALL_ARGS", toolCallId=call_id, delta=d) for d in deltas),
        event("TOOL_CALL_END", toolCallId=call_id),
    ]


def result(message_id, call_id, content="ok", **fields):
    return event(
        "TOOL_CALL_RESULT",
        messageId=message_id,
        toolCallId=call_id,
        content=content,
        **fields,
    )


def patch(op, path, **members):
    return event("STATE_DELTA", delta=[{"op": op, "path": path, **members}])


def message(message_id, role="user", content="hi", **fields):
    return {"id": message_id, "role": role, "content": content, **fields}


def snapshot(*messages):
    return event("MESSAGES_SNAPSHOT", messages=list(messages))


def caller(message_id, *call_ids, arguments=""):
    function = {"name": "tool", "arguments": arguments}
    calls = [
        {"id": c, "type": "function", "function": dict(function)} for c in call_ids
    ]
    return {"id": message_id, "role": "assistant", "toolCalls": calls}


def sse(events):
    return "".join(f"data: {json.dumps(e)}\n\n" for e in events).encode()


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


class Consumed:
    """All that a consumer made of a stream, as plain data."""

    def __init__(self, agui, chunks, *start, **options):
        self.warnings, self.events, self.error = [], [], None
        self.consumer = agui.Consumer(
            *start, on_warning=self.warnings.append, **options
        )
        try:
            for applied in self.consumer.stream(chunks):
                self.events.append(agui.to_wire(applied))
        except agui.AguiError as error:
            self.error = error
        self.messages = agui.to_wire(self.consumer.messages)
        self.state, self.run = self.consumer.state, self.consumer.run
        self.codes = [warning.code for warning in self.warnings]
        self.types = [applied["type"] for applied in self.events]


def consume(agui, events, *start, **options):
    return Consumed(agui, [sse(events)], *start, **options)


def without_raw_and_custom():
    schema = bundled_schema()
    definitions = schema["$defs"]
    for name, kind in ("RawEvent", "RAW"), ("CustomEvent", "CUSTOM"):
        definitions["EventType"]["enum"].remove(kind)
        definitions["Event"]["oneOf"].remove({"$ref": f"#/$defs/{name}"})
        del definitions[name]
    return schema
