"""Calls the application's own functions."""

import inspect
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool

from ..server._failures import awaited


async def call_back(function: Callable[[Any], Any], argument: object) -> Any:
    """A function that is not async may block, so it runs off the loop, as in FastAPI."""
    if inspect.iscoroutinefunction(function):
        return await function(argument)
    return await awaited(await run_in_threadpool(function, argument))
