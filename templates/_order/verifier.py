"""Checks the order of events, for receivers and senders alike."""

from collections.abc import Sequence

from .._codec.own_objects import without_dicts
from .._errors import TruncatedStreamError, WarningHandler, WarningLog
from ..models import Event, RunAgentInput
from .faults import FaultHandler, Faults
from .order_rules import OrderRules
from .producer_rules import ProducerRules
from .tracker import TRACKED, Tracker


class Verifier:
    """Enforces the protocol's order on the events of one stream, chunks included.

    Args:
        producer: Also enforce the rules that bind only a producer.
        request: What the producer was asked, so that ids are checked against it.
        on_fault: Gets each `SequenceError` in place of raising it. Checking then goes
            on, and faults that only follow from an earlier one are left out.
        on_warning: With `producer`, hears of a result for a frontend tool, and of a
            delta for an activity that had no snapshot. The default logs it.
    """

    def __init__(
        self,
        *,
        producer: bool = False,
        request: RunAgentInput | None = None,
        on_fault: FaultHandler | None = None,
        on_warning: WarningHandler | None = None,
    ) -> None:
        faults = Faults(on_fault)
        self.tracker = Tracker(faults)
        self._order = OrderRules(faults, self.tracker)
        self._delta_rules = self._order.of_deltas()
        self._producer: ProducerRules | None = None
        if producer:
            warn = on_warning or WarningLog()
            self._producer = ProducerRules(faults, self.tracker, warn, request)

    def check(self, event: Event) -> None:
        """Raise `SequenceError` if the event may not come next."""
        self.follow(without_dicts(event))

    def follow(self, event: Event) -> Sequence[Event]:
        """Check an event that holds no dicts for objects; return its explicit events."""
        if event.type == "RUN_ERROR":
            # It needs no ends, and the item of a refused chunk could not take one.
            self.tracker.chunks.close_all()
        explicit_events = self.tracker.chunks.expand(event)
        for explicit in explicit_events:
            self._delta_rules.get(explicit.type, self._order.check)(explicit)
            if self._producer is not None:
                self._producer.check(explicit)
            if explicit.type in TRACKED:
                self.tracker.note(explicit)
        return explicit_events

    def close(self) -> None:
        """Raise `TruncatedStreamError` if the stream may not end here."""
        if self._producer is not None:
            self._producer.close()
        if problem := self._order.unfinished():
            raise TruncatedStreamError(problem)
