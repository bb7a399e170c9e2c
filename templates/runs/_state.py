"""Takes a client's state, as far as it is trusted and valid."""

from typing import Any

from .._contract import check_state
from .._errors import EncodeError
from .._json import fingerprint
from ..server._refusals import Refused
from ._trust import Trust, written_state


def accepted_state(trust: Trust, stored: Any, sent: Any) -> Any:
    """Raises `Refused`. An unchanged state passes, or a new type would lock old threads."""
    state = written_state(trust, stored, sent)
    if state != {} and fingerprint(state) != fingerprint(stored):
        try:
            check_state(state, stored)
        except EncodeError as error:
            message = f"The state is invalid: {error}"
            raise Refused(message, code="INVALID_STATE") from None
    return state
