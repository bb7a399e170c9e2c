"""Lays a list of changes out as text, JSON or Markdown."""

import re
from collections import defaultdict
from typing import Any

from .._terminal import counted, one_line
from .changes import Change

_AUDIENCES = {"python": "Python code"}


def as_json(changes: list[Change]) -> dict[str, Any]:
    return {
        "breaking": any(change.fails for change in changes),
        "changes": [
            {
                "code": change.code,
                "place": change.place,
                "pointer": change.pointer,
                "message": change.message,
                "breaking": bool(change.breaks),
                "breaks": list(change.breaks),
                "accepted": change.is_accepted,
            }
            for change in changes
        ],
    }


def as_text(changes: list[Change]) -> str:
    lines = []
    for change, places in _grouped(changes):
        verdict = f"breaks {_audience(change)}" if change.breaks else "compatible"
        lines.append(one_line(f"[{change.code}] {change.message} ({verdict})"))
        lines += [f"    {one_line(place)}" for place in places]
    return "\n".join([*lines, _summary(changes)])


def as_markdown(changes: list[Change]) -> str:
    lines = [f"**{_summary(changes)}**"]
    if changes:
        lines += ["", "| Breaks | Code | Place | Change |", "|---|---|---|---|"]
    for change, places in _grouped(changes):
        where = "<br>".join(map(_code_span, places))
        cells = [
            _audience(change) or "nothing",
            f"`{change.code}`",
            where,
            _code_span(change.message),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _grouped(changes: list[Change]) -> list[tuple[Change, list[str]]]:
    """Put together the places of one change, as when a mixin's field has changed."""
    groups: dict[tuple[str, str, str], list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.code, change.message, _audience(change)].append(change)
    return [(group[0], [change.place for change in group]) for group in groups.values()]


def _summary(changes: list[Change]) -> str:
    if not changes:
        return "No changes."
    breaking = sum(bool(change.breaks) for change in changes)
    accepted = sum(change.is_accepted for change in changes)
    summary = f"{counted(len(changes), 'change')}, {breaking or 'none'} breaking"
    return f"{summary}, {accepted} accepted." if accepted else f"{summary}."


def _audience(change: Change) -> str:
    audience = ", ".join(_AUDIENCES.get(name, name) for name in change.breaks)
    return f"{audience}; accepted" if change.is_accepted else audience


def _code_span(text: str) -> str:
    """Quote text from a schema so that it is not read as Markdown, even in a table."""
    text = one_line(text).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
