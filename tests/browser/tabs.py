"""Chromium's tabs on page.jsx, as a user works them."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

FOLDER = Path(__file__).parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
needs_packages = pytest.mark.skipif(
    not (FOLDER / "node_modules").is_dir(),
    reason="CopilotKit's hooks are absent; run `npm install` in tests/browser",
)

_INPUT = "[data-testid=copilot-chat-textarea]"
_SEND_OR_STOP = "[data-testid=copilot-send-button]"
_LINES = """[...document.querySelectorAll(
    "[data-testid=copilot-user-message], [data-line]"
)].map((line) => line.textContent)"""
_IS_RUNNING = "document.querySelector('main')?.dataset.running"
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


class Tab:
    def __init__(self, browser, url):
        self._browser, self._id = browser, uuid4().hex
        self.do("goto", url)

    def do(self, method, *arguments):
        return self._browser(self._id, method, *arguments)

    def say(self, text):
        # While the page connects, its button stops and does not send.
        self.expect(f"[{_HAS_CONNECTED}, {_IS_RUNNING}]", [True, "false"])
        self.do("fill", _INPUT, text)
        self.do("click", _SEND_OR_STOP)

    def stop(self):
        self.do("click", _SEND_OR_STOP)

    def expect(self, expression, expected):
        """Wait until a JavaScript expression has a value."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (found := self.do("evaluate", expression)) != expected:
            assert time.monotonic() < deadline, f"{found} is not {expected}"
            time.sleep(0.05)

    def shows(self, *lines, running=False):
        """Wait until the chat has just these lines, and has reported no error."""
        self.expect(
            f"[{_LINES}, {_IS_RUNNING}, window.errors]",
            [list(lines), json.dumps(running), []],
        )
