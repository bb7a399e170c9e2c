"""The options of one package, and how flags and arguments override them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .._features import (
    BACKEND_REQUIREMENTS,
    EXTRA_NAMES,
    PART_NAMES,
    Feature,
    with_those_brought,
)
from .._problems import CodegenError, Problem, failure
from .._resources import DEFAULT_SCHEMA, bundled_version
from .checks import choice_problems, only_problems
from .payloads import Payloads, Source

BACKEND_NAMES = tuple(BACKEND_REQUIREMENTS)
SDK_PROJECT = "ag-ui-protocol"
DOCSTRING_READER = "griffelib>=2,<3"
"""What a package needs if a tool is one of the application's own."""


@dataclass(frozen=True)
class Sources:
    """Where the schemas behind URLs are, and what to call some schemas."""

    refs: Mapping[str, Path] = field(default_factory=dict)
    names: Mapping[Source, str] = field(default_factory=dict)


NO_SOURCES = Sources()


@dataclass(frozen=True)
class Options:
    schema: str | Path = DEFAULT_SCHEMA
    out: Path | None = None
    backend: str = BACKEND_NAMES[0]
    only: tuple[str, ...] = PART_NAMES
    extras: tuple[str, ...] = ()
    project: str | None = None
    """The name under which the package installs, if it is to have a pyproject.toml."""

    project_version: str | None = None
    project_dependencies: tuple[str, ...] | None = None
    """What the project requires besides the package's own libraries."""

    drop_in: bool = False
    """Whether the package stands in for the official SDK."""

    require_handlers: bool = False
    payloads: Payloads = field(default_factory=Payloads)
    sources: Sources = NO_SOURCES
    license_header: str = ""
    field_numbers: Path | None = None
    """The numbers that a fork adds to the binary binding."""

    bundle: Path | None = None
    """Where the contract is kept."""

    packages: "tuple[Options, ...]" = ()
    """The packages of a monorepo, each complete with the keys that they share."""

    @property
    def features(self) -> list[Feature]:
        """The parts and the features that are chosen, and those that they bring."""
        configured = ["payloads"] if self.payloads else []
        encoder = ["codec"] if self.drop_in else []
        return with_those_brought([*self.only, *self.extras, *configured, *encoder])

    @property
    def contract(self) -> tuple[str | Path, Payloads, Sources]:
        """What its bundle is made from."""
        return self.schema, self.payloads, self.sources

    @property
    def inputs(self) -> list[Path]:
        """The schemas' files that the options name."""
        payloads = (source.file for source in self.payloads.files)
        return [Path(self.schema), *payloads, *self.sources.refs.values()]

    def selected(self, **given: Any) -> "list[Options]":
        """Return each package to generate, overridden. A given `out` picks one."""
        packages = self.packages or (self,)
        if self.packages and (out := given.get("out")):
            folders = ", ".join(str(package.out) for package in packages)
            packages = tuple(
                p for p in packages if p.out and p.out.resolve() == Path(out).resolve()
            )
            if not packages:
                message = "no package of the configuration has this folder"
                raise failure(out, message, f"choose from {folders}")
        return [package.overridden(**given) for package in packages]

    def overridden(self, **given: Any) -> "Options":
        """Return these options with those that are not None in their place."""
        given = {k: _taken(k, value) for k, value in given.items() if value is not None}
        options = replace(self, **given)
        if options.drop_in and options.project is None:
            options = replace(options, project=SDK_PROJECT)
        problems = choice_problems("backend", [options.backend], BACKEND_NAMES)
        problems += only_problems("only", options.only)
        problems += choice_problems("with", options.extras, EXTRA_NAMES)
        problems += _header_problems(options.license_header)
        if problems:
            raise CodegenError(*problems)
        return options


def requirements(options: Options) -> list[str]:
    """Return what the generated package needs installed."""
    of_features = (name for feature in options.features for name in feature.requires)
    needed = [*BACKEND_REQUIREMENTS[options.backend], *of_features]
    if any(kind == "tool" for kind, _ in options.payloads.own):
        needed.append(DOCSTRING_READER)
    return list(dict.fromkeys(needed))


def _taken(name: str, value: Any) -> Any:
    """Return the value of a flag or an argument as the options hold it."""
    match name:
        case "schema" | "out" | "bundle" if value == "":  # As from an unset variable.
            raise failure(name, "it is empty", "give a path")
        case "schema":
            return bundled_version(str(value)) or value
        case "out" | "bundle" | "field_numbers":
            return Path(value)
        case "only" | "extras":
            return tuple(word.strip() for text in value for word in text.split(","))
    return value


def _header_problems(text: str) -> list[Problem]:
    opening = "\n".join(text.strip().splitlines()[:2])
    if re.search(r"coding[:=](?![ \t]*utf-?8\b)", opening):
        message = 'Python would take its "coding" for the encoding of the file'
    elif not "".join(text.split()).isprintable():
        message = "it has a control character"
    else:
        return []
    return [Problem("license-header", message, "remove that")]
