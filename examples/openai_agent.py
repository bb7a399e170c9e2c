"""A chat backend with frontend tools: `uvicorn examples.openai_agent:app`.

Set OPENAI_API_KEY. For another server, also set OPENAI_BASE_URL and MODEL.
"""

import os
from collections.abc import AsyncIterator

from openai import AsyncOpenAI

from generated.agui import Event, RunAgentInput
from generated.agui.openai import astream_run, to_chat_request
from generated.agui.server import agent_app

client = AsyncOpenAI()


async def agent(request: RunAgentInput) -> AsyncIterator[Event]:
    async with await client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4o-mini"),
        stream=True,
        stream_options={"include_usage": True},
        **to_chat_request(request),
    ) as chunks:
        async for event in astream_run(request, chunks):
            yield event


app = agent_app(agent)
