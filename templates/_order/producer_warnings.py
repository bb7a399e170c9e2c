"""The rules for a producer whose breach is only warned of: a run survives it."""

from collections.abc import Iterable

from .. import models
from .._errors import ProtocolWarning, WarningHandler, show
from ..models import Event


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

    def check(self, event: Event) -> None:
        match event:
            case models.RunStartedEvent(input=None):
                self._frontend_tools = self._requested_tools
            case models.RunStartedEvent(input=models.RunAgentInput() as echo):
                self._frontend_tools = self._requested_tools | _tool_names(echo)
                self._note_history(echo.messages)
            case models.MessagesSnapshotEvent():
                self._take_snapshot(event.messages)
            case models.ToolCallStartEvent():
                self._tools_by_call[event.tool_call_id] = event.tool_call_name
            case models.ToolCallResultEvent():
                self._check_result(event)
            case models.ActivitySnapshotEvent():
                self._activities.add(event.message_id)
            case models.ActivityDeltaEvent():
                self._check_delta(event)
            case _:
                pass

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

    def _take_snapshot(self, messages: list[models.Message]) -> None:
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
