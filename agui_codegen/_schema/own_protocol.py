"""The protocol that a package speaks, as other schemas refer to it by its official URL."""

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar, cast
from urllib.parse import unquote

from .._problems import failure, quote, suggest
from .bundles import is_bundle
from .model import IN_PROTOCOL, Array, Definition, Map, Node, Record, Ref, Union
from .places import Document, Place

_OFFICIAL_URL = re.compile(r"https?://ag-ui\.com/spec/(\d+\.\d+)/schema\.json")
_Body = TypeVar("_Body", bound=Node | Record)


def official_version(url: str) -> str | None:
    match = _OFFICIAL_URL.fullmatch(url)
    return match[1] if match else None


@dataclass(frozen=True)
class OwnProtocol:
    document: Document
    version: str
    class_names: Mapping[Hashable, str] = field(default_factory=dict)
    """By the keys of the interpreter that made them, which are mostly places."""

    definitions: Mapping[str, Definition] = field(default_factory=dict)

    def covers(self, version: str) -> bool:
        """Tell whether its classes take all that a version allows. Minor ones only add."""
        (major, minor), (own_major, own_minor) = (
            map(int, each.split(".")) for each in (version, self.version)
        )
        return major == own_major and minor <= own_minor

    def find(self, fragment: str, asking: Place) -> Place:
        """Return what a fragment names in the official file, where each is an anchor."""
        path = unquote(fragment).removeprefix("/$defs/") or "Event"
        name, slash, inside = path.partition("/")
        if name in self._declared and (
            target := self.document.find(self._declared[name].pointer + slash + inside)
        ):
            return target
        message = f"$ref {quote(asking.get('$ref'))} points to nothing in the protocol"
        raise failure(asking, message, suggest(name, self._declared, "correct it"))

    def in_place_of(self, target: Place) -> Place:
        """If the protocol comes from the target's bundle, return that place in the protocol."""
        paths = {os.path.abspath(d.path) for d in (self.document, target.document)}
        is_shared = len(paths) == 1 and is_bundle(target.document)
        return (self.document.find(target.pointer) if is_shared else None) or target

    @cached_property
    def _declared(self) -> dict[str, Place]:
        return dict(self.document.root.definitions)

    @cached_property
    def seen_from_payloads(self) -> dict[str, Definition]:
        """The definitions, under names that no payload's class can have."""
        return {
            IN_PROTOCOL
            + name: replace(
                definition, name=IN_PROTOCOL + name, body=_prefixed(definition.body)
            )
            for name, definition in self.definitions.items()
        }


def _prefixed(body: _Body) -> _Body:
    prefixed: Node | Record = body
    match prefixed:
        case Record(fields, others):
            fields = {k: replace(f, node=_prefixed(f.node)) for k, f in fields.items()}
            prefixed = Record(fields, _prefixed(others), mixins=())
        case Array(items, prefix):
            prefix = tuple(map(_prefixed, prefix))
            prefixed = replace(prefixed, items=_prefixed(items), prefix=prefix)
        case Map(values, keys):
            prefixed = replace(prefixed, values=_prefixed(values), keys=_prefixed(keys))
        case Union(members):
            prefixed = replace(prefixed, members=tuple(map(_prefixed, members)))
        case Ref(name):
            prefixed = replace(prefixed, name=IN_PROTOCOL + name)
        case _:
            pass
    return cast(_Body, prefixed)
