"""Any JSON value as google.protobuf.Value, and an object as google.protobuf.Struct.

The protobuf runtime will not do here. It stops at 100 nested messages, and each level of
JSON takes two or three.
"""

import math
import struct
from functools import lru_cache

from .._errors import EncodeError, show
from .._json import Json, JsonObject
from ._encoding import SIZES, Malformed, field_at, read_varint, utf_8

_NULL, _NUMBER, _STRING, _BOOL, _STRUCT, _LIST = 0x08, 0x11, 0x1A, 0x20, 0x2A, 0x32
_ENTRY = _KEY = _ITEM = 0x0A
_ENTRY_VALUE = 0x12

_DOUBLE = struct.Struct("<d")
_GREATEST_EXACT = 2**53


def write_value(value: Json) -> bytes:
    if isinstance(value, str):
        data = utf_8(value)
        return b"\x1a" + SIZES[len(data)] + data
    if isinstance(value, dict):
        data = write_struct(value)
        return b"\x2a" + SIZES[len(data)] + data
    if isinstance(value, list):
        data = b"".join([b"\x0a" + SIZES[len(v)] + v for v in map(write_value, value)])
        return b"\x32" + SIZES[len(data)] + data
    if value is None:
        return b"\x08\x00"
    if isinstance(value, bool):
        return b"\x20\x01" if value else b"\x20\x00"
    if isinstance(value, int) and abs(value) > _GREATEST_EXACT:
        raise EncodeError(
            f"expected an integer that a double holds, got {show(value)}; send it as text"
        )
    return b"\x11" + _DOUBLE.pack(value)


def write_struct(members: JsonObject) -> bytes:
    parts: list[bytes] = []
    for key, member in members.items():
        value = write_value(member)
        label, size = _label(key), SIZES[len(value)]
        parts += b"\x0a", SIZES[len(label) + len(size) + len(value)], label, size, value
    return b"".join(parts)


@lru_cache(maxsize=4096)
def _label(key: str) -> bytes:
    """Return an entry up to its value's size. An empty key is left out."""
    data = utf_8(key)
    return b"\x0a" + SIZES[len(data)] + data + b"\x12" if data else b"\x12"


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
            value = bool(read_varint(data, start)[0])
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
