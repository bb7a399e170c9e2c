"""Imports the package for a schema, so that commands judge as it would."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.machinery import ModuleSpec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._config import Options
from .._files import display_name, read_text
from .._output.temporary import temporary_package
from .._problems import CodegenError, Problem, failure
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
    request: Any = None
    """The `RunAgentInput` that began the run, or None."""

    field_numbers: Path | None = None

    @cached_property
    def protocol(self) -> "Protocol":
        return self.read_protocol()

    @property
    def start(self) -> tuple[Any, Any]:
        """The messages and the state that a reducer starts from."""
        return _start_of(self.request)

    def read_request(self, text: str, on_warning: Callable[[Any], None]) -> Any:
        """Raises `AguiError`."""
        request = self.agui.decode_input(text, on_warning=on_warning)
        self.agui.Reducer(*_start_of(request))  # It has limits of its own.
        return request

    def module(self, name: str, member: str) -> Any:
        """Return a member of one of the package's modules, or None without that module."""
        module = sys.modules.get(f"{self.agui.__name__}.{name}")
        return module and getattr(module, member)

    def new_framer(self) -> Any:
        """Return what the package's consumer cuts server-sent events with."""
        framer = importlib.import_module("._framing", self.agui.__name__)
        return framer.Framer(MAX_BYTES)

    def new_route(self, url: str, headers: Mapping[str, str]) -> Any:
        """Return what the package's client checks headers and follows redirects with."""
        route = importlib.import_module(".client._route", self.agui.__name__)
        return route.Route(url, headers)

    @cached_property
    def protobuf(self) -> tuple[Any, Any]:
        """A package with the binary binding, and its function from a message to JSON."""
        options = Options(extras=("protobuf",), field_numbers=self.field_numbers)
        agui = _built(self.protocol, options)
        return agui, sys.modules[f"{agui.__name__}.protobuf._events"].as_wire


def _start_of(request: Any) -> tuple[Any, Any]:
    return getattr(request, "messages", ()), getattr(request, "state", None)


def load_bindings(
    project: Options,
    request: Path | None,
    *,
    with_client: bool = False,
    config: Path | None = None,
    python: str | None = None,
) -> Bindings:
    """`config` and `python` say where the project's own types are imported."""
    extras = ("client",) if with_client else ()
    schema = project.schema
    if schema in BUNDLED_SCHEMAS and not project.payloads and prebuilt.is_fresh():
        agui, read = _prebuilt(str(schema), extras)
    else:
        agui, read = _generated(project, extras, config, python)
    bindings = Bindings(agui, read, field_numbers=project.field_numbers)
    return replace(bindings, request=request and _read_request(bindings, request))


def _prebuilt(
    version: str, extras: tuple[str, ...]
) -> "tuple[Any, Callable[[], Protocol]]":
    def read() -> "Protocol":
        from .._schema.protocol import load_protocol  # Only a faulty stream needs it.

        return load_protocol(version)

    return _import(prebuilt.modules(version), extras), read


def _generated(
    project: Options, extras: tuple[str, ...], config: Path | None, python: str | None
) -> "tuple[Any, Callable[[], Protocol]]":
    from .._bundle.own_types import payloads_as_schemas
    from .._emit.package import read_protocol  # Slow to import.

    protocol = read_protocol(project.schema, project.sources)
    with payloads_as_schemas(project, config, python) as payloads:
        options = Options(extras=extras, payloads=payloads, sources=project.sources)
        return _built(protocol, options), lambda: protocol


def _built(protocol: "Protocol", options: Options) -> Any:
    from .._emit.package import build_package
    from .._schema.compatibility import check_compatibility

    options = replace(options, backend="dataclasses")
    try:
        check_compatibility(protocol, options.features)
    except CodegenError as error:
        needed = " and ".join(["consumer", *options.extras])
        problem = Problem(
            "--schema",
            f"this command needs the {needed}, which this schema cannot have",
            "correct the above, or pass another schema",
        )
        raise CodegenError(*error.problems, problem) from None
    files = build_package(protocol, options, formatted=False)
    with temporary_package(files) as folder:
        paths = {name: folder / name for name in files}
        payloads = ("payloads",) if options.payloads else ()
        return _import(paths, options.extras + payloads)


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


def _read_request(bindings: Bindings, path: Path) -> Any:
    name = display_name(path)
    try:
        return bindings.read_request(
            read_text(path, MAX_BYTES),
            lambda warning: print_message(f"{name}: warning: {warning}"),
        )
    except bindings.agui.AguiError as error:
        raise failure(
            name, str(error), "give the JSON body that the client sent"
        ) from None
