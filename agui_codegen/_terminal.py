"""Prints text from schemas and streams so that a terminal only shows it."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Joiners are invisible, but emoji and several scripts are written with them.
_KEPT = "\u200c\u200d"
_IS_QUIET = ContextVar("is_quiet", default=False)


def one_line(text: object) -> str:
    """Spell out control characters, line breaks included."""
    return re.sub(r"[^ -~]", _spell_out, str(text))


def _spell_out(match: re.Match[str]) -> str:
    character = match[0]
    is_safe = character.isprintable() or character in _KEPT
    return character if is_safe else ascii(character)[1:-1]


def print_result(text: str) -> None:
    print("\n".join(map(one_line, text.split("\n"))), flush=True)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2), flush=True)


def print_message(message: object) -> None:
    print(one_line(message), file=sys.stderr)


def print_status(message: str) -> None:
    """Print what is neither a result, a warning nor an error. `--quiet` leaves it out."""
    if not is_quiet():
        print_message(message)


def is_quiet() -> bool:
    return _IS_QUIET.get()


@contextmanager
def quietly() -> Iterator[None]:
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
