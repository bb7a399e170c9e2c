"""Records LangGraph, with a tool that updates the state."""

from collections.abc import Iterator
from typing import Any

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command

from .script import TURNS, record, tokens


class Trip(MessagesState):
    stops: list[dict[str, object]]


def chunks(messages: list[BaseMessage]) -> Iterator[AIMessageChunk]:
    number = sum(message.type == "human" for message in messages) - 1
    turn = TURNS[number]
    if messages[-1].type == "tool":
        yield from map(AIMessageChunk, tokens(turn.answer))
        return
    for token in tokens(turn.thought):
        yield AIMessageChunk([{"type": "thinking", "thinking": token, "index": 0}])
    opening = {"id": f"call-{number}", "name": "add_stop", "args": ""}
    for call in opening, *({"args": token} for token in turn.arguments):
        yield AIMessageChunk("", tool_call_chunks=[{**call, "index": 1}])


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        return (ChatGenerationChunk(message=chunk) for chunk in chunks(messages))

    def _generate(
        self, messages: list[BaseMessage], *args: Any, **options: Any
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages))


async def chat(state: Trip) -> dict[str, object]:
    return {"messages": [await ScriptedModel().ainvoke(state["messages"])]}


def add_stop(
    city: str, nights: int, sights: list[str], runtime: ToolRuntime
) -> Command:
    """Add a stop to the trip."""
    stop = {"city": city, "nights": nights, "sights": sights}
    result = ToolMessage("added", tool_call_id=runtime.tool_call_id, name="add_stop")
    stops = [*runtime.state["stops"], stop]
    return Command(update={"stops": stops, "messages": [result]})


if __name__ == "__main__":
    graph = StateGraph(Trip)
    graph.add_node("chat", chat)
    graph.add_node("tools", ToolNode([add_stop]))
    graph.add_edge(START, "chat")
    graph.add_conditional_edges("chat", tools_condition)
    graph.add_edge("tools", "chat")
    app = FastAPI()
    agent = LangGraphAgent(name="trip", graph=graph.compile(InMemorySaver()))
    add_langgraph_fastapi_endpoint(app, agent, "/")
    record("ag-ui-langgraph", app)
