"""What stops a command from doing its job, as data."""

import difflib
import json
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong, where it is, and what to do about it."""

    place: str
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}; {self.remedy}"


class CodegenError(Exception):
    """The schema, the options or the output folder cannot be used."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def failure(place: object, message: str, remedy: str) -> CodegenError:
    return CodegenError(Problem(str(place), message, remedy))


def quote(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(word, sorted(known), n=1)
    return f"did you mean {quote(close[0])}?" if close else otherwise
