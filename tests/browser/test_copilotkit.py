"""CopilotKit's React hooks in Chromium, against our servers."""

from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from tests.browser.host import Assistant, host
from tests.browser.tabs import Tab, bundle, chromium, needs_chromium, needs_packages
from tests.building import once
from tests.helpers import needs_node
from tests.servers import serving

pytestmark = [needs_node, needs_packages, needs_chromium]

ASKED = "Pay", "pay -> ...", "Pay 5?"
NO_RESULT = "The call was stopped before it gave a result."


@pytest.fixture(scope="module")
def pages(common_folder):
    return once(common_folder, "pages", bundle)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def assistant(agui):
    return Assistant(agui)


@pytest.fixture
def open_tab(agui, assistant, browser, pages, tmp_path):
    """`open_tab(**query)` gives a tab on page.jsx. Each test has a store of its own."""
    app = host(agui, assistant, pages, tmp_path / "runs.sqlite")
    with serving(app) as address, ExitStack() as tabs:

        def open_tab(thread="t", **options):
            query = urlencode({"thread": thread, **options})
            tab = Tab(browser, f"http://{address}/?{query}")
            tabs.callback(tab.do, "close")
            return tab

        yield open_tab


@pytest.mark.parametrize(
    ("server", "button", "result", "ran"),
    [
        ("runs_app", "#approve", "paid", {"pay 5": 1}),
        ("runs_app", "#deny", "refused", {}),
        ("agent_app", "#approve", "paid", {"pay 5": 1}),
    ],
)
def test_an_answer_gives_the_call_one_result(
    open_tab, assistant, server, button, result, ran
):
    tab = open_tab(server=server)
    tab.say("Pay")
    tab.shows(*ASKED)
    tab.do("click", button)
    answered = "Pay", f"pay -> {result}", f"It was {result}."
    tab.shows(*answered)
    tab.say("Thanks")
    tab.shows(*answered, "Thanks", "You said Thanks.")
    assert assistant.ran == ran
    assert assistant.heard[1:] == [
        ["user: Pay", "assistant: pay()"],
        [
            "user: Pay",
            "assistant: pay()",
            f"tool: {result}",
            f"assistant: It was {result}.",
            "user: Thanks",
        ],
    ]


def test_a_question_outlives_a_reload_and_takes_one_answer(open_tab, assistant):
    first = open_tab()
    first.say("Pay")
    first.shows(*ASKED)
    second = open_tab()
    second.shows(*ASKED)
    first.do("reload")
    first.shows(*ASKED)
    first.do("click", "#deny")
    denied = "Pay", "pay -> refused", "It was refused."
    first.shows(*denied)

    second.do("click", "#approve")
    second.expect("window.errors.some((error) => error.includes('is not open'))", True)
    second.do("reload")
    second.shows(*denied)
    second.say("Well")
    second.shows(*denied, "Well", "You said Well.")
    assert not assistant.ran
    assert len(assistant.heard) == 3


def test_a_reload_in_mid_run_follows_the_same_run(open_tab, assistant):
    tab = open_tab()
    tab.say("Count")
    tab.shows("Count", "One,", running=True)
    tab.do("reload")
    tab.shows("Count", "One,", running=True)
    assistant.may_go_on.set()
    tab.shows("Count", "One, two.")
    assert assistant.heard == [["user: Count"]]


def test_a_stale_tab_erases_nothing_and_catches_up(open_tab, assistant):
    first = open_tab()
    first.say("A")
    first.shows("A", "You said A.")
    second = open_tab()
    second.shows("A", "You said A.")
    first.say("B")
    lines = ["A", "You said A.", "B", "You said B."]
    first.shows(*lines)
    for tab, prompt in (second, "C"), (first, "D"):
        tab.say(prompt)
        lines += prompt, f"You said {prompt}."
        tab.shows(*lines)
    assert len(assistant.heard) == 4
    assert [line.partition(": ")[2] for line in assistant.heard[-1]] == lines[:-1]


def test_a_stop_during_a_tool_answers_the_call(open_tab, assistant):
    tab = open_tab()
    tab.say("Search")
    tab.shows("Search", "search -> ...", running=True)
    tab.stop()
    stopped = "Search", f"search -> {NO_RESULT}"
    tab.shows(*stopped)
    tab.say("Next")
    tab.shows(*stopped, "Next", "You said Next.")
    assert assistant.ran == {"search": 1}
    assert assistant.heard[1:] == [
        ["user: Search", "assistant: search()", f"tool: {NO_RESULT}", "user: Next"]
    ]


def test_a_client_that_sends_only_its_last_message(open_tab, assistant):
    tab = open_tab(lastOnly=True)
    tab.say("A")
    tab.shows("A", "You said A.")
    tab.say("Locate")
    lines = ["A", "You said A.", "Locate", "locate -> Oslo", "The tool said Oslo."]
    tab.shows(*lines)
    tab.say("B")
    tab.shows(*lines, "B", "You said B.")
    tab.do("reload")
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
        tab.do("reload")

    tab.do("reload")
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
    tab.do("reload")
    lists(tab, "Hi")
