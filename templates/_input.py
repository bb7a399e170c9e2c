"""Reads the request that starts a run, as a server must."""

from typing import cast

from . import _schema
from ._errors import WarningHandler, WarningLog
from ._json import load_json
from ._legacy import Translator
from ._limits import DEFAULT_LIMITS, Limits
from ._registry import read
from ._version import check_version
from .models import RunAgentInput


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
    parsed = load_json(data, limits)
    Translator(warn).translate_input(parsed)
    request = read(_schema.RunAgentInput, parsed, "input", warn)
    if request is None:
        # A required field is of an unknown kind: a strict reading says which.
        request = read(_schema.RunAgentInput, parsed, "input")
    check_version(getattr(request, "protocol_version", None), warn)
    return cast(RunAgentInput, request)
