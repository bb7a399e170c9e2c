"""Any JSON value as google.protobuf.Value, and an object as google.protobuf.Struct.

The protobuf runtime will not do here. It stops at 100 nested messages, and each level of
JSON takes two or three.
"""

import math
import struct

from .._errors import EncodeError, show
from .._json import Json, JsonObject
from ._encoding import SIZES, Malformed, field_at, number_in, utf_8

_NULL, _NUMBER, _STRING, _BOOL, _STRUCT, _LIST = 0x08, 0x11, 0x1A, 0x20, 0x2A, 0x32
_ENTRY = _KEY = _ITEM = 0x0A
_ENTRY_VALUE = 0x12

_DOUBLE = struct.Struct("<d")
_GREATEST_EXACT = 2**53


def _sized(tag: int, payload: bytes) -> bytes:
    return b"%c%b%b" % (tag, SIZES[len(payload)], payload)


def write_value(value: Json) -> bytes:
    if isinstance(value, str):
        return _sized(_STRING, utf_8(value))
    if isinstance(value, dict):
        return _sized(_STRUCT, write_struct(value))
    if isinstance(value, list):
        return _sized(_LIST, b"".join([_sized(_ITEM, write_value(v)) for v in value]))
    if value is None:
        return bytes([_NULL, 0])
    if isinstance(value, bool):
        return bytes([_BOOL, value])
    if isinstance(value, int) and abs(value) > _GREATEST_EXACT:
        raise EncodeError(
            f"expected an integer that a double holds, got {show(value)}; send it as text"
        )
    return bytes([_NUMBER]) + _DOUBLE.pack(value)


def write_struct(members: JsonObject) -> bytes:
    entries: list[bytes] = []
    for key, member in members.items():
        name = _sized(_KEY, utf_8(key)) if key else b""
        entries.append(_sized(_ENTRY, name + _sized(_ENTRY_VALUE, write_value(member))))
    return b"".join(entries)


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
        if tag == _ENTRY:
            key, value = _read_entry(data, start, at, depth - 1)
            members[key] = value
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
