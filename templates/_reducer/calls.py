"""What tool events do to the messages, and which calls are whole."""

import copy

from .. import models
from .._errors import show
from .._json import is_cut_json
from .._order.tracker import Tracker
from .._shapes import make
from ..models import ToolCall
from .budget import AROUND_CALL_FIELD, AROUND_MESSAGE_FIELD, sendable
from .conversation import Conversation, merge_metadata


class Calls:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._arguments = conversation.arguments
        self.tracker = Tracker(arguments_of=conversation.arguments_of)
        self.whole: set[str] = set()
        """The calls that a run has finished with, whatever their arguments."""
        self._cut_earlier: set[str] = set()
        self._statuses = self.tracker.unanswered
        self._to_restate: set[str] = set()
        self._answered_arguments: dict[str, str] = {}
        """What each call had when it was answered, while this run states it again."""

    def is_cut(self, call: ToolCall) -> bool:
        """Tell whether a call with no result, of any run, is cut or still streams."""
        if (
            call.id in self._cut_earlier
            or self._statuses.get(call.id, "ended") != "ended"
        ):
            return True
        self._arguments.flush(call.id)
        return call.id not in self.whole and is_cut_json(call.function.arguments)

    def accept(self, call_id: str) -> None:
        """Take a call as whole, and as an earlier run's."""
        self.whole.add(call_id)
        self._cut_earlier.discard(call_id)
        self._statuses.pop(call_id, None)

    def start_run(self) -> None:
        self._cut_earlier.update(c for c, s in self._statuses.items() if s != "ended")
        self._to_restate.clear()
        self._answered_arguments.clear()
        self.tracker.start_run()
        self._statuses = self.tracker.unanswered

    def finish_run(self, event: models.RunFinishedEvent) -> None:
        listed = getattr(event.outcome, "pending_tool_call_ids", None) or ()
        self.whole.update(
            listed, (c for c, s in self._statuses.items() if s == "ended")
        )
        self._cut_earlier.difference_update(listed)

    def start(self, event: models.ToolCallStartEvent) -> None:
        metadata = self._conversation.metadata(event, AROUND_CALL_FIELD)
        call_id, name = event.tool_call_id, event.tool_call_name
        call = self._conversation.find_call(call_id)
        if call is None:
            function = make(models.FunctionCall, name=name, arguments="")
            call = make(ToolCall, id=call_id, function=function)
            self._place(call, event)
        else:
            if call_id not in self.tracker.calls:
                # A resumed run sends the arguments again, from their start.
                self._to_restate.add(call_id)
                if self._history.has_result(call_id):
                    self._start_answered(call, event)
            if call.function.name != name:
                problem = f"call {show(call_id)} was to {show(call.function.name)}"
                problem += f"; renamed to {show(name)}"
                self._conversation.warn(event, "tool-renamed", problem, "/toolCallName")
                call.function.name = name
        merge_metadata(call, metadata)
        self._conversation.carry_additions(event, call)
        self.whole.discard(call_id)
        self._cut_earlier.discard(call_id)

    def append(self, event: models.ToolCallArgsEvent) -> None:
        call_id, call = event.tool_call_id, self._target(event)
        if call is None:
            return
        function = call.function
        if call_id in self._to_restate:
            self._to_restate.remove(call_id)
            function.arguments = ""
        self._arguments.append(call_id, function, function.arguments, event.delta)

    def end(self, event: models.ToolCallEndEvent) -> None:
        call_id = event.tool_call_id
        call = self._target(event)
        self._arguments.flush(call_id)
        self._to_restate.discard(call_id)
        answered = self._answered_arguments.pop(call_id, None)
        if call is not None and answered not in (None, call.function.arguments):
            self._warn_of_reuse(event, "with other arguments")

    def add_result(self, event: models.ToolCallResultEvent) -> None:
        conversation, history = self._conversation, self._history
        metadata, content = conversation.metadata(event), event.content
        if not isinstance(content, str):
            sendable(content, conversation.limits, AROUND_MESSAGE_FIELD)
            content = copy.deepcopy(content)
        conversation.contents.flush(event.message_id)
        held = history.results.get((event.message_id, event.tool_call_id))
        if held is None:
            result = make(
                models.ToolMessage,
                id=event.message_id,
                tool_call_id=event.tool_call_id,
                content=content,
                subagent_run_id=event.subagent_run_id,
            )
            history.add_result(result)
        else:
            result = history.detached(held)
            result.content, result.subagent_run_id = content, event.subagent_run_id
            conversation.overwrite(held, result)
        merge_metadata(result, metadata)
        conversation.carry_additions(event, result)

    def _start_answered(self, call: ToolCall, event: models.ToolCallStartEvent) -> None:
        """Tell a call that is merely repeated from another call that has its id."""
        parent_id = event.parent_message_id
        if parent_id and not self._history.is_in_turn_of(call.id, parent_id):
            self._warn_of_reuse(event, f"under {show(parent_id)}")
        else:
            self._answered_arguments[call.id] = call.function.arguments

    def _warn_of_reuse(
        self, event: models.ToolCallStartEvent | models.ToolCallEndEvent, how: str
    ) -> None:
        problem = f"the answered call {show(event.tool_call_id)} comes again {how}"
        problem += "; it is overwritten"
        self._conversation.warn(event, "call-reused", problem, "/toolCallId")

    def _target(
        self, event: models.ToolCallArgsEvent | models.ToolCallEndEvent
    ) -> ToolCall | None:
        """Return an event's call, with the event's metadata, or warn that it has none."""
        call = self._history.calls.get(event.tool_call_id)
        if call is None:
            problem = f"there is no tool call {show(event.tool_call_id)}"
            self._conversation.skip(event, problem)
        elif event.metadata is not None:
            merge_metadata(call, self._conversation.metadata(event, AROUND_CALL_FIELD))
        return call

    def _place(self, call: ToolCall, event: models.ToolCallStartEvent) -> None:
        history, holder_id = self._history, event.parent_message_id or call.id
        parent = history.by_id.get(holder_id) if event.parent_message_id else None
        if parent is not None:
            if parent.role == "assistant":
                history.add_call(parent, call)
                return
            problem = f"the parent {show(parent.id)} is not an assistant message"
            problem += "; the call gets a message of its own"
            self._conversation.warn(event, "id-conflict", problem, "/parentMessageId")
            holder_id = call.id
        tag = None if holder_id in history.by_id else event.subagent_run_id
        holder = models.AssistantMessage
        history.append(
            make(holder, id=holder_id, tool_calls=[call], subagent_run_id=tag)
        )
