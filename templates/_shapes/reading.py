"""Reads JSON data by its shape, and turns the findings into errors and warnings."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._errors import DecodeError, EncodeError, ProtocolWarning, WarningHandler, escape
from .._json import Json, too_deep
from .._limits import DEFAULT_LIMITS
from .findings import MISMATCHES, Findings, Mismatch, Unknown, pointer
from .scalars import Shape


def read(
    shape: Shape,
    data: Json,
    label: str = "",
    on_unknown: WarningHandler | None = None,
    translate: Callable[[Json], None] | None = None,
    findings: Findings | None = None,
) -> Any:
    """Build the value that JSON data stands for, or say what is wrong with it.

    Args:
        label: What messages call the value; by default, its class or its event type.
        on_unknown: With it, unknown material is removed and reported instead of
            refused. If nothing is left then, the result is None.
        translate: May mend the data in place, before the second pass.
        findings: Takes what is found, in place of a plain `Findings`.
    """
    if shape.compiled:
        try:
            return shape.compiled(data)
        except MISMATCHES:
            pass
    if translate:
        translate(data)
    findings, value = findings or Findings(removes=on_unknown is not None), None
    with suppress(Mismatch):
        try:
            value = shape.read(data, None, findings)
        except Unknown as unknown:
            findings.unknown(unknown.finding, None, None)
        except RecursionError:
            raise too_deep(DEFAULT_LIMITS.max_depth) from None
    label = label or shape.label(data)
    if findings.faults:
        first, *others = (
            DecodeError(
                fault.describe(label), code=fault.code, path=pointer(fault.place)
            )
            for fault in findings.faults
        )
        first.others = tuple(others)
        raise first
    if on_unknown:
        _report_removals(findings, label, on_unknown)
    return value


def _report_removals(findings: Findings, label: str, warn: WarningHandler) -> None:
    unreported = findings.removed - len(findings.removals)
    for finding, place in findings.removals:
        path = pointer(place)
        removed = f"removed {escape(path)}" if path else "dropped"
        if unreported and finding is findings.removals[-1][0]:
            removed += f", and {unreported} more"
        warn(
            ProtocolWarning(finding.code, f"{finding.describe(label)}; {removed}", path)
        )


def check_encodable(shape: Shape, data: Json, label: str = "") -> None:
    """Refuse to write JSON data that could not be read back."""
    try:
        read(shape, data, label)
    except DecodeError as error:
        raise EncodeError(error.message, path=error.path) from None
