"""Judges a request's answers against the thread's open questions, and records them."""

import copy
from collections.abc import Collection

from ..._codec import encode
from ..._errors import EncodeError, show
from ..._order import calls_of
from ..._values import member
from ..._wire.checks import check_answer, check_arguments
from ..._wire.conventions import RefusalCode, has_expired
from ...models import Interrupt, Message, ToolCall
from ...server._refusals import RunRefused, check_approval
from ...server.writer._answers import Answer, approval_id
from .request_view import RequestView

Answered = list[tuple[Interrupt, Answer]]


def match_answers(questions: list[Interrupt], view: RequestView) -> Answered:
    """Raises `RunRefused`, unless there is no answer, or a sound one for each question."""
    unanswered = {question.id: question for question in questions}
    answered: Answered = []
    for entry in view.answers:
        question = unanswered.pop(entry.interrupt_id, None)
        answer = Answer(entry.status != "resolved", entry.payload)
        if question is None or not _may_answer(view, question, answer):
            raise RunRefused(
                f"The interrupt {show(entry.interrupt_id)} is not open: it has been"
                " answered, has expired, or was never asked. Reload to catch up.",
                code=RefusalCode.INTERRUPT_NOT_OPEN.value,
            )
        answered.append((question, answer))
    if answered and unanswered:
        raise RunRefused(
            f"The interrupt {show(next(iter(unanswered)))} is open too. Answer or cancel"
            " it in the same request.",
            code=RefusalCode.INVALID_ANSWER.value,
        )
    for question, answer in answered:
        if not answer.is_cancelled:
            _check_form(question, answer)
    return answered


def calls_asked_about(question: Interrupt, waiting: Collection[str]) -> Collection[str]:
    """A question that names no call may be about any that waits."""
    return [question.tool_call_id] if question.tool_call_id else waiting


def may_let_run(answer: Answer) -> bool:
    """Only the agent knows what it takes for a yes, so all but a plain no counts."""
    is_no = answer.payload is False or member(answer.payload, "approved") is False
    return not (answer.is_cancelled or is_no)


def with_edits(messages: list[Message], answered: Answered) -> list[Message]:
    """Give each approved call the arguments that its user chose, where that was offered.

    Raises:
        RunRefused: They break the tool's payload.
    """
    edits = {
        question.tool_call_id: member(answer.payload, "editedArgs")
        for question, answer in answered
        if _offers_edit(question)
        and isinstance(member(answer.payload, "editedArgs"), dict)
        and may_let_run(answer)
    }
    edited = list(messages)
    # Some models use a call's id again, and the question is about the latest.
    for index in reversed(range(len(messages)) if edits else ()):
        if any(call.id in edits for call in calls_of(messages[index])):
            edited[index] = copy.deepcopy(messages[index])
            for call in calls_of(edited[index]):
                if call.id in edits:
                    _edit(call, edits.pop(call.id))
    return edited


def _may_answer(view: RequestView, question: Interrupt, answer: Answer) -> bool:
    """After Regenerate, a model may give another call the id that a stale tab approves."""
    if answer.is_cancelled:
        return True
    return not (has_expired(question) or view.shows_replaced(question.tool_call_id))


def _is_from_ask_approval(question: Interrupt) -> bool:
    return question.id == approval_id(question.tool_call_id or "")


def _offers_edit(question: Interrupt) -> bool:
    """`RunWriter.approvals` applies an edit, whatever the question's schema."""
    offer = member(question.response_schema, "properties", "editedArgs")
    return offer is not None or _is_from_ask_approval(question)


def _edit(call: ToolCall, arguments: object) -> None:
    try:
        check_arguments(call.function.name, arguments)
    except EncodeError as error:
        message = f"The edit of call {show(call.id)} is invalid: {error}"
        raise RunRefused(message, code=RefusalCode.INVALID_ANSWER.value) from None
    call.function.arguments = encode(arguments).decode()


def _check_form(question: Interrupt, answer: Answer) -> None:
    if _is_approval(question, answer):
        check_approval(question.id, answer.payload)
    try:
        check_answer(question.reason, answer.payload)
    except EncodeError as error:
        message = f"The answer to {show(question.id)} is invalid: {error}"
        raise RunRefused(message, code=RefusalCode.INVALID_ANSWER.value) from None


def _is_approval(question: Interrupt, answer: Answer) -> bool:
    """Go by the question's schema. Without one, go by an answer about a call."""
    if _is_from_ask_approval(question):
        return True
    if schema := question.response_schema:
        is_flag = member(schema, "properties", "approved", "type") == "boolean"
        return is_flag and "approved" in (schema.get("required") or ())
    given = (member(answer.payload, key) for key in ("approved", "editedArgs"))
    return bool(question.tool_call_id) and any(value is not None for value in given)
