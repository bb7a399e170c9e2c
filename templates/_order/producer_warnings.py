"""The rules for a producer whose breach is only warned of: a run survives it."""

from collections.abc import Callable, Iterable
from typing import Any

from .. import models
from .._errors import ProtocolWarning, WarningHandler, show
from ..models import Event, EventType


class ProducerWarnings:
    """Checks the explicit events of one stream against what its consumer holds."""

    def __init__(
        self, warn: WarningHandler, request: models.RunAgentInput | None
    ) -> None:
        self._warn = warn
        self._frontend_tools = self._requested_tools = _tool_names(request)
        self._tools_by_call: dict[str, str] = {}
        self._activities: set[str] = set()
        self._note_history(request.messages if request else ())
        self._rules: dict[str, Callable[[Any], None]] = {
            EventType.RUN_STARTED: self._start_run,
            EventType.MESSAGES_SNAPSHOT: self._take_snapshot,
            EventType.TOOL_CALL_START: self._note_call,
            EventType.TOOL_CALL_RESULT: self._check_result,
            EventType.ACTIVITY_SNAPSHOT: self._note_activity,
            EventType.ACTIVITY_DELTA: self._check_delta,
        }

    def check(self, event: Event) -> None:
        rule = self._rules.get(event.type)
        if rule is not None:
            rule(event)

    def _start_run(self, event: models.RunStartedEvent) -> None:
        self._frontend_tools = self._requested_tools | _tool_names(event.input)
        self._note_history(event.input.messages if event.input else ())

    def _note_call(self, event: models.ToolCallStartEvent) -> None:
        self._tools_by_call[event.tool_call_id] = event.tool_call_name

    def _note_activity(self, event: models.ActivitySnapshotEvent) -> None:
        self._activities.add(event.message_id)

    def _check_result(self, event: models.ToolCallResultEvent) -> None:
        tool = self._tools_by_call.get(event.tool_call_id)
        if tool in self._frontend_tools:
            message = (
                f"{event.type}: call {show(event.tool_call_id)} is to the frontend tool"
                f" {show(tool)}; expected the client to answer it"
            )
            self._warn(ProtocolWarning("frontend-result", message, "/toolCallId"))

    def _check_delta(self, event: models.ActivityDeltaEvent) -> None:
        if event.message_id not in self._activities:
            self._activities.add(event.message_id)  # One warning is enough.
            message = (
                f"{event.type}: there is no activity {show(event.message_id)};"
                " expected ACTIVITY_SNAPSHOT first"
            )
            self._warn(ProtocolWarning("missing-snapshot", message, "/messageId"))

    def _take_snapshot(self, event: models.MessagesSnapshotEvent) -> None:
        messages = event.messages
        # As in `reconcile`, activities outlive a snapshot that has none.
        if any(message.role == "activity" for message in messages):
            self._activities.clear()
        self._activities.difference_update(message.id for message in messages)
        self._note_history(messages)

    def _note_history(self, messages: Iterable[models.Message]) -> None:
        for message in messages:
            if isinstance(message, models.ActivityMessage):
                self._activities.add(message.id)
            elif isinstance(message, models.AssistantMessage):
                for call in message.tool_calls or ():
                    self._tools_by_call[call.id] = call.function.name


def _tool_names(request: models.RunAgentInput | None) -> set[str]:
    return {tool.name for tool in getattr(request, "tools", None) or ()}
