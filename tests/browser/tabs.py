"""Chromium's tabs on either library's page, as a user works them."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode
from uuid import uuid4

import pytest

from tests.helpers import needs_node

FOLDER = Path(__file__).parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

needs_packages = pytest.mark.skipif(
    not (FOLDER / "node_modules").is_dir(),
    reason="the front ends' libraries are absent; run `npm install` in tests/browser",
)
needs_browser = [
    needs_node,
    needs_packages,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]

_IS_RUNNING = "document.querySelector('main')?.dataset.running"
_ALERT = "document.querySelector('[role=alert]')"
_HAS_CONNECTED = """location.search.includes("agent_app")
    || performance.getEntriesByType("resource").some(({ name }) => name.endsWith("/connect"))"""
_PATIENCE_SECONDS = 30


def bundle(folder):
    subprocess.run(["node", FOLDER / "bundle.js", folder], check=True)


@contextmanager
def chromium():
    """Yield a function that calls a method of Playwright's `Page` on a tab."""
    command = ["node", FOLDER / "driver.js", CHROMIUM]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, encoding="utf-8") as driver:

        def call(*line):
            print(json.dumps(line), file=driver.stdin, flush=True)
            answer = json.loads(driver.stdout.readline())
            assert "error" not in answer, answer["error"]
            assert not answer["outside"], "the page asked another host for something"
            return answer.get("value")

        yield call


@dataclass(eq=False)
class _Containing:
    words: str

    def __eq__(self, text):
        return self.words in (text or "").lower()


class Tab:
    """A library's subclass names its page, and has the selectors of its chat."""

    def __init__(self, browser, address, **query):
        self._browser, self._id = browser, uuid4().hex
        self.do(
            "goto", f"http://{address}/?{urlencode({'library': self.page, **query})}"
        )

    def do(self, method, *arguments):
        return self._browser(self._id, method, *arguments)

    def reload(self):
        self.do("reload")

    def wait_until_idle(self):
        self.expect(f"[{_HAS_CONNECTED}, {_IS_RUNNING}]", [True, "false"])

    def say(self, text):
        self.wait_until_idle()  # While the page connects, its button stops and does not send.
        self.do("fill", self.input, text)
        self.do("click", self.send_button)

    def stop(self):
        self.do("click", self.stop_button)

    def regenerate(self, answer):
        self._press(self.answer, answer, self.regenerate_button)

    def _press(self, kind, text, button):
        """Such a button shows only under the pointer, and the chat may scroll away from that."""
        self.do("dispatchEvent", f'{kind}:has(:text-is("{text}")) {button}', "click")

    def expect(self, expression, expected):
        """Wait until a JavaScript expression has a value."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (found := self.do("evaluate", expression)) != expected:
            assert time.monotonic() < deadline, f"{found} is not {expected}"
            time.sleep(0.05)

    def shows(self, *lines, running=False, failure=None, unsent=None):
        """Wait until the chat has just these lines, and a failure with these words or none."""
        view = f"""({{
            lines: [...document.querySelectorAll("{self.lines}")].map((line) => line.textContent),
            running: {_IS_RUNNING},
            failure: {_ALERT}?.textContent ?? null,
            unsent: {_ALERT}?.dataset.unsent ?? null,
            errors: window.errors,
        }})"""
        chat = {"lines": list(lines), "running": json.dumps(running), "errors": []}
        self.expect(
            view, chat | {"failure": failure and _Containing(failure), "unsent": unsent}
        )


class CopilotKitTab(Tab):
    page = "copilotkit"
    input = "[data-testid=copilot-chat-textarea]"
    send_button = stop_button = "[data-testid=copilot-send-button]"
    regenerate_button = "[data-testid=copilot-regenerate-button]"
    prompt = "[data-testid=copilot-user-message]"
    answer = "[data-testid=copilot-assistant-message]"
    lines = f"{prompt}, {answer} p, [data-line]"

    def edit(self, prompt, text):
        self.do("evaluate", f"void (window.prompt = () => {json.dumps(text)})")
        self._press(self.prompt, prompt, "[data-testid=copilot-edit-button]")


class AssistantUiTab(Tab):
    page = "assistant-ui"
    input, send_button, stop_button = "#input", "#send", "#stop"
    regenerate_button = "[name=regenerate]"
    prompt, answer = "[data-role=user]", "[data-role=assistant]"
    lines = "[data-line]"

    def edit(self, prompt, text):
        self._press(self.prompt, prompt, "[name=edit]")
        self.do("fill", "#edited", text)
        self.do("click", "#update")
