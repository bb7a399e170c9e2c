"""An application's own payloads, and the table that names them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple

from .._problems import failure, quote
from .checks import check_keys, check_strings

_KINDS = {"custom": "custom", "activities": "activity", "answers": "answer"}
"""The kind of the payloads in each table but `tools`, which can also be a list."""

_KEYS = {"state": str, **dict.fromkeys(_KINDS, dict), "tools": (dict, list, str)}
_SUFFIXES = ("json", "yaml", "yml")


class Source(NamedTuple):
    """A schema's file, and the pointer or anchor that follows its "#"."""

    file: Path
    fragment: str


@dataclass(frozen=True)
class Payloads:
    """The JSON Schema files and the Python types of an application's own data."""

    state: Source | None = None
    custom: Mapping[str, Source] = field(default_factory=dict)
    activities: Mapping[str, Source] = field(default_factory=dict)
    tools: Mapping[str, Source] = field(default_factory=dict)
    answers: Mapping[str, Source] = field(default_factory=dict)
    """By the reason of the interrupt that is answered."""

    tool_files: Sequence[Source] = ()
    """Files of tool definitions, each of which gives all its tools."""

    own: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By kind and name: the application's own type or function, as "module:Name"."""

    @property
    def by_kind(self) -> dict[str, dict[str, Source]]:
        """A new map of the schemas by kind and name. The state's name is "state"."""
        return {
            "state": {"state": self.state} if self.state else {},
            "custom": dict(self.custom),
            "activity": dict(self.activities),
            "answer": dict(self.answers),
            "tool": dict(self.tools),
        }

    def with_schemas(self, by_kind: Mapping[str, Mapping[str, Source]]) -> "Payloads":
        """Return these payloads with another map in place of `by_kind`."""
        return replace(
            self,
            state=by_kind["state"].get("state"),
            custom=by_kind["custom"],
            activities=by_kind["activity"],
            answers=by_kind["answer"],
            tools=by_kind["tool"],
        )

    @property
    def files(self) -> list[Source]:
        named = (source for kind in self.by_kind.values() for source in kind.values())
        return [*named, *self.tool_files]

    def __bool__(self) -> bool:
        return bool(self.files or self.own)


def _is_reference(text: str) -> bool:
    """Tell "myapp.models:Trip" from the path of a schema."""
    names = text.replace(":", ".").split(".")
    is_python = all(name.isidentifier() and not iskeyword(name) for name in names)
    return text.count(":") == 1 and is_python and names[-1] not in _SUFFIXES


def is_type(reference: str) -> bool:
    """The generator imports nothing of the application, so it goes by the name."""
    return _last_name(reference).lstrip("_")[:1].isupper()


def _last_name(reference: str) -> str:
    return reference.replace(":", ".").rpartition(".")[2]


def source_from(reference: str, config: Path) -> Source:
    file, _, fragment = reference.partition("#")
    return Source(config.parent / file, fragment)


def payloads_from(table: dict[str, Any], config: Path, place: str) -> Payloads:
    check_keys(table, _KEYS, place)
    for key in _KINDS:
        check_strings(table.get(key, {}), f"{place}.{key}")
    tools, tool_files = _tools(table.get("tools", {}), f"{place}.tools")
    texts = {
        "state": {"state": table["state"]} if "state" in table else {},
        **{kind: table.get(key, {}) for key, kind in _KINDS.items()},
        "tool": tools,
    }
    own, schemas = {}, defaultdict[str, dict[str, Source]](dict)
    for kind, named in texts.items():
        for name, text in named.items():
            if _is_own(kind, text, place):
                own[kind, name] = text
            else:
                schemas[kind][name] = source_from(text, config)
    files = [source_from(file, config) for file in tool_files]
    return Payloads(tool_files=files, own=own).with_schemas(schemas)


def _tools(given: Any, place: str) -> tuple[dict[str, str], list[str]]:
    """Return the tools that have a name, and the files that each give several."""
    if isinstance(given, dict):
        check_strings(given, place)
        return given, []
    listed = [given] if isinstance(given, str) else given
    check_strings(listed, place)
    functions = list(filter(_is_reference, listed))
    named = {_last_name(function): function for function in functions}
    if len(named) < len(functions):
        raise failure(place, "two have one name", "write tools.NAME")
    return named, [item for item in listed if item not in functions]


def _is_own(kind: str, text: str, place: str) -> bool:
    """Tell Python from a schema's path. Refuse Python that cannot be this payload."""
    if text.endswith("]") and _is_reference(text.partition("[")[0]):
        remedy = "give it one in that module, as in Stops = Page[Stop]"
        raise failure(place, f"the type {quote(text)} has no name", remedy)
    if _is_reference(text) and kind != "tool" and not is_type(text):
        message = f"{quote(text)} is taken for a function, which only a tool can be"
        raise failure(place, message, "name a type, which starts with a capital")
    return _is_reference(text)
