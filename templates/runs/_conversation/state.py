"""Holds a client's state to the application's payload."""

from typing import Any

from ..._errors import EncodeError
from ..._json import fingerprint
from ..._wire.checks import check_state
from ...server._refusals import Refused


def refuse_if_invalid(state: Any, stored: Any) -> None:
    """An unchanged state passes, or a new type for it would lock every old thread."""
    if state != {} and fingerprint(state) != fingerprint(stored):
        try:
            check_state(state, stored)
        except EncodeError as error:
            message = f"The state is invalid: {error}"
            raise Refused(message, code="INVALID_STATE") from None
