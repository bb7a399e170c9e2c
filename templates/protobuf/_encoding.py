"""Protobuf's own encoding: varints, and fields that are a tag and a payload."""

VARINT, FIXED64, SIZED, GROUP, END_GROUP, FIXED32 = range(6)

_WIDTHS = {FIXED64: 8, FIXED32: 4}
_LONGEST_VARINT = 10
_SHORT_SIZED = frozenset(number << 3 | SIZED for number in range(1, 16))
_SHORT_VARINTS = frozenset(number << 3 | VARINT for number in range(1, 16))


class Malformed(Exception):
    """The bytes are not a message of the binding."""


def varint(number: int) -> bytes:
    number &= 2**64 - 1  # A negative one takes all ten bytes.
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


class _Sizes(dict[int, bytes]):
    def __missing__(self, size: int) -> bytes:
        return varint(size)


SIZES = _Sizes({size: varint(size) for size in range(2048)})
"""The varint of each size, looked up without a call for the usual ones."""


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return a varint, and where it ends."""
    number = 0
    for index, byte in enumerate(data[at : at + _LONGEST_VARINT]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number & 2**64 - 1, at + index + 1
    raise Malformed("a varint has no end")


def field_at(data: bytes, at: int, end: int) -> tuple[int, int, int]:
    """Return a field's tag, and where its payload starts and stops."""
    tag = data[at]
    size = data[at + 1] if at + 1 < end else 0xFF
    # Nearly every field has a tag of one byte, and a size or a varint of one or two.
    if tag in _SHORT_SIZED and size < 0x80:
        start = at + 2
        stop = start + size
    elif tag in _SHORT_SIZED and at + 2 < end and data[at + 2] < 0x80:
        start = at + 3
        stop = start + (size & 0x7F | data[at + 2] << 7)
    elif tag in _SHORT_VARINTS and size < 0x80:
        start, stop = at + 1, at + 2
    else:
        tag, start, stop = _any_field_at(data, at)
        if tag & 7 in (GROUP, END_GROUP):
            stop = _end_of_group(data, at, end)
    if stop > end:
        raise Malformed("a field runs past the end of its message")
    return tag, start, stop


def _any_field_at(data: bytes, at: int) -> tuple[int, int, int]:
    tag, start = read_varint(data, at)
    kind = tag & 7
    if tag < 8 or kind > FIXED32:
        raise Malformed(f"no field has the tag {tag}")
    if kind == SIZED:
        size, start = read_varint(data, start)
        return tag, start, start + size
    if kind == VARINT:
        return tag, start, read_varint(data, start)[1]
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
