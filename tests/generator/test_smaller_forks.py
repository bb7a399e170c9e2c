"""A schema that drops or renames something generates each part that does not need it."""

import json
import sys

import pytest

from agui_codegen import CodegenError
from tests.building import build, package_files, write_files
from tests.helpers import (
    bundled_schema,
    call,
    event,
    needs_node,
    python,
    quick_cli,
    run,
    save,
    sse,
    submodule,
    text,
)
from tests.servers import serving


def without(*prefixes):
    schema = bundled_schema()
    definitions = schema["$defs"]
    for name in [name for name in definitions if name.startswith(prefixes)]:
        if name.endswith(("RunId", "Info", "Capabilities")):  # Others refer to these.
            continue
        kind = definitions.pop(name).get("properties", {}).get("type", {}).get("const")
        if kind in definitions["EventType"]["enum"]:
            definitions["EventType"]["enum"].remove(kind)
        for union in definitions["Event"]["oneOf"], definitions["Message"]["oneOf"]:
            union[:] = [one for one in union if one["$ref"] != f"#/$defs/{name}"]
    return schema


def renamed_steps():
    source = json.dumps(bundled_schema())
    return json.loads(
        source.replace("STEP_", "PHASE_")
        .replace("/Step", "/Phase")
        .replace('"Step', '"Phase')
    )


FAMILIES = "Step", "Reasoning", "Subagent", "Activity", "Custom", "Raw", "StateDelta"


@pytest.mark.parametrize(
    "schema",
    [
        without(*FAMILIES),
        without("ReasoningMessageChunk", "ToolCallChunk", "ActivityDelta"),
        renamed_steps(),
    ],
    ids=["families", "single events", "renamed"],
)
def test_the_parts_that_can_do_without_it_work(tmp_path, agui, backend, schema):
    is_numbered = "PhaseStartedEvent" not in schema["$defs"]
    extras = ["client", "protobuf"] if is_numbered else ["client"]
    small = build(tmp_path, schema, backend=backend, extras=extras)
    chunk = event("TEXT_MESSAGE_CHUNK", messageId="k", delta="b")
    events = [*text("m", "a"), *call("c", "{}", parentMessageId="m"), chunk]
    verifier = small.Verifier(producer=True)
    for wire in run(*events):
        verifier.check(small.decode_event(wire))
    verifier.close()
    consumer = small.Consumer()
    assert len(list(consumer.stream([sse(run(*events))]))) == 11
    if is_numbered:
        binding = submodule(small, "protobuf")
        ending = small.decode_event(run()[-1])
        assert binding.decode_event(binding.encode_event(ending)) == ending
    agent = submodule(agui, "server.testing").ScriptedAgent(events)
    with serving(submodule(agui, "server").agent_app(agent)) as address:
        client = submodule(small, "client").Client(f"http://{address}/")
        list(client.run("hi"))
    assert client.messages[1:] == consumer.messages
    assert [message.content for message in consumer.messages] == ["a", "b"]


def remedies(tmp_path, schema, **options):
    with pytest.raises(CodegenError) as refusal:
        build(tmp_path, schema, **options)
    return {problem.remedy for problem in refusal.value.problems}


def way_out(parts):
    return {f"restore it, or leave out {parts}: --only and --with choose the parts"}


def test_a_part_that_needs_it_is_named(tmp_path):
    assert remedies(tmp_path, without("Step"), extras=["server"]) == way_out("server")
    assert remedies(tmp_path, without("StepFinished")) == way_out("verifier, consumer")
    schema = bundled_schema()
    del schema["$defs"]["RunErrorEvent"]["properties"]["code"]
    assert remedies(tmp_path, schema) == way_out("verifier, consumer")
    small = build(tmp_path, schema, only=["codec", "dispatcher"])
    wire = event("RUN_ERROR", message="m")
    assert small.to_wire(small.decode_event(wire)) == wire


@pytest.fixture
def project(tmp_path):
    """A state and a tool as payloads, in a protocol that has little else."""
    save(tmp_path / "s.json", without(*FAMILIES, "TextMessageChunk", "ToolCallChunk"))
    save(tmp_path / "n.json", {"properties": {"n": {"type": "integer"}}})
    (tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nschema = "s.json"\nwith = ["client", "protobuf"]\n'
        '[tool.agui-codegen.payloads]\nstate = "n.json"\ntools.add = "n.json"\n'
    )
    return tmp_path


def test_payloads_need_only_their_own_events(project):
    wrong = event("STATE_SNAPSHOT", snapshot={"n": "one"})
    (project / "run.sse").write_bytes(sse(run(wrong)))
    assert "[invalid-payload]" in quick_cli("validate", "run.sse", cwd=project).stdout
    config = project / "pyproject.toml"
    text = config.read_text()
    for key, kind in ("custom", "CUSTOM"), ("activities", "ACTIVITY_SNAPSHOT"):
        config.write_text(f'{text}{key}.tick = "n.json"\n')
        with pytest.raises(CodegenError, match=f"sent as {kind}, which is gone"):
            package_files(config=config)


@pytest.mark.parametrize(
    "checker",
    [
        ("mypy", "--strict", "agui"),
        pytest.param(("pyright", "--pythonpath", sys.executable), marks=needs_node),
    ],
    ids=["mypy", "pyright"],
)
def test_a_smaller_package_passes_the_type_checkers(project, checker):
    files = package_files(config=project / "pyproject.toml", backend="dataclasses")
    write_files(project / "agui", files)
    save(project / "pyrightconfig.json", {"strict": ["agui"]})
    done = python("-m", *checker, cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
