"""Turns a schema's names into Python names."""

import keyword
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count

# What the annotations and defaults in a class body refer to, and what bases define.
_RESERVED_ATTRIBUTES = frozenset(
    {
        *("bool", "dict", "float", "int", "list", "str", "self", "mro", "register"),
        *("cast", "constant", "optional", "msgspec", "extra_members"),
        *("construct", "copy", "from_orm", "json", "parse_file", "parse_obj"),
        *("parse_raw", "schema", "schema_json", "update_forward_refs", "validate"),
        *("model_computed_fields", "model_config", "model_construct", "model_copy"),
        *("model_dump", "model_dump_json", "model_extra", "model_fields"),
        *("model_fields_set", "model_json_schema", "model_parametrized_name"),
        *("model_post_init", "model_rebuild", "model_validate", "model_validate_json"),
        "model_validate_strings",
    }
)
_RESERVED_CLASSES = frozenset(
    {
        *("None", "True", "False", "Annotated", "Any", "Literal", "Optional", "Union"),
        *("TypeAlias", "TYPE_CHECKING", "Mapping", "Sequence", "StrEnum"),
        *("Model", "OpenModel", "Field", "PROTOCOL_VERSION", "SHAPES"),
    }
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_+")

# Frozen tables: the names must not depend on the Python that runs the generator.
_UNICODE = unicodedata.ucd_3_2_0


def _is_name_character(character: str) -> bool:
    return _UNICODE.category(character)[0] in "LMN" and f"a{character}".isidentifier()


def _words(name: str) -> list[str]:
    """Split a name. One with no letter or digit is spelt by its code points."""
    normal = _UNICODE.normalize("NFKC", name)
    kept = "".join(c if _is_name_character(c) else "_" for c in normal)
    words = [word for word in _WORD_BREAK.split(kept) if word]
    return words or [f"u{ord(character):04x}" for character in name] or ["empty"]


def _normal(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def snake_case(name: str) -> str:
    return _normal("_".join(_words(name)).lower())


def pascal_case(name: str) -> str:
    return _normal("".join(word[0].upper() + word[1:] for word in _words(name)))


def camel_case(attribute: str) -> str | None:
    """Return the wire name that every backend derives by itself, if they agree."""
    if not re.fullmatch(r"[a-z]+(_[a-z]+)*", attribute):
        return None
    first, *rest = attribute.split("_")
    return first + "".join(map(str.capitalize, rest))


def attribute_name(key: str) -> str:
    name = snake_case(key)
    if not (key[:1].isidentifier() and key[0] != "_" and name.isidentifier()):
        name = f"field_{name}"
    is_taken = keyword.iskeyword(name) or name in _RESERVED_ATTRIBUTES
    return f"{name}_" if is_taken else name


def class_name(name: str) -> str:
    """Return a name that starts with a capital, and so is never an attribute's too."""
    pascal = name if re.fullmatch(r"[A-Z][A-Za-z0-9_]*", name) else pascal_case(name)
    if not (pascal.isidentifier() and pascal[0].isupper()):
        pascal = f"Type{pascal}"
    return f"{pascal}_" if pascal in _RESERVED_CLASSES else pascal


def member_name(value: str) -> str:
    name = _normal(snake_case(value).upper())
    return name if name.isidentifier() else f"TYPE_{name}"


def is_usual_event_type(kind: str) -> bool:
    return member_name(kind) == kind


def distinct_names(
    originals: Iterable[str],
    convert: Callable[[str], str],
    reserved: Iterable[str] = (),
    has_priority: Callable[[str], bool] = lambda original: False,
) -> dict[str, str]:
    """Convert names, numbering all those that collide.

    Unless one has priority, none keeps the plain name, so code that used it fails
    loudly rather than start to mean another.
    The result does not depend on the order given.
    """
    by_name: dict[str, list[str]] = defaultdict(list)
    for original in originals:
        by_name[convert(original)].append(original)
    reserved = set(reserved)
    taken = reserved | by_name.keys()
    names = {}
    for name, group in sorted(by_name.items()):
        keepers = group if len(group) == 1 else list(filter(has_priority, group))
        if len(keepers) == 1 and name not in reserved:
            names[keepers[0]] = name
        numbered = (f"{name.rstrip('_')}_{number}" for number in count(1))
        for original in sorted(o for o in group if o not in names):
            names[original] = next(n for n in numbered if n not in taken)
            taken.add(names[original])
    return names


class ClassNames:
    """Hands out class names that are distinct within one module."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = frozenset(reserved)
        self._taken: set[str] = set()
        self._last_number: dict[str, int] = {}
        self._held: dict[str, str] = {}

    def hold(self, key: str) -> None:
        """Keep a name free for the definition with this key. The first to ask gets it."""
        self._held.setdefault(class_name(key), key)

    def is_reserved(self, wanted: str) -> bool:
        return class_name(wanted) in self._reserved or class_name(wanted).endswith("_")

    def is_taken(self, wanted: str) -> bool:
        return class_name(wanted) in self._taken or class_name(wanted) in self._held

    def claim(self, wanted: str, is_key: bool = False) -> str:
        """Return a free name. A held one goes only to the key that it is held for."""
        name = stem = class_name(wanted)
        if is_key and self._held.get(name) == wanted:
            del self._held[name]
        if name in self._reserved:
            name = stem = f"{name}_"
        while name in self._taken or name in self._held:
            self._last_number[stem] = self._last_number.get(stem, 1) + 1
            name = f"{stem}{self._last_number[stem]}"
        self._taken.add(name)
        return name
