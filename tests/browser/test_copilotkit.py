"""What only CopilotKit has, in Chromium, against our servers."""

import pytest

from tests.browser.tabs import CopilotKitTab, needs_browser

pytestmark = needs_browser


@pytest.fixture
def library():
    return CopilotKitTab


def test_an_approval_under_agent_app(open_tab, assistant):
    tab = open_tab(server="agent_app")
    tab.say("Pay")
    tab.do("click", "#approve")
    tab.shows("Pay", "pay -> paid", "It was paid.")
    assert assistant.ran == {"pay 5": 1}


def test_a_client_that_sends_only_its_last_message(open_tab, assistant):
    tab = open_tab(lastOnly=True)
    tab.say("A")
    tab.shows("A", "You said A.")
    tab.say("Locate")
    lines = ["A", "You said A.", "Locate", "locate -> Oslo", "The tool said Oslo."]
    tab.shows(*lines)
    tab.say("B")
    tab.shows(*lines, "B", "You said B.")
    tab.reload()
    tab.shows(*lines, "B", "You said B.")
    assert assistant.ran == {"locate": 1}
    assert len(assistant.heard) == 4
    assert assistant.heard[-1] == [
        "user: A",
        "assistant: You said A.",
        "user: Locate",
        "assistant: locate()",
        "tool: Oslo",
        "assistant: The tool said Oslo.",
        "user: B",
    ]


def lists(tab, *names):
    rows = "[...document.querySelectorAll('nav span')].map((row) => row.textContent)"
    tab.expect(rows, list(names))


def test_the_sidebar_pages_renames_archives_and_deletes(open_tab):
    for thread, prompt in ("a", "One"), ("b/archive", "Two"), ("c ?é", "Three"):
        tab = open_tab(thread, sidebar="all")
        tab.say(prompt)
        tab.shows(prompt, f"You said {prompt}.")

    def press(action, thread):
        """The hook is optimistic, so only a reload shows what the server did."""
        tab.do("click", f"[data-thread='{thread}'] [name={action}]")
        tab.expect("window.done", action)
        tab.reload()

    tab.reload()
    lists(tab, "Three", "Two")
    tab.do("click", "#more")
    lists(tab, "Three", "Two", "One")
    tab.expect("document.querySelector('#more')", None)
    created = "document.querySelector('[data-thread=a]').dataset.created"
    tab.expect(f"Date.parse({created}) <= Date.now()", True)
    press("rename", "b/archive")
    press("archive", "b/archive")
    lists(tab, "Three", "(<b>Trip</b>)")
    lists(open_tab(sidebar="open"), "Three", "One")
    press("unarchive", "b/archive")
    press("delete", "c ?é")
    lists(tab, "<b>Trip</b>", "One")


def test_a_suggestion_is_shown_and_leaves_no_thread(open_tab):
    tab = open_tab(suggest=1, sidebar="all")
    tab.say("Hi")
    tab.do("click", "[data-testid=copilot-suggestion]:has-text('Thank')")
    tab.shows("Hi", "You said Hi.", "Thanks", "You said Thanks.")
    tab.reload()
    lists(tab, "Hi")
