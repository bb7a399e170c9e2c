"""An app that stops in the middle of a message, for a test to kill."""

import asyncio

from generated.agui.server import RunWriter, agent_app


async def agent(request):
    async def pieces():
        yield "Hel"
        await asyncio.Event().wait()

    run = RunWriter(request)
    yield run.start()
    async for event in run.stream_text(pieces()):
        yield event


app = agent_app(agent, websocket=True)
