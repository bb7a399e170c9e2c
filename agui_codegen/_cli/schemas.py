"""The commands that read schemas: `generate`, `bundle` and `diff`."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .._features import EXTRA_NAMES, PART_NAMES
from .._generate import run
from .._options import BACKEND_NAMES, Options, load_options, requirements
from .._output import Changes
from .._problems import CodegenError
from .._resources import DEFAULT_SCHEMA
from .._terminal import counted, print_json, print_message, print_result
from .common import (
    FINDINGS,
    SCHEMA_HELP,
    ConfigOption,
    NumbersOption,
    PackageOption,
    PythonOption,
)

_COMPARED = f"{SCHEMA_HELP}: the protocol, a bundle, a payload or tools. It may end in #/pointer."


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def generate(
    schema: Annotated[
        str | None, typer.Argument(help=f"{SCHEMA_HELP}; by default {DEFAULT_SCHEMA}.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The package's own folder.")
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(BACKEND_NAMES),
            help="The class library; by default pydantic.",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="|".join(PART_NAMES),
            help="Write this part and what it needs, not all five. Can be repeated.",
        ),
    ] = None,
    extras: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="|".join(EXTRA_NAMES),
            help="Add a module. Can be repeated.",
        ),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Also write a pyproject.toml beside DIR, so that it installs as NAME.",
        ),
    ] = None,
    drop_in: Annotated[
        bool | None,
        typer.Option(help="Stand in for the official SDK, ag-ui-protocol."),
    ] = None,
    require_handlers: Annotated[
        bool | None,
        typer.Option(help="Make the dispatchers' handlers abstract."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Write nothing; exit 1 if DIR is out of date."),
    ] = False,
    config: ConfigOption = None,
    license_header: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Text for the top of each file, as comments."
        ),
    ] = None,
    field_numbers: NumbersOption = None,
) -> None:
    """Write the package. Options that are not given come from pyproject.toml."""
    packages = load_options(config).selected(
        schema=schema,
        out=out,
        backend=backend,
        only=tuple(only) if only else None,
        extras=tuple(extras) if extras else None,
        project=project,
        drop_in=drop_in,
        require_handlers=require_handlers,
        license_header=license_header,
        field_numbers=field_numbers,
    )
    outcomes = run(packages, check=check)
    for outcome in outcomes:
        _report(outcome.options, outcome.changes, check)
    if check and any(outcome.changes for outcome in outcomes):
        raise typer.Exit(FINDINGS)


def _report(options: Options, changes: Changes, check: bool) -> None:
    if not changes:
        print_message(f"{options.out} is up to date.")
    elif check:
        _report_drift(options, changes)
    else:
        written = counted(len(changes.changed) + len(changes.missing), "file")
        removed = f", and removed {', '.join(changes.stale)}" if changes.stale else ""
        print_message(f"Wrote {written} to {options.out}{removed}.")
    if not check and (needed := requirements(options)):
        print_message(f"The package needs: pip install {shlex.join(needed)}")


def _report_drift(options: Options, changes: Changes) -> None:
    kinds = {
        "changed": changes.changed,
        "missing": changes.missing,
        "stale": changes.stale,
    }
    lines = [f"{kind}: {name}" for kind, names in kinds.items() for name in names]
    print_result(changes.diff + "\n".join(lines))
    print_message(f"{options.out} is out of date. Run this command without --check.")


def bundle(
    schema: Annotated[
        str | None, typer.Argument(help=f"{SCHEMA_HELP}; by default the project's.")
    ] = None,
    config: ConfigOption = None,
    package: PackageOption = None,
    python: PythonOption = None,
) -> None:
    """Print the protocol and the payloads as one self-contained JSON Schema."""
    from .._bundle.contract import project_bundle

    packages = load_options(config).selected(schema=schema, out=package)
    print_json(project_bundle(packages, config, python))


def diff(
    old: Annotated[str, typer.Argument(help=_COMPARED)],
    new: Annotated[str, typer.Argument(help=_COMPARED)],
    output: Annotated[
        DiffFormat, typer.Option("--format", help="How to print the result.")
    ] = DiffFormat.TEXT,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The pyproject.toml whose refs apply; by default the nearest.",
        ),
    ] = None,
) -> None:
    """List the changes between two schemas. Exit 1 if any is breaking."""
    from .._diff import report
    from .._diff.schemas import compare_schemas

    try:
        refs = load_options(config).sources.refs
    except CodegenError as error:
        if config:
            raise
        refs = {}  # Most comparisons need no configuration.
        print_message(f"warning: {error.problems[0]}")
    changes = compare_schemas(old, new, refs)
    if output is DiffFormat.JSON:
        print_json(report.as_json(changes))
    else:
        render = report.as_text if output is DiffFormat.TEXT else report.as_markdown
        print_result(render(changes))
    if any(change.breaks for change in changes):
        raise typer.Exit(FINDINGS)
