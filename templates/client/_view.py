"""The consumer that a client reads a stream with."""

from typing import Any

from .._consumer import Consumer
from ..models import StateSnapshotEvent


class View(Consumer):
    """Adds the two things that only a client needs of a consumer."""

    def replace_state(self, state: Any) -> None:
        self._set_state(StateSnapshotEvent(snapshot=state))

    def was_cut_off(self, call_id: str) -> bool:
        """Tell whether a call's end was only made up, ahead of a failure or a cancel."""
        return call_id in self._expander.cut_off_calls
