"""JSON as the protocol means it: no NaN, `true` is not `1`, and nesting is bounded."""

from .data import (
    Json,
    JsonObject,
    NotJson,
    child_path,
    copy_json,
    fingerprint,
    levels,
)
from .text import (
    JsonText,
    dump_json,
    load_json,
    short_length,
    suits_engine,
    too_deep,
    too_large,
)
from .values import is_official, member, simplify

__all__ = [
    "Json",
    "JsonObject",
    "JsonText",
    "NotJson",
    "child_path",
    "copy_json",
    "dump_json",
    "fingerprint",
    "is_official",
    "levels",
    "load_json",
    "member",
    "short_length",
    "simplify",
    "suits_engine",
    "too_deep",
    "too_large",
]
