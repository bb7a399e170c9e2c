"""Reads a schema's file as JSON, strictly and within bounds."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from .._files import display_name, read_text
from .._problems import failure, quote

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64


def parse_file(path: Path) -> Any:
    name = display_name(path)
    too_deep = failure(
        name, f"it nests more than {MAX_DEPTH} deep", "move inner schemas to $defs"
    )
    try:
        content = json.loads(
            read_text(path, MAX_BYTES),
            object_pairs_hook=_unique_keys,
            parse_constant=_finite_number,
            parse_float=_finite_number,
        )
    except json.JSONDecodeError as error:
        place = f"{name}:{error.lineno}:{error.colno}"
        raise failure(place, f"not JSON: {error.msg}", "correct the syntax") from None
    except ValueError as error:
        raise failure(name, str(error), "correct the file") from None
    except RecursionError:
        raise too_deep from None
    level = [content]
    for _ in range(MAX_DEPTH):
        level = [child for value in level for child in _children(value)]
    if level:
        raise too_deep
    return content


def _children(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote(key)} stands twice in one object")
    return members


def _finite_number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite JSON number")
    return number
