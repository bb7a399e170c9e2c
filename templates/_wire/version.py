"""Compares the protocol version that a peer declares with this package's."""

import re

from .._errors import ProtocolWarning, WarningHandler, show
from ..models import PROTOCOL_VERSION


def check_version(declared: str | None, warn: WarningHandler) -> None:
    """Warn if a peer is newer, or declares something that cannot be read."""
    if declared is None:
        return
    theirs = _numbers(declared)
    if not theirs:
        code, problem = "unreadable-version", "which is not MAJOR.MINOR"
    elif theirs > _numbers(PROTOCOL_VERSION):
        code, problem = "newer-version", "so what is new in it will be removed"
    else:
        return
    message = (
        f"this package speaks AG-UI {PROTOCOL_VERSION}, and the peer declares"
        f" {show(declared)}, {problem}"
    )
    warn(ProtocolWarning(code, message, "/protocolVersion"))


def _numbers(version: str) -> tuple[int, ...]:
    match = re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", version)
    return tuple(map(int, match.groups())) if match else ()
