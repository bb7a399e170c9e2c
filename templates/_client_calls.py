"""Keeps track of the tool calls that a thread's next run must answer."""

from collections.abc import Iterable

from . import models
from ._client_errors import RequestError
from ._errors import ProtocolWarning, WarningHandler, show
from ._reducer import ThreadView
from .models import Event, Tool, ToolCall, ToolMessage


class CallLedger:
    """Holds what the events say of calls, and the messages do not."""

    def __init__(self, warn: WarningHandler) -> None:
        self._warn = warn
        self._listed: set[str] = set()
        self._incomplete: set[str] = set()

    def observe(self, event: Event) -> None:
        if isinstance(event, models.ToolCallStartEvent):
            self._incomplete.add(event.tool_call_id)
        elif isinstance(event, models.ToolCallEndEvent):
            self._incomplete.discard(event.tool_call_id)
        elif isinstance(event, models.RunFinishedEvent):
            listed = getattr(event.outcome, "pending_tool_call_ids", None)
            self._listed = set(listed or ())
            self._incomplete -= self._listed

    def pending(self, view: ThreadView, tools: Iterable[Tool]) -> list[ToolCall]:
        calls = _unanswered(view, {tool.name for tool in tools})
        return [call for call in calls.values() if call.id not in self._incomplete]

    def check_results(
        self, view: ThreadView, tools: Iterable[Tool], results: Iterable[ToolMessage]
    ) -> None:
        """Refuse results that miss a call of ours, or that answer no open call."""
        history = view._conversation.history
        offered = {tool.name for tool in tools}
        unanswered = _unanswered(view, offered)
        answered: set[str] = set()
        for call_id in (result.tool_call_id for result in results):
            is_open = call_id in history.calls and not history.is_answered(call_id)
            if call_id in answered or not (is_open or call_id in unanswered):
                raise RequestError(
                    f"call {show(call_id)} is unknown, or is answered twice"
                )
            answered.add(call_id)
        interrupts = view.run.interrupts
        awaiting_approval = {interrupt.tool_call_id for interrupt in interrupts}
        for call in unanswered.values():
            if call.id in answered or call.id in awaiting_approval:
                continue
            problem = (
                f"call {show(call.id)} to {show(call.function.name)} has no result"
            )
            is_ours = call.function.name in offered or call.id in self._listed
            if is_ours and call.id not in self._incomplete:
                raise RequestError(f"{problem}; pass one in tool_results")
            if not interrupts:
                # It was cut short, or is the agent's own, which need not send a result.
                self._warn(ProtocolWarning("unanswered-call", problem))


def _unanswered(view: ThreadView, offered: set[str]) -> dict[str, ToolCall]:
    """Return the latest run's calls with no result, after earlier ones to our tools."""
    history = view._conversation.history
    earlier = [
        call.id
        for call in history.calls.values()
        if call.function.name in offered and not history.is_answered(call.id)
    ]
    ids = [*earlier, *view.run.pending_tool_call_ids]
    return {i: history.calls[i] for i in ids if i in history.calls}
