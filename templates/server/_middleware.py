"""Finds the middleware that a WebSocket has come through, and judges it.

ASGI tells an app nothing of what wraps it, and a mount hides its host. But each layer is
awaiting the next, so all are on the call stack, however they were mounted or wrapped.
A synchronous layer has returned by then, and is found through the layer that holds it.
"""

import dis
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any, cast

from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import Scope

# Apart from BaseHTTPMiddleware, their layers cover WebSockets or keep nobody out.
_KNOWN_PACKAGES = {"starlette", "fastapi", "uvicorn", "hypercorn"}
_SOCKET_REFUSALS = {
    "websocket.close",
    "WebSocketClose",
    "WebSocketException",
    "WebSocket",
}


class HostMiddleware:
    """The layers around the caller, from the inside out."""

    def __init__(self, scope: Scope) -> None:
        self._router = scope.get("router")
        self._layers = [(_first_argument(frame), frame) for frame in _asgi_frames()]

    def cors(self) -> CORSMiddleware | None:
        """Return the CORS middleware that would answer a preflight: the outermost."""
        layers = (layer for layer, _ in reversed(self._layers))
        return next((one for one in layers if isinstance(one, CORSMiddleware)), None)

    def http_only(self) -> str | None:
        """Name a layer that may stop a POST and yet let a WebSocket through."""
        for layer, frame in self._layers:
            if isinstance(layer, BaseHTTPMiddleware):
                return getattr(
                    layer.dispatch_func, "__qualname__", type(layer).__name__
                )
            if _is_suspect(layer, frame.f_code, frame.f_globals):
                return frame.f_code.co_qualname
            held = *frame.f_locals.values(), *_held_by(layer)
            for inner, call in _synchronous_layers(held):
                if _is_suspect(inner, call.__code__, call.__globals__):
                    return call.__qualname__
        return None if self._is_whole() else "middleware that starts a task of its own"

    def _is_whole(self) -> bool:
        """Tell whether the stack reaches the outermost app. A new task cuts it short."""
        layers = {id(layer): layer for layer, _ in self._layers}.values()
        entered = sum(isinstance(layer, Starlette) for layer in layers)
        # Each app has one of these, inside all the middleware that was added to it.
        passed = sum(isinstance(layer, ExceptionMiddleware) for layer in layers)
        return entered >= passed and any(layer is self._router for layer in layers)


def _asgi_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_flags & inspect.CO_COROUTINE and any(
            isinstance(value, dict) and cast(Scope, value).get("type") == "websocket"
            for value in frame.f_locals.values()
        ):
            yield frame


def _first_argument(frame: FrameType) -> object:
    """Return a method's object, by whatever name it goes."""
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None


def _synchronous_layers(
    held: Iterable[object],
) -> Iterator[tuple[object, FunctionType]]:
    """Yield the apps that only return another's coroutine, and any that they hold."""
    waiting, seen = list(held), set[int]()
    while waiting:
        app = waiting.pop()
        if not callable(app) or id(app) in seen:
            continue
        seen.add(id(app))
        call = app if inspect.isfunction(app) else type(app).__call__
        if not inspect.isfunction(call) or inspect.iscoroutinefunction(call):
            continue
        code = call.__code__
        takes_three = code.co_argcount == (3 if inspect.isfunction(app) else 4)
        if takes_three or code.co_flags & inspect.CO_VARARGS:
            yield app, call
            waiting += _held_by(app)


def _held_by(app: object) -> list[object]:
    if inspect.isfunction(app):
        return list(inspect.getclosurevars(app).nonlocals.values())
    return [getattr(app, "app", None), *getattr(app, "__dict__", {}).values()]


def _is_suspect(layer: object, code: CodeType, module: dict[str, Any]) -> bool:
    """Judge a layer's code, with that of the methods and functions that it names."""
    package = module.get("__package__") or ""
    if package == __package__ or package.partition(".")[0] in _KNOWN_PACKAGES:
        return False
    codes = [code, *_named_by(code, layer, module)]
    # Code that is nested, or further off, counts only where it picks out HTTP.
    waiting, seen = codes.copy(), set(codes)
    while waiting:
        outer = waiting.pop()
        nested = (one for one in outer.co_consts if isinstance(one, CodeType))
        for inner in {*nested, *_named_by(outer, layer, module)} - seen:
            seen.add(inner)
            waiting.append(inner)
            if "type" in inner.co_consts and "http" in inner.co_consts:
                codes.append(inner)
    return _favours_http(tuple(codes))


def _named_by(code: CodeType, layer: object, module: dict[str, Any]) -> list[CodeType]:
    named = (getattr(type(layer), n, None) or module.get(n) for n in code.co_names)
    return [one.__code__ for one in named if inspect.isfunction(one)]


@cache
def _favours_http(codes: tuple[CodeType, ...]) -> bool:
    """Tell whether code treats HTTP and WebSocket apart, and never refuses the second."""
    lines = [words for code in codes for words in _words_by_line(code)]
    words = set[str]().union(*lines)
    if words & _SOCKET_REFUSALS:
        return False
    if "type" in words and not words & {"http", "websocket", "lifespan"}:
        return True  # It tests the type against something that cannot be seen here.
    return any(
        bool(line & {"http", "method"}) != ("websocket" in line) for line in lines
    )


def _words_by_line(code: CodeType) -> list[set[str]]:
    """Return the strings and names on each line of a function."""
    lines: defaultdict[int | None, set[str]] = defaultdict(set)
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasconst or step.opcode in dis.hasname:
            value = step.argval
            is_group = isinstance(value, tuple | frozenset)
            values: Any = step.argval if is_group else [value]
            line = step.positions and step.positions.lineno
            lines[line].update(one for one in values if isinstance(one, str))
    return list(lines.values())
