"""`run`: one run of an agent, or a chat with it."""

import json
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from .._problems import failure
from .._streams.bindings import Bindings
from .._terminal import print_message
from .display import Display, as_text, show
from .endpoint import Endpoint
from .recorder import recording_client

_SILENCE_SECONDS = 300
_SHOWN_WARNINGS = 50


class Chat:
    """One thread with an agent."""

    def __init__(
        self, bindings: Bindings, endpoint: Endpoint, *, sends_version: bool = True
    ) -> None:
        self.has_faults = False
        """Whether a run has failed, or its stream has broken the protocol."""
        self.was_unserved = False
        """Whether an agent could not be reached, or has refused a run."""
        self._agui = bindings.agui
        self._api = bindings.agui.client
        self._request = bindings.request
        self._endpoint = endpoint
        self._sends_version = sends_version
        if self._request is not None and not sends_version:
            self._request = replace(self._request, protocol_version=None)
        self._client: Any = None
        self._display: Display | None = None
        self._warned: set[str] = set()

    def hold(self, prompt: str | None, thread: str | None, record: Path | None) -> None:
        """Send the prompt. Without one, go on until the user leaves."""
        if record and self._endpoint.is_websocket:
            raise failure("--record", "a WebSocket has no body", "use an http(s) URL")
        with ExitStack() as stack:
            http = record and stack.enter_context(
                recording_client(record, _SILENCE_SECONDS)
            )
            self._client = self._new_client(thread, http)
            if thread and self._request is None:
                with suppress(self._agui.AguiError):  # Only stored runs can catch up.
                    list(self._client.connect())
            if prompt is None:
                self._converse()
            else:
                self._run(prompt)
                for interrupt in self._client.interrupts:
                    _show_question(interrupt)

    def _new_client(self, thread: str | None, http: Any) -> Any:
        settings: dict[str, Any] = {
            "thread_id": thread,
            "send_protocol_version": self._sends_version,
        }
        kind = self._api.Client
        if (request := self._request) is not None:
            kind = _opening_with(kind, request)
            settings = {
                "thread_id": thread or request.thread_id,
                "messages": request.messages,
                "state": request.state,
                "tools": request.tools or (),
                "context": request.context or (),
                "send_protocol_version": request.protocol_version is not None,
            }
        return kind(
            self._endpoint.url,
            headers=self._endpoint.headers,
            timeout=_SILENCE_SECONDS,
            http_client=http,
            on_warning=self._warn,
            **settings,
        )

    def _converse(self) -> None:
        request = self._request
        if request is not None and (request.messages or request.resume):
            self._run(None)
        if sys.stdin.isatty():
            print_message(f"Thread {self._client.thread_id}. Leave with Ctrl-D.")
        with suppress(EOFError):
            while True:
                if interrupts := self._client.interrupts:
                    self._run(None, resume=[self._ask(each) for each in interrupts])
                elif prompt := _read_line("you: "):
                    self._run(prompt)
        if request is not None and self._display is None and not sys.stdin.isatty():
            self._run(None)  # A script that gave only a request wants it sent.

    def _ask(self, interrupt: Any) -> Any:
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

    def _run(self, prompt: str | None, **answers: Any) -> None:
        client = self._client
        if prompt is not None:
            answers["tool_results"] = [
                self._api.tool_error(call, "This client runs no tools.")
                for call in client.pending_tool_calls
            ]
        props = getattr(self._request, "forwarded_props", None)
        self._display = display = Display(self._agui, client)
        try:
            with closing(client.run(prompt, forwarded_props=props, **answers)) as run:
                for event in run:
                    display.add(event)
        except self._agui.AguiError as error:
            display.end_line()
            self._report(error)
        else:
            display.finish()
            self.has_faults |= client.last_run.status == "failed"
        finally:
            display.end_line()

    def _report(self, error: Any) -> None:
        is_cut = isinstance(error, self._agui.TruncatedStreamError)
        if isinstance(error, self._api.ClientError) and not is_cut:
            self.was_unserved = True
        else:
            self.has_faults = True
        # The client's advice is for a program.
        said = str(error).replace(
            "send_protocol_version=False", "--no-protocol-version"
        )
        print_message(f"error: {self._endpoint.name}: [{error.code}] {said}")

    def _warn(self, warning: Any) -> None:
        if warning.message not in self._warned and len(self._warned) < _SHOWN_WARNINGS:
            self._warned.add(warning.message)
            if self._display is not None:
                self._display.end_line()
            print_message(f"warning: [{warning.code}] {warning.message}")


def _opening_with(client_class: Any, request: Any) -> Any:
    """Return a client whose first run has what only a request can say, as its run id."""
    given = {
        field.name: value
        for field in fields(request)
        if (value := getattr(request, field.name)) is not None
        and field.name not in ("thread_id", "messages")
    }

    class Client(client_class):  # type: ignore[misc]
        def _request(self, *arguments: Any) -> Any:
            made = replace(super()._request(*arguments), **given)
            given.clear()
            return made

    return Client


def _show_question(interrupt: Any) -> None:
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
