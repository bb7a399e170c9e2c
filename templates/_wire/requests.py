"""Reads the request that starts a run, as a server must."""

from typing import cast

from .. import _schema as schema
from .._errors import ProtocolWarning, WarningHandler, WarningLog
from .._json import dump_json
from .._limits import DEFAULT_LIMITS, Limits
from .._shapes import read
from .._shapes.instances import load
from ..models import RunAgentInput
from .forwarding import keep_request
from .legacy import Translator
from .version import check_version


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
    report = on_warning or WarningLog()
    is_whole = True

    def warn(warning: ProtocolWarning) -> None:
        nonlocal is_whole
        is_whole = False
        report(warning)

    parsed = load(data, limits)
    translate = Translator(warn).translate_input
    request = read(schema.RunAgentInput, parsed, "input", warn, translate)
    if request is None:
        # A required field is of an unknown kind: a strict reading says which.
        request = read(schema.RunAgentInput, parsed, "input")
    body = None if is_whole else dump_json(load(data, limits))
    keep_request(request, body, limits)
    check_version(getattr(request, "protocol_version", None), report)
    return cast(RunAgentInput, request)
