"""A fork's events and request fields, in every part that keeps a thread."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from tests.building import package_files, write_files
from tests.helpers import (
    ROOT,
    call,
    cli,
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

FORK = {
    "$ref": "1.0",
    "$defs": {
        "NoteEvent": {
            "properties": {"type": {"const": "NOTE"}, "text": {"type": "string"}},
            "required": ["text"],
        },
        "RunAgentInput": {
            "properties": {"tenantId": {"type": "string"}, "tier": {"type": "integer"}},
            "required": ["tenantId"],
        },
    },
}
TENANT = {"tenantId": "acme"}
NOTE = event("NOTE", text="x")


@pytest.fixture
def fork(built, backend):
    return built(FORK, backend=backend, extras=("client", "runs"))


@pytest.fixture
def effects(fork):
    def note(event, thread):
        count = thread.state.get("notes", 0) + 1
        yield fork.StateDeltaEvent(
            delta=[{"op": "add", "path": "/notes", "value": count}]
        )
        yield fork.TextMessageChunkEvent(message_id=f"n{count}", delta=event.text)

    return {fork.NoteEvent: note}


def contents(thread):
    return {m.id: m.content for m in thread.messages if m.role == "assistant"}


@pytest.mark.every_backend
def test_an_effect_leaves_what_is_open_alone(fork, effects):
    start, *rest = text("m", "a")
    opening, *arguments = call("c", "{}", parentMessageId="m")
    chunk = event("TEXT_MESSAGE_CHUNK", delta="b")
    events = run(
        *(start, opening, NOTE, *rest, *arguments),
        *({**chunk, "messageId": "k"}, NOTE, chunk),
    )
    consumer, reducer = fork.Consumer(effects=effects), fork.Reducer(effects=effects)
    given = list(consumer.stream([sse(events)]))
    assert given == list(fork.Consumer().stream([sse(events)]))
    for wire in events:
        reducer.apply(fork.decode_event(wire))
    for thread in consumer, reducer:
        assert contents(thread) == {"m": "a", "n1": "x", "k": "bb", "n2": "x"}
        assert (thread.state, thread.run.pending_tool_call_ids) == ({"notes": 2}, ["c"])


def test_a_faulty_effect_is_named_and_changes_nothing(fork):
    change = fork.StateSnapshotEvent(snapshot=1)
    ending, note = fork.RunErrorEvent(message="m"), fork.decode_event(NOTE)
    for made in None, "text", [change, NOTE], [change, ending], [note]:
        reducer = fork.Reducer(effects={fork.NoteEvent: lambda e, t, made=made: made})
        with pytest.raises(TypeError, match="the effect of NOTE"):
            reducer.apply(note)
        assert reducer.state == {}
    for key in "NOTE", fork.StateDeltaEvent, fork.TextMessageChunkEvent, fork.Tool:
        with pytest.raises(TypeError, match="effects: "):
            fork.Reducer(effects={key: lambda event, thread: ()})


@pytest.fixture
def served(fork, effects, tmp_path):
    runs = submodule(fork, "runs")
    place = SimpleNamespace(requests=[], events=[NOTE], effects=effects)

    async def agent(request):
        place.requests.append(request)
        ids = {"threadId": request.thread_id, "runId": request.run_id}
        yield event("RUN_STARTED", **ids)
        for wire in place.events:
            yield wire
            await asyncio.sleep(0)
        yield event("RUN_FINISHED", **ids)

    store = runs.SQLiteStore(tmp_path / "runs.sqlite")
    app = runs.runs_app(
        {"a": agent}, owner=runs.anonymous, store=store, effects=effects
    )
    with serving(app) as address:
        place.agent, place.url = agent, f"http://{address}/agent/a/run"
        place.client = lambda **options: submodule(fork, "client").Client(
            place.url, thread_id="t", effects=effects, request_fields=TENANT, **options
        )
        yield place


@pytest.mark.parametrize(("count", "size"), [(1, 1), (30, 5000)])
def test_a_stored_thread_applies_an_effect_once(served, count, size):
    served.events = [event("NOTE", text="x" * size)] * count  # Some pass a checkpoint.
    first, second = served.client(), served.client()
    assert [e.type for e in first.run("one")].count("NOTE") == count
    for client in first, second:
        list(client.connect())
        assert client.state == {"notes": count} and len(contents(client)) == count
    list(second.run("two"))
    assert served.requests[-1].state == {"notes": count}
    list(second.retry())
    list(first.connect())
    assert first.state == second.state == {"notes": 2 * count}
    assert first.messages == second.messages and len(contents(first)) == 2 * count


def test_a_call_that_an_effect_makes_is_pending(fork, served):
    def ask(event, thread):
        yield fork.ToolCallChunkEvent(tool_call_id="c", tool_call_name="t", delta="{}")

    served.effects[fork.NoteEvent] = ask
    first, second = served.client(), served.client()
    assert [len(first.pending_tool_calls) for _ in first.run("one")] == [0, 1, 1]
    list(second.connect())
    assert second.pending_tool_calls == first.pending_tool_calls


def test_a_faulty_effect_fails_a_stored_run_and_spares_its_thread(fork, served, caplog):
    client = served.client()
    served.effects[fork.NoteEvent] = lambda event, thread: [3]
    assert [e.type for e in client.run("one")] == ["RUN_STARTED", "RUN_ERROR"]
    assert "the effect of NOTE" in caplog.text
    assert list(served.client().connect())[-1].type == "RUN_ERROR"


def test_request_fields_pass_a_retry_a_gateway_and_a_store(fork, served, built):
    plain = built(extras=("client", "server"))  # It does not know the fields.
    remote = submodule(plain, "client").remote_agent(served.url)
    with serving(submodule(plain, "server").agent_app(remote)) as address:
        client = submodule(fork, "client").Client(f"http://{address}/")
        with pytest.raises(fork.DecodeError, match="tenantId"):
            list(client.run("one"))
        client.request_fields = TENANT
        list(client.run("one", request_fields={"tenant_id": "other", "tier": 2}))
        list(client.retry())
        list(client.run("two"))
        for name in "tenant", "runId", "thread_id":
            with pytest.raises(fork.EncodeError, match=r'expected .*"tenantId"'):
                list(client.run("three", request_fields={name: "x"}))
    sent = [(request.tenant_id, request.tier) for request in served.requests]
    assert sent == [("other", 2), ("other", 2), ("acme", None)]


def test_the_run_command_sends_request_fields_with_every_turn(served, tmp_path):
    command = "run", served.url, "--schema", save(tmp_path / "fork.json", FORK)
    refused = quick_cli(*command, "hi")
    assert refused.returncode == 2 and "give a request with --input" in refused.stderr
    request = {"threadId": "t", "runId": "r", "messages": [], "tier": 2, **TENANT}
    given = save(tmp_path / "request.json", request)
    assert cli(*command, "--input", given, stdin="one\ntwo\n").returncode == 0
    assert [(r.tenant_id, r.tier) for r in served.requests] == [("acme", 2)] * 2


def test_a_required_request_field_can_be_null(built):
    fields = {"properties": {"org": {"type": ["string", "null"]}}, "required": ["org"]}
    fork = built({"$ref": "1.0", "$defs": {"RunAgentInput": fields}}, extras=["server"])
    testing = submodule(fork, "server.testing")
    running = testing.run_agent(testing.ScriptedAgent([]), request_fields={"org": None})
    assert fork.to_wire(asyncio.run(running).input)["org"] is None


def test_the_async_client_takes_both(fork, served, effects):
    async def talk():
        options = {"effects": effects, "request_fields": TENANT}
        async with submodule(fork, "client").AsyncClient(served.url, **options) as one:
            assert [e.type async for e in one.run("hi")].count("NOTE") == 1
            return one.state, contents(one)

    assert asyncio.run(talk()) == ({"notes": 1}, {"n1": "x"})


def test_run_agent_takes_both(fork, effects):
    testing = submodule(fork, "server.testing")
    agent = testing.ScriptedAgent(NOTE)
    done = asyncio.run(testing.run_agent(agent, effects=effects, request_fields=TENANT))
    assert (done.state, done.input.tenant_id) == ({"notes": 1}, "acme")


MORE_TYPED = """
from agui import CustomEvent, Reducer

def custom(event: CustomEvent, thread: ThreadView) -> list[StateDeltaEvent]:
    return []

EFFECTS = {ProgressEvent: progress}
Consumer(effects={ProgressEvent: progress, CustomEvent: custom})
reducer = Reducer(effects=EFFECTS)
reducer.apply(ProgressEvent(percent=5))
assert reducer.state == {"percent": 5}
"""


@pytest.mark.parametrize(
    "tool",
    [(), ("-m", "mypy", "--strict"), pytest.param(("-m", "pyright"), marks=needs_node)],
)
def test_the_manuals_samples_run_and_are_typed(tmp_path, tool):
    page = (ROOT / "docs/schemas.md").read_text("utf-8")
    schema = tmp_path / "fork.json"
    schema.write_text(re.search(r"(?s)```json\n(.*?)```", page)[1])
    files = package_files(schema, backend="dataclasses", extras=["client"])
    write_files(tmp_path / "agui", files)
    samples = re.findall(r"(?s)```py\n(.*?)```", page)
    (tmp_path / "sample.py").write_text("\n".join([*samples, MORE_TYPED]))
    checked = python(*tool, "sample.py", cwd=tmp_path)
    assert checked.returncode == 0, checked.stdout + checked.stderr
