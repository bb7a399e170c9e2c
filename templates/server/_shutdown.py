"""Finds out that the server has stopped taking requests.

ASGI has no message for it while requests are running. uvicorn closes each WebSocket before
it tells the app, and by default waits for each response for ever. A signal is the
earliest news, and uvicorn's own state tells of a stop that has another cause.
"""

import asyncio
import inspect
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context
from functools import wraps
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from starlette.types import Scope

from .._values import member

_LAST_WRITE_SECONDS = 2
_POLL_SECONDS = 0.1

_Listeners = set[Callable[[], None]]

_listeners = WeakKeyDictionary[asyncio.AbstractEventLoop, _Listeners]()


@contextmanager
def on_shutdown(listener: Callable[[], None]) -> Generator[None, None, None]:
    """Call `listener` once, in the event loop, if the server is stopping or begins to."""
    loop = asyncio.get_running_loop()
    if loop not in _listeners:
        _listeners[loop] = set()
        is_main = threading.current_thread() is threading.main_thread()
        # Without a server that handles signals, there is no orderly stop to join.
        if is_main and callable(signal.getsignal(signal.SIGTERM)):
            _join_handler(signal.SIGTERM, loop)
            _join_handler(signal.SIGINT, loop)
            # In an empty context, so that the timer keeps nothing of this request.
            loop.call_soon(_poll, loop, context=Context())
    if is_stopping():
        listener()
    else:
        _listeners[loop].add(listener)
    try:
        yield
    finally:
        _listeners[loop].discard(listener)


def cut_at_shutdown(scope: Scope, timeout: float) -> AbstractContextManager[None]:
    """Drop a request's connection if it is still open soon after a shutdown's timeout.

    uvicorn would wait for ever on a reader that stalls, and ASGI cannot drop one.
    """

    def cut() -> None:
        for connection in list(member(_server(), "server_state", "connections") or ()):
            # Middleware may copy a scope, but not its state, which is one request's own.
            if member(connection, "scope", "state") is scope.get("state", scope):
                connection.transport.abort()

    def cut_soon() -> None:
        asyncio.get_running_loop().call_later(timeout + _LAST_WRITE_SECONDS, cut)

    return on_shutdown(cut_soon)


def is_stopping() -> bool:
    """Ask uvicorn. It closes its sockets after a lame duck, or at a limit of requests."""
    server = _server()
    if member(server, "should_exit") is True and not _lame_duck_seconds():
        return True
    return any(not one.is_serving() for one in member(server, "servers") or ())


def _lame_duck_seconds() -> float:
    """Return how long uvicorn goes on serving once it is told to stop."""
    return member(_server(), "config", "timeout_lame_duck") or 0


def _server() -> Any:
    """Return uvicorn's server, if there is one: its handler is a method of that."""
    handler = signal.getsignal(signal.SIGTERM)
    method = inspect.unwrap(handler) if callable(handler) else None
    return member(method, "__self__")


def _notify(loop: asyncio.AbstractEventLoop) -> None:
    while _listeners[loop]:
        _listeners[loop].pop()()


def _poll(loop: asyncio.AbstractEventLoop) -> None:
    if is_stopping():
        _notify(loop)
    elif _server() is not None:
        loop.call_later(_POLL_SECONDS, _poll, loop)


def _join_handler(number: int, loop: asyncio.AbstractEventLoop) -> None:
    servers_handler = signal.getsignal(number)
    if not callable(servers_handler):
        return

    @wraps(servers_handler)
    def handle(number: int, frame: FrameType | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            delay = _lame_duck_seconds()
            loop.call_soon_threadsafe(loop.call_later, delay, _notify, loop)
        servers_handler(number, frame)

    signal.signal(number, handle)
