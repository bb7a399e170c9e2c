import asyncio
import json
import pickle
from contextlib import suppress

import pytest
from starlette.testclient import TestClient

from tests import every_event
from tests.building import build
from tests.helpers import (
    PAYLOADS_CONFIG,
    call,
    caller,
    consume,
    event,
    message,
    submodule,
    without_raw_and_custom,
)

REQUEST = {"threadId": "t", "runId": "r", "messages": []}
PAD = {"pad": "x" * 200}


@pytest.fixture
def server(agui):
    return submodule(agui, "server")


@pytest.fixture
def writer(agui, server):
    return lambda **more: server.RunWriter(agui.decode_input(REQUEST | more))


def served(server, agent, **more):
    response = TestClient(server.agent_app(agent)).post("/", json=REQUEST | more)
    return [json.loads(line[5:]) for line in response.iter_lines() if line]


def test_every_kind_of_event(agui, server):
    types = set()
    endings = {"go": "success", "ask": "interrupt", "cancel": "cancelled", "fail": None}
    for prompt, outcome in endings.items():
        events = served(
            server, every_event.agent, messages=[message("m", content=prompt)]
        )
        seen = consume(agui, events)
        assert (seen.error, seen.warnings, seen.state["found"]) == (None, [], ["rain"])
        if outcome:
            assert events[-1]["type"] == "RUN_FINISHED"
            assert events[-1].get("outcome", {"type": "success"})["type"] == outcome
        else:
            assert events[-1]["code"] == "timeout"
        types |= {each["type"] for each in events}
    assert types == set(agui.EventType)


def test_the_server_reports_hand_written_events_and_closes_them(server):
    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        yield event("STEP_STARTED", stepName="s")
        for each in *run.tool_call("f", {}, tool_call_id="own"), *call("hand")[:-1]:
            yield each
        yield run.finish()

    *_, call_end, step_end, finished = served(server, agent)
    assert (call_end["type"], step_end["type"]) == ("TOOL_CALL_END", "STEP_FINISHED")
    assert finished["outcome"]["pendingToolCallIds"] == ["own", "hand"]


@pytest.mark.parametrize("failure", ["raises", "stalls"])
def test_a_fallback_follows_a_failed_source(agui, server, failure):
    async def source():
        yield "Well"
        if failure == "stalls":
            await asyncio.Event().wait()
        raise OSError

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        with suppress(OSError):
            async with asyncio.timeout(0.2):
                async for each in run.stream_text(source()):
                    yield each
        for each in run.text("Sorry"):
            yield each
        yield run.finish()

    types = [each["type"].rpartition("_")[2] for each in served(server, agent)]
    assert types == ["STARTED", *["START", "CONTENT", "END"] * 2, "FINISHED"]


def test_an_empty_source_leaves_no_message(writer):
    assert list(writer().text(["", ""])) == []


def test_approval_is_asked_only_for_a_waiting_call(writer):
    run = writer()
    run.tool_call("f", {}, tool_call_id="a")
    run.tool_call("f", {}, tool_call_id="b")
    run.tool_result("done", "b")
    assert run.ask_approval("?").tool_call_id == "a"
    run.tool_result("done")
    for call_id in None, "b":
        with pytest.raises(ValueError, match="call"):
            run.ask_approval("?", call_id)


def test_parts_in_wire_form_are_parts(agui, writer):
    parts, data = [{"type": "text", "text": "x"}], [{"type": "text", "rows": 1}]
    assert agui.to_wire(writer().tool_result(parts, "c"))["content"] == parts
    assert json.loads(writer().tool_result(data, "c").content) == data


def test_state_is_patched_from_a_copy(agui, server):
    request = agui.decode_input(REQUEST | {"state": PAD | {"n": 1}})
    run = server.RunWriter(request)
    request.state["n"] = True
    patch = agui.encode(run.state(request.state).delta)
    assert patch == b'[{"op":"replace","path":"/n","value":true}]'
    assert run.state(agui.StateSnapshotEvent(snapshot=request.state)).delta == []
    small = {"n": [1]}
    whole = run.state(small)
    small["n"].clear()
    assert whole.snapshot == {"n": [1]}


def test_answers_are_read_from_the_request(writer):
    asked = writer().ask_approval("?", "c").id
    payload = {"approved": True, "editedArgs": {"x": 2}}
    run = writer(
        messages=[caller("m", "c", "d"), message("n", "tool", toolCallId="d")],
        tools=[{"name": "tool", "description": ""}],
        resume=[
            {"interruptId": asked, "status": "resolved", "payload": payload},
            {"interruptId": "other", "status": "cancelled", "payload": payload},
        ],
    )
    [approval], [answer] = run.approvals(), run.tool_answers()
    assert (approval.is_approved, approval.arguments) == (True, {"x": 2})
    assert not run.answers()["other"].is_approved
    assert (answer.call.id, answer.message.content) == ("d", "hi")


def test_a_pickled_writer_goes_on(writer):
    run = writer()
    run.start_step("s")
    types = [each.type for each in pickle.loads(pickle.dumps(run)).end()]
    assert types == ["STEP_FINISHED", "RUN_FINISHED"]


def test_typed_payloads(tmp_path, backend):
    agui = build(tmp_path, backend=backend, config=PAYLOADS_CONFIG, extras=["server"])
    payloads = submodule(agui, "payloads")
    run = submodule(agui, "server").RunWriter(agui.decode_input(REQUEST))
    trip = payloads.Trip(city="x" * 200, stays=[])
    assert run.payload(payloads.make_state_snapshot(trip)).type == "STATE_SNAPSHOT"
    trip.stays.append(payloads.Stay(hotel="H", nights=1))
    assert agui.to_wire(run.payload(payloads.make_state_snapshot(trip)).delta) == [
        {"op": "add", "path": "/stays/0", "value": {"hotel": "H", "nights": 1}}
    ]


def test_a_payload_is_tagged_and_patched(agui, writer):
    helper = writer().subagent("helper")
    tag = {"subagentRunId": helper.start().subagent_run_id}
    ids = {"messageId": "a", "activityType": "plan"}

    def sent(wire):
        return agui.to_wire(helper.payload(agui.decode_event(wire)))

    custom = event("CUSTOM", name="n", value=None)
    first = event("ACTIVITY_SNAPSHOT", content=PAD, **ids)
    assert (sent(custom), sent(first)) == (custom | tag, first | tag)
    patch = [{"op": "add", "path": "/n", "value": 1}]
    assert sent(first | {"content": PAD | {"n": 1}}) == event(
        "ACTIVITY_DELTA", patch=patch, **ids, **tag
    )
    with pytest.raises(TypeError, match="STEP_STARTED"):
        sent(event("STEP_STARTED", stepName="s"))


def test_the_official_objects_are_read(agui, api, server):
    core = pytest.importorskip("ag_ui.core")
    yes = {
        "interruptId": "approve-c",
        "status": "resolved",
        "payload": {"approved": True},
    }
    function = {"name": "f", "arguments": "{}"}
    calls = [{"id": "c", "type": "function", "function": function}]
    messages = [{"id": "a", "role": "assistant", "toolCalls": calls}]
    request = core.RunAgentInput(**REQUEST | {"messages": messages, "resume": [yes]})
    run = server.RunWriter(request)
    assert [(a.call.id, a.is_approved) for a in run.approvals()] == [("c", True)]
    assert agui.to_wire(run.messages(request.messages).messages) == messages
    part = {"type": "text", "text": "x"}
    for parts in [part], (core.TextInputContent(text="x"),):
        for answer in run.tool_result(parts, "c"), api.tool_result("c", parts):
            assert agui.to_wire(answer)["content"] == [part]
    assert api.tool_result("c", [part, 1]).content == '[{"type":"text","text":"x"},1]'


@pytest.mark.parametrize(
    "slip, advice",
    [
        (lambda run: run.text("x"), "in a loop"),
        (lambda run: run.tool_call("f", {}), "in a loop"),
        (lambda run: run.ask("why"), "an interrupt"),
    ],
)
def test_a_wrong_yield_is_named(agui, server, slip, advice):
    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        yield slip(run)

    run_agent = submodule(agui, "server.testing").run_agent
    for wrap in lambda same: same, submodule(agui, "server.middleware").coalesce():
        with pytest.raises(TypeError, match=advice):
            asyncio.run(run_agent(wrap(agent)))
    with pytest.raises(TypeError, match=r"agent\(input\)"):
        server.AgentResponse(agui.decode_input(REQUEST), agent)


def test_a_fork_needs_no_more_than_in_the_first_release(tmp_path, backend):
    schema = without_raw_and_custom()
    definitions = schema["$defs"]
    for field in "state", "tools", "resume":
        del definitions["RunAgentInput"]["properties"][field]
    del definitions["ResumeEntry"]
    del definitions["Interrupt"]["allOf"]  # Its subagentRunId.
    fork = build(tmp_path, schema, backend=backend, extras=["server"])
    server = submodule(fork, "server")

    async def agent(request):
        run = server.RunWriter(request)
        yield run.start()
        assert (run.approvals(), run.tool_answers()) == ([], [])
        with pytest.raises(fork.DecodeError, match="CUSTOM"):
            run.custom("n", 1)
        for each in run.tool_call("f", {}):
            yield each
        run.ask_approval("May I?")
        yield run.finish()

    assert served(server, agent)[-1]["outcome"]["type"] == "interrupt"
