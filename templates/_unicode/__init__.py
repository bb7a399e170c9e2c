r"""Runs patterns that have `\p{...}` or `\P{...}`, which `re` does not know."""

import re
from functools import cached_property

from .table import MEMBERS

_ESCAPE = re.compile(r"\\[pP]\{.*?\}|\\.")


class UnicodePattern:
    """A pattern in Python's dialect, but for such escapes inside its classes."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        """Not at import, since each class of so many characters takes milliseconds."""
        return re.compile(_ESCAPE.sub(lambda m: MEMBERS.get(m[0], m[0]), self._pattern))

    def search(self, text: str) -> re.Match[str] | None:
        return self._compiled.search(text)
