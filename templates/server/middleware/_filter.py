"""Hides the calls to some tools, and all that refers to them."""

from collections.abc import Callable, Iterable
from typing import Any

from ..._codec import to_wire
from ..._values import member
from ..._wire.forwarding import event_from, whole_event
from ...models import Event, RunAgentInput
from ._stage import Middleware, Stage, middleware, without_raw


def filter_tool_calls(
    *, allow: Iterable[str] | None = None, deny: Iterable[str] = ()
) -> Middleware:
    """Hide from the client each call to a tool that is in `deny`, or not in `allow`."""
    allowed, denied = None if allow is None else _names(allow), _names(deny)

    def hides(tool: str | None) -> bool:
        if tool is None:  # The client's history lacks a call that was hidden before.
            return bool(denied) or allowed is not None
        return tool in denied or (allowed is not None and tool not in allowed)

    return middleware(lambda request: _Filter(hides, request))


def _names(tools: Iterable[str]) -> set[str]:
    return {tools} if isinstance(tools, str) else set(tools)


class _Filter(Stage):
    def __init__(
        self, hides: Callable[[str | None], bool], request: RunAgentInput
    ) -> None:
        self._hides = hides
        self._tools: dict[str, str] = {}
        self._tools_of_run: dict[str, str] = {}
        self._hidden_messages: set[str] = set()
        self._frontend_tools = {tool.name for tool in member(request, "tools") or ()}
        self._awaited: set[str] = set()
        """The calls that only the client can answer, which a run need not list."""
        self._visible(to_wire([m for m in request.messages if m.role == "assistant"]))

    def take(self, event: Any) -> Iterable[Event]:
        if (event := without_raw(event)) is None:
            return ()
        if event.type == "RUN_STARTED":
            self._tools |= self._tools_of_run
            self._tools_of_run, self._awaited = {}, set()
        elif event.type == "TOOL_CALL_START":
            self._tools_of_run[event.tool_call_id] = event.tool_call_name
            if event.tool_call_name in self._frontend_tools:
                self._awaited.add(event.tool_call_id)
        # An event of a fork, or one that we do not know, may name a call too.
        unknown: dict[str, Any] = whole_event(event) if event.type == "RAW" else {}
        if self._is_hidden(getattr(event, "tool_call_id", unknown.get("toolCallId"))):
            if event.type == "TOOL_CALL_RESULT":
                self._hidden_messages.add(event.message_id)
                self._awaited.discard(event.tool_call_id)
            return ()
        if event.type == "REASONING_ENCRYPTED_VALUE":
            if event.subtype == "tool-call":
                return () if self._is_hidden(event.entity_id) else (event,)
            return () if event.entity_id in self._hidden_messages else (event,)
        if event.type in (
            "RUN_STARTED",
            "RUN_FINISHED",
            "MESSAGES_SNAPSHOT",
            "SUBAGENT_STARTED",
        ):
            return (event_from(self._without_hidden(whole_event(event))),)
        return (event,)

    def _is_hidden(self, call_id: object) -> bool:
        if not isinstance(call_id, str):
            return False
        return self._hides(self._tools_of_run.get(call_id, self._tools.get(call_id)))

    def _without_hidden(self, wire: Any) -> Any:
        for holder in wire, wire.get("input", {}):
            if "messages" in holder:
                holder["messages"] = self._visible(holder["messages"])
        if self._is_hidden(wire.get("parentToolCallId")):
            del wire["parentToolCallId"]
        outcome = wire.get("outcome", {})
        awaited = [asked.get("toolCallId") for asked in outcome.get("interrupts", ())]
        if wire["type"] == "RUN_FINISHED" and outcome.get("type") in (None, "success"):
            awaited += outcome.get("pendingToolCallIds", self._awaited)
        for call in awaited:
            if self._is_hidden(call):
                raise RuntimeError(
                    f"the run waits for an answer about the call {call!r},"
                    " which filter_tool_calls hides from the client"
                )
        return wire

    def _visible(self, messages: list[Any]) -> list[Any]:
        """Learn the calls that messages hold, and return them without the hidden."""
        for message in messages:
            for call in message.get("toolCalls", ()):
                self._tools[call["id"]] = _tool_of(call)
        visible: list[Any] = []
        for message in messages:
            is_hidden = self._is_hidden(message.get("toolCallId"))
            self._awaited.discard(message.get("toolCallId"))
            if calls := message.get("toolCalls"):
                calls[:] = [call for call in calls if not self._hides(_tool_of(call))]
                if not calls:
                    del message["toolCalls"]
                    is_hidden = not message.get("content")
            if is_hidden:
                self._hidden_messages.add(message["id"])
            else:
                visible.append(message)
        return visible


def _tool_of(call: Any) -> str:
    return str(call.get("function", {}).get("name", ""))
