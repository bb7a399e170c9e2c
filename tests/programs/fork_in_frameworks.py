"""Sends the fields and the event of fork.json through unmodified frameworks.

It runs where `ag_ui` is a drop-in for that fork.
"""

import ag_ui
from ag_ui.core import ProgressEvent, RunAgentInput, Tenant
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import Agent, RunContext, ToolReturn
from pydantic_ai.models.test import TestModel
from pydantic_ai.ui.ag_ui import AGUIAdapter

REQUEST = {
    "threadId": "t",
    "runId": "r",
    "state": {},
    "tenant": {"name": "acme"},
    "messages": [{"id": "u", "role": "user", "content": "Hi", "a2uiId": "card"}],
}


def run(app):
    """Return the events of one run, each decoded strictly."""
    response = TestClient(app).post("/", json=REQUEST)
    response.raise_for_status()
    lines = [line for line in response.text.splitlines() if line.startswith("data: ")]
    events = [ag_ui.decode_event(line.removeprefix("data: ")) for line in lines]
    assert events[-1].type == "RUN_FINISHED", events[-1]
    return events


def assert_is_typed(request):
    assert request.tenant == Tenant(name="acme")
    assert request.messages[0].a2ui_id == "card"
    assert not request.model_extra


def through_pydantic_ai():
    seen, app = [], FastAPI()

    def work(context: RunContext[RunAgentInput]) -> ToolReturn:
        seen.append(context.deps)
        return ToolReturn("done", metadata=[ProgressEvent(percent=50)])

    @app.post("/")
    async def endpoint(request: Request):
        agent = Agent(TestModel(), deps_type=RunAgentInput, tools=[work])
        adapter = await AGUIAdapter.from_request(
            request, agent=agent, include_usage=True
        )
        return adapter.streaming_response(adapter.run_stream(deps=adapter.run_input))

    events = run(app)
    assert_is_typed(*seen)
    assert [e.percent for e in events if isinstance(e, ProgressEvent)] == [50]
    assert events[-1].usage, "Pydantic AI reports usage only to an SDK of 1.0 or later"


def through_langgraph():
    seen, app = [], FastAPI()

    class Watched(LangGraphAgent):
        def run(self, input):
            seen.append(input)
            return super().run(input)

    graph = StateGraph(MessagesState)
    graph.add_node("chat", lambda state: {"messages": [("ai", "Hello")]})
    graph.add_edge(START, "chat")
    agent = Watched(name="chat", graph=graph.compile(InMemorySaver()))
    add_langgraph_fastapi_endpoint(app, agent, "/")
    run(app)
    assert_is_typed(*seen)


through_pydantic_ai()
through_langgraph()
