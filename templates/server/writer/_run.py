"""The writer of a whole run: its start, its ending, and what its request answers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ... import _schema as schema
from ... import models
from ..._codec import as_own_event, to_wire
from ..._errors import show
from ..._json import Json
from ..._second_pass import read_own
from ..._undeclared import as_declared
from ..._values import member
from ..._wire.checks import check_written
from ...models import Event
from .._events import AnyEvent, as_event, as_input
from . import _answers
from ._answers import Answer, Approval, ToolAnswer
from ._content import Writer
from ._ledger import WriterLedger
from ._provisional import Finish


class RunWriter(Writer):
    """Makes the events of one run. The agent yields them.

    ```python
    async def agent(request):
        run = RunWriter(request)
        yield run.start()
        for event in run.text("Hello"):
            yield event
        yield run.finish()
    ```
    """

    def __init__(self, request: models.RunAgentInput) -> None:
        super().__init__(WriterLedger(request), None)
        self._request = request

    def start(self) -> models.RunStartedEvent:
        """Open the run."""
        return models.RunStartedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            parent_run_id=self._request.parent_run_id,
            protocol_version=models.PROTOCOL_VERSION,
        )

    def answers(self) -> dict[str, Answer]:
        """Return the request's answers to interrupts, by the interrupt's id."""
        return _answers.read_answers(as_input(self._request))

    def approvals(self) -> list[Approval]:
        """Return the request's answers to `ask_approval`, in the order of the calls."""
        return _answers.read_approvals(as_input(self._request))

    def tool_answers(self) -> list[ToolAnswer]:
        """Return the results of frontend tools that follow the last assistant message."""
        return _answers.read_tool_answers(as_input(self._request))

    def messages(self, messages: Iterable[object]) -> Event:
        """Replace the client's conversation with a copy of these messages."""
        sent = to_wire([as_declared(schema.Message, message) for message in messages])
        wire: Json = {"type": "MESSAGES_SNAPSHOT", "messages": sent}
        return self.track(read_own(schema.Event, wire))

    def track(self, event: AnyEvent, *, check: bool = True) -> Event:
        """Take note of a hand-written event, and return it.

        With `check`, one that breaks a configured payload raises `EncodeError`.
        """
        own = as_event(event)
        patched: Mapping[str | None, Json] = (
            check_written(as_own_event(own), self._ledger.documents) if check else {}
        )
        self._ledger.record(own)
        self._ledger.documents.update(patched)
        is_ending = own.type in ("RUN_FINISHED", "RUN_ERROR")
        if is_ending and member(own, "run_id") != self._request.run_id:
            self._ledger.tracker.start_run()  # An earlier run was sent first.
        return own

    def finish(
        self, result: Any = None, *, usage: Sequence[models.TokenUsage] = ()
    ) -> models.RunFinishedEvent:
        """Close the run: interrupted if it asked anything, and else a success.

        Our server first closes what is open. Elsewhere, `end` does both.
        """
        unanswered = self._ledger.tracker.unanswered
        # As a pending call, the client would be invited to run it.
        if cut := [call for call, status in unanswered.items() if status == "cut"]:
            raise ValueError(
                f"the arguments of call {show(cut[0])} broke off;"
                " answer it with tool_result, or end with error or cancel"
            )
        event = self._finished(result, usage)
        if interrupts := list(self._ledger.interrupts.values()):
            event.outcome = models.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif pending := list(unanswered):
            event.outcome = models.RunFinishedSuccessOutcome(
                pending_tool_call_ids=pending
            )
        return event

    def end(
        self, result: Any = None, *, usage: Sequence[models.TokenUsage] = ()
    ) -> list[Event]:
        """Close what is open, and `finish`."""
        finished = self.finish(result, usage=usage)
        return [*self.close(), finished]

    def cancel(self, *, usage: Sequence[models.TokenUsage] = ()) -> list[Event]:
        """Close what is open, and finish as cancelled. Any questions are dropped."""
        finished = self._finished(None, usage)
        finished.outcome = models.RunFinishedCancelledOutcome()
        self._ledger.interrupts.clear()
        return [*self.close(), finished]

    def error(
        self,
        message: str,
        code: str | None = None,
        *,
        usage: Sequence[models.TokenUsage] = (),
    ) -> Event:
        """End the run as failed, which abandons all that is open."""
        return models.RunErrorEvent(
            message=message, code=code, usage=list(usage) or None
        )

    def _resumed(self) -> list[str]:
        ids = (approval.call.id for approval in self.approvals())
        return [call_id for call_id in ids if call_id not in self._ledger.answered]

    def _finished(
        self, result: Any, usage: Sequence[models.TokenUsage]
    ) -> models.RunFinishedEvent:
        return Finish(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            result=result,
            usage=list(usage) or None,
        )
