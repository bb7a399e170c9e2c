"""CopilotKit repeats the answer to an interrupt in a tool message, which is no result."""

import json
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.test import TestModel as ScriptedModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.testclient import TestClient

from tests.helpers import submodule

PROMPT = {"id": "u", "role": "user", "content": "Pay"}
REMARK = {"id": "remark", "role": "assistant", "content": "May I?"}
YES = {"status": "resolved", "payload": {"approved": True}}
ANSWERS = [
    (YES, '{"approved":true}'),
    ({"status": "resolved", "payload": {"approved": False}}, '{"approved":false}'),
    ({"status": "cancelled"}, '{"status":"cancelled"}'),
]


def calling(*names, id="a"):
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        for name in names
    ]
    return {"id": id, "role": "assistant", "toolCalls": calls}


def result(id, call, content='{"approved":true}'):
    return {"id": id, "role": "tool", "toolCallId": call, "content": content}


@pytest.fixture(params=["agent_app", "route", "websocket"])
def send(request, agui):
    """Run an agent, and return the messages that a client holds afterwards."""
    server = submodule(agui, "server")

    def send(agent, messages, **more):
        async def route(input: Annotated[object, Depends(server.read_input)]):
            return server.AgentResponse(input, agent(input))

        app = FastAPI()
        app.post("/route/")(route)
        app.mount("/", server.agent_app(agent, websocket=True))
        body = {"threadId": "t", "runId": "r", "messages": messages, **more}
        consumer, http = agui.Reducer(messages), TestClient(app)
        if request.param == "websocket":
            with http.websocket_connect("/") as socket:
                socket.send_json(body)
                events = [socket.receive_json()]
                while events[-1]["type"] not in ("RUN_FINISHED", "RUN_ERROR"):
                    events.append(socket.receive_json())
        else:
            path = "/route/" if request.param == "route" else "/"
            lines = http.post(path, json=body).text.splitlines()
            events = [json.loads(line[5:]) for line in lines if line[:5] == "data:"]
        for event in events:
            consumer.apply(agui.decode_event(event))
        assert events[-1]["type"] == "RUN_FINISHED"
        return consumer

    return send


@pytest.fixture
def seen_by_agent(agui, send):
    def seen_by_agent(messages, **more):
        seen = []

        def agent(request):
            seen.extend(message.id for message in request.messages)
            return idle()

        async def idle():
            yield {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
            yield {"type": "RUN_FINISHED", "threadId": "t", "runId": "r"}

        send(agent, messages, **more)
        return seen

    return seen_by_agent


def results(thread):
    return [message.content for message in thread.messages if message.role == "tool"]


@pytest.mark.parametrize(("answer", "repeat"), ANSWERS)
def test_the_result_takes_the_place_of_the_repeat(agui, send, answer, repeat):
    async def agent(request):
        run = submodule(agui, "server").RunWriter(request)
        yield run.start()
        [approval] = run.approvals()
        yield run.tool_result(str(approval.is_approved), approval.call.id)
        yield run.finish()

    messages = [PROMPT, calling("pay"), REMARK, result("repeat", "pay", repeat)]
    thread = send(agent, messages, resume=[{"interruptId": "approve-pay", **answer}])
    assert results(thread) == [str(answer is YES)]


@pytest.mark.parametrize(("answer", "repeat"), ANSWERS)
def test_pydantic_ai_runs_the_call_only_if_approved(agui, send, answer, repeat):
    assistant = Agent(ScriptedModel(), output_type=[str, DeferredToolRequests])
    paid = []

    @assistant.tool_plain(requires_approval=True)
    def pay() -> str:
        paid.append(True)
        return "paid"

    def agent(request):
        return AGUIAdapter(assistant, agui.to_official(request)).run_stream()

    asked = send(agent, [PROMPT])
    [interrupt] = asked.run.interrupts
    messages = [agui.to_wire(message) for message in asked.messages]
    messages.append(result("repeat", interrupt.tool_call_id, repeat))
    thread = send(agent, messages, resume=[{"interruptId": interrupt.id, **answer}])
    [content] = results(thread)
    assert content != repeat
    assert ("paid" in content) == (paid == [True]) == (answer is YES)


@pytest.mark.parametrize("interrupt", ["approve-pay", "opaque"])
@pytest.mark.parametrize("has_repeat", [True, False])
def test_real_results_that_look_like_the_answer_stay(
    seen_by_agent, interrupt, has_repeat
):
    messages = [
        *(PROMPT, calling("check", id="old"), result("checked", "check")),
        *(calling("pay", "confirm"), *[result("repeat", "pay")] * has_repeat),
        result("confirmed", "confirm"),
    ]
    seen = seen_by_agent(
        messages,
        resume=[{"interruptId": interrupt, **YES}],
        tools=[{"name": "confirm", "description": ""}],
    )
    assert seen == ["u", "old", "checked", "a", "confirmed"]


def test_a_result_that_is_sent_as_the_answer_too_stays(seen_by_agent):
    real = result("real", "pay")
    answer = {"interruptId": "approve-pay", **YES, "payload": real["content"]}
    assert "real" in seen_by_agent([PROMPT, calling("pay"), real], resume=[answer])


@pytest.mark.parametrize("opening", [[PROMPT], []])
def test_only_a_whole_conversation_is_sent_back_as_it_came(agui, send, opening):
    async def agent(request):
        request.messages[0].content = "For the model alone"
        yield {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
        yield {"type": "RUN_FINISHED", "threadId": "t", "runId": "r"}

    messages = [*opening, calling("pay"), result("repeat", "pay")]
    thread = send(agent, messages, resume=[{"interruptId": "approve-pay", **YES}])
    held = [agui.to_wire(message) for message in thread.messages]
    assert held == (messages[:-1] if opening else messages)


def test_a_later_turn_has_one_result_for_each_call(seen_by_agent):
    messages = [
        *(calling("pay"), result("repeat", "pay"), result("first", "pay", "paid")),
        *(calling("pay", id="b"), result("second", "pay", "paid")),
        *(REMARK, result("late repeat", "pay"), PROMPT),
    ]
    assert seen_by_agent(messages) == ["a", "first", "b", "second", "remark", "u"]
