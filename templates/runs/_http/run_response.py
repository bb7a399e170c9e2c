"""The response to a request that has started a run."""

from collections.abc import Awaitable, Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send


class RunResponse(Response):
    """Streams a run, and then keeps the request open for as long as the run goes on.

    That wait is no background task, since FastAPI would then drop those of dependencies.
    """

    def __init__(
        self, stream: Response, wait_for_run: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__()
        self.raw_headers = stream.raw_headers
        self._stream, self._wait_for_run = stream, wait_for_run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._stream(scope, receive, send)
        await self._wait_for_run()
        if self.background:
            await self.background()
