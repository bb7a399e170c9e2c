"""Finds the calls that may have been approved in a thread that 0.2.0 stored.

It kept no answers, but its events have the questions. So a no counts as a yes here.
"""

from collections.abc import AsyncIterator

from ..._values import member
from ...models import Interrupt
from .._conversation.calls import NEVER_RAN, Verdict, calls_in, start_of_last_turn
from .._conversation.in_memory import ThreadInMemory
from ..stores._store import RunRecord
from ..stores._thread_handle import ThreadHandle

_ENDING_EVENTS = 2
"""An error may follow a run's finish."""


async def find_old_approvals(
    handle: ThreadHandle, latest: RunRecord, thread: ThreadInMemory
) -> dict[str, Verdict]:
    """Judge each call that was asked about. The next checkpoint keeps the verdicts."""
    messages = thread.messages
    closed = calls_in(messages).keys() - {q.tool_call_id for q in thread.interrupts}
    if not closed:
        return {}
    # A prompt that passed a question left its call without a result of the agent's.
    answered = set(calls_in(messages[start_of_last_turn(messages) :]))
    answered.update(
        m.tool_call_id for m in messages if m.role == "tool" and m.content != NEVER_RAN
    )
    return {
        call: "approved" if call in answered else "passed"
        async for question in _questions(handle, latest, thread)
        if (call := question.tool_call_id) and call in closed
    }


async def _questions(
    handle: ThreadHandle, latest: RunRecord, thread: ThreadInMemory
) -> AsyncIterator[Interrupt]:
    """Yield the interrupts that ended each run whose events are still kept."""
    for number in range(1, latest.number + 1):
        run = await handle.ask(handle.store.find_run, number)
        found = run and await handle.read(run, max(run.length - _ENDING_EVENTS, 0))
        for data in found[1].events if found else ():
            for question in member(thread.read(data), "outcome", "interrupts") or ():
                yield question
