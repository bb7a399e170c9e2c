"""JSON as text, within `Limits`."""

import json
import re
from typing import Any, NoReturn, cast

from .._engine import REFUSALS, parse
from .._errors import DecodeError, LimitError
from .._limits import Limits
from .data import Json, NotJson, copy_json

_READ_TWICE_BYTES = 256 * 1024

JsonText = bytes | bytearray | memoryview | str

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_ESCAPE = re.compile(rb'\\[\\"]')
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_PARSER = json.JSONDecoder(parse_constant=_refuse_constant)
_WRITER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def short_length(limits: Limits) -> int:
    """Return the length up to which JSON text cannot pass a limit."""
    return min(2 * limits.max_depth, limits.max_frame_bytes // 4)


def suits_first_pass(data: object, limits: Limits) -> bool:
    """Tell whether data is text within the limits, and cheap to parse again."""
    text = data.encode() if type(data) is str else data
    return (
        type(text) is bytes
        and len(text) <= _READ_TWICE_BYTES
        and len(text) <= limits.max_frame_bytes
        and not nests_deeper(text, limits.max_depth)
    )


def load_json(data: object, limits: Limits) -> Json:
    """Turn JSON text or parsed data into JSON data that nobody else holds."""
    try:
        if isinstance(data, JsonText):
            return _parse(cast(Any, data), limits)
        copy = copy_json(data, limits.max_depth)
    except NotJson as error:
        raise DecodeError(str(error), path=error.path) from None
    except RecursionError:
        raise too_deep(limits.max_depth) from None
    except ValueError as error:
        message = f"expected JSON in UTF-8: {error}"
        raise DecodeError(message, code="invalid-json") from None
    if len(dump_json(copy)) > limits.max_frame_bytes:
        raise too_large(limits.max_frame_bytes)
    return copy


def _parse(data: JsonText, limits: Limits) -> Json:
    wire = data.encode(errors="surrogatepass") if isinstance(data, str) else bytes(data)
    if len(wire) > limits.max_frame_bytes:
        raise too_large(limits.max_frame_bytes)
    try:
        value: Json = parse(wire)
    except REFUSALS:
        # No verdict: the library also refuses a BOM, and half a surrogate pair.
        text = data if isinstance(data, str) else wire.decode()
        value = _PARSER.decode(text.removeprefix("\ufeff"))
        # Copying finds a number that is out of range, and names its place.
        return copy_json(value, limits.max_depth)
    if nests_deeper(wire, limits.max_depth):
        raise RecursionError
    return value


def nests_deeper(text: bytes, depth: int) -> bool:
    """Judge valid JSON by its brackets, which is far quicker than walking the data."""
    # Removing a byte is three times as quick as counting it.
    if (
        len(text)
        - len(text.replace(b"{", b"", depth + 1).replace(b"[", b"", depth + 1))
        <= depth
    ):
        return False
    text = _ESCAPE.sub(b"", text) if text.find(b"\\") >= 0 else text
    structure = text.translate(_AS_SQUARE, _ALL_BUT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(depth):
        brackets = brackets.replace(b"[]", b"")  # The innermost level goes.
        if not brackets:
            break
    return bool(brackets)


def dump_json(data: Json) -> bytes:
    """Write JSON data compactly. A lone surrogate becomes its JSON escape."""
    return _WRITER.encode(data).encode("utf-8", "backslashreplace")


def too_large(limit: int, kind: type[LimitError] = LimitError) -> LimitError:
    return kind(f"expected at most {limit} bytes (Limits.max_frame_bytes), got more")


def too_deep(max_depth: int) -> LimitError:
    return LimitError(
        f"expected JSON nested at most {max_depth} deep (Limits.max_depth) and within"
        " Python's recursion limit, got deeper"
    )
