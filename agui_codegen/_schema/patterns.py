"""Translates a schema's ECMAScript pattern into Python's dialect."""

import re
import warnings
from collections.abc import Callable

from . import unicode

_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_NOT_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e"
    r"\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
)
_CLASSES = {r"\s": _SPACE, r"\S": _NOT_SPACE}
_OUTSIDE_A_CLASS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[]": "(?!)",
    "[^]": "(?s:.)",
    "{,": r"\{,",
    **{name: f"[{members}]" for name, members in _CLASSES.items()},
}
_INSIDE_A_CLASS = {"[": r"\[", "&": r"\&", "|": r"\|", **_CLASSES}
_ESCAPE = (
    rf"{unicode.ESCAPE.pattern}|"
    r"\\u\{[0-9a-fA-F]+\}|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\k<\w+>|\\c[A-Za-z]|\\[1-9]\d*|\\."
)
_SET = re.compile(r"\\[dDsSwWpP]")
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])|\(\?|\{{,|.", re.DOTALL
)
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|.", re.DOTALL)

# The JSON Pointer of every patch operation, in a form that matches a run at a time.
_QUICKER = {"^(/([^/~]|~[01])*)*$": "^(/[^~]*(~[01][^~]*)*)?$"}


def to_python(pattern: str) -> str:
    r"""Return a pattern that `re.search` runs as JavaScript would. Raises ValueError.

    A `\p{...}` stays, inside a class. Written out, one can take ten thousand characters.
    """
    tokens = _TOKEN.findall(_QUICKER.get(pattern, pattern))
    needs_groups = any(re.match(r"\\[1-9k]", token) for token in tokens)
    tokens = _with_optional_groups(tokens) if needs_groups else tokens
    python = "".join(_translate(token, needs_groups) for token in tokens)
    if re.search(r"\\[dDwWbB]", python):
        python = "(?a)" + python
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(_with_properties(python, lambda _: "a-z"))
    except (re.error, OverflowError, RecursionError, Warning) as error:
        raise ValueError(getattr(error, "msg", error)) from None
    return python


def properties_in(pattern: str) -> set[str]:
    r"""Return the `\p{...}` and `\P{...}` of a pattern, in either dialect."""
    return set(filter(unicode.ESCAPE.fullmatch, _CLASS_TOKEN.findall(pattern)))


def written_out(python: str) -> str:
    """Replace each Unicode property with its characters."""
    return _with_properties(python, lambda escape: "".join(unicode.ranges(escape)))


def _with_properties(python: str, members: Callable[[str], str]) -> str:
    tokens = _CLASS_TOKEN.findall(python)
    return "".join(members(t) if unicode.ESCAPE.fullmatch(t) else t for t in tokens)


def _with_optional_groups(tokens: list[str]) -> list[str]:
    """Let a reference to a group that has not matched match nothing, as in JavaScript."""
    opened: list[list[str]] = []
    closed: set[str] = set()
    count, result = 0, []
    for index, token in enumerate(tokens):
        if token in ("(", "(?<"):
            count += 1
            name = "".join(tokens[index + 1 :]).partition(">")[0] * (token == "(?<")
            opened.append([str(count), name])
        elif token == "(?":
            opened.append([])
        elif token == ")" and opened:
            closed.update(opened.pop())
        elif reference := re.fullmatch(r"\\(?:([1-9]\d*)|k<(\w+)>)", token):
            group = reference[1] or reference[2]
            token = f"(?({group}){_escape(token)})" if group in closed else "(?:)"
        result.append(token)
    return result


def _translate(token: str, needs_groups: bool) -> str:
    if token in _OUTSIDE_A_CLASS:
        return _OUTSIDE_A_CLASS[token]
    if token == "(":
        return token if needs_groups else "(?:"
    if token == "(?<":
        return "(?P<"
    if token.startswith("[") and len(token) > 1:
        return _class(token[1:-1])
    return _class(token) if unicode.ESCAPE.fullmatch(token) else _escape(token)


def _class(inside: str) -> str:
    negation = "^" * inside.startswith("^")
    tokens = _CLASS_TOKEN.findall(inside.removeprefix("^"))
    members = ""
    for before, token, after in zip(
        ["", *tokens], tokens, [*tokens[1:], ""], strict=False
    ):
        if token == "-" and (_SET.match(before) or _SET.match(after)):
            members += r"\-"  # A set such as \d cannot end a range.
        elif not unicode.ESCAPE.fullmatch(token) or unicode.ranges(token):
            members += _INSIDE_A_CLASS.get(token) or _escape(token)
    members = re.sub(r"\A\^", r"\\^", members)
    return f"[{negation}{members}]" if members else _OUTSIDE_A_CLASS[f"[{negation}]"]


def _escape(token: str) -> str:
    if token.startswith(r"\u{"):
        return rf"\U{int(token[3:-1], 16):08x}"
    if token.startswith(r"\u") and len(token) > 2:
        high, low = int(token[2:6], 16), int(token[8:], 16)
        return rf"\U{0x10000 + ((high - 0xD800) << 10) + low - 0xDC00:08x}"
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith(r"\c") and len(token) == 3:
        return rf"\x{ord(token[2]) % 32:02x}"
    return token
