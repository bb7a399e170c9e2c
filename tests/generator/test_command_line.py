"""What every command has in common: help, errors, `-o` and `-q`."""

import json
import re
import shlex

import pytest

import agui_codegen
from agui_codegen._cli import root
from tests.helpers import ROOT, quick_cli, save

WEATHER = ROOT / "examples/weather.sse"
SMALL = "--only", "models", "--backend", "dataclasses"


@pytest.mark.parametrize("command", ["", *root.commands])
def test_help_has_examples_and_no_parser_notation(command):
    done = quick_cli(*command.split(), "--help")
    text, _, examples = done.stdout.partition("Examples:\n")
    assert done.returncode == 0 and "-q, --quiet" in text
    assert not re.search(r"[{}<>|]|\[(required|default)|[a-z]\.\.\.", text)
    assert examples
    for example in examples.splitlines():
        _, name, *arguments = shlex.split(example)
        root.commands[name].make_context(name, arguments)


def test_version_and_no_command():
    assert quick_cli("--version").stdout == f"agui-codegen {agui_codegen.__version__}\n"
    done = quick_cli()
    assert (done.returncode, "Commands:" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("genrate", 'genrate: no such command; did you mean "generate"?'),
        ("generate --ot x", '--ot: no such option; did you mean "--out"?'),
        ("--nonsense", "--nonsense: no such option; see `agui-codegen --help`"),
        ("generate --out", "--out: it needs a value"),
        ("generate --out --check", "--out: it needs a value"),
        ("generate --check=yes", "--check: it takes no value"),
        ("generate -o x --with server,clint", 'did you mean "client"?'),
        ("generate 1.0 --schema 1.1", "the schema is given twice"),
        ("diff 1.0", "diff: NEW is missing"),
        ("diff 1.0 1.1 1.2", 'diff: unexpected argument "1.2"'),
        ("diff 1.0 1.1 --format jsn", 'unknown value "jsn"; did you mean "json"?'),
        ("validate", "validate: SOURCE is missing"),
        ("validate a --timeout 0", "give a number of seconds above 0"),
        ("validate a --timeout soon", "give a number of seconds above 0"),
        ("replay a '--\x1b[2J'", r"--\x1b[2J: no such option"),
    ],
)
def test_a_usage_error_is_one_line_like_any_other(tmp_path, line, expected):
    done = quick_cli(*shlex.split(line), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r"error: .+: .+; .+\n", done.stderr)
    assert expected in done.stderr
    assert not list(tmp_path.iterdir())


def test_generate_speaks_only_of_what_differs(tmp_path):
    def generate(*more):
        done = quick_cli("generate", "-o", "agui", *more, cwd=tmp_path)
        return done.returncode, done.stdout, done.stderr

    status, found, _ = generate("--only", "models,codec", "--check")
    assert status == 1 and re.fullmatch(r"missing: agui \(\d+ files\)\n", found)
    assert "pip install" in generate("--only", "models,codec")[2]
    assert generate("--only", "codec") == (0, "", "")
    assert generate("--only", "codec", "--check") == (0, "", "")
    *_, said = generate("--only", "codec", "--schema", "1.1")
    assert re.fullmatch(r"Wrote \d files to agui\.\n", said)
    assert generate(*SMALL, "-q") == (0, "", "")


@pytest.mark.parametrize(
    "arguments",
    [
        ["bundle"],
        ["diff", "1.1", "1.0"],
        ["validate", WEATHER, "--format", "json"],
        ["replay", WEATHER],
    ],
    ids=lambda arguments: arguments[0],
)
def test_out_takes_the_place_of_stdout(tmp_path, arguments):
    shown = quick_cli(*arguments, cwd=tmp_path)
    saved = quick_cli(*arguments, "-o", "new/result", "-q", cwd=tmp_path)
    assert (saved.returncode, saved.stdout) == (shown.returncode, "")
    assert (tmp_path / "new/result").read_text("utf-8") == shown.stdout != ""


@pytest.mark.parametrize(
    "line", ["bundle kept", "diff 1.0 kept", "validate kept", "diff 1.0 absent"]
)
def test_out_replaces_no_input_and_nothing_after_a_failure(tmp_path, line):
    kept = save(tmp_path / "kept", {"$ref": "1.0"})
    assert quick_cli(*line.split(), "-o", "kept", cwd=tmp_path).returncode == 2
    assert json.loads(kept.read_text()) == {"$ref": "1.0"}


def test_quiet_leaves_only_findings(tmp_path):
    for arguments in ("-q", "validate", WEATHER), ("diff", "1.0", "1.0", "-q"):
        done = quick_cli(*arguments)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    capture = save(tmp_path / "log.json", {"events": [{"type": "RUN_STARTED"}]})
    done = quick_cli("validate", capture, "-q")
    assert (done.returncode, done.stderr) == (1, "") and "missing-field" in done.stdout
    assert "read 1 event" in quick_cli("validate", capture).stderr


def test_accept_lets_only_the_named_break_pass(tmp_path):
    fields = {"properties": {"a": {}, "b": {}}, "title": "Trip", "type": "object"}
    save(tmp_path / "old.json", fields)
    save(tmp_path / "new.json", fields | {"required": ["a", "b"]})
    command = "diff", "old.json", "new.json", "--accept", "Trip.a", "--accept"
    done = quick_cli(*command, "Trip.c", cwd=tmp_path)
    assert (done.returncode, "warning: --accept Trip.c" in done.stderr) == (1, True)
    done = quick_cli(*command, "Trip.b", cwd=tmp_path)
    assert (done.returncode, "Trip.b" in done.stdout) == (0, True)
