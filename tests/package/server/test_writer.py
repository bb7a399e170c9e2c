import asyncio
import json
import pickle
from contextlib import suppress

import pytest
from starlette.testclient import TestClient

from tests import every_event
from tests.helpers import call, caller, consume, event, message, submodule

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
    run.tool_result("done")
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
