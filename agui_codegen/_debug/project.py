"""Decides which contract a command holds streams to: the project's, or its flags'."""

from dataclasses import replace
from pathlib import Path

from .._config import Options, load_options
from .._problems import failure


def project_options(
    config: Path | None,
    package: str | None,
    schema: str | None,
    field_numbers: Path | None = None,
) -> Options:
    """Return the options of the package that is meant. A flag wins."""
    first, *others = packages = load_options(config).selected(
        out=package, schema=schema, field_numbers=field_numbers
    )
    if any(
        _what_streams_depend_on(other) != _what_streams_depend_on(first)
        for other in others
    ):
        folders = ", ".join(str(each.out) for each in packages)
        raise failure(
            "tool.agui-codegen.packages",
            "they differ in schema, refs, field numbers or payloads",
            f"pass --package with one of {folders}",
        )
    return first


def _what_streams_depend_on(options: Options) -> Options:
    return Options(
        options.schema,
        payloads=options.payloads,
        sources=replace(options.sources, names={}),
        field_numbers=options.field_numbers,
    )
