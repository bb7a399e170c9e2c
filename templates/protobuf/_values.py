"""Any JSON value as google.protobuf.Value, and an object as google.protobuf.Struct.

The protobuf runtime will not do here. It stops at 100 nested messages, and each level of
JSON takes two or three.
"""

import math
import struct
from typing import Any

from .._errors import EncodeError, show
from .._json import Json, JsonObject
from ._encoding import SIZES, Malformed, field_at, number_in, utf_8

_NULL, _NUMBER, _STRING, _BOOL, _STRUCT, _LIST = 0x08, 0x11, 0x1A, 0x20, 0x2A, 0x32
_ENTRY = _KEY = _ITEM = 0x0A
_ENTRY_VALUE = 0x12

_DOUBLE = struct.Struct("<d")
_GREATEST_EXACT = 2**53
_REMEMBERED_HEADS, _LONGEST_REMEMBERED_KEY = 4096, 128


def write_value(value: Any) -> bytes:
    kind = value.__class__
    if kind is dict:
        data = write_struct(value) if value else b""
        return b"\x2a" + SIZES[len(data)] + data
    if kind is list:
        parts: list[bytes] = []
        for item in value:
            data = write_value(item)
            parts += b"\x0a", SIZES[len(data)], data
        data = b"".join(parts)
        return b"\x32" + SIZES[len(data)] + data
    if value is None:
        return b"\x08\x00"
    if isinstance(value, str):
        data = utf_8(value)
        return b"\x1a" + SIZES[len(data)] + data
    if kind is bool:
        return b"\x20\x01" if value else b"\x20\x00"
    if kind is int and abs(value) > _GREATEST_EXACT:
        raise EncodeError(
            f"expected an integer that a double holds, got {show(value)}; send it as text"
        )
    return b"\x11" + _DOUBLE.pack(value)


def write_struct(members: JsonObject) -> bytes:
    parts: list[bytes] = []
    for key, member in members.items():
        if type(member) is str and member.isascii():  # Most are, which saves two calls.
            data, heads = member.encode(), _TEXT_HEADS
        else:
            data, heads = write_value(member), _HEADS
        parts.append(heads[key, len(data)])
        parts.append(data)
    return b"".join(parts)


class _Heads(dict[tuple[str, int], bytes]):
    """An entry up to its data, by its key and the data's size. Keys tend to recur."""

    def __init__(self, is_text: bool) -> None:
        self._is_text = is_text

    def __missing__(self, entry: tuple[str, int]) -> bytes:
        key, size = utf_8(entry[0]), entry[1]
        arm = b"\x1a" + SIZES[size] if self._is_text else b""
        head = b"\x0a" + SIZES[len(key)] + key if key else b""
        head += b"\x12" + SIZES[len(arm) + size] + arm
        head = b"\x0a" + SIZES[len(head) + size] + head
        if len(self) >= _REMEMBERED_HEADS:
            self.clear()
        if len(key) <= _LONGEST_REMEMBERED_KEY:
            self[entry] = head
        return head


_HEADS, _TEXT_HEADS = _Heads(is_text=False), _Heads(is_text=True)


def read_value(data: bytes, at: int, end: int, depth: int) -> Json:
    """Of several arms the last counts. Past `depth`, RecursionError is raised."""
    value: Json = None
    while at < end:
        tag, start, at = field_at(data, at, end)
        if tag == _STRING:
            value = data[start:at].decode("utf-8", "replace")
        elif tag == _STRUCT:
            value = read_struct(data, start, at, depth)
        elif tag == _LIST:
            value = _read_list(data, start, at, depth)
        elif tag == _NUMBER:
            value = _number(_DOUBLE.unpack_from(data, start)[0])
        elif tag == _BOOL:
            value = bool(number_in(data[start:at]))
        elif tag == _NULL:
            value = None
    return value


def read_struct(data: bytes, at: int, end: int, depth: int) -> JsonObject:
    if depth <= 0:
        raise RecursionError
    members: JsonObject = {}
    while at < end:
        tag, start, at = field_at(data, at, end)
        if tag != _ENTRY:
            continue
        # Nearly every entry is a short key and then its value, which saves a loop.
        key_end = start + 2 + data[start + 1] if at - start > 3 else at
        if key_end + 1 < at and data[start] == _KEY and data[start + 1] < 0x80:
            tag, inner, stop = field_at(data, key_end, at)
            if tag == _ENTRY_VALUE and stop == at:
                key = data[start + 2 : key_end].decode("utf-8", "replace")
                members[key] = read_value(data, inner, at, depth - 1)
                continue
        members.update([_read_entry(data, start, at, depth - 1)])
    return members


def _read_entry(data: bytes, at: int, end: int, depth: int) -> tuple[str, Json]:
    key = ""
    value: Json = None
    while at < end:
        tag, start, at = field_at(data, at, end)
        if tag == _KEY:
            key = data[start:at].decode("utf-8", "replace")
        elif tag == _ENTRY_VALUE:
            value = read_value(data, start, at, depth)
    return key, value


def _read_list(data: bytes, at: int, end: int, depth: int) -> list[Json]:
    if depth <= 0:
        raise RecursionError
    items: list[Json] = []
    while at < end:
        tag, start, at = field_at(data, at, end)
        if tag == _ITEM:
            items.append(read_value(data, start, at, depth - 1))
    return items


def _number(number: float) -> float:
    if not math.isfinite(number):
        raise Malformed(f"{number} is not JSON")
    is_whole = number.is_integer() and abs(number) <= _GREATEST_EXACT
    return int(number) if is_whole else number
