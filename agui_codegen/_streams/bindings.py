"""Imports the package for a schema, so that commands judge as it would."""

import importlib.util
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._files import display_name, read_text
from .._options import Options
from .._problems import failure
from .._resources import BUNDLED_SCHEMAS
from .._terminal import print_message
from . import prebuilt

if TYPE_CHECKING:
    from .._schema.protocol import Protocol

_PACKAGE_NAMES = (f"_agui_bindings_{number}" for number in count())

MAX_BYTES = 1024 * 1024 * 1024
"""The size of a recording, or of a request."""


@dataclass(frozen=True)
class Bindings:
    agui: Any
    """The generated package."""

    read_protocol: "Callable[[], Protocol]"
    request: Any
    """The `RunAgentInput` that began the run, or None."""

    field_numbers: Path | None = None

    @cached_property
    def protocol(self) -> "Protocol":
        return self.read_protocol()

    @property
    def start(self) -> tuple[Any, Any]:
        """The messages and the state that a reducer starts from."""
        return _start_of(self.request)

    def new_framer(self) -> Any:
        """Return what the package's consumer cuts server-sent events with."""
        framer = importlib.import_module("._wire.framer", self.agui.__name__)
        return framer.Framer(MAX_BYTES)

    def new_route(self, url: str, headers: Mapping[str, str]) -> Any:
        """Return what the package's client checks headers and follows redirects with."""
        route = importlib.import_module(".client._route", self.agui.__name__)
        return route.Route(url, headers)

    @cached_property
    def protobuf(self) -> tuple[Any, Any]:
        """A package with the binary binding, and its function from a message to JSON."""
        agui = _built(self.protocol, ("protobuf",), self.field_numbers)
        return agui, sys.modules[f"{agui.__name__}.protobuf._events"].as_wire


def _start_of(request: Any) -> tuple[Any, Any]:
    return getattr(request, "messages", ()), getattr(request, "state", None)


def load_bindings(
    schema: str,
    request: Path | None,
    *,
    with_client: bool = False,
    field_numbers: Path | None = None,
) -> Bindings:
    extras = ("client",) if with_client else ()
    is_prebuilt = schema in BUNDLED_SCHEMAS and prebuilt.is_fresh()
    agui, read = (_prebuilt if is_prebuilt else _generated)(schema, extras)
    given = _read_request(agui, request) if request else None
    return Bindings(agui, read, given, field_numbers)


def _prebuilt(
    version: str, extras: tuple[str, ...]
) -> "tuple[Any, Callable[[], Protocol]]":
    def read() -> "Protocol":
        from .._schema.protocol import load_protocol  # Only a faulty stream needs it.

        return load_protocol(version)

    return _import(prebuilt.modules(version), extras), read


def _generated(
    schema: str, extras: tuple[str, ...]
) -> "tuple[Any, Callable[[], Protocol]]":
    from .._emit.package import read_protocol  # Slow to import.

    protocol = read_protocol(schema)
    return _built(protocol, extras), lambda: protocol


def _built(
    protocol: "Protocol", extras: tuple[str, ...], field_numbers: Path | None = None
) -> Any:
    from .._emit.package import build_package

    options = Options(backend="dataclasses", extras=extras, field_numbers=field_numbers)
    files = build_package(protocol, options, formatted=False)
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in files}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[name].encode())
        return _import(paths, extras)


@dataclass
class _Finder:
    """Finds the modules of one package, whichever folder each is in."""

    package: str
    files: Mapping[str, Path]

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        root, *steps = name.split(".")
        for file in "/".join([*steps, "__init__.py"]), f"{'/'.join(steps)}.py":
            if root == self.package and file in self.files:
                return importlib.util.spec_from_file_location(name, self.files[file])
        return None


def _import(files: Mapping[str, Path], extras: tuple[str, ...]) -> Any:
    finder = _Finder(next(_PACKAGE_NAMES), files)
    sys.meta_path.insert(0, finder)
    try:
        for extra in extras:
            importlib.import_module(f"{finder.package}.{extra}")
        return importlib.import_module(finder.package)
    finally:
        sys.meta_path.remove(finder)


def _read_request(agui: Any, path: Path) -> Any:
    name = display_name(path)
    try:
        request = agui.decode_input(
            read_text(path, MAX_BYTES),
            on_warning=lambda warning: print_message(f"{name}: warning: {warning}"),
        )
        agui.Reducer(*_start_of(request))  # It has limits of its own.
    except agui.AguiError as error:
        raise failure(
            name, str(error), "give the JSON body that the client sent"
        ) from None
    return request
