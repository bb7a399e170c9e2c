import asyncio

import pytest

from tests.helpers import ERROR, FINISH, START, event, message, patch, submodule, text


@pytest.fixture
def testing(agui):
    return submodule(agui, "server.testing")


@pytest.fixture
def run(testing):
    return lambda *args, **options: asyncio.run(testing.run_agent(*args, **options))


def test_a_conversation_goes_on_with_results_and_answers(testing, run):
    agent = testing.ScriptedAgent(
        [patch("replace", "/n", value=2), lambda run: run.tool_call("pick", {})],
        ["Sure?", lambda run: run.ask("confirm")],
        "Done.",
    )
    tool = {"name": "pick", "description": "Picks", "parameters": {}}
    first = run(agent, "Go", messages=[message("0")], state={"n": 1}, tools=[tool])
    (call_id,) = first.run.pending_tool_call_ids
    second = run(agent, after=first, tool_results={call_id: {"picked": 1}})
    (question,) = second.run.interrupts
    third = run(agent, after=second, resume={question.id: True})
    contents = [one.content for one in third.messages]
    assert contents == ["hi", "Go", None, '{"picked":1}', "Sure?", "Done."]
    assert (third.state, third.run.status) == ({"n": 2}, "succeeded")
    assert (len(first.messages), first.input.state) == (3, {"n": 1})
    last = agent.requests[-1]
    assert (last.thread_id, last.tools[0].name) == (first.run.thread_id, "pick")
    assert last.resume[0].payload is True
    with pytest.raises(AssertionError, match="no script for request 4"):
        run(agent)


def test_the_agents_exception_is_raised_but_its_run_error_is_a_result(testing, run):
    with pytest.raises(KeyError, match="lost"):
        run(testing.ScriptedAgent(["Hm", KeyError("lost")]), "Go")
    assert run(testing.ScriptedAgent(ERROR), "Go").run.error.message == "boom"


def test_a_recorded_script_takes_the_requests_ids(testing, run):
    result = run(testing.ScriptedAgent([START, *text("m", "a"), FINISH]))
    assert (len(result.events), result.run.run_id) == (5, result.input.run_id)


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        ([event("TEXT_MESSAGE_END", messageId="m")], "SequenceError"),
        ([event("CUSTOM")], "DecodeError"),
        ([], "TruncatedStreamError"),
    ],
)
def test_a_broken_rule_is_raised_and_the_agent_closed(agui, run, rest, kind):
    closed = []

    async def agent(request):
        try:
            async with asyncio.TaskGroup():
                yield {**START, "threadId": request.thread_id, "runId": request.run_id}
                for one in rest:
                    yield one
        finally:
            closed.append(True)

    with pytest.raises(getattr(agui, kind)):
        run(agent, "Go")
    assert closed
