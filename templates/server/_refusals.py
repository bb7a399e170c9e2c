"""Refuses a request before its agent runs. The client gets a lone RUN_ERROR."""

from .._errors import AguiError, show
from .._shapes import as_json
from ..models import ResumeEntry


class Refused(AguiError):
    """No agent runs, and a stored thread stays as it is."""


def check_approval(answer: ResumeEntry) -> None:
    """Refuse an answer that is no plain yes or no, or whose edit is no object."""
    payload = as_json(answer.payload)
    if answer.status == "resolved" and not (
        isinstance(payload, dict)
        and isinstance(payload.get("approved"), bool)
        and isinstance(payload.get("editedArgs"), dict | None)
    ):
        raise Refused(
            f'The answer to {show(answer.interrupt_id)} must have "approved" as true or'
            ' false, and any "editedArgs" as an object.',
            code="INVALID_ANSWER",
        )
