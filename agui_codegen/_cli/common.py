"""The exit codes, and the options that both groups of commands take."""

from pathlib import Path
from typing import Annotated

import typer

from .._resources import BUNDLED_SCHEMAS

FINDINGS = 1
FAILURE = 2
SCHEMA_HELP = f"A path, or a bundled version ({', '.join(BUNDLED_SCHEMAS)})"

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The pyproject.toml to read; by default the nearest."
    ),
]
PackageOption = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Which of the project's packages, by its out."),
]
PythonOption = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The interpreter that imports your own types."),
]
NumbersOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A fork's own field numbers, for protobuf."),
]
