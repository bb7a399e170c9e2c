"""The commands that print what schemas say: `bundle` and `diff`."""

from pathlib import Path

import click

from .._config import load_options
from .._problems import CodegenError
from .._terminal import is_quiet, print_json, print_message, print_result
from .common import (
    FINDINGS,
    SCHEMA_HELP,
    config_option,
    format_option,
    one_schema,
    out_option,
    package_option,
    printing_to,
    python_option,
    quiet_option,
    schema_alias,
    schema_argument,
)
from .parsing import Command

_BUNDLE_EXAMPLES = """
agui-codegen bundle -o contract.json
agui-codegen bundle fork.json
"""
_DIFF_EXAMPLES = """
agui-codegen diff 1.0 fork.json
agui-codegen diff before.json contract.json --accept Trip.city
"""


@click.command(cls=Command, epilog=_BUNDLE_EXAMPLES)
@schema_argument
@out_option
@schema_alias
@config_option
@package_option
@python_option
@quiet_option
def bundle(
    schema_argument: str | None,
    out: Path | None,
    schema: str | None,
    config: Path | None,
    folder: str | None,
    python: str | None,
) -> None:
    """Print the protocol and your payloads as one JSON Schema."""
    from .._bundle.build import project_bundle

    schema = one_schema(schema_argument, schema)
    packages = load_options(config).selected(schema=schema, out=folder)
    with printing_to(out, packages[0].inputs):
        contract, warnings = project_bundle(packages, config, python)
        print_json(contract)
    for warning in warnings:
        print_message(f"warning: {warning}")


@click.command(cls=Command, epilog=_DIFF_EXAMPLES)
@click.argument("old", help=f"{SCHEMA_HELP}. It may end in #/pointer.")
@click.argument("new", help="The same, after the change.")
@click.option(
    "--accept",
    metavar="PLACE",
    multiple=True,
    help="Let a break pass at this place, such as Trip.city. Can be repeated.",
)
@format_option("json", "markdown")
@out_option
@config_option
@quiet_option
def diff(
    old: str,
    new: str,
    accept: tuple[str, ...],
    form: str,
    out: Path | None,
    config: Path | None,
) -> int:
    """List the changes between two schemas, and whom they break.

    They may be protocols, bundles, payloads or tools. Exits with 1 if a change breaks
    anyone.
    """
    from .._diff import report
    from .._diff.changes import accepting, needless_accepts
    from .._diff.schemas import compare_schemas

    try:
        refs = load_options(config).sources.refs
    except CodegenError as error:
        if config:
            raise
        refs = {}  # Most comparisons need no configuration.
        print_message(f"warning: {error.problems[0]}")
    with printing_to(out, [Path(name.partition("#")[0]) for name in (old, new)]):
        changes = accepting(compare_schemas(old, new, refs), accept)
        if form == "json":
            print_json(report.as_json(changes))
        elif form == "markdown":
            print_result(report.as_markdown(changes))
        elif changes or out or not is_quiet():
            print_result(report.as_text(changes))
    for problem in needless_accepts(changes, accept):
        print_message(f"warning: {problem}")
    return FINDINGS if any(change.fails for change in changes) else 0
