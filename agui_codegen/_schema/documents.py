"""Loads the schema files of one job, and follows `$ref`. Nothing is ever fetched."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .._config import Source
from .._problems import CodegenError, failure, quote, suggest
from .._resources import BUNDLED_SCHEMAS
from . import keywords
from .dialects import Scope, joined, subschemas
from .own_protocol import OwnProtocol, official_version
from .parsing import parse_file, schema_files_in
from .places import Document, Place, pointer_to


class Documents:
    """Each file is loaded once. `refs` maps a URL, or its prefix, to a file or folder.

    The official URL of AG-UI leads to `protocol`, or without one to the bundled file.
    """

    def __init__(
        self,
        refs: Mapping[str, Path] | None = None,
        protocol: OwnProtocol | None = None,
    ) -> None:
        self.protocol = protocol
        self._refs = dict(refs or {})
        self._by_path: dict[str, Document] = {}
        self._parts: dict[tuple[Document, str], Document] = {}
        self._ids_in_folder: dict[Path, dict[str, list[Path]]] = {}

    def load(self, path: Path, address: str = "") -> Document:
        key = os.path.abspath(path)
        if key not in self._by_path:
            is_bundled = path in BUNDLED_SCHEMAS.values()  # The tests check those.
            self._by_path[key] = Document(path, parse_file(path), address, is_bundled)
        return self._by_path[key]

    def select(self, path: Path, fragment: str) -> Place | None:
        """Return the schema that a configuration names, perhaps inside other JSON."""
        document = self.load(path)
        if not fragment:
            return document.root
        pointer = _pointer_in(document, document.id, fragment)
        written = document.written_at(pointer) if pointer else None
        if pointer is None or written is None:
            return None
        if _is_in_schema(document.content, pointer) or not _refers_inwards(written[0]):
            return document.find(pointer)
        part = Document(document.path, written[0], wrapper=(document, pointer))
        return self._parts.setdefault((document, pointer), part).find("")

    def require(self, source: Source) -> Place:
        place = self.select(*source)
        if place is None:
            where = f"{source.file}#{source.fragment}"
            raise failure(
                where, "the file has no such schema", "correct what follows the #"
            )
        return place

    def chosen_names(self, names: Mapping[Source, str]) -> dict[Place, str]:
        """Return the names that a configuration gives, by the place of their schema."""
        return {self.require(source): name for source, name in names.items()}

    def follow(self, place: Place) -> Place:
        """Return what the `$ref` of a schema points to."""
        reference = place.get("$ref")
        address, _, fragment = reference.partition("#")
        uri = joined(reference.base, address) if address else reference.base
        document = place.document
        if uri not in document.targets:
            version = official_version(uri)
            if version and self.protocol and self.protocol.covers(version):
                return self.protocol.find(fragment, place)
            document = self._document_at(address, uri, reference.base, place)
            uri = uri if uri in document.targets else document.id
        for holder in document, *(document.wrapper or ())[:1]:
            pointer = _pointer_in(
                holder, uri if holder is document else holder.id, fragment
            )
            if pointer is not None and (target := holder.find(pointer)):
                return self.protocol.in_place_of(target) if self.protocol else target
        known = [
            f"{address}#{pointer_to('', *steps)}"
            for steps, _ in subschemas(document.content)
            if steps[0] in keywords.CONTAINERS
        ]
        remedy = suggest(reference, known, "add the definition, or correct the $ref")
        raise failure(place, f"$ref {quote(reference)} points to nothing", remedy)

    def _document_at(self, address: str, uri: str, base: str, place: Place) -> Document:
        try:
            parts = urlsplit(address)
        except ValueError as error:
            message = f"$ref {quote(address)} is not a URI: {error}"
            raise failure(place, message, "correct it") from None
        if mapped := self._mapped(uri):
            return self.load(_existing(mapped, address, place), uri)
        is_relative = not (parts.scheme or parts.netloc) and base == place.document.id
        neighbour = place.document.path.parent / unquote(parts.path)
        if is_relative and os.path.isfile(neighbour):
            return self.load(neighbour)
        if document := self._with_id(uri, place):
            return document
        if is_relative:
            _existing(neighbour, address, place)
        version = official_version(uri)
        if version and self.protocol:
            message = f"it refers to AG-UI {version}, and the protocol is {self.protocol.version}"
            raise failure(place, message, "use the same version for both")
        if version in BUNDLED_SCHEMAS:
            return self.load(BUNDLED_SCHEMAS[version], uri)
        raise failure(
            place,
            f"no local file has the $id {quote(uri)}, and nothing is fetched",
            "save that schema beside this one, or map its URL in [tool.agui-codegen.refs]",
        )

    def _mapped(self, uri: str) -> Path | None:
        """Return the file for a URI, by the longest prefix that is mapped."""
        for prefix in sorted(self._refs, key=len, reverse=True):
            start = prefix.removesuffix("#")
            if uri == start:
                return self._refs[prefix]
            steps = unquote(uri.removeprefix(start)).strip("/").split("/")
            is_inside = ".." not in steps and os.path.isdir(self._refs[prefix])
            if uri.startswith(start) and is_inside:
                return self._refs[prefix].joinpath(*steps)
        return None

    def _with_id(self, uri: str, place: Place) -> Document | None:
        """Look for an `$id` in the files loaded so far, and then in those beside them."""
        loaded = [place.document, *self._by_path.values()]
        if document := next((d for d in loaded if uri in d.targets), None):
            return document
        for folder in dict.fromkeys(document.path.parent for document in loaded):
            if folder not in self._ids_in_folder:
                self._ids_in_folder[folder] = _ids_in(folder)
            paths = self._ids_in_folder[folder].get(uri, [])
            if len(paths) > 1:
                message = f"{paths[0]} and {paths[1]} both have the $id {quote(uri)}"
                raise failure(place, message, "choose one in [tool.agui-codegen.refs]")
            if paths:
                return self.load(paths[0])
        return None


def _existing(path: Path, address: str, place: Place) -> Path:
    if not os.path.isfile(path):
        message = f"$ref {quote(address)} points to {path}, which is not a file"
        raise failure(place, message, "add the file, or correct the $ref")
    return path


def _ids_in(folder: Path) -> dict[str, list[Path]]:
    ids: dict[str, list[Path]] = {}
    for path in schema_files_in(folder):
        with suppress(CodegenError):  # A broken file that was not named is no error.
            ids.setdefault(Scope().entering(parse_file(path)).base, []).append(path)
    return ids


def _pointer_in(document: Document, uri: str, fragment: str) -> str | None:
    fragment = unquote(fragment)
    if fragment and not fragment.startswith("/"):
        return document.targets.get(f"{uri}#{fragment}")
    return document.targets[uri] + fragment


def _walk(schema: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    yield pointer, schema
    for steps, inner in subschemas(schema):
        yield from _walk(inner, pointer_to(pointer, *steps))


def _is_in_schema(root: Any, pointer: str) -> bool:
    return any(inner == pointer for inner, _ in _walk(root))


def _refers_inwards(part: Any) -> bool:
    """Tell whether "#" in a part of a file means that part, rather than the file."""
    own = Document(Path(), part)
    references = (s.get("$ref") for _, s in _walk(part) if isinstance(s, dict))
    return any(
        reference.startswith("#")
        and (pointer := _pointer_in(own, own.id, reference[1:])) is not None
        and own.written_at(pointer)
        for reference in references
        if isinstance(reference, str)
    )
