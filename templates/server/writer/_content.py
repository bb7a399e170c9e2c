"""The events that the parent agent and a subagent write alike."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from ... import models
from ..._codec import decode_event, encode
from ..._errors import show
from ..._json import Json
from ..._order import key_of
from ..._second_pass import as_json
from ..._values import member
from ..._wire.checks import answer_schema, to_send
from ..._wire.tool_output import tool_content
from ...models import Event
from . import _provisional as provisional
from ._answers import approval_id
from ._ledger import WriterLedger
from ._patch import short_patch
from ._provisional import TRACK_ADVICE
from ._streams import Stream
from ._work import Work

_T = TypeVar("_T")
_E = TypeVar("_E", bound=Event)


class Writer:
    """Yield all that a method gives, in order. A misuse raises `ValueError`."""

    def __init__(self, ledger: WriterLedger, owner: str | None) -> None:
        self._ledger = ledger
        self._owner = owner
        self._activity_ids: dict[str, str] = {}

    def text(self, text: str | Iterable[str]) -> Iterator[Event]:
        """Write an assistant message, from a string or from its pieces."""
        return self._text().write(text)

    def stream_text(self, pieces: AsyncIterable[str]) -> AsyncIterator[Event]:
        """Write an assistant message from pieces as they come, such as a model's."""
        return self._text().stream(pieces)

    def reasoning(self, text: str | Iterable[str]) -> Iterator[Event]:
        """Write a span of reasoning, from a string or from its pieces."""
        return self._reasoning().write(text)

    def stream_reasoning(self, pieces: AsyncIterable[str]) -> AsyncIterator[Event]:
        """Write a span of reasoning from pieces as they come."""
        return self._reasoning().stream(pieces)

    def tool_call(
        self, name: str, arguments: Any, *, tool_call_id: str | None = None
    ) -> list[Event]:
        """Write a call, as part of the latest message. `arguments` is data or JSON text.

        Follow it with `tool_result`, with `ask_approval`, or with nothing if the client
        runs the tool.
        """
        text = arguments if isinstance(arguments, str) else encode(arguments).decode()
        self._check_active()
        return list(self._call(name, self._new_call_id(tool_call_id)).write(text))

    def stream_tool_call(
        self, name: str, pieces: AsyncIterable[str], *, tool_call_id: str | None = None
    ) -> AsyncIterator[Event]:
        """Write a call from the pieces of its arguments, which are JSON text."""
        return self._call(name, tool_call_id or new_id()).stream(pieces)

    def tool_result(
        self, content: Any, tool_call_id: str | None = None
    ) -> models.ToolCallResultEvent:
        """Answer a call, by default the only unanswered one, with text, parts or data."""
        cls = models.ToolCallResultEvent
        if tool_call_id is None:
            calls = self._ledger.unanswered(self._owner)
            tool_call_id = self._only_call(calls, self._resumed())
            cls = provisional.ResultOfOnlyCall
        return self._write(
            cls,
            message_id=new_id(),
            tool_call_id=tool_call_id,
            content=tool_content(content),
        )

    def text_chunk(self, delta: str) -> Event:
        """Add to the message that the last chunk began, or begin one."""
        if opener := self._chunked("TEXT_MESSAGE_START"):
            cls = provisional.LaterTextChunk
            return self._write(cls, message_id=opener.message_id, delta=delta)
        first = models.TextMessageChunkEvent
        return self._write(first, message_id=new_id(), delta=delta)

    def reasoning_chunk(self, delta: str) -> Event:
        """Add to the reasoning that the last chunk began, or begin some."""
        if opener := self._chunked("REASONING_MESSAGE_START"):
            cls = provisional.LaterReasoningChunk
            return self._write(cls, message_id=opener.message_id, delta=delta)
        first = models.ReasoningMessageChunkEvent
        return self._write(first, message_id=new_id(), delta=delta)

    def tool_call_chunk(
        self, delta: str, *, name: str | None = None, tool_call_id: str | None = None
    ) -> Event:
        """Add to the arguments of the last chunk's call. A `name` begins a new call."""
        if name is not None:
            fields = self._call_fields(name, tool_call_id)
            return self._write(provisional.ChunkInLatestMessage, delta=delta, **fields)
        if not (opener := self._chunked("TOOL_CALL_START")):
            raise ValueError("there is no call to continue; pass name to begin one")
        if tool_call_id not in (None, opener.tool_call_id):
            raise ValueError(f"call {show(tool_call_id)} is not the one that is open")
        cls = models.ToolCallChunkEvent
        return self._write(cls, delta=delta, tool_call_id=opener.tool_call_id)

    def encrypted_value(self, value: str, tool_call_id: str | None = None) -> Event:
        """Attach a provider's opaque value to the latest reasoning, or to a call."""
        # With no owner's tag, the event fits anyone's call.
        if tool_call_id:
            return models.ReasoningEncryptedValueEvent(
                subtype="tool-call", entity_id=tool_call_id, encrypted_value=value
            )
        if len(self._ledger.openers("REASONING_MESSAGE_START", self._owner)) > 1:
            raise ValueError("several spans of reasoning are open; let the others end")
        # It is popped, since a second value would replace the first.
        if (entity_id := self._ledger.latest_reasoning.pop(self._owner, None)) is None:
            raise ValueError(
                f"no reasoning is waiting for a value; pass tool_call_id, or {TRACK_ADVICE}"
            )
        return provisional.ValueOfLatestReasoning(
            subtype="message", entity_id=entity_id, encrypted_value=value
        )

    def start_step(self, name: str) -> Event:
        """Open a step. Steps may nest and overlap."""
        if name in self._steps():
            raise ValueError(f"step {show(name)} is already open; {TRACK_ADVICE}")
        return self._write(models.StepStartedEvent, step_name=name)

    def finish_step(self, name: str | None = None) -> Event:
        """Close a step, by default the newest that is open."""
        steps = [step for step in self._steps() if name in (None, step)]
        if not steps:
            named = f" {show(name)}" if name else ""
            raise ValueError(f"no step{named} is open; {TRACK_ADVICE}")
        cls = models.StepFinishedEvent if name else provisional.EndOfNewestStep
        return self._write(cls, step_name=steps[-1])

    def state(self, state: Any) -> Event:
        """Send the new state: as a JSON Patch, or whole if that is smaller.

        It takes data, a typed object, or the event from `payloads.make_state_snapshot`.
        """
        is_made = isinstance(state, models.StateSnapshotEvent)
        value, held = state.snapshot if is_made else state, self._ledger.documents.get(
            None
        )
        new = to_send("state", "state", value, held, is_made)
        patched = self._patched(models.StateDeltaEvent, "delta", new)
        return patched or self._write(models.StateSnapshotEvent, snapshot=new)

    def activity(
        self, activity_type: str, content: Any, *, message_id: str | None = None
    ) -> Event:
        """Show or update an activity, as `state` does. Each type has a default id."""
        if message_id is None:
            message_id = self._activity_ids.setdefault(activity_type, new_id())
        return self._activity(activity_type, content, message_id, is_made=False)

    def _activity(
        self, activity_type: str, content: Any, message_id: str, is_made: bool
    ) -> Event:
        held = self._ledger.documents.get(message_id)
        new = to_send("activity", activity_type, content, held, is_made)
        if not isinstance(new, dict):
            raise TypeError(f"expected an activity to be an object, got {show(new)}")
        ids = {"message_id": message_id, "activity_type": activity_type}
        # Only a snapshot may take an activity over from another owner.
        is_own = self._ledger.activities.get(message_id) == self._owner
        if is_own and (
            event := self._patched(models.ActivityDeltaEvent, "patch", new, **ids)
        ):
            return event
        return self._write(models.ActivitySnapshotEvent, content=new, **ids)

    def custom(self, name: str, value: Any) -> Event:
        """Write an event of the application's own."""
        data = to_send("custom", name, value, None, is_made=False)
        return self._write_wire(type="CUSTOM", name=name, value=data)

    def raw(self, event: Any, source: str | None = None) -> Event:
        """Pass on an event of another system, such as a model's."""
        origin = {} if source is None else {"source": source}
        return self._write_wire(type="RAW", event=as_json(event), **origin)

    def payload(self, event: Event) -> Event:
        """Send what a `payloads.make_*` function made, as a patch if that is smaller."""
        if isinstance(event, models.StateSnapshotEvent):
            return self.state(event)
        if isinstance(event, models.ActivitySnapshotEvent):
            return self._activity(
                event.activity_type, event.content, event.message_id, is_made=True
            )
        if (kind := member(event, "type")) != "CUSTOM":
            raise TypeError(f"expected a snapshot or a custom event, got {show(kind)}")
        return self.custom(member(event, "name"), member(event, "value"))

    def ask(
        self,
        reason: str,
        message: str | None = None,
        *,
        tool_call_id: str | None = None,
        response_schema: dict[str, Any] | None = None,
        expires_at: str | None = None,
        interrupt_id: str | None = None,
    ) -> models.Interrupt:
        """Add a question, so that the run ends as interrupted. Do not yield it.

        If the payloads have an answer for the reason, its schema is the default.
        """
        self._check_active()
        if response_schema is None:
            response_schema = answer_schema(reason)
        interrupt = models.Interrupt(
            id=interrupt_id or new_id(),
            reason=reason,
            message=message,
            tool_call_id=tool_call_id,
            response_schema=response_schema,
            expires_at=expires_at,
            **self._tag(),
        )
        self._ledger.interrupts[interrupt.id] = interrupt
        return interrupt

    def ask_approval(
        self, message: str, tool_call_id: str | None = None
    ) -> models.Interrupt:
        """Ask whether a call, by default the only one that waits, may go ahead."""
        ledger, tracker = self._ledger, self._ledger.tracker
        if tool_call_id is None:
            calls = ledger.unanswered(self._owner)
            unasked = [c for c in calls if approval_id(c) not in ledger.interrupts]
            tool_call_id = self._only_call(unasked or calls, [])
        elif tool_call_id in tracker.calls and tool_call_id not in tracker.unanswered:
            raise ValueError(f"call {show(tool_call_id)} is already answered")
        answer = {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}}
        schema = {"type": "object", "properties": answer, "required": ["approved"]}
        return self.ask(
            "tool_call",
            message,
            tool_call_id=tool_call_id,
            response_schema=answer_schema("tool_call") or schema,
            interrupt_id=approval_id(tool_call_id),
        )

    def subagent(
        self,
        name: str,
        description: str | None = None,
        *,
        tool_call_id: str | None = None,
    ) -> "SubagentWriter":
        """Return the writer of a new subagent, which `tool_call_id` may have called."""
        started = models.SubagentStartedEvent(
            subagent_run_id=new_id(),
            name=name,
            description=description,
            parent_subagent_run_id=self._owner,
            parent_tool_call_id=tool_call_id,
        )
        return SubagentWriter(self._ledger, started)

    def meanwhile(self, work: Awaitable[_T]) -> Work[_T]:
        """Await a tool in a task of its own, and yield what it sends meanwhile.

        ```python
        async with run.meanwhile(search(run)) as work:
            async for event in work:
                yield event
        yield run.tool_result(work.result())
        ```
        """
        return Work(work, self._ledger.outbox)

    def send(self, *events: Event) -> None:
        """Have the agent yield these. It is for the work that `meanwhile` awaits."""
        if not self._ledger.outbox.works:
            raise ValueError("nothing would send this; await the tool with meanwhile")
        for event in events:
            self._ledger.outbox.put_nowait(event)

    def close(self) -> list[Event]:
        """Close all that this agent and its subagents have open, newest first."""
        return list(map(self._ledger.record, self._ledger.closers(self._owner)))

    def _write(self, cls: type[_E], **fields: Any) -> _E:
        self._check_active()
        event = cls(**fields, **self._tag())
        self._ledger.record(event)
        return event

    def _write_wire(self, **wire: Any) -> Event:
        """Write an event whose class a fork may have removed."""
        self._check_active()
        if self._owner is not None:
            wire["subagentRunId"] = self._owner
        return self._ledger.record(decode_event(wire))

    def _patched(
        self, cls: type[Event], attribute: str, new: Json, **ids: str
    ) -> Event | None:
        """Write the patch that leads to a new document, unless a snapshot is better."""
        ledger, key = self._ledger, ids.get("message_id")
        if key not in ledger.documents:
            return None
        if (operations := short_patch(ledger.documents[key], new)) is None:
            return None
        revision = ledger.revisions[key]
        event = self._write(cls, **{attribute: operations}, **ids)
        patch = provisional.Patch(getattr(event, attribute))
        patch.revision = revision
        setattr(event, attribute, patch)  # A constructor might make it a plain list.
        ledger.documents[key] = new
        return event

    def _tag(self) -> dict[str, Any]:
        return {} if self._owner is None else {"subagent_run_id": self._owner}

    def _check_active(self) -> None:
        if not self._ledger.is_active(self._owner):
            raise ValueError("this subagent has not started, or has ended")

    def _text(self) -> Stream:
        ids = {"message_id": new_id()}

        def openers() -> Iterator[Event]:
            yield self._write(models.TextMessageStartEvent, role="assistant", **ids)

        return self._stream(openers(), models.TextMessageContentEvent, ids)

    def _reasoning(self) -> Stream:
        # If this one is empty, its encrypted value must not go to the one before.
        self._ledger.latest_reasoning.pop(self._owner, None)
        ids = {"message_id": new_id()}
        classes = models.ReasoningStartEvent, models.ReasoningMessageStartEvent
        openers = (self._write(cls, **ids) for cls in classes)
        return self._stream(openers, models.ReasoningMessageContentEvent, ids)

    def _call(self, name: str, call_id: str) -> Stream:
        def openers() -> Iterator[Event]:
            fields = self._call_fields(name, call_id)
            yield self._write(provisional.CallInLatestMessage, **fields)

        ids = {"tool_call_id": call_id}
        stream = self._stream(openers(), models.ToolCallArgsEvent, ids)
        stream.opens_if_empty = True
        return stream

    def _stream(
        self, openers: Iterator[Event], content: Any, ids: dict[str, str]
    ) -> Stream:
        return Stream(self._ledger, openers, partial(content, **ids, **self._tag()))

    def _call_fields(self, name: str, call_id: str | None) -> dict[str, str]:
        return {
            "tool_call_id": self._new_call_id(call_id),
            "tool_call_name": name,
            "parent_message_id": self._ledger.latest_messages.setdefault(
                self._owner, new_id()
            ),
        }

    def _new_call_id(self, given: str | None) -> str:
        if given in self._ledger.tracker.calls:
            raise ValueError(f"this run already has a call {show(given)}")
        return given or new_id()

    def _resumed(self) -> list[str]:
        """Return the calls of earlier runs that this agent has yet to answer."""
        return []

    def _only_call(self, calls: list[str], earlier_calls: list[str]) -> str:
        """Return the one call of this run that can be meant."""
        if not calls:
            raise ValueError(
                f"this run has no call that is waiting; pass tool_call_id, or {TRACK_ADVICE}"
            )
        if len(waiting := {*calls, *earlier_calls}) > 1:
            ids = ", ".join(map(show, sorted(waiting)))
            raise ValueError(f"several calls are waiting, {ids}; pass tool_call_id")
        return calls[0]

    def _steps(self) -> list[str]:
        return [o.step_name for o in self._ledger.openers("STEP_STARTED", self._owner)]

    def _chunked(self, kind: str) -> Any:
        """Return the opener of the item that this agent is sending in chunks, if any."""
        items = self._ledger.tracker.open
        openers = self._ledger.openers(kind, self._owner)
        return next((o for o in openers if items[key_of(o)].is_chunked), None)


class SubagentWriter(Writer):
    """Makes the events of one subagent, between its `start` and its `end` or `fail`."""

    def __init__(
        self, ledger: WriterLedger, started: models.SubagentStartedEvent
    ) -> None:
        super().__init__(ledger, started.subagent_run_id)
        self._started = started

    def start(self) -> Event:
        """Announce the subagent."""
        if self._owner in self._ledger.parents:
            raise ValueError("this subagent has already started")
        if not self._ledger.is_active(self._started.parent_subagent_run_id):
            raise ValueError("this subagent's parent has not started, or has ended")
        return self._ledger.record(self._started)

    def end(self, result: Any = None) -> list[Event]:
        """Close what it has open, and finish: as suspended, if it asked anything."""
        outcome = self._ledger.suspension(self._started.subagent_run_id)
        cls = models.SubagentFinishedEvent
        return self._end(cls, result=as_json(result), outcome=outcome)

    def fail(self, message: str, code: str | None = None) -> list[Event]:
        """Close what it has open, and report its failure. The run goes on."""
        return self._end(models.SubagentErrorEvent, message=message, code=code)

    def _end(self, cls: type[Event], **fields: Any) -> list[Event]:
        self._check_active()
        return [*self.close(), self._write(cls, **fields)]


def new_id() -> str:
    return str(uuid4())
