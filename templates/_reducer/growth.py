"""Grows the text of messages and the arguments of calls at a linear cost.

Adding to a string copies it. A short text can afford that for each delta. A long one
collects its deltas, and takes them in once they are worth the copy, or when it is read.
"""

from io import StringIO

from .._engine import assign

SHORT = 32 * 1024
_BATCH_SHARE = 1 / 8


class GrowingTexts:
    """Grows one attribute of objects, each of which is known by an id."""

    def __init__(self, attribute: str) -> None:
        self._attribute = attribute
        self._backlogs: dict[str, tuple[object, StringIO]] = {}

    def append(self, key: str, holder: object, text: str, delta: str) -> None:
        """Take a delta to the text that the holder has."""
        if len(text) < SHORT:
            assign(holder, self._attribute, _joined(text, delta))
            return
        if key not in self._backlogs:
            self._backlogs[key] = holder, StringIO()
        _, backlog = self._backlogs[key]
        backlog.write(delta)
        if backlog.tell() > len(text) * _BATCH_SHARE:
            self.flush(key)

    def flush(self, key: str) -> None:
        """Bring one text up to date."""
        if key in self._backlogs:
            holder, backlog = self._backlogs.pop(key)
            text = getattr(holder, self._attribute)
            assign(holder, self._attribute, _joined(text, backlog.getvalue()))

    def flush_all(self) -> None:
        for key in list(self._backlogs):
            self.flush(key)


def _joined(text: str, more: str) -> str:
    """Join texts, and mend each character that a JavaScript producer cut in two."""
    if more.isascii():
        return text + more
    units = (text[-1:] + more).encode("utf-16-le", "surrogatepass")
    return text[:-1] + units.decode("utf-16-le", "surrogatepass")
