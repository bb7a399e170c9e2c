"""Writes the events of a well-formed run, so that an agent keeps no ids."""

from collections.abc import Iterable, Sequence
from typing import Any

from .. import models
from .._codec import to_wire
from .._errors import show
from ..models import Event
from ._events import AnyEvent, as_event, as_input
from ._writer_answers import (
    Answer,
    Approval,
    ToolAnswer,
    read_answers,
    read_approvals,
    read_tool_answers,
)
from ._writer_base import Writer
from ._writer_ledger import Ledger
from ._writer_link import join_server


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
        super().__init__(Ledger(request), None)
        self._request = request
        join_server(request, self._ledger)

    def start(self) -> models.RunStartedEvent:
        """Open the run."""
        join_server(self._request, self._ledger)  # It may have been made in a route.
        return models.RunStartedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            parent_run_id=self._request.parent_run_id,
            protocol_version=models.PROTOCOL_VERSION,
        )

    def answers(self) -> dict[str, Answer]:
        """Return the request's answers to interrupts, by the interrupt's id."""
        return read_answers(as_input(self._request))

    def approvals(self) -> list[Approval]:
        """Return the request's answers to `ask_approval`, in the order of the calls."""
        return read_approvals(as_input(self._request))

    def tool_answers(self) -> list[ToolAnswer]:
        """Return the results of frontend tools that follow the last assistant message."""
        return read_tool_answers(as_input(self._request))

    def messages(self, messages: Iterable[object]) -> Event:
        """Replace the client's conversation with a copy of these messages."""
        wire = {"type": "MESSAGES_SNAPSHOT", "messages": to_wire(list(messages))}
        return self.track(wire)

    def track(self, event: AnyEvent) -> Event:
        """Take note of a hand-written event, and return it. Our server does so for you."""
        own = as_event(event)
        self._ledger.record(own)
        return own

    def finish(
        self, result: Any = None, *, usage: Sequence[models.TokenUsage] = ()
    ) -> models.RunFinishedEvent:
        """Close the run: interrupted if it asked anything, and else a success.

        Our server first closes what is open. Elsewhere, `end` does both.
        """
        # The client would be invited to run it.
        if broken := self._ledger.broken.intersection(self._ledger.unanswered):
            raise ValueError(
                f"the arguments of call {show(min(broken))} broke off;"
                " answer it with tool_result, or end with error or cancel"
            )
        event = self._finished(result, usage)
        if interrupts := list(self._ledger.interrupts.values()):
            event.outcome = models.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif pending := list(self._ledger.unanswered):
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
        self._ledger.is_finishing = True
        return models.RunFinishedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            result=result,
            usage=list(usage) or None,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle of release 0.1.0 too, which has no ledger."""
        if "_ledger" not in state:
            ledger = Ledger(state["_request"])
            ledger.documents.clear()  # It did not follow the state.
            ledger.unanswered = state.pop("_unanswered")
            ledger.calls = dict(ledger.unanswered)
            ledger.interrupts = {each.id: each for each in state.pop("_interrupts")}
            if call_id := state.pop("_latest_call_id"):
                ledger.calls[call_id] = None
            if message_id := state.pop("_message_id"):
                ledger.turns[None] = message_id
            super().__init__(ledger, None)
        vars(self).update(state)
