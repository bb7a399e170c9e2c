"""Writes the pyproject.toml with which a package installs, and says what it will lack."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.requirements import Requirement

from .._config import Options, requirements
from .._config.project import project_version
from .._features import Feature
from .._output.header import header, project_title
from .._output.writing import path_in_project, project_file_name
from .._problems import Problem, quote
from .._resources import VERSION
from .._schema.protocol import Protocol
from .._terminal import one_line
from .drop_in import new_required_fields
from .rendering import render

logger = logging.getLogger("agui_codegen")


def project_files(options: Options) -> dict[str, str]:
    """Return the pyproject.toml by its name, if the options ask for a project."""
    if options.project is None or options.out is None:
        return {}
    package = path_in_project(options.out)
    text = project_file(
        options.project,
        package,
        [*requirements(options), *(options.project_dependencies or ())],
        optional_libraries(options.features),
        project_version(options),
    )
    heading = header(project_title(package), "", options.license_header)
    return {project_file_name(package): heading + text}


def project_file(
    name: str,
    package: str,
    dependencies: Sequence[str],
    extras: Mapping[str, Sequence[str]],
    version: str = VERSION,
) -> str:
    """`package` is the package's path from the project's folder."""
    return render(
        "pyproject.toml",
        project=name,
        version=version,
        package=package,
        dependencies=dependencies,
        extras=extras,
        has_urls=any(Requirement(text).url for text in dependencies),
        toml=quote,
    )


def optional_libraries(features: Iterable[Feature]) -> dict[str, Sequence[str]]:
    return {extra: needs for f in features for extra, needs in f.optional.items()}


def warn_of_gaps(protocol: Protocol, options: Options) -> None:
    """Warn of what would fail only once the project is installed and in use."""
    for problem in _gaps(protocol, options):
        logger.warning("warning: %s", one_line(problem))


def _gaps(protocol: Protocol, options: Options) -> Iterator[Problem]:
    if options.project is None or options.out is None:
        return
    imported = {re.split("[.:]", text)[0] for text in options.payloads.own.values()}
    others = ", ".join(sorted(imported - {options.out.resolve().name}))
    if others and options.project_dependencies is None:
        yield Problem(
            "project-dependencies",
            f"the payloads import {others}, which the project does not require",
            "list what provides them, or set it to [] if the application does",
        )
    for field in new_required_fields(protocol) if options.drop_in else ():
        yield Problem(
            field,
            "it is required, and a framework that is written for the SDK will not pass it",
            "make it optional",
        )
