"""The command line. Each command imports its work late, so that `--help` is quick."""

import gc
import io
import sys
from typing import Annotated

import typer

from .._problems import CodegenError
from .._resources import VERSION
from .._terminal import print_message, print_result
from .common import FAILURE
from .schemas import bundle, diff, generate
from .streams import replay, run, validate

app = typer.Typer(
    help="Generate a typed Python package from the AG-UI schema, and debug AG-UI streams.",
    epilog="Exit codes: 0 fine, 1 findings, 2 the command could not do its job.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in generate, bundle, diff, validate, replay, run:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print_result(f"agui-codegen {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Show the version.",
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Formatting builds large trees, and collecting them costs an eighth of a short run.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="agui-codegen")
    except CodegenError as error:
        for problem in error.problems:
            print_message(f"error: {problem}")
        sys.exit(FAILURE)
