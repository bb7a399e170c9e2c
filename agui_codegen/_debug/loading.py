"""Imports the package for a project: the committed one, or one that is built on the spot."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from .._config import Options
from .._files import display_name, read_text
from .._output.temporary import temporary_package
from .._problems import CodegenError, Problem, failure
from .._resources import COMMITTED_PACKAGE, DEFAULT_SCHEMA
from .._terminal import print_message
from .package import MAX_BYTES, Package

if TYPE_CHECKING:
    from .._schema.protocol import Protocol
    from .package import agui

_NAMES = (f"_agui_package_{number}" for number in count())


def load_package(
    project: Options,
    *,
    with_client: bool = False,
    config: Path | None = None,
    python: str | None = None,
) -> Package:
    """`config` and `python` say where the project's own types are imported."""
    is_default = project.schema == DEFAULT_SCHEMA

    @cache
    def protocol() -> Protocol:
        from .._emit.package import read_protocol  # Slow to import.

        return read_protocol(project.schema, project.sources)

    def import_with_protobuf() -> str:
        if is_default and project.field_numbers is None:
            return _import_committed()
        options = Options(extras=("protobuf",), field_numbers=project.field_numbers)
        return _import_built(protocol(), options)

    if is_default and not project.payloads:
        return Package(_import_committed(), False, import_with_protobuf)

    from .._bundle.own_types import payloads_as_schemas

    extras = ("client",) if with_client else ()
    with payloads_as_schemas(project, config, python) as payloads:
        options = Options(extras=extras, payloads=payloads, sources=project.sources)
        name = _import_built(protocol(), options)
    return Package(name, bool(payloads), import_with_protobuf)


def load_request(package: Package, path: Path) -> agui.RunAgentInput:
    name = display_name(path)
    try:
        return package.read_request(
            read_text(path, MAX_BYTES),
            lambda warning: print_message(f"{name}: warning: {warning}"),
        )
    except package.AguiError as error:
        raise failure(
            name, str(error), "give the JSON body that the client sent"
        ) from None


@cache
def _import_committed() -> str:
    return _import_folder(COMMITTED_PACKAGE)


def _import_built(protocol: Protocol, options: Options) -> str:
    from .._emit.package import build_package
    from .._schema.compatibility import check_compatibility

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
        name = _import_folder(folder)
        # Now, while their files are there.
        for feature in options.extras + (("payloads",) if options.payloads else ()):
            import_module(f".{feature}", name)
    return name


def _import_folder(folder: Path) -> str:
    """Import a package and return its name. By path, since a user may have an `agui` too."""
    spec = spec_from_file_location(next(_NAMES), folder / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    return spec.name
