"""Finds the calls that may have been approved in a thread that 0.2.0 stored.

It kept no answers, but its events have the questions. So a no counts as a yes here.
"""

from collections.abc import AsyncIterator

from ..._values import member
from ...models import Interrupt
from .._conversation.calls import NEVER_RAN, Verdict, calls_in
from .._conversation.in_memory import Journal
from ..stores._store import Run
from ..stores._stored_thread import Log

_ENDING_EVENTS = 2
"""An error may follow a run's finish."""


async def find_old_approvals(
    log: Log, latest: Run, thread: Journal
) -> dict[str, Verdict]:
    """Judge each call that was asked about. The next checkpoint keeps the verdicts."""
    messages = thread.messages
    closed = calls_in(messages).keys() - {q.tool_call_id for q in thread.interrupts}
    if not closed:
        return {}
    # A prompt that passed a question left its call without a result of the agent's.
    prompt = max((i for i, m in enumerate(messages) if m.role == "user"), default=0)
    answered = set(calls_in(messages[prompt:]))
    answered.update(
        m.tool_call_id for m in messages if m.role == "tool" and m.content != NEVER_RAN
    )
    return {
        call: "approved" if call in answered else "passed"
        async for question in _questions(log, latest, thread)
        if (call := question.tool_call_id) and call in closed
    }


async def _questions(
    log: Log, latest: Run, thread: Journal
) -> AsyncIterator[Interrupt]:
    """Yield the interrupts that ended each run whose events are still kept."""
    for number in range(1, latest.number + 1):
        run = await log.ask(log.store.find_run, number)
        found = run and await log.read(run, max(run.length - _ENDING_EVENTS, 0))
        for data in found[1].events if found else ():
            for question in member(thread.read(data), "outcome", "interrupts") or ():
                yield question
