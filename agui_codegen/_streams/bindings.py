"""Generates the package for a schema and imports it, so commands judge as it would."""

import importlib.util
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from .._emit.package import build_package, read_protocol
from .._files import display_name, read_text
from .._options import Options
from .._problems import failure
from .._schema.protocol import Protocol
from .._terminal import print_message

MAX_BYTES = 1024 * 1024 * 1024
"""The size of a recording, or of a request."""


@dataclass(frozen=True)
class Bindings:
    agui: Any
    """The generated package."""

    protocol: Protocol
    request: Any
    """The `RunAgentInput` that began the run, or None."""

    @property
    def start(self) -> tuple[Any, Any]:
        """The messages and the state that a reducer starts from."""
        return _start_of(self.request)

    def new_framer(self) -> Any:
        """Return what the package's consumer cuts server-sent events with."""
        sse = importlib.import_module("._wire.sse", self.agui.__name__)
        return sse.Framer(MAX_BYTES)


def _start_of(request: Any) -> tuple[Any, Any]:
    return getattr(request, "messages", ()), getattr(request, "state", None)


def load_bindings(schema: str, request: Path | None) -> Bindings:
    protocol = read_protocol(schema)
    files = build_package(protocol, Options(backend="dataclasses"), formatted=False)
    agui = _import(files)
    return Bindings(agui, protocol, _read_request(agui, request) if request else None)


def _import(files: dict[str, str]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(text.encode())
        init = Path(folder, "__init__.py")
        spec = importlib.util.spec_from_file_location(f"_agui_{uuid4().hex}", init)
        assert spec is not None and spec.loader is not None
        package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
    return package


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
