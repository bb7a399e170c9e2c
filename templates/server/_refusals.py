"""Refuses a request before its agent runs. The client gets a lone RUN_ERROR."""

from .._errors import AguiError, show
from .._second_pass import as_json
from .._wire.conventions import RefusalCode


class RunRefused(AguiError):
    """No agent runs, and a stored thread stays as it is."""


def check_approval(interrupt_id: str, payload: object) -> None:
    """Refuse an answer that is no plain yes or no, or whose edit is no object."""
    data = as_json(payload)
    if not (
        isinstance(data, dict)
        and isinstance(data.get("approved"), bool)
        and isinstance(data.get("editedArgs"), dict | None)
    ):
        raise RunRefused(
            f'The answer to {show(interrupt_id)} must have "approved" as true or'
            ' false, and any "editedArgs" as an object.',
            code=RefusalCode.INVALID_ANSWER.value,
        )
