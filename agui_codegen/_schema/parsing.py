"""Reads a schema's file as JSON or YAML, strictly and within bounds."""

import json
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

from .._files import display_name, read_text
from .._problems import CodegenError, failure, quote

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def schema_files_in(folder: Path) -> list[Path]:
    """Return the files among which an `$id` is looked for."""
    named = (p for p in folder.glob("*") if p.suffix == ".json" or is_yaml(p))
    return sorted(filter(os.path.isfile, named))


def parse_file(path: Path) -> Any:
    name, text = display_name(path), read_text(path, MAX_BYTES)
    if is_yaml(path):
        from .yaml_data import parse_yaml  # Most jobs are spared its library's import.

        content = parse_yaml(text, name, MAX_BYTES, MAX_DEPTH)
    else:
        content = _parse_json(text, name)
    level = [content]
    for _ in range(MAX_DEPTH):
        level = [child for value in level for child in _children(value)]
    if level:
        raise _too_deep(name)
    return content


def _parse_json(text: str, name: str) -> Any:
    try:
        return json.loads(
            text,
            object_pairs_hook=_unique_keys,
            parse_constant=_finite_number,
            parse_float=_finite_number,
        )
    except json.JSONDecodeError as error:
        place = f"{name}:{error.lineno}:{error.colno}"
        remedy = "correct the syntax or, if it is YAML, end its name in .yaml"
        raise failure(place, f"not JSON: {error.msg}", remedy) from None
    except ValueError as error:
        raise failure(name, str(error), "correct the file") from None
    except RecursionError:
        raise _too_deep(name) from None


def _too_deep(name: str) -> CodegenError:
    message = f"it nests more than {MAX_DEPTH} deep"
    return failure(name, message, "move inner schemas to $defs")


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
