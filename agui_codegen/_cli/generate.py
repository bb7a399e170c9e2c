"""The command `generate`."""

from pathlib import Path
from typing import Any

import click

from .._config import BACKEND_NAMES, load_options
from .._features import EXTRA_NAMES, PART_NAMES
from .._generate import generate_bundles, generate_packages
from .._terminal import print_status
from .common import (
    FINDINGS,
    config_option,
    numbers_option,
    one_schema,
    python_option,
    quiet_option,
    schema_alias,
    schema_argument,
)
from .parsing import Command
from .reporting import report_drift, report_writing, warn_if_uv_has_the_sdk

_EXAMPLES = """
agui-codegen generate -o src/myapp/agui --with client
agui-codegen generate fork.json --drop-in -o libs/ag-ui/ag_ui
agui-codegen generate --check
"""


@click.command(cls=Command, epilog=_EXAMPLES)
@schema_argument
@click.option("-o", "--out", metavar="DIR", help="The package's own folder.")
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 if out of date.")
@click.option(
    "--backend",
    metavar="NAME",
    help=f"One of {BACKEND_NAMES[0]} (the default), {', '.join(BACKEND_NAMES[1:])}.",
)
@click.option(
    "--only",
    metavar="PARTS",
    multiple=True,
    help=f"Write only these, and what they need: {', '.join(PART_NAMES)}.",
)
@click.option(
    "--with",
    "extras",
    metavar="FEATURES",
    multiple=True,
    help=f"Add these: {', '.join(EXTRA_NAMES)}.",
)
@click.option("--bundle", metavar="FILE", help="Keep the contract in this file too.")
@click.option(
    "--project",
    metavar="NAME",
    help="Add a pyproject.toml above DIR, so that the package installs as NAME.",
)
@click.option("--project-version", metavar="VERSION", help="That project's version.")
@click.option(
    "--drop-in/--no-drop-in",
    default=None,
    help="Write a project that stands in for the official SDK.",
)
@click.option(
    "--require-handlers/--no-require-handlers",
    default=None,
    help="Make the dispatchers' handlers abstract.",
)
@click.option(
    "--license-header", metavar="TEXT", help="Comments for the top of each file."
)
@numbers_option
@schema_alias
@config_option
@python_option
@quiet_option
def generate(
    schema_argument: str | None,
    schema: str | None,
    only: tuple[str, ...],
    extras: tuple[str, ...],
    check: bool,
    config: Path | None,
    python: str | None,
    **given: Any,
) -> int:
    """Write the package, or check that it is up to date.

    An option that is not given comes from [tool.agui-codegen] in pyproject.toml.
    To name several parts or features, use commas, or repeat the option.
    """
    wanted = load_options(config).selected(
        schema=one_schema(schema_argument, schema),
        only=only or None,
        extras=extras or None,
        **given,
    )
    packages = generate_packages(wanted, check=check)
    if not check:
        report_writing(packages, config)
    warn_if_uv_has_the_sdk(packages, config)
    bundles = generate_bundles(packages, config, python, check=check)
    drift = {path: changes for path, changes in bundles.items() if changes}
    if not check:
        for path in drift:
            print_status(f"Wrote the contract to {path}.")
    elif drift or any(package.changes for package in packages):
        report_drift(packages, drift)
        return FINDINGS
    return 0
