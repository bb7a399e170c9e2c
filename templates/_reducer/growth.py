"""Grows the text of messages and the arguments of calls at a linear cost.

Adding to a string copies it. A short text can afford that for each delta. A long one
collects its deltas, and takes them in once they are worth the copy, or when it is read.
"""

from dataclasses import dataclass

SHORT = 32 * 1024
_GROWTH = 1.125


@dataclass(slots=True)
class _Backlog:
    holder: object
    pieces: list[str]
    """The text that the holder has, then the deltas that it lacks."""
    length: int

    def add(self, delta: str) -> int:
        """Collect a delta, and return the length of the whole text."""
        if "\udc00" <= delta < "\ue000":
            last = self.pieces[-1]
            self.pieces[-1], delta = _join_surrogates(last, delta)
            self.length -= len(last) - len(self.pieces[-1])
        self.pieces.append(delta)
        self.length += len(delta)
        return self.length


class GrowingTexts:
    """Grows one attribute of objects, each of which is known by an id."""

    def __init__(self, attribute: str) -> None:
        self._attribute = attribute
        self._backlogs: dict[str, _Backlog] = {}

    def grown(self, key: str, holder: object, text: str, delta: str) -> str:
        """Take a delta to the holder's text, and return what it is to hold now."""
        if len(text) < SHORT:
            if "\udc00" <= delta < "\ue000":
                text, delta = _join_surrogates(text, delta)
            return text + delta
        if delta:
            if (backlog := self._backlogs.get(key)) is None:
                backlog = self._backlogs[key] = _Backlog(holder, [text], len(text))
            if backlog.add(delta) > len(text) * _GROWTH:
                return "".join(self._backlogs.pop(key).pieces)
        return text

    def flush(self, key: str) -> None:
        """Bring one text up to date."""
        if backlog := self._backlogs.pop(key, None):
            setattr(backlog.holder, self._attribute, "".join(backlog.pieces))

    def flush_all(self) -> None:
        for key in list(self._backlogs):
            self.flush(key)


def _join_surrogates(text: str, delta: str) -> tuple[str, str]:
    """Mend a character that a JavaScript producer cut in two between deltas."""
    if not "\ud800" <= text[-1:] < "\udc00":
        return text, delta
    halves = (text[-1] + delta[0]).encode("utf-16", "surrogatepass")
    return text[:-1], halves.decode("utf-16") + delta[1:]
