"""Chat with any AG-UI agent: `python -m examples.chat http://127.0.0.1:8000`."""

import argparse
import codecs
import json
import sys
from collections.abc import Iterable
from contextlib import suppress

from generated import agui
from generated.agui.client import Client, approve, cancel, deny, resolve, tool_error


def show(text: str, end: str = "\n") -> None:
    """Print an agent's text, and spell out what would act on the terminal."""
    safe = (
        c if c.isprintable() or c in "\n\t\u200c\u200d" else ascii(c)[1:-1]
        for c in text
    )
    print("".join(safe), end=end, flush=True)


class Printer(agui.Dispatcher):
    def __init__(self, history: Iterable[agui.Message]) -> None:
        self._shown = {message.id for message in history}
        # It holds back half an emoji, which a JavaScript agent may end a delta with.
        self._joiner = codecs.getincrementaldecoder("utf-16-le")(errors="replace")

    def on_text_message_start(self, event: agui.TextMessageStartEvent) -> None:
        self._shown.add(event.message_id)
        show("agent: ", end="")

    def on_text_message_content(self, event: agui.TextMessageContentEvent) -> None:
        show(
            self._joiner.decode(event.delta.encode("utf-16-le", "surrogatepass")),
            end="",
        )

    def on_text_message_end(self, event: agui.TextMessageEndEvent) -> None:
        show(self._joiner.decode(b"", final=True))

    def on_messages_snapshot(self, event: agui.MessagesSnapshotEvent) -> None:
        for message in event.messages:
            if (
                message.role == "assistant"
                and message.content
                and message.id not in self._shown
            ):
                self._shown.add(message.id)
                show(f"agent: {message.content}")

    def on_tool_call_start(self, event: agui.ToolCallStartEvent) -> None:
        show(f"[calls {event.tool_call_name}]")

    def on_run_error(self, event: agui.RunErrorEvent) -> None:
        show(f"[failed: {event.message}]")


def ask(interrupt: agui.Interrupt) -> agui.ResumeEntry:
    show(interrupt.message or interrupt.reason)
    match reply := input("yes, no, an answer as JSON, or nothing to cancel: ").strip():
        case "":
            return cancel(interrupt)
        case "y" | "yes":
            return approve(interrupt)
        case "n" | "no":
            return deny(interrupt)
    try:
        return resolve(interrupt, json.loads(reply))
    except ValueError:
        return resolve(interrupt, reply)


def take_turn(client: Client) -> None:
    if client.interrupts:
        events = client.run(resume=[ask(interrupt) for interrupt in client.interrupts])
    elif prompt := input("you: ").strip():
        refusals = [
            tool_error(call, "This client runs no tools.")
            for call in client.pending_tool_calls
        ]
        events = client.run(prompt, tool_results=refusals)
    else:
        return
    printer = Printer(client.messages)
    for event in events:
        printer.dispatch(event)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="http(s):// or ws(s)://")
    parser.add_argument("--thread", help="the id of a thread to go on with")
    options = parser.parse_args()
    client = Client(options.url, thread_id=options.thread)
    show(f"Thread {client.thread_id}. Leave with Ctrl-D.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            try:
                take_turn(client)
            except agui.AguiError as error:
                print(f"\nerror: {error}", file=sys.stderr)
