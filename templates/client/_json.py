"""Reads JSON that is still arriving, each character once."""

import json
import re
from typing import Any, Literal

_MAX_DEPTH = 200
_NOTHING: Any = object()
_LITERALS = {"true": True, "false": False, "null": None}
_CLOSERS: dict[type, str] = {list: "]", dict: "}"}

_SPACE = re.compile(r"[ \t\n\r]*")
_INTEGER = r"-?(?:0|[1-9][0-9]*)"
_SCALAR = re.compile(rf"true|false|null|{_INTEGER}(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CUT_SCALAR = re.compile(
    rf"-|tr?|tru|fa?|fals?|nu?|nul|{_INTEGER}(\.|(\.[0-9]+)?[eE][+-]?)"
)
_HIGH_HALF = r"\\u[dD][89abAB][0-9a-fA-F]{2}"
_CHARACTERS = re.compile(
    r'(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}'
    rf"|{_HIGH_HALF}\\u[dD][c-fC-F][0-9a-fA-F]{{2}})*"
)
_CUT_ESCAPE = re.compile(rf"({_HIGH_HALF})?(\\(u.{{0,3}})?)?", re.DOTALL)


class PartialJson:
    """Gives the value that the text so far stands for.

    An open string counts as far as it goes. A key counts once its value has begun.
    Text after a whole value is ignored.
    """

    def __init__(self) -> None:
        self._expected: Literal["value", "key", "colon", "comma", "end", "never"]
        self._expected = "value"
        self._open: list[Any] = []
        self._keys: list[str] = []
        """For each open container, the key that its next value gets."""
        self._string: list[str] | None = None
        """The pieces of the string that is open."""
        self._unread = ""
        self._whole: Any = None

    @property
    def is_midway(self) -> bool:
        """Whether a value has begun, and more text could finish it."""
        has_begun = self._open or self._unread or self._string is not None
        return bool(has_begun) and self._expected not in ("end", "never")

    def feed(self, piece: str) -> None:
        text, at = self._unread + piece, 0
        try:
            while self._expected not in ("end", "never"):
                start = at
                if self._string is None:
                    at = self._read_token(text, at)
                else:
                    at = self._read_string(text, at, self._string)
                if at == start:
                    self._unread = text[at:]
                    return
        except ValueError:
            self._expected = "never"
        self._unread = ""

    def value(self) -> Any:
        """Return the value, or None. Later text never changes what was returned."""
        if self._expected == "never":
            return None
        if self._expected == "end":
            whole = self._whole
            return whole.copy() if type(whole) in _CLOSERS else whole
        value: object = self._unfinished_scalar()
        for container, key in zip(self._open[::-1], self._keys[::-1], strict=True):
            if value is _NOTHING:
                value = container.copy()
            elif container.__class__ is list:
                value = [*container, value]
            else:
                value = container | {key: value}
        return None if value is _NOTHING else value

    def _unfinished_scalar(self) -> Any:
        if self._string is not None:
            if self._expected == "key":
                return _NOTHING
            self._string = ["".join(self._string)]  # The next join has less to do.
            return self._string[0]
        number = _SCALAR.fullmatch(self._unread)
        return _scalar(number) if number else _NOTHING

    def _read_token(self, text: str, at: int) -> int:
        if at == len(text):
            return at
        character, expected = text[at], self._expected
        inner = self._open[-1] if self._open else None
        if character in " \t\n\r":
            return _end(_SPACE, text, at)
        if character == _CLOSERS.get(inner.__class__) and self._may_close(inner):
            self._keys.pop()
            self._add(self._open.pop())
        elif (expected, character) == ("comma", ","):
            self._expected = "value" if isinstance(inner, list) else "key"
        elif (expected, character) == ("colon", ":"):
            self._expected = "value"
        elif (expected, character) == ("key", '"'):
            self._string = []
        elif expected != "value" or len(self._open) > _MAX_DEPTH:
            raise ValueError(character)
        elif character == '"':
            self._string = []
        elif character in "[{":
            self._open.append([] if character == "[" else {})
            self._keys.append("")
            self._expected = "value" if character == "[" else "key"
        else:
            return self._read_scalar(text, at)
        return at + 1

    def _may_close(self, container: Any) -> bool:
        first = "value" if isinstance(container, list) else "key"
        return self._expected == ("comma" if container else first)

    def _read_scalar(self, text: str, at: int) -> int:
        if _CUT_SCALAR.fullmatch(text, at):
            return at
        match = _SCALAR.match(text, at)
        if match is None:
            raise ValueError(text[at])
        value = _scalar(match)
        if match.end() == len(text) and match[0] not in _LITERALS:
            return at  # More digits may follow.
        self._add(value)
        return match.end()

    def _read_string(self, text: str, at: int, pieces: list[str]) -> int:
        end = _end(_CHARACTERS, text, at)
        if piece := text[at:end]:
            pieces.append(json.loads(f'"{piece}"') if "\\" in piece else piece)
        if not text.startswith('"', end):
            if not _CUT_ESCAPE.fullmatch(text, end):
                raise ValueError(text[end])
            return end
        string, self._string = "".join(pieces), None
        if self._expected == "key":
            self._keys[-1], self._expected = string, "colon"
        else:
            self._add(string)
        return end + 1

    def _add(self, value: Any) -> None:
        self._expected = "comma"
        if not self._open:
            self._whole, self._expected = value, "end"
        elif self._open[-1].__class__ is list:
            self._open[-1].append(value)
        else:
            self._open[-1][self._keys[-1]] = value


def is_cut_json(text: str) -> bool:
    """Tell whether a text is the start of a JSON value, and not all of it."""
    reader = PartialJson()
    reader.feed(text)
    return reader.is_midway


def _scalar(match: re.Match[str]) -> Any:
    if match[0] in _LITERALS:
        return _LITERALS[match[0]]
    return float(match[0]) if match.lastindex else int(match[0])


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
