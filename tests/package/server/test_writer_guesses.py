"""Where a call could mean several things, the writer refuses."""

import asyncio

import pytest

from tests.helpers import submodule


def writer(agui, **more):
    wire = {"threadId": "t", "runId": "r", "messages": [], **more}
    return submodule(agui, "server").RunWriter(agui.decode(agui.RunAgentInput, wire))


@pytest.mark.parametrize("method", ["tool_result", "ask_approval"])
def test_one_of_several_calls_must_be_named(agui, method):
    run = writer(agui)
    for call_id in "ab":
        run.tool_call("f", {}, tool_call_id=call_id)
    with pytest.raises(ValueError, match=r"several calls.*pass tool_call_id"):
        getattr(run, method)("x")
    getattr(run, method)("x", "b")
    assert getattr(run, method)("x").tool_call_id == "a"


def test_an_approved_call_of_the_run_before_is_waiting_too(agui):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": ""}}
    run = writer(
        agui,
        messages=[{"id": "m", "role": "assistant", "toolCalls": [call]}],
        resume=[
            {
                "interruptId": "approve-a",
                "status": "resolved",
                "payload": {"approved": True},
            }
        ],
    )
    run.tool_call("f", {}, tool_call_id="b")
    with pytest.raises(ValueError, match="several calls"):
        run.tool_result("x")
    run.tool_result("x", "a")
    assert run.tool_result("x").tool_call_id == "b"
    with pytest.raises(ValueError, match="no call"):
        run.tool_result("x")


@pytest.mark.parametrize(
    "between", [lambda run: list(run.reasoning("")), lambda r: r.encrypted_value("1")]
)
def test_an_encrypted_value_never_goes_to_other_reasoning(agui, between):
    run = writer(agui)
    list(run.reasoning("first"))
    between(run)
    with pytest.raises(ValueError, match="no reasoning"):
        run.encrypted_value("2")


def test_a_call_that_broke_off_is_not_offered(agui):
    async def pieces():
        yield '{"path": "/tm'
        raise ConnectionError

    async def write():
        async for _ in run.stream_tool_call("delete", pieces()):
            pass

    run = writer(agui)
    with pytest.raises(ConnectionError):
        asyncio.run(write())
    with pytest.raises(ValueError, match="broke off"):
        run.end()
    run.tool_result("The model is away.")
    assert run.finish().outcome is None
