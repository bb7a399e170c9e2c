"""The consumer that a client reads a stream with."""

from .._consumer import Consumer
from .._json import Json
from .._reducer.reducer import store_of


class View(Consumer):
    """Adds what only a client needs of a consumer."""

    def replace_state(self, state: Json) -> None:
        store_of(self).state.replace(state)

    def was_cut_off(self, call_id: str) -> bool:
        return store_of(self).tracker.unanswered.get(call_id) == "cut"

    def arguments_from(self, call_id: str, start: int) -> str | None:
        call = self.find_tool_call(call_id)
        return call.function.arguments[start:] if call else None
