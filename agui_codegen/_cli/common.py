"""The exit codes, and the options that several commands take."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from .._config.checks import choice_problems
from .._files import STDIN
from .._problems import CodegenError, failure
from .._resources import BUNDLED_SCHEMAS
from .._terminal import quietly

FINDINGS = 1
FAILURE = 2
INTERRUPTED = 130
SCHEMA_HELP = f"A path, or a bundled version ({', '.join(BUNDLED_SCHEMAS)})"


def _be_quiet(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        context.with_resource(quietly())


quiet_option = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_be_quiet,
    help="Print only results, warnings and errors.",
)
out_option = click.option(
    "-o", "--out", metavar="FILE", type=Path, help="Write the result to this file."
)
config_option = click.option(
    "--config",
    metavar="FILE",
    type=Path,
    help="The pyproject.toml to read. By default, the nearest.",
)
schema_option = click.option(
    "--schema", metavar="SCHEMA", help=f"{SCHEMA_HELP}. By default, the project's."
)
schema_argument = click.argument(
    "schema_argument",
    metavar="[SCHEMA]",
    required=False,
    help=f"{SCHEMA_HELP}. By default, the project's, or else 1.0.",
)
schema_alias = click.option("--schema", metavar="SCHEMA", help="The same as SCHEMA.")
package_option = click.option(
    "--package",
    "folder",
    metavar="DIR",
    help="Which of the project's packages, by its out.",
)
python_option = click.option(
    "--python", metavar="PATH", help="The interpreter that imports your own types."
)
numbers_option = click.option(
    "--field-numbers",
    metavar="FILE",
    type=Path,
    help="A fork's own field numbers, for protobuf.",
)


def format_option(*others: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def check(_: click.Context, __: click.Parameter, value: str) -> str:
        if problems := choice_problems("--format", [value], ["text", *others]):
            raise CodegenError(*problems)
        return value

    return click.option(
        "--format",
        "form",
        metavar="FORMAT",
        default="text",
        callback=check,
        help=f"One of text (the default), {', '.join(others)}.",
    )


def one_schema(argument: str | None, option: str | None) -> str | None:
    if argument is not None and option is not None:
        raise failure("--schema", "the schema is given twice", "leave one out")
    return option if argument is None else argument


@contextmanager
def printing_to(out: Path | None, inputs: Iterable[Path | None]) -> Iterator[None]:
    """Put what a block prints in a file. That stays as it is if there is no result."""
    if out is None or out == STDIN:
        yield
        return
    for path in filter(None, inputs):
        with suppress(OSError):  # A file that is not there cannot be an input.
            if out.samefile(path):
                raise failure(out, "it is also an input", "write to another file")
    with redirect_stdout(io.StringIO()) as printed:
        yield
    try:
        if result := printed.getvalue():
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_bytes(result.encode())
    except OSError as error:
        message = f"cannot write it: {error.strerror}"
        raise failure(out, message, "check the path") from None
