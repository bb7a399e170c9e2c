"""The tool calls of a conversation, and what is said of one that never got its result."""

from collections.abc import Iterable, Mapping
from typing import Literal

from ..models import Message

Verdict = Literal["approved", "passed"]
"""What became of the question about a call. It is passed if a run begins without its answer."""

_NEVER_RAN = "The call was stopped before it gave a result."
_MAY_HAVE_RUN = "The call was approved, and then cut short. It may have taken effect."


def calls_in(messages: Iterable[Message]) -> dict[str, str]:
    """Return the tool's name by the id of each call, in order."""
    return {
        call.id: call.function.name
        for message in messages
        if message.role == "assistant"
        for call in message.tool_calls or ()
    }


def missing_result(call_id: str, verdicts: Mapping[str, Verdict]) -> str:
    """Return the words that stand in for a call's result."""
    return _MAY_HAVE_RUN if verdicts.get(call_id) == "approved" else _NEVER_RAN
