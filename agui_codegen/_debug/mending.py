"""Mends an invalid event, so that its neighbours do not look out of order too."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from .package import Package

if TYPE_CHECKING:
    from .package import agui

_IDS = re.compile(r"type|stepName|.*Id")


def mended_event(package: Package, text: str) -> agui.Event | None:
    """Return an event with its faulty fields emptied. Its type and ids must be sound."""
    try:
        members = json.loads(text, parse_constant=str)
        data = {re.sub("_(.)", lambda m: m[1].upper(), k): members[k] for k in members}
    except (ValueError, TypeError, IndexError, RecursionError):
        return None
    faulty: set[str] = set()
    empty: object
    # First as it is, then without the faulty fields, then with each kind of blank.
    for empty in None, None, "", [], {}:
        data = {key: value for key, value in data.items() if key not in faulty}
        if empty is not None:
            data |= {key: empty for key in faulty if not _IDS.fullmatch(key)}
        try:
            return package.decode_event(data, strict=False, on_warning=lambda _: None)
        except package.DecodeError as error:
            faulty = {f.path.split("/")[1] for f in (error, *error.others) if f.path}
        except package.LimitError:
            faulty = {key for key in data if isinstance(data[key], dict | list)}
    return None
