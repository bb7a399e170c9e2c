"""The commands that read streams: `validate`, `replay` and `run`."""

import io
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .._files import STDIN, display_name
from .._problems import CodegenError
from .._terminal import print_json, print_message, print_result
from .common import (
    FAILURE,
    FINDINGS,
    SCHEMA_HELP,
    ConfigOption,
    NumbersOption,
    PackageOption,
    PythonOption,
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[
    Format, typer.Option("--format", help="How to print the result.")
]
SchemaOption = Annotated[
    str | None,
    typer.Option(metavar="S", help=f"{SCHEMA_HELP}; by default the project's."),
]
EventsOption = Annotated[
    bool, typer.Option("--events", help="List the stream event by event.")
]
InputOption = Annotated[
    Path | None,
    typer.Option(
        "--input", metavar="REQUEST.json", help="The request that began the run."
    ),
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
    from .._live.endpoint import is_url, parse_endpoint
    from .._streams.bindings import load_bindings
    from .._streams.project import project_options
    from .._verdict import Verdict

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
        raise typer.Exit(FINDINGS)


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
    from .._streams.bindings import load_bindings
    from .._streams.captures import parse_capture, read_capture, say_what_was_read
    from .._streams.following import GrowingText, follow_stdin
    from .._streams.listing import data_of, listings
    from .._streams.project import project_options
    from .._streams.replay import all_as_json, replay_recording
    from .._streams.transcript import conversation, transcripts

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
        raise typer.Exit(FINDINGS)


def run(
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
    from .._live.chat import Chat
    from .._live.endpoint import parse_endpoint
    from .._live.recorder import check_destination
    from .._streams.bindings import load_bindings
    from .._streams.project import project_options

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
        raise typer.Exit(FAILURE if chat.was_unserved else FINDINGS)
