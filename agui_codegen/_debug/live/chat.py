"""`run`: one run of an agent, or a chat with it."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from ..._problems import failure
from ..._terminal import print_message, print_status
from ..package import Package
from ..payloads import PayloadCheck, PayloadFault
from ..replay import thread_as_json
from .display import Display, Listing, as_text, show
from .endpoint import Endpoint
from .recorder import recording_client
from .request import fork_fields

if TYPE_CHECKING:
    from ..package import AsyncClient, agui

_SILENCE_SECONDS = 300
_SHOWN_WARNINGS = 50


class Chat:
    """One thread with an agent."""

    def __init__(
        self,
        package: Package,
        endpoint: Endpoint,
        request: agui.RunAgentInput | None = None,
        *,
        sends_version: bool = True,
        lists_events: bool = False,
        seconds: float | None = None,
    ) -> None:
        self.has_faults = False
        """Whether a run has failed, or its stream has broken the protocol."""
        self.was_unserved = False
        """Whether an agent could not be reached, or has refused a run."""
        self._package = package
        self._api = package.client
        self._request = copy(request)
        self._fork_fields = fork_fields(package, request)
        self._endpoint = endpoint
        self._sends_version = sends_version
        if self._request is not None and not sends_version:
            self._request.protocol_version = None
        self._lists_events = lists_events
        self._seconds = seconds
        self._silence = max(_SILENCE_SECONDS, seconds or 0)
        # The client is asynchronous so that a run can be ended at any moment. Between
        # runs no loop is running, so that Ctrl-C reaches a prompt.
        self._runner = asyncio.Runner()
        self._client: AsyncClient
        self._display: Display | Listing | None = None
        self._kept: list[Any] = []
        """The custom events, or all of them if they are listed."""
        self._warned: set[str] = set()

    def talk(self, prompt: str | None, thread: str | None, record: Path | None) -> None:
        """Send the prompt. Without one, go on until the user leaves."""
        if record and self._endpoint.is_websocket:
            raise failure("--record", "a WebSocket has no body", "use an http(s) URL")
        resources = AsyncExitStack()
        with self._runner as runner:
            try:
                runner.run(self._open(resources, thread, record))
                if prompt is None:
                    self._converse()
                else:
                    self._run(prompt)
                    for interrupt in self._client.interrupts:
                        _show_question(interrupt)
            finally:
                runner.run(resources.aclose())

    def as_json(self) -> dict[str, Any]:
        """Return the thread as `replay` gives it."""
        custom = [event for event in self._kept if event.type == "CUSTOM"]
        result = thread_as_json(
            self._package, self._client, self._client.last_run, custom
        )
        if self._lists_events:
            result["events"] = self._package.to_wire(self._kept)
        return result

    async def _open(
        self, resources: AsyncExitStack, thread: str | None, record: Path | None
    ) -> None:
        http = None
        if record:
            recording = recording_client(record, self._silence)
            http = await resources.enter_async_context(recording)
        self._client = await resources.enter_async_context(
            self._new_client(thread, http)
        )
        if thread and self._request is None:
            # Only stored runs can catch up.
            with suppress(self._package.AguiError, TimeoutError):
                async with asyncio.timeout(self._seconds):
                    async for _ in self._client.connect():
                        pass

    def _new_client(
        self, thread: str | None, http: httpx.AsyncClient | None
    ) -> AsyncClient:
        make = partial(
            self._api.AsyncClient,
            self._endpoint.url,
            headers=self._endpoint.headers,
            timeout=self._silence,
            http_client=http,
            on_warning=self._warn,
            request_fields=self._fork_fields,
        )
        if (request := self._request) is None:
            return make(thread_id=thread, send_protocol_version=self._sends_version)
        client = make(
            thread_id=thread or request.thread_id,
            messages=request.messages,
            state=request.state,
            tools=request.tools or (),
            context=request.context or (),
            send_protocol_version=request.protocol_version is not None,
        )
        client.first_fields = {
            name: value
            for name, value in request
            if value is not None and name not in ("thread_id", "messages")
        }
        return client

    def _converse(self) -> None:
        request = self._request
        if request is not None and (request.messages or request.resume):
            self._run(None)
        if sys.stdin.isatty():
            print_status(f"Thread {self._client.thread_id}. Leave with Ctrl-D.")
        with suppress(EOFError):
            while True:
                if interrupts := self._client.interrupts:
                    self._run(None, resume=[self._ask(each) for each in interrupts])
                elif prompt := _read_line("you: "):
                    self._run(prompt)
        if request is not None and self._display is None and not sys.stdin.isatty():
            self._run(None)  # A script that gave only a request wants it sent.

    def _ask(self, interrupt: agui.Interrupt) -> agui.ResumeEntry:
        _show_question(interrupt)
        reply = _read_line("yes, no, an answer as JSON, or nothing to cancel: ")
        match reply.lower():
            case "":
                return self._api.cancel(interrupt)
            case "y" | "yes":
                return self._api.approve(interrupt)
            case "n" | "no":
                return self._api.deny(interrupt)
        try:
            return self._api.resolve(interrupt, json.loads(reply))
        except (ValueError, RecursionError):
            return self._api.resolve(interrupt, reply)

    def _run(self, prompt: str | None, resume: Iterable[agui.ResumeEntry] = ()) -> None:
        client = self._client
        calls = () if prompt is None else client.pending_tool_calls
        results = [self._api.tool_error(c, "This client runs no tools.") for c in calls]
        props = getattr(self._request, "forwarded_props", None)
        self._display = display = (
            Listing(self._package)
            if self._lists_events
            else Display(self._package, client)
        )
        try:
            run = client.run(
                prompt, resume=resume, tool_results=results, forwarded_props=props
            )
            self._runner.run(self._follow(run, display))
        except TimeoutError:
            display.end_line()
            self.was_unserved = True
            problem = f"the run had not ended after {self._seconds:g} s"
            print_message(f"error: {self._endpoint.name}: [timeout] {problem}")
        except self._package.AguiError as error:
            display.end_line()
            self._report(error)
        else:
            display.finish()
            self.has_faults |= client.last_run.status == "failed"
        finally:
            display.end_line()

    async def _follow(
        self, run: AsyncGenerator[agui.Event, None], display: Display | Listing
    ) -> None:
        payloads = PayloadCheck(
            self._package, self._client, knows_state=True, request=self._request
        )
        has_ended = False
        try:
            async with asyncio.timeout(self._seconds), aclosing(run):
                async for event in run:
                    has_ended = event.type in ("RUN_FINISHED", "RUN_ERROR")
                    display.add(event)
                    if self._lists_events or event.type == "CUSTOM":
                        self._kept.append(event)
                    for fault in payloads.after(event):
                        self._warn(fault)
        except TimeoutError:
            if not has_ended:  # Otherwise only the connection was left open.
                raise

    def _report(self, error: agui.AguiError) -> None:
        is_cut = isinstance(error, self._package.TruncatedStreamError)
        if isinstance(error, self._api.ClientError) and not is_cut:
            self.was_unserved = True
        else:
            self.has_faults = True
        # The client's advice is for a program.
        said = str(error).replace(
            "send_protocol_version=False", "--no-protocol-version"
        )
        print_message(f"error: {self._endpoint.name}: [{error.code}] {said}")

    def _warn(self, warning: agui.ProtocolWarning | PayloadFault) -> None:
        if warning.message not in self._warned and len(self._warned) < _SHOWN_WARNINGS:
            self._warned.add(warning.message)
            if self._display is not None:
                self._display.end_line()
            print_message(f"warning: [{warning.code}] {warning.message}")


def _show_question(interrupt: agui.Interrupt) -> None:
    show(f"interrupt {interrupt.id}", interrupt.message or interrupt.reason)
    if interrupt.response_schema:
        show("answer's schema", as_text(interrupt.response_schema))


def _read_line(question: str) -> str:
    try:
        answer = input(question).removeprefix("\ufeff").strip()
    except UnicodeDecodeError:
        raise failure("<stdin>", "it is not UTF-8", "send UTF-8") from None
    except (EOFError, KeyboardInterrupt):
        print()
        raise EOFError from None
    if not sys.stdin.isatty():  # No terminal has echoed the end of the line.
        print()
    return answer
