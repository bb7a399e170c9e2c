"""Finds the data in text that is mostly something else: Markdown, a table or a log."""

import re
from collections.abc import Iterator

from .recording import Frame

_FENCE = re.compile(r"([ \t]*)(```++|~~~++)[^`]*")
_TABLE_ROW = re.compile(r"^message$|^([^\t\n{]*\t){0,2}\{.*\}\t+\d", re.MULTILINE)
_OBJECT = re.compile(r'\{\s*"')


def code_blocks(text: str) -> Iterator[Frame]:
    """Yield each fenced block, without the indentation of its fence."""
    if "```" not in text and "~~~" not in text:
        return
    lines, opening, start = text.split("\n"), None, 0
    for index, line in enumerate([*lines, ""]):
        fence = _FENCE.fullmatch(line)
        if opening is None:
            opening, start = fence, index + 1
        elif index == len(lines) or (fence and fence[2].startswith(opening[2])):
            block = (each.removeprefix(opening[1]) for each in lines[start:index])
            yield Frame(start + 1, "\n".join(block))
            opening = None


def is_prose(line: str) -> bool:
    """Tell whether a line would make its file Markdown or a table."""
    return bool(_FENCE.fullmatch(line) or _TABLE_ROW.match(line))


def is_table(text: str) -> bool:
    """Tell whether it is a copy of the browser's EventStream tab."""
    return _TABLE_ROW.search(text) is not None


def objects_in_lines(text: str) -> Iterator[Frame]:
    """Yield each line's object. In a log, one with no type is another kind of entry."""
    is_all_data = is_table(text)
    for number, line in enumerate(text.split("\n"), 1):
        if (found := _OBJECT.search(line)) and (is_all_data or '"type' in line):
            rest = line[found.start() :]
            yield Frame(number, rest[: rest.rfind("}") + 1] or rest)
