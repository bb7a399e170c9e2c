"""Opens the pickles of release 0.1.0, which name modules that have since moved.

A public object is found in its new place. The inner parts of a reducer or a verifier
open as plain records, and the whole is rebuilt from them by applying events.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from ._codec import decode_event
from ._errors import LimitError
from ._order.verifier import Verifier
from ._thread.reducer import Reducer, ThreadView

_PACKAGE = __name__.rpartition(".")[0]

_CLIENT_ERRORS = """ClientError ClientTimeoutError ConnectError ConnectionLostError
    ContentTypeError HTTPStatusError RequestError"""
# By former module: where its names are now, and the names.
_MOVED = {
    "_client_errors": (".client", _CLIENT_ERRORS),
    "_decoder": (".", "decode decode_event"),
    "_encoder": (".", "EventEncoder encode encode_sse to_wire"),
    "_input": (".", "decode_input"),
    "_reducer": (".", "Reducer ThreadView"),
    "_server_writer": (".server", "RunWriter"),
    "_verifier": (".", "Verifier"),
}
_PARTS = {
    "_backend": "_Fields",
    "_chunks": "ChunkExpander _Item _Kind",
    "_conversation": "Conversation",
    "_faults": "Faults",
    "_history": "History",
    "_order": "OrderRules _Family",
    "_producer": "ProducerRules",
    "_run_tracker": "RunTracker",
}
# A reducer's pickle looks these methods up, though nothing calls them any more.
_METHODS = "_add_result _patch_state _set_messages _set_state _start_call _start_run"
_CHUNK_TYPES = {
    "TextMessageStartEvent": "TEXT_MESSAGE_CHUNK",
    "ToolCallStartEvent": "TOOL_CALL_CHUNK",
    "ReasoningMessageStartEvent": "REASONING_MESSAGE_CHUNK",
}
_FAILING_PATCH = [{"op": "test", "path": "", "value": value} for value in (0, 1)]

_Record = dict[str, Any]


class _Part:
    """Takes the attributes of an inner object, and stands in for its methods."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Part

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class _Muted:
    """Keeps the events that rebuild an object from the application's handler."""

    handler: Callable[[Any], object] | None = None

    def __call__(self, report: object) -> None:
        if self.handler is not None:
            self.handler(report)


def _rebuild_view(view: ThreadView, old: _Record) -> None:
    turns = old["_conversation"]["history"]["_turns"]
    messages = [message for turn in turns for message in turn]
    warn, limits = _Muted(), old["_limits"]
    base: Any = Reducer if isinstance(view, Reducer) else ThreadView
    start = partial(base.__init__, view, messages, old["_state"], on_warning=warn)
    try:
        start(limits=limits)
    except LimitError:  # It was stored before a thread's own size had a bound.
        sizes = dict.fromkeys(("max_frame_bytes", "max_state_bytes"), sys.maxsize)
        start(limits=replace(limits, max_depth=limits.max_depth + 6, **sizes))
    if isinstance(view, Reducer):
        for event in _reduced_events(old):
            Reducer.apply(view, decode_event(event))
    run = old["_tracker"]["run"]
    for field in fields(run):
        setattr(view.run, field.name, getattr(run, field.name))
    warn.handler = old["_warn"]


def _reduced_events(old: _Record) -> Iterator[_Record]:
    """Restate what messages, state and run do not show: drift, and what is open."""
    if old["_state"] is None:
        yield {"type": "STATE_SNAPSHOT", "snapshot": None}
    if old["_state_drifted"]:
        yield {"type": "STATE_DELTA", "delta": _FAILING_PATCH}
    conversation = old["_conversation"]
    calls = conversation["history"]["calls"]
    for call_id in conversation["calls_of_run"] & calls.keys():
        start, end = _call_events(call_id, calls[call_id].function.name)
        yield start
        if call_id not in conversation["_calls_to_restate"]:
            yield end
    for item in old["_expander"]["lanes"].values():
        kind = item["kind"]
        chunk = {kind["opener_fields"][a]: v for a, v in item["settled"].items()}
        chunk |= {kind["id_key"]: item["id"], "subagentRunId": item["lane"]}
        chunk["type"] = _CHUNK_TYPES[kind["start"].__name__]
        yield {key: value for key, value in chunk.items() if value is not None}


def _rebuild_verifier(verifier: Verifier, old: _Record) -> None:
    order, producer = old["_order"], old["_producer"]
    if order["_in_run"]:
        raise ValueError(
            "this Verifier was pickled in the middle of a run, by release 0.1.0;"
            " give the run's events to a new one"
        )
    report = _Muted()
    handler = order["_faults"]["_handler"]
    Verifier.__init__(
        verifier,
        producer=producer is not None,
        request=producer and producer["_request"],
        on_fault=None if handler is None else report,
    )
    for event in _verified_events(order, producer):
        Verifier.check(verifier, decode_event(event))
    report.handler = handler


def _verified_events(order: _Part, producer: _Part | None) -> Iterator[_Record]:
    """Restate the last run, with the calls that a later one may answer."""
    thread_id = producer["_thread_id"] if producer else None
    ids = {"threadId": thread_id or "", "runId": order["_run_id"] or ""}
    if order["_run_id"] is not None:
        yield {"type": "RUN_STARTED", **ids}
        if producer is not None:
            for call_id in {*producer["_left_from_before"], *producer["_unanswered"]}:
                yield from _call_events(call_id, "")
    if order["_phase"] == "finished":
        yield {"type": "RUN_FINISHED", **ids}
    elif order["_phase"] == "failed":
        yield {"type": "RUN_ERROR", "message": ""}


def _call_events(call_id: str, name: str) -> tuple[_Record, _Record]:
    start = {"type": "TOOL_CALL_START", "toolCallId": call_id, "toolCallName": name}
    return start, {"type": "TOOL_CALL_END", "toolCallId": call_id}


def _open_with(cls: Any, rebuild: Callable[[Any, _Record], None], own: str) -> None:
    """Let a class, and the application's subclasses, take the attributes of 0.1.0."""

    def set_state(self: object, state: _Record) -> None:
        if isinstance(state.get("_expander"), _Part):
            state = dict(state)
            rebuild(self, {name: state.pop(name) for name in own.split()})
        vars(self).update(state)

    cls.__setstate__ = set_state


def _find(where: str, names: str, name: str) -> Any:
    if name not in names.split():
        raise AttributeError(name)
    return getattr(import_module(where, _PACKAGE), name)


def _former_module(name: str) -> _Record:
    name = f"{_PACKAGE}.{name}"
    return vars(sys.modules.setdefault(name, ModuleType(name)))


def _register() -> None:
    """Give `pickle` the names that it will ask for. Nothing is imported until it does."""
    for module, (where, names) in _MOVED.items():
        _former_module(module)["__getattr__"] = partial(_find, where, names)
    for module, names in _PARTS.items():
        _former_module(module).update(dict.fromkeys(names.split(), _Part))
    for method in _METHODS.split():
        if not hasattr(ThreadView, method):
            setattr(ThreadView, method, None)
    _open_with(Verifier, _rebuild_verifier, "_expander _order _producer")
    _open_with(
        ThreadView,
        _rebuild_view,
        "_conversation _effects _expander _limits _state _state_drifted _tracker _warn",
    )


_register()
