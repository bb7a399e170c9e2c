"""JSON as the protocol means it: no NaN, `true` is not `1`, and nesting is bounded."""

from .data import Json, JsonObject, NotJson, child_path, copy_json, fingerprint, levels
from .text import JsonText, dump_json, load_json, too_deep, too_large
from .values import is_foreign, member, simplify

__all__ = [
    "Json",
    "JsonObject",
    "JsonText",
    "NotJson",
    "child_path",
    "copy_json",
    "dump_json",
    "fingerprint",
    "is_foreign",
    "levels",
    "load_json",
    "member",
    "simplify",
    "too_deep",
    "too_large",
]
