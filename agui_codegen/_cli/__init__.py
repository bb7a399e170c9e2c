"""The command line. Each command imports its work late, so that `--help` is quick."""

import gc
import io
import sys

import click

from .._problems import CodegenError
from .._resources import VERSION
from .._terminal import print_message
from .common import FAILURE, INTERRUPTED, quiet_option
from .generate import generate
from .parsing import Group
from .schemas import bundle, diff
from .streams import replay, run, validate

_EXAMPLES = """
agui-codegen generate --out src/myapp/agui --with client
agui-codegen generate --check
agui-codegen replay run.sse
"""


@click.group(
    cls=Group,
    commands=[generate, bundle, diff, validate, replay, run],
    epilog=_EXAMPLES,
    invoke_without_command=True,
)
@quiet_option
@click.version_option(
    VERSION, "-V", "--version", message="%(prog)s %(version)s", help="Show the version."
)
@click.pass_context
def root(context: click.Context) -> None:
    """Generate a typed Python package from the AG-UI schema, and debug AG-UI streams.

    A command exits with 0 if all is well, with 1 for a finding, and with 2 if it could
    not do its job.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help(), err=True)
        context.exit(FAILURE)


def main() -> None:
    # Formatting builds large trees, and collecting them costs an eighth of a short run.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = root.main(
            prog_name="agui-codegen",
            standalone_mode=False,
            help_option_names=["-h", "--help"],
            max_content_width=100,
        )
    except CodegenError as error:
        for problem in error.problems:
            print_message(f"error: {problem}")
        status = FAILURE
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status)
