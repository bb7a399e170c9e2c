"""Protobuf's own encoding: varints, and fields that are a tag and a payload."""

from collections.abc import Callable
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")

VARINT, FIXED64, SIZED, GROUP, END_GROUP, FIXED32 = range(6)

_WIDTHS = {FIXED64: 8, FIXED32: 4}
_LONGEST_VARINT = 10
_REMEMBERED = 1024
_SHORT_SIZED = frozenset(number << 3 | SIZED for number in range(1, 16))
_SHORT_VARINTS = frozenset(number << 3 | VARINT for number in range(1, 16))


class Malformed(Exception):
    """The bytes are not a message of the binding."""


class Memo(dict[_K, _V]):
    """A function's recent results. A lookup is quicker than a cached call."""

    def __init__(self, compute: Callable[[_K], _V]) -> None:
        self._compute = compute

    def __missing__(self, key: _K) -> _V:
        if len(self) >= _REMEMBERED:
            self.clear()
        result = self[key] = self._compute(key)
        return result


def varint(number: int) -> bytes:
    number &= 2**64 - 1  # A negative one takes all ten bytes.
    data: list[int] = []
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return bytes(data)


SIZES = Memo(varint)


def number_in(payload: bytes) -> int:
    """Return the unsigned number that a whole varint stands for."""
    number = 0
    for byte in payload[::-1]:
        number = number << 7 | byte & 0x7F
    return number & 2**64 - 1


def _end_of_varint(data: bytes, start: int) -> int:
    at = start
    for byte in data[start : start + _LONGEST_VARINT]:
        at += 1
        if byte < 0x80:
            return at
    raise Malformed("a varint has no end")


def field_at(data: bytes, at: int, end: int) -> tuple[int, int, int]:
    """Return a field's tag, and where its payload starts and stops."""
    tag = data[at]
    size = data[at + 1] if at + 1 < end else 0xFF
    # Nearly every field has a tag of one byte, and a size of one or two.
    if tag in _SHORT_SIZED and size < 0x80:
        start = at + 2
        stop = start + size
    elif tag in _SHORT_SIZED and at + 2 < end and data[at + 2] < 0x80:
        start = at + 3
        stop = start + (size & 0x7F | data[at + 2] << 7)
    elif tag in _SHORT_VARINTS:
        start = at + 1
        stop = at + 2 if size < 0x80 else _end_of_varint(data, start)
    else:
        tag, start, stop = _any_field_at(data, at)
        if tag & 7 in (GROUP, END_GROUP):
            stop = _end_of_group(data, at, end)
    if stop > end:
        raise Malformed("a field runs past the end of its message")
    return tag, start, stop


def _any_field_at(data: bytes, at: int) -> tuple[int, int, int]:
    start = _end_of_varint(data, at)
    tag = number_in(data[at:start])
    kind = tag & 7
    if tag < 8 or kind > FIXED32:
        raise Malformed(f"no field has the tag {tag}")
    if kind == SIZED:
        stop = _end_of_varint(data, start)
        return tag, stop, stop + number_in(data[start:stop])
    if kind == VARINT:
        return tag, start, _end_of_varint(data, start)
    return tag, start, start + _WIDTHS.get(kind, 0)


def _end_of_group(data: bytes, at: int, end: int) -> int:
    opened: list[int] = []
    while at < end:
        tag, _, at = _any_field_at(data, at)
        if tag & 7 == GROUP:
            opened.append(tag >> 3)
        elif tag & 7 == END_GROUP and (not opened or opened.pop() != tag >> 3):
            break
        if not opened:
            return at
    raise Malformed("a group is not closed as it was opened")


def utf_8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:  # Half a surrogate pair, which UTF-8 cannot hold.
        return (
            text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
        )
