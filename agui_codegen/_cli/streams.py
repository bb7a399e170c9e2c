"""The commands that read streams: `validate`, `replay` and `run`."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import click

from .._files import STDIN, display_name
from .._problems import CodegenError, failure, quote
from .._terminal import is_quiet, print_json, print_message, print_result
from .common import (
    FAILURE,
    FINDINGS,
    config_option,
    format_option,
    numbers_option,
    out_option,
    package_option,
    printing_to,
    python_option,
    quiet_option,
    schema_option,
)
from .parsing import Command

_DAY_SECONDS = 86400
_VALIDATE_EXAMPLES = """
agui-codegen validate run.sse --input request.json
agui-codegen validate http://127.0.0.1:8000 -H "Authorization: Bearer $TOKEN"
"""
_REPLAY_EXAMPLES = """
agui-codegen replay run.sse
agui-codegen replay capture.har --events
"""
_RUN_EXAMPLES = """
agui-codegen run http://127.0.0.1:8000
agui-codegen run http://127.0.0.1:8000 "add milk" --record run.sse
"""


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        if 0 < float(text) <= _DAY_SECONDS:
            return float(text)
    remedy = f"give a number of seconds above 0, up to {_DAY_SECONDS}"
    raise failure("--timeout", f"{quote(text)} is no time to wait", remedy)


def _contract_options(command: Callable[..., int]) -> Callable[..., int]:
    return schema_option(config_option(package_option(python_option(command))))


_events_option = click.option(
    "--events", is_flag=True, help="List the stream event by event."
)
_input_option = click.option(
    "--input",
    "request",
    metavar="FILE",
    type=Path,
    help="The request that begins the run, as JSON.",
)
_header_option = click.option(
    "-H",
    "--header",
    "headers",
    metavar="HEADER",
    multiple=True,
    help='Send a header, given as "Name: value". Can be repeated.',
)


@click.command(cls=Command, epilog=_VALIDATE_EXAMPLES)
@click.argument(
    "files",
    metavar="SOURCE...",
    nargs=-1,
    required=True,
    help="A stream, a capture such as a HAR, or an agent's URL. - is stdin.",
)
@_input_option
@format_option("json")
@out_option
@_header_option
@click.option(
    "--timeout",
    metavar="SECONDS",
    default="60",
    callback=_seconds,
    help="How long a URL's run may take. By default, 60.",
)
@numbers_option
@_contract_options
@quiet_option
def validate(
    files: tuple[str, ...],
    request: Path | None,
    form: str,
    out: Path | None,
    headers: tuple[str, ...],
    timeout: float,
    schema: str | None,
    field_numbers: Path | None,
    config: Path | None,
    folder: str | None,
    python: str | None,
) -> int:
    """List every fault in recorded streams, or of a live agent.

    Exits with 1 if there is any. A URL is called twice, which starts real runs: the
    agent may call models and tools.
    """
    from .._debug.live.endpoint import is_url, parse_endpoint
    from .._debug.loading import load_package, load_request
    from .._debug.project import project_options
    from .._debug.verdict import Verdict

    endpoints = [parse_endpoint(url, headers) for url in files if is_url(url)]
    project = project_options(config, folder, schema, field_numbers)
    package = load_package(
        project, with_client=bool(endpoints), config=config, python=python
    )
    verdict = Verdict(package, load_request(package, request) if request else None)
    with printing_to(out, [*map(Path, files), request, *project.inputs]):
        for file in files:
            if not is_url(file):
                verdict.add_file(Path(file))
        for endpoint in endpoints:
            verdict.add_endpoint(endpoint, timeout)
        if form == "json":
            print_json(verdict.as_json())
        elif verdict.has_read_any and (verdict.findings or out or not is_quiet()):
            print_result(verdict.as_text())
    if verdict.problems:
        raise CodegenError(*verdict.problems)
    return FINDINGS if any(finding.is_fault for finding in verdict.findings) else 0


@click.command(cls=Command, epilog=_REPLAY_EXAMPLES)
@click.argument(
    "file", type=Path, help="A stream, or a capture such as a HAR. - is stdin."
)
@_input_option
@_events_option
@format_option("json")
@out_option
@numbers_option
@_contract_options
@quiet_option
def replay(
    file: Path,
    request: Path | None,
    events: bool,
    form: str,
    out: Path | None,
    schema: str | None,
    field_numbers: Path | None,
    config: Path | None,
    folder: str | None,
    python: str | None,
) -> int:
    """Show the conversation that a recorded stream gives.

    Exits with 1 if the stream is faulty.
    """
    from .._debug.captures.following import GrowingText, follow_stdin
    from .._debug.captures.reading import parse_capture, read_capture, say_what_was_read
    from .._debug.listing import data_of, listings
    from .._debug.loading import load_package, load_request
    from .._debug.project import project_options
    from .._debug.replay import all_as_json, replay_recording
    from .._debug.transcript import conversation, transcripts

    project = project_options(config, folder, schema, field_numbers)
    package = load_package(project, config=config, python=python)
    given = load_request(package, request) if request else None
    screen = GrowingText()

    def preview(text: str) -> None:
        latest = parse_capture(display_name(file), text, package)[-1]
        if events:  # A frame that is still arriving would be listed twice.
            whole = [frame for frame in latest.frames if not frame.is_cut]
            screen.show(listings([replace(latest, frames=whole)]))
        else:
            screen.show(conversation(replay_recording(package, latest, given)))

    if file == STDIN and form == "text" and out is None:
        recordings = parse_capture(display_name(file), follow_stdin(preview), package)
    else:
        recordings = read_capture(file, package)
    say_what_was_read(recordings, has_input=given is not None)
    results = [replay_recording(package, recording, given) for recording in recordings]
    with printing_to(out, [file, request, *project.inputs]):
        if form == "json":
            frames = (frame for recording in recordings for frame in recording.frames)
            listed = {"events": list(map(data_of, frames))} if events else {}
            print_json(all_as_json(results) | listed)
        else:
            screen.finish(listings(recordings) if events else transcripts(results))
    found = [finding for result in results for finding in result.findings]
    for finding in found:
        print_message(finding)
    return FINDINGS if any(finding.is_fault for finding in found) else 0


@click.command(cls=Command, epilog=_RUN_EXAMPLES)
@click.argument("url", help="The agent's address, over HTTP or a WebSocket.")
@click.argument("prompt", required=False, help="What to say. Leave it out to chat.")
@_header_option
@_input_option
@click.option("--thread", metavar="ID", help="The thread to go on with.")
@click.option(
    "-o",
    "--record",
    metavar="FILE",
    type=Path,
    help="Save the turns, for validate and replay.",
)
@_events_option
@format_option("json")
@click.option(
    "--timeout",
    metavar="SECONDS",
    callback=_seconds,
    help="How long each run may take.",
)
@click.option(
    "--no-protocol-version",
    "omits_version",
    is_flag=True,
    help="Leave that field out, for an old server that refuses it.",
)
@_contract_options
@quiet_option
def run(
    url: str,
    prompt: str | None,
    headers: tuple[str, ...],
    request: Path | None,
    thread: str | None,
    record: Path | None,
    events: bool,
    form: str,
    timeout: float | None,
    omits_version: bool,
    schema: str | None,
    config: Path | None,
    folder: str | None,
    python: str | None,
) -> int:
    """Show an agent's run as it streams, or chat with the agent.

    Exits with 1 if a run fails.
    """
    from .._debug.live.chat import Chat
    from .._debug.live.endpoint import parse_endpoint
    from .._debug.live.recorder import check_destination
    from .._debug.loading import load_package, load_request
    from .._debug.project import project_options

    endpoint = parse_endpoint(url, headers)
    if record:
        check_destination(record, request)
    project = project_options(config, folder, schema)
    package = load_package(project, with_client=True, config=config, python=python)
    chat = Chat(
        package,
        endpoint,
        load_request(package, request) if request else None,
        sends_version=not omits_version,
        lists_events=events,
        seconds=timeout,
    )
    if form == "json":
        # Someone who chats must still see the answers.
        with redirect_stdout(sys.stderr if prompt is None else io.StringIO()):
            chat.talk(prompt, thread, record)
        print_json(chat.as_json())
    else:
        chat.talk(prompt, thread, record)
    if chat.was_unserved:
        return FAILURE
    return FINDINGS if chat.has_faults else 0
