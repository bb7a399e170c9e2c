"""The tool calls of a conversation, and what is said of one that never got its result."""

import json
from collections.abc import Iterable, Mapping
from typing import Literal

from ..._order import calls_of
from ...models import Message, ToolCall

Verdict = Literal["approved", "passed"]
"""What became of the question about a call. It is passed if a run begins without a yes."""

NEVER_RAN = "The call was stopped before it gave a result."
_MAY_HAVE_RUN = "The call was approved, and then cut short. It may have taken effect."


def calls_in(messages: Iterable[Message]) -> dict[str, str]:
    """Return the tool's name by the id of each call, in order."""
    return {call.id: call.function.name for m in messages for call in calls_of(m)}


def latest_call(messages: Iterable[Message], call_id: str | None) -> ToolCall | None:
    """Some models use an id again."""
    found = [call for m in messages for call in calls_of(m) if call.id == call_id]
    return found[-1] if found else None


def start_of_last_turn(messages: Iterable[Message]) -> int:
    """Return the position of the latest prompt, or 0 if there is none."""
    return max((i for i, m in enumerate(messages) if m.role == "user"), default=0)


def meaning_of(call: ToolCall) -> tuple[str, object]:
    """An agent's snapshot may spell the same arguments in another way."""
    try:
        return call.function.name, json.loads(call.function.arguments)
    except (ValueError, RecursionError):
        return call.function.name, call.function.arguments


def missing_result(call_id: str, verdicts: Mapping[str, Verdict]) -> str:
    """Return the words that stand in for a call's result."""
    return _MAY_HAVE_RUN if verdicts.get(call_id) == "approved" else NEVER_RAN
