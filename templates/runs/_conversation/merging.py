"""Merges a request into its thread. The thread is a record, and the request a view of it.

That view may be whole, stale, or only its newest message. It can add its user's prompts
and the results that it owes, and have an answer made again. Unless `Trust` allows more,
it cannot write an answer, or erase a call that was approved.
"""

from collections.abc import Collection, Mapping
from itertools import dropwhile
from typing import Any, NamedTuple
from uuid import uuid4

from ..._errors import show
from ..._message_list import keep_results_with_calls
from ..._order import unanswered_calls
from ..._wire.conventions import REPLACE_KEY, RefusalCode
from ...models import Interrupt, Message, RunAgentInput, ToolMessage
from ...server._refusals import RunRefused
from .calls import Verdict, calls_in, missing_result, start_of_last_turn
from .in_memory import ThreadInMemory
from .questions import (
    Answered,
    calls_asked_about,
    match_answers,
    may_let_run,
    with_edits,
)
from .request_view import RequestView
from .trust import (
    Trust,
    is_instruction,
    refuse_if_invalid,
    written_message,
    written_state,
)


class Merged(NamedTuple):
    """The thread as a request leaves it."""

    opening: list[Message]
    """The request's own first messages, which the thread does not keep."""
    messages: list[Message]
    state: Any
    open_interrupts: list[Interrupt]
    verdicts: dict[str, Verdict]
    for_agent: list[Message]


class _Change(NamedTuple):
    """How many of the stored messages stay, and what follows them."""

    kept: int
    new: list[Message]
    keeps_state: bool = False


def merge(thread: ThreadInMemory, request: RunAgentInput, trust: Trust) -> Merged:
    """Raises `RunRefused`."""
    view = RequestView(thread, request, trust)
    questions = [] if view.is_replacing else thread.interrupts
    answered = match_answers(questions, view)
    kept, new, keeps_state = change = _change(view, thread.verdicts, trust)
    state = thread.state
    if not keeps_state and _means_its_state(view, request.state, kept):
        state = written_state(trust, thread.state, request.state)
        refuse_if_invalid(state, thread.state)

    messages = keep_results_with_calls(
        [*with_edits(view.stored[:kept], answered), *new]
    )
    if kept < len(view.stored):  # They were asked in the part that is cut.
        questions = []
    verdicts = _verdicts(thread, messages, answered)
    if _gives_up_on_calls(thread, view, change):
        waiting = unanswered_calls(messages)
        asked = {question.tool_call_id for question in questions}
        asked.update(*(calls_asked_about(q, waiting) for q, _ in answered))
        abandoned = [call for call in waiting if call not in asked]
        messages = _with_missing_results(messages, abandoned, verdicts)
    shown = _for_agent(view, messages, verdicts, trust)
    still_open = [] if answered else questions
    return Merged(view.opening, messages, state, still_open, verdicts, shown)


def has_news(thread: ThreadInMemory, request: RunAgentInput, trust: Trust) -> bool:
    """Tell whether a request brings anything that the thread has not taken."""
    view = RequestView(thread, request, trust)
    answered = {answer.interrupt_id for answer in view.answers}
    prompt = next((m for m in reversed(view.sent) if m.role == "user"), None)
    return (
        # Beside an answer, a tool message may only repeat it.
        any(m.role != "tool" or not answered for m in view.additions())
        or (prompt is not None and _is_edited(view, prompt))
        or any(interrupt.id in answered for interrupt in thread.interrupts)
    )


def _change(
    view: RequestView, verdicts: Mapping[str, Verdict], trust: Trust
) -> _Change:
    """Return what the request asks for, unless that would erase an approved call."""
    if view.is_replacing and trust.history:
        sent = [m for m in view.sent if trust.instructions or not is_instruction(m)]
        return _Change(0, sent)
    approved = [call for call, verdict in verdicts.items() if verdict == "approved"]
    end_of_approved = _end_of_calls(view.stored, approved)
    change = _wanted_change(view, end_of_approved, trust)
    if change.kept < end_of_approved:
        message = "That would erase a call that was approved. Send a new message."
        raise RunRefused(message, code=RefusalCode.CALL_APPROVED.value)
    return change


def _wanted_change(view: RequestView, end_of_approved: int, trust: Trust) -> _Change:
    """This is the manual's table, "What a request does to its thread"."""
    last, new, end = view.last, view.additions(), len(view.stored)
    kept = view.end_of_known_turns() if view.is_replacing else end

    # It has prompts, results or answers, or no message at all.
    if new or view.answers or last is None:
        return _Change(kept, new)

    # It ends at a prompt that would be lost, since its id is taken.
    at = view.position(last)
    if at is not None and last.role == "user" and view.stored[at].role != "user":
        message = (
            f"The id {show(last.id)} is another message's. Give the prompt its own."
        )
        raise RunRefused(message, code=RefusalCode.UNTRUSTED.value)

    # It ends at a prompt or a result, and asks for the rest again.
    if at is not None and _may_be_answered_again(view, at):
        if _is_edited(view, last):
            return _Change(at, [written_message(trust, last)])
        kept = at + 1
        if (result := view.stored[at]).role == "tool":
            kept = max(kept, _end_of_calls(view.stored, [result.tool_call_id]))
        if _is_in_last_turn(view, at):
            kept = max(kept, end_of_approved)
        since_approved = view.stored[end_of_approved:kept]
        turn_has_approved = all(message.role != "user" for message in since_approved)
        return _Change(kept, [], keeps_state=end_of_approved > 0 and turn_has_approved)

    # It ends earlier than the thread does.
    if view.is_behind(kept) and not view.has_foreign_turn:
        raise RunRefused(
            "The thread has gone on since this request's last message. Connect to catch"
            f" up, or set forwardedProps[{show(REPLACE_KEY)}] to drop the later turns.",
            code=RefusalCode.THREAD_CHANGED.value,
        )

    # It ends at a message that it may not write.
    if view.has_foreign_turn or not view.is_stored(last, kept):
        raise RunRefused(
            f"A client may not add this {last.role} message. It may add prompts and the"
            " results that it owes, and whatever the server's Trust allows.",
            code=RefusalCode.UNTRUSTED.value,
        )

    # It is up to date and brings nothing, as for a click in an A2UI surface.
    return _Change(kept, [])


def _may_be_answered_again(view: RequestView, position: int) -> bool:
    role = view.stored[position].role
    # A client that joins a turn's answers into one ends at a result, yet shows them all.
    is_retry = role == "tool" and view.is_behind(len(view.stored))
    is_within_reach = view.is_replacing or _is_in_last_turn(view, position)
    return (role == "user" or is_retry) and is_within_reach


def _is_in_last_turn(view: RequestView, position: int) -> bool:
    return all(message.role != "user" for message in view.stored[position + 1 :])


def _is_edited(view: RequestView, message: Message) -> bool:
    if message.role != "user" or (position := view.position(message)) is None:
        return False
    stored = view.stored[position]
    return stored.role == "user" and stored.content != message.content


def _end_of_calls(messages: list[Message], call_ids: Collection[str]) -> int:
    """Return the position after these calls, and after every result beside them."""
    wanted, beside, end = set(call_ids), set[str](), 0
    for position, message in enumerate(messages if wanted else (), 1):
        if message.role == "tool":
            end = position if message.tool_call_id in beside else end
        elif not wanted.isdisjoint(calls := calls_in([message])):
            beside.update(calls)
            end = position
    return end


def _means_its_state(view: RequestView, state: Any, kept: int) -> bool:
    """An empty state says nothing, unless it replaces: TanStack sends one every time."""
    if state is None or (state in ({}, []) and not view.is_replacing):
        return False
    last = view.last
    if last and last.role == "user" and view.position(last) == kept - 1:
        kept -= 1  # A tab that is behind may repeat a prompt that the thread has taken.
    return not view.is_behind(kept)


def _verdicts(
    thread: ThreadInMemory, messages: list[Message], answered: Answered
) -> dict[str, Verdict]:
    """Add this request's verdicts to the thread's. An approval is never taken back."""
    verdicts = dict(thread.verdicts)
    for question in thread.interrupts:
        if question.tool_call_id:
            verdicts.setdefault(question.tool_call_id, "passed")
    waiting = unanswered_calls(messages if answered else ())
    for question, answer in answered:
        if may_let_run(answer):
            for call in calls_asked_about(question, waiting):
                verdicts[call] = "approved"
    present = calls_in(messages if verdicts else ())
    return {call: verdict for call, verdict in verdicts.items() if call in present}


def _gives_up_on_calls(
    thread: ThreadInMemory, view: RequestView, change: _Change
) -> bool:
    """Tell whether a call that still waits, with no open question, will get no result."""
    if not thread.has_succeeded or change.kept < len(view.stored):
        return True
    brought = change.new or ([] if view.answers else view.sent[-1:])
    return any(message.role == "user" for message in brought)


def _with_missing_results(
    messages: list[Message], call_ids: list[str], verdicts: Mapping[str, Verdict]
) -> list[Message]:
    """A model refuses a conversation that goes on past a call without a result."""
    results = [
        ToolMessage(
            id=str(uuid4()), tool_call_id=call, content=missing_result(call, verdicts)
        )
        for call in call_ids
    ]
    return keep_results_with_calls([*messages, *results]) if results else messages


def _for_agent(
    view: RequestView,
    messages: list[Message],
    verdicts: Mapping[str, Verdict],
    trust: Trust,
) -> list[Message]:
    """Return the conversation, in which trusted instructions stand for any stored ones."""
    shown: list[Message] = [m for m in messages if m.role != "activity"]
    if not view.answers:  # A prompt may have passed a call whose question is open.
        earlier = unanswered_calls(shown[: start_of_last_turn(shown)])
        passed = [call for call in unanswered_calls(shown) if call in earlier]
        shown = _with_missing_results(shown, passed, verdicts)
    if trust.instructions and (own := list(filter(is_instruction, view.opening))):
        return [*own, *dropwhile(is_instruction, shown)]
    return shown
