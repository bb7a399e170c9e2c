"""What tool events do to the messages, and to the calls that the run waits on."""

import copy
import json

from .. import models
from .._errors import show
from .._run import CallFlaw, calls_of
from .._shapes import make
from ..models import ToolCall
from .additions import carry_additions
from .budget import AROUND_CALL_FIELD, AROUND_MESSAGE_FIELD, sendable
from .conversation import Conversation, merge_metadata
from .run_tracker import RunTracker


class Calls:
    def __init__(self, conversation: Conversation, tracker: RunTracker) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._arguments = conversation.arguments
        self._tracker = tracker
        self._of_run: set[str] = set()
        self._to_restate: set[str] = set()
        self._cut_off: set[str] = set()

    def start_run(self) -> None:
        self._of_run.clear()
        self._to_restate.clear()

    def start(self, event: models.ToolCallStartEvent) -> None:
        metadata = self._conversation.metadata(event, AROUND_CALL_FIELD)
        call_id, name = event.tool_call_id, event.tool_call_name
        call = self._conversation.find_call(call_id)
        if call is None:
            function = make(models.FunctionCall, name=name, arguments="")
            call = make(ToolCall, id=call_id, function=function)
            self._place(call, event)
        else:
            if call_id not in self._of_run:
                # A resumed run sends the arguments again, from their start.
                self._to_restate.add(call_id)
            if call.function.name != name:
                problem = f"call {show(call_id)} was to {show(call.function.name)}"
                problem += f"; renamed to {show(name)}"
                self._conversation.warn(event, "tool-renamed", problem, "/toolCallName")
                call.function.name = name
        merge_metadata(call, metadata)
        carry_additions(self._conversation, event, call)
        pending = calls_of(self._tracker.run)
        if call_id in pending or call_id not in self._of_run:
            pending[call_id] = "unended"
        self._of_run.add(call_id)
        self._cut_off.discard(call_id)

    def append(self, event: models.ToolCallArgsEvent) -> None:
        call_id, call = event.tool_call_id, self._target(event)
        if call is None:
            return
        function = call.function
        text = function.arguments
        if call_id in self._to_restate:
            self._to_restate.remove(call_id)
            text = ""
        function.arguments = self._arguments.grown(call_id, function, text, event.delta)

    def end(self, event: models.ToolCallEndEvent) -> None:
        call_id = event.tool_call_id
        self._target(event)
        self._arguments.flush(call_id)
        self._to_restate.discard(call_id)
        self._mark(call_id, "cut" if self.was_cut_off(call_id) else None)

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
        carry_additions(conversation, event, result)
        calls_of(self._tracker.run).pop(event.tool_call_id, None)

    def arguments_from(self, call_id: str, start: int = 0) -> str | None:
        """Return a call's arguments from a position on, at the cost of just those."""
        call = self._history.calls.get(call_id)
        return self._arguments.tail(call_id, call.function, start) if call else None

    def cut_off(self, call_id: str) -> None:
        """Note that a call's end is only made up, ahead of a failure or a cancel."""
        self._cut_off.add(call_id)

    def was_cut_off(self, call_id: str) -> bool:
        """Tell whether a call's end was made up, with its arguments incomplete."""
        if call_id not in self._cut_off:
            return False
        return not is_whole_json(self.arguments_from(call_id) or "")

    def mark_cut(self) -> None:
        """An end proves nothing here: producers close what is open when they stop."""
        for call_id in self._tracker.run.pending_tool_call_ids:
            text = self.arguments_from(call_id) or ""
            if text.lstrip().startswith(("{", "[", '"')) and not is_whole_json(text):
                self._mark(call_id, "cut")

    def drop_answered(self) -> None:
        run = self._tracker.run
        for call_id in filter(self._history.is_answered, run.pending_tool_call_ids):
            del calls_of(run)[call_id]

    def _mark(self, call_id: str, flaw: CallFlaw | None) -> None:
        if call_id in (pending := calls_of(self._tracker.run)):
            pending[call_id] = flaw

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


def is_whole_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
