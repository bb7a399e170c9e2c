"""Reads YAML 1.2 as the JSON data that it stands for.

ruamel.yaml parses. The data is built here from its events, because its own loader makes
dates and other values that JSON lacks, and puts no bound on what aliases multiply to.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from .._problems import CodegenError, failure, quote

# The core schema, from section 10.3.2 of the specification. Anything else is text.
_SPELLINGS = {
    "null": r"null|Null|NULL|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": (
        r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
        r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
    ),
    "str": r"(?s).*",
}
_CORE_TAG = "tag:yaml.org,2002:"
_MERGE_KEY = "<<"


class _Anchored(NamedTuple):
    value: Any
    size: int


def parse_yaml(text: str, name: str, max_size: int, max_depth: int) -> Any:
    """Return a file's one document. An alias adds to the size all that it repeats."""
    stream = YAML(typ="safe", pure=True).parse(text)
    try:
        return _Builder(stream, name, max_size, max_depth).document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message, remedy = f"not YAML: {error.problem}", _remedy_near(text, mark.line)
        raise failure(_place(name, mark), message, remedy) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"not YAML: it has the character U+{error.character:04X}"
        raise failure(f"{name}:{line}", message, "remove that") from None
    except (AssertionError, OverflowError, ValueError) as error:
        # The parser raises these for an unknown version, or an escape of no character.
        raise failure(name, f"not YAML 1.2: {error}", "correct it") from None


class _Builder:
    def __init__(
        self, stream: Iterator[Any], name: str, max_size: int, max_depth: int
    ) -> None:
        self._events = stream
        self._name = name
        self._max_size, self._max_depth = max_size, max_depth
        self._size = 0
        """About the length of the data so far, as JSON."""
        self._anchors: dict[str, _Anchored] = {}

    def document(self) -> Any:
        content = None
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                found = self._value(next(self._events), 1)
                if content is None:
                    content = found
                elif found is not None:
                    message = "a second YAML document starts here"
                    raise self._fault(event, message, "give each a file of its own")
        return content

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            return self._alias(event)
        if depth > self._max_depth:
            message = f"it nests more than {self._max_depth} deep"
            raise self._fault(event, message, "move inner schemas to $defs")
        size_before = self._size
        self._anchors.pop(event.anchor, None)
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            self._tag(event, "seq")
            value = [self._value(item, depth + 1) for item in self._until_end()]
        else:
            self._tag(event, "map")
            value = self._mapping(depth)
        self._size += len(quote(value)) if isinstance(event, events.ScalarEvent) else 2
        self._size += 1
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._size - size_before)
        return value

    def _until_end(self) -> Iterator[Any]:
        """Yield the first event of each node in the open sequence or mapping."""
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            message = f"*{event.anchor} follows no finished anchor of that name"
            remedy = "define it earlier, or use $ref for a schema that contains itself"
            raise self._fault(event, message, remedy)
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > self._max_size:
            message = f"with its aliases it is over {self._max_size >> 20} MiB"
            raise self._fault(event, message, "use $ref in their place")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        stated: set[str] = set()
        for event in self._until_end():
            key = self._key(event, depth)
            value = self._value(next(self._events), depth + 1)
            if key in stated:
                message = f"the key {quote(key)} stands twice in one object"
                raise self._fault(event, message, "remove one")
            stated.add(key)
            if key == _MERGE_KEY and _is_plain(event):
                for merged in value if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        message = "<< takes a mapping, or a list of them"
                        raise self._fault(event, message, "correct it")
                    members |= {k: v for k, v in merged.items() if k not in members}
            else:
                members[key] = value
        return members

    def _key(self, event: Any, depth: int) -> str:
        """A key is text as it is written, as is the 200 of OpenAPI's responses."""
        key = self._value(event, depth)
        if isinstance(event, events.ScalarEvent):
            return key if isinstance(key, str) else str(event.value)
        if not isinstance(key, str):
            raise self._fault(event, "this key is not text", "put it in quotes")
        return key

    def _scalar(self, event: Any) -> Any:
        text: str = event.value
        tag = self._tag(event, *_SPELLINGS)
        kinds = _SPELLINGS if _is_plain(event) else [tag or "str"]
        match next((k for k in kinds if re.fullmatch(_SPELLINGS[k], text)), None):
            case "str":  # As in JSON, two escapes may be the halves of one character.
                halves = text.encode("utf-16", "surrogatepass")
                return halves.decode("utf-16", "surrogatepass")
            case "null":
                return None
            case "bool":
                return text.lower() == "true"
            case "int":
                return int(text, 0 if text.startswith(("0o", "0x")) else 10)
            case "float" if not text[-1].isalpha() and math.isfinite(float(text)):
                return float(text)
            case _:
                message = f"{text} is not a finite JSON {tag or 'number'}"
                raise self._fault(event, message, "correct it, or put it in quotes")

    def _tag(self, event: Any, *known: str) -> str | None:
        """Return a node's explicit tag, such as "str" for !!str."""
        if event.tag in (None, "!"):
            return None
        tag: str = event.tag.removeprefix(_CORE_TAG)
        if tag not in known:
            message = f"the tag {event.tag.replace(_CORE_TAG, '!!')} has no JSON form"
            raise self._fault(event, message, "write the value itself, or use $ref")
        return tag

    def _fault(self, event: Any, message: str, remedy: str) -> CodegenError:
        return failure(_place(self._name, event.start_mark), message, remedy)


def _remedy_near(text: str, line: int) -> str:
    """Name a character that looks like a space, in a line or the one before it."""
    near = "".join(text.splitlines()[max(line - 1, 0) : line + 1])
    for character, name in ("\t", "tabs"), ("\N{NO-BREAK SPACE}", "no-break spaces"):
        if character in near:
            return f"replace the {name} near here with plain spaces"
    return "correct it"


def _is_plain(event: Any) -> bool:
    return isinstance(event, events.ScalarEvent) and not (event.style or event.tag)


def _place(name: str, mark: Any) -> str:
    return f"{name}:{mark.line + 1}:{mark.column + 1}"
