"""Writes text from a schema into Python source, so that it stays text."""

import re
import textwrap
from collections.abc import Iterable

# Spelt out, since what `repr` thinks printable depends on the version of Python.
_INVISIBLE = re.compile(
    r"[\x00-\x1f\x7f-\xa0\xad\u061c\u1680\u2000-\u200f\u2028-\u202f\u205f-\u206f"
    r"\u3000\ud800-\udfff\ufeff\ufff0-\uffff]"
)
_LINE_LENGTH = 88


def _escaped(text: str) -> str:
    text = text.replace("\\", "\\\\")
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def literal(value: object) -> str:
    """Return a Python expression for JSON data."""
    if isinstance(value, str):
        return '"' + _escaped(value).replace('"', '\\"') + '"'
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    return repr(value)


def docstring(text: str, indent: int) -> str:
    """Return a docstring whose first line is not yet indented, or "" for no text."""
    # A class cannot have half a surrogate pair in its docstring.
    text = text.encode(errors="backslashreplace").decode()
    width = _LINE_LENGTH - indent - len('""""""')
    lines = [
        wrapped
        for line in re.split(r"\r?\n", text.strip())
        for wrapped in _wrapped(
            _escaped(line.rstrip()).replace('"""', r"\"\"\""), width
        )
    ]
    if len(lines) > 1:
        margin = " " * indent
        body = "\n".join(margin + line if line else "" for line in lines).lstrip()
        return f'"""{body}\n{margin}"""'
    if not lines[0]:
        return ""
    # A quote or a backslash at the end would run into the closing quotes.
    gap = " " if lines[0].endswith(('"', "\\")) else ""
    return f'"""{lines[0]}{gap}"""'


def _wrapped(line: str, width: int) -> list[str]:
    if len(line) <= width:
        return [line]
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


def call(function: str, arguments: Iterable[str], **keywords: str) -> str:
    named = (f"{name}={value}" for name, value in keywords.items())
    return f"{function}({', '.join([*arguments, *named])})"


def import_order(name: str) -> tuple[int, list[str | int], str]:
    """Sort as isort does: constants, then classes, then the rest, each naturally."""
    rank = 0 if name.isupper() and len(name) > 1 else 1 if name[0].isupper() else 2
    return rank, _natural(name.lower()), name


def export_order(name: str) -> tuple[int, list[str | int]]:
    return import_order(name)[0], _natural(name)


def _natural(name: str) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
