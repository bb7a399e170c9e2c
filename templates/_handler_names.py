"""Warns of a dispatcher's method that is meant as a handler, and that no event reaches."""

import re
import warnings
from difflib import get_close_matches
from types import FunctionType
from typing import Any

_LIKE_AN_EVENT = re.compile(
    r"on_(thinking|reasoning|text_message|tool_call|run|step|subagent|state|activity)"
    r"(_\w+)?_(start|started|content|chunk|args|delta|snapshot|end|ended|stop|finished|result)"
)
_LIKE_A_PAYLOAD = re.compile(r"on_(custom|activity)_\w+")
_STAGES = (
    ("start", "started", "begin"),
    ("content", "args", "delta"),
    ("end", "ended", "finish", "finished", "stop", "done", "complete", "completed"),
    ("error", "failed"),
    ("chunk",),
    ("result",),
    ("snapshot",),
)
"""Each row has the last words that mean the same in a handler's name."""

_HANDLERS: dict[type, set[str]] = {}


class CheckedHandlers:
    """Looks over each subclass as it is defined."""

    def __init_subclass__(cls, *, adds_handlers: bool = False, **options: Any) -> None:
        """`adds_handlers` marks the dispatchers of this package, which call their own."""
        super().__init_subclass__(**options)
        if adds_handlers:
            _HANDLERS[cls] = {name for name in vars(cls) if name.startswith("on_")}
        handlers = {name for base in cls.__mro__ for name in _HANDLERS.get(base, ())}
        for name in _unreached(cls, handlers):
            nearest = _nearest_handler(name, handlers)
            if nearest or _is_like_a_handler(name, handlers):
                message = f"{cls.__name__}.{name} handles no event"
                message += f"; did you mean {nearest}?" if nearest else ""
                warnings.warn(message, stacklevel=2)


def _unreached(cls: type, handlers: set[str]) -> list[str]:
    """Return the new methods that start with "on", and that no other method uses."""
    checked = [base for base in cls.__bases__ if issubclass(base, CheckedHandlers)]
    members = [member for base in cls.__mro__ for member in vars(base).items()]
    used = {
        mentioned
        for name, member in members
        if isinstance(member, FunctionType)
        for mentioned in member.__code__.co_names
        if mentioned != name
    }
    methods = {
        name for name, m in members if callable(m) and re.match("on[_A-Z]", name)
    }
    return sorted(methods.difference(handlers, used, *map(dir, checked)))


def _is_like_a_handler(name: str, handlers: set[str]) -> bool:
    has_payloads = "on_invalid_payload" in handlers
    return bool(
        _LIKE_AN_EVENT.fullmatch(name)
        or (has_payloads and _LIKE_A_PAYLOAD.fullmatch(name))
    )


def _nearest_handler(name: str, handlers: set[str]) -> str | None:
    """Return a handler that is spelt much alike, and is not for another stage."""
    name = name.replace("on_thinking", "on_reasoning")
    letters, stage = _letters(name), _stage(name)
    candidates = {
        _letters(handler): handler
        for handler in handlers
        # A word that merely contains a short one is no slip: `on_draw`, `on_customer`.
        if handler.count("_") > 1 or len(letters) <= len(_letters(handler))
        if not stage or _stage(handler) in (stage, ())
    }
    if stage and _LIKE_AN_EVENT.fullmatch(name):
        subject = name.rpartition("_")[0]
        for handler in candidates.values():
            if _stage(handler) and handler.rpartition("_")[0] == subject:
                return handler
    nearest = get_close_matches(letters, candidates, 1, 0.8)
    return candidates[nearest[0]] if nearest else None


def _stage(name: str) -> tuple[str, ...]:
    return next((words for words in _STAGES if _letters(name).endswith(words)), ())


def _letters(name: str) -> str:
    return name.lower().replace("_", "").removeprefix("on").removesuffix("event")
