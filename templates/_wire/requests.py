"""Reads the request that starts a run, as a server must."""

from typing import cast

from .. import _schema as schema
from .._errors import WarningHandler, WarningLog
from .._limits import DEFAULT_LIMITS, Limits
from .._shapes import read
from .._shapes.instances import load
from ..models import RunAgentInput
from .versions import Translator, check_version


def decode_input(
    data: object,
    *,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> RunAgentInput:
    """Decode a request tolerantly: translate retired shapes, and remove unknown ones.

    Raises:
        DecodeError: The request is malformed.
        LimitError: The request is too large, or nested too deeply.
    """
    warn = on_warning or WarningLog()
    parsed = load(data, limits)
    translate = Translator(warn).translate_input
    request = read(schema.RunAgentInput, parsed, "input", warn, translate)
    if request is None:
        # A required field is of an unknown kind: a strict reading says which.
        request = read(schema.RunAgentInput, parsed, "input")
    check_version(getattr(request, "protocol_version", None), warn)
    return cast(RunAgentInput, request)
