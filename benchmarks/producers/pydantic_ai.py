"""Records Pydantic AI, with a tool that patches the state."""

from collections.abc import AsyncIterator
from typing import Any

from ag_ui.core import StateDeltaEvent
from pydantic import BaseModel
from pydantic_ai import Agent, ModelMessage, ToolReturn
from pydantic_ai.models.function import (
    AgentInfo,
    DeltaThinkingPart,
    DeltaToolCall,
    FunctionModel,
)
from pydantic_ai.ui import StateDeps
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .script import TURNS, record, tokens


class Trip(BaseModel):
    stops: list[dict[str, object]]


async def model(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[Any]:
    kinds = [part.part_kind for message in messages for part in message.parts]
    turn = TURNS[kinds.count("user-prompt") - 1]
    if kinds[-1] == "tool-return":
        for token in tokens(turn.answer):
            yield token
        return
    for token in tokens(turn.thought):
        yield {0: DeltaThinkingPart(content=token)}
    yield {1: DeltaToolCall(name="add_stop")}
    for token in turn.arguments:
        yield {1: DeltaToolCall(json_args=token)}


def add_stop(city: str, nights: int, sights: list[str]) -> ToolReturn:
    stop = {"city": city, "nights": nights, "sights": sights}
    patch: Any = [{"op": "add", "path": "/stops/-", "value": stop}]
    return ToolReturn("added", metadata=[StateDeltaEvent(delta=patch)])


async def endpoint(request: Request) -> Response:
    state = StateDeps[Trip](Trip(stops=[]))
    scripted = FunctionModel(stream_function=model)
    agent = Agent(scripted, deps_type=StateDeps[Trip], tools=[add_stop])
    return await AGUIAdapter.dispatch_request(request, agent=agent, deps=state)


if __name__ == "__main__":
    app = Starlette(routes=[Route("/", endpoint, methods=["POST"])])
    record("pydantic-ai-slim", app)
