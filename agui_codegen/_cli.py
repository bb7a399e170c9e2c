"""The command line. Each command imports its work late, so that `--help` is quick."""

import gc
import io
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ._features import EXTRA_NAMES, PART_NAMES
from ._files import STDIN, display_name
from ._generate import run
from ._options import BACKEND_NAMES, Options, load_options, requirements
from ._output import Changes
from ._problems import CodegenError
from ._resources import BUNDLED_SCHEMAS, DEFAULT_SCHEMA, VERSION
from ._terminal import counted, print_json, print_message, print_result

_FINDINGS = 1
_FAILURE = 2
_SCHEMA = f"A path, or a bundled version ({', '.join(BUNDLED_SCHEMAS)})"
_COMPARED = (
    f"{_SCHEMA}: the protocol, a bundle, a payload or tools. It may end in #/pointer."
)

app = typer.Typer(
    help="Generate a typed Python package from the AG-UI schema, and debug AG-UI streams.",
    epilog="Exit codes: 0 fine, 1 findings, 2 the command could not do its job.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


FormatOption = Annotated[
    Format, typer.Option("--format", help="How to print the result.")
]
SchemaOption = Annotated[
    str | None, typer.Option(metavar="S", help=f"{_SCHEMA}; by default the project's.")
]
PackageOption = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Which of the project's packages, by its out."),
]
EventsOption = Annotated[
    bool, typer.Option("--events", help="List the stream event by event.")
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The pyproject.toml to read; by default the nearest."
    ),
]
PythonOption = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The interpreter that imports your own types."),
]
InputOption = Annotated[
    Path | None,
    typer.Option(
        "--input", metavar="REQUEST.json", help="The request that began the run."
    ),
]
NumbersOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A fork's own field numbers, for protobuf."),
]
HeaderOption = Annotated[
    list[str] | None,
    typer.Option(
        "--header",
        "-H",
        metavar='"NAME: VALUE"',
        help="Send a header. Can be repeated.",
    ),
]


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


@app.command()
def generate(
    schema: Annotated[
        str | None, typer.Argument(help=f"{_SCHEMA}; by default {DEFAULT_SCHEMA}.")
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
    require_handlers: Annotated[
        bool | None,
        typer.Option(help="Make the dispatchers' handlers abstract."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Write nothing; exit 1 if DIR is out of date."),
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The pyproject.toml to read; by default the nearest."
        ),
    ] = None,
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
        require_handlers=require_handlers,
        license_header=license_header,
        field_numbers=field_numbers,
    )
    outcomes = run(packages, check=check)
    for outcome in outcomes:
        _report(outcome.options, outcome.changes, check)
    if check and any(outcome.changes for outcome in outcomes):
        raise typer.Exit(_FINDINGS)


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


@app.command()
def bundle(
    schema: Annotated[
        str | None, typer.Argument(help=f"{_SCHEMA}; by default the project's.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The pyproject.toml to read; by default the nearest."
        ),
    ] = None,
    package: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Which package, if several are configured."),
    ] = None,
    python: PythonOption = None,
) -> None:
    """Print the protocol and the payloads as one self-contained JSON Schema."""
    from ._bundle.contract import project_bundle

    packages = load_options(config).selected(schema=schema, out=package)
    print_json(project_bundle(packages, config, python))


@app.command()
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
    from ._diff import report
    from ._diff.schemas import compare_schemas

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
        raise typer.Exit(_FINDINGS)


@app.command()
def validate(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE|URL...",
            help="A stream, a capture such as a HAR, or an agent; - is stdin.",
        ),
    ],
    request: InputOption = None,
    schema: SchemaOption = None,
    config: ConfigOption = None,
    package: PackageOption = None,
    python: PythonOption = None,
    field_numbers: NumbersOption = None,
    output: FormatOption = Format.TEXT,
    headers: HeaderOption = None,
    timeout: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=1, max=86400, help="How long a URL's run may take."
        ),
    ] = 60,
) -> None:
    """List every fault in recorded streams, or of an endpoint. Exit 1 if there is any.

    A URL is called twice, which starts real runs: the agent may call models and tools.
    """
    from ._live.endpoint import is_url, parse_endpoint
    from ._streams.bindings import load_bindings
    from ._streams.project import project_options
    from ._verdict import Verdict

    endpoints = [parse_endpoint(url, headers or ()) for url in files if is_url(url)]
    project = project_options(config, package, schema, field_numbers)
    bindings = load_bindings(
        project, request, with_client=bool(endpoints), config=config, python=python
    )
    verdict = Verdict(bindings)
    for file in files:
        if not is_url(file):
            verdict.add_file(Path(file))
    for endpoint in endpoints:
        verdict.add_endpoint(endpoint, timeout)
    if output is Format.JSON:
        print_json(verdict.as_json())
    elif verdict.has_read_any:
        print_result(verdict.as_text())
    if verdict.problems:
        raise CodegenError(*verdict.problems)
    if any(finding.is_fault for finding in verdict.findings):
        raise typer.Exit(_FINDINGS)


@app.command()
def replay(
    file: Annotated[
        Path, typer.Argument(help="A stream, or a capture such as a HAR; - is stdin.")
    ],
    request: InputOption = None,
    schema: SchemaOption = None,
    config: ConfigOption = None,
    package: PackageOption = None,
    python: PythonOption = None,
    field_numbers: NumbersOption = None,
    output: FormatOption = Format.TEXT,
    events: EventsOption = False,
) -> None:
    """Show the conversation that a recorded stream gives. Exit 1 if it is faulty."""
    from ._streams.bindings import load_bindings
    from ._streams.captures import parse_capture, read_capture, say_what_was_read
    from ._streams.following import GrowingText, follow_stdin
    from ._streams.listing import data_of, listings
    from ._streams.project import project_options
    from ._streams.replay import all_as_json, replay_recording
    from ._streams.transcript import conversation, transcripts

    project = project_options(config, package, schema, field_numbers)
    bindings = load_bindings(project, request, config=config, python=python)
    screen = GrowingText()

    def preview(text: str) -> None:
        latest = parse_capture(display_name(file), text, bindings)[-1]
        if events:  # A frame that is still arriving would be listed twice.
            whole = [frame for frame in latest.frames if not frame.is_cut]
            screen.show(listings([replace(latest, frames=whole)]))
        else:
            screen.show(conversation(replay_recording(bindings, latest)))

    if file == STDIN and output is Format.TEXT:
        recordings = parse_capture(display_name(file), follow_stdin(preview), bindings)
    else:
        recordings = read_capture(file, bindings)
    say_what_was_read(recordings, bindings)
    results = [replay_recording(bindings, recording) for recording in recordings]
    if output is Format.JSON:
        frames = (frame for recording in recordings for frame in recording.frames)
        listed = {"events": list(map(data_of, frames))} if events else {}
        print_json(all_as_json(results) | listed)
    else:
        screen.finish(listings(recordings) if events else transcripts(results))
    found = [finding for result in results for finding in result.findings]
    for finding in found:
        print_message(finding)
    if any(finding.is_fault for finding in found):
        raise typer.Exit(_FINDINGS)


@app.command("run")
def run_agent(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="The agent: http(s):// or ws(s)://.")
    ],
    prompt: Annotated[
        str | None, typer.Argument(help="What to say. Leave it out to chat.")
    ] = None,
    headers: HeaderOption = None,
    request: Annotated[
        Path | None,
        typer.Option(
            "--input", metavar="REQUEST.json", help="The request to begin with."
        ),
    ] = None,
    thread: Annotated[
        str | None, typer.Option(metavar="ID", help="The thread to go on with.")
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the turns, for validate and replay."),
    ] = None,
    schema: SchemaOption = None,
    config: ConfigOption = None,
    package: PackageOption = None,
    python: PythonOption = None,
    output: FormatOption = Format.TEXT,
    events: EventsOption = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", min=0.001, max=86400, help="How long each run may take."
        ),
    ] = None,
    omits_version: Annotated[
        bool,
        typer.Option(
            "--no-protocol-version", help="For an old server that refuses that field."
        ),
    ] = False,
) -> None:
    """Show an agent's run as it streams, or chat with it. Exit 1 if a run fails."""
    from ._live.chat import Chat
    from ._live.endpoint import parse_endpoint
    from ._live.recorder import check_destination
    from ._streams.bindings import load_bindings
    from ._streams.project import project_options

    endpoint = parse_endpoint(url, headers or ())
    if record:
        check_destination(record, request)
    project = project_options(config, package, schema)
    bindings = load_bindings(
        project, request, with_client=True, config=config, python=python
    )
    chat = Chat(
        bindings,
        endpoint,
        sends_version=not omits_version,
        lists_events=events,
        seconds=timeout,
    )
    if output is Format.JSON:
        # Someone who chats must still see the answers.
        with redirect_stdout(sys.stderr if prompt is None else io.StringIO()):
            chat.hold(prompt, thread, record)
        print_json(chat.as_json())
    else:
        chat.hold(prompt, thread, record)
    if chat.was_unserved or chat.has_faults:
        raise typer.Exit(_FAILURE if chat.was_unserved else _FINDINGS)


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
        sys.exit(_FAILURE)
